//! Lengths of time on the command line.

use std::time::Duration;

/// Reads `500ms`, `5s` or `1m 30s`; a bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "not a length of time; write it like 500ms, 5s or 2m".to_owned())
}

/// As a duration, but a bare number is nanoseconds.
pub fn parse_nanoseconds(text: &str) -> Result<u64, String> {
    match text.trim().parse::<f64>() {
        Ok(ns @ 0.0..) => Ok(ns.ceil() as u64),
        _ => parse_duration(text).map(nanoseconds),
    }
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Shorter intervals would be mostly the cost of taking snapshots.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval < Duration::from_millis(10) {
        Err("the shortest interval is 10ms".to_owned())
    } else {
        Ok(interval)
    }
}

/// Shorter waits are too many to keep one by one. A bare 100 could mean seconds or milliseconds.
pub fn parse_long_wait(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(length) if length >= Duration::from_millis(1) => Ok(length),
        _ => Err("give 1ms or more, with its unit, such as 100ms".to_owned()),
    }
}
