//! Durations, counts and shares as people read them, to three significant digits.

/// Stands for a figure that was not measured.
pub const UNKNOWN: &str = "-";
/// Goes before a figure that is estimated from a sample.
pub const SAMPLED: &str = "~";

fn three_digits(value: f64) -> String {
    match value.abs() {
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    if !value.is_finite() {
        return UNKNOWN.to_owned();
    }
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let number = match value.abs() {
        0.0 => "0".to_owned(),
        ..0.005 => format!("{value:.0e}"),
        _ if unit == 0 && value.fract() == 0.0 => format!("{value:.0}"),
        _ => three_digits(value),
    };
    number + units[unit]
}

/// `850 ns`, `12.3 µs`, `4.00 s`.
pub fn duration(ns: u64) -> String {
    fractional_duration(ns as f64)
}

/// As [`duration`], for means and differences: `0.42 ns`, `-1.50 ms`.
pub fn fractional_duration(ns: f64) -> String {
    scaled(ns, &[" ns", " µs", " ms", " s"])
}

/// `1:05`, or `2:01:05`.
pub fn clock(ns: u64) -> String {
    match ns.saturating_add(500_000_000) / 1_000_000_000 {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// `950`, `12.3k`, `4.00M`.
pub fn count(count: u64) -> String {
    quantity(count as f64)
}

/// As [`count`], for rates and means: `0.25`, `12.3k`.
pub fn quantity(value: f64) -> String {
    scaled(value, &["", "k", "M", "G", "T"])
}

/// `1 event`, `12.3k events`.
pub fn events(events: u64) -> String {
    format!("{} event{}", count(events), if events == 1 { "" } else { "s" })
}

/// A share of 1 as `12.3%`. A tiny share is not rounded to nothing.
pub fn share(share: f64) -> String {
    match share * 100.0 {
        percent if !percent.is_finite() => UNKNOWN.to_owned(),
        0.0 => "0%".to_owned(),
        0.0..0.05 => "<0.1%".to_owned(),
        percent @ 99.95.. => format!("{percent:.0}%"),
        percent => format!("{percent:.1}%"),
    }
}

/// A factor, to the digits that a prediction can claim: `1.05x`, `2.7x`, `12x`.
pub fn times(factor: f64) -> String {
    match factor {
        9.95.. => format!("{factor:.0}x"),
        1.2.. => format!("{factor:.1}x"),
        _ => format!("{factor:.2}x"),
    }
}

/// A relative change with its sign: 0.25 is `+25.0%`.
pub fn change(change: f64) -> String {
    if change.is_finite() { format!("{:+.1}%", change * 100.0) } else { UNKNOWN.to_owned() }
}

/// A figure, or a dash where it was not measured: `or_unknown(wait.p99_ns, duration)`.
pub fn or_unknown<T>(value: Option<T>, format: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), format)
}

/// Marks a figure that is estimated from a sample.
pub fn marked(figure: String, sampled: bool) -> String {
    if sampled && figure != UNKNOWN { format!("{SAMPLED}{figure}") } else { figure }
}

/// Null where the whole is zero.
pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Null over no time at all.
pub fn per_second(amount: u64, duration_ns: u64) -> Option<f64> {
    (duration_ns > 0).then(|| amount as f64 * 1e9 / duration_ns as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let durations = [0, 999, 1_000, 9_996, 999_600, 7_200_000_000_000].map(duration);
        assert_eq!(durations, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "7200 s"]);
        assert_eq!([7, 12_345, 999_999].map(count), ["7", "12.3k", "1.00M"]);
        assert_eq!([0.42, -1.5e6, f64::NAN].map(fractional_duration), ["0.42 ns", "-1.50 ms", "-"]);
    }

    #[test]
    fn a_small_figure_never_reads_as_zero() {
        assert_eq!([0.0, 1e-6, 0.1234, 1.0].map(share), ["0%", "<0.1%", "12.3%", "100%"]);
        assert_eq!(quantity(0.0003), "3e-4");
    }
}
