//! The recorder's files, within a number and a size. The shortest stalls give way, so that a rare one outlasts a
//! noisy day.

use crate::files::Folder;
use anyhow::{Result, ensure};
use std::cmp::Reverse;
use std::time::{Duration, UNIX_EPOCH};

/// In the order in which they are given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Stall { ms: u64 },
    Request,
}

/// Of two with the same reason, the older is given up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    reason: Reason,
    /// `20270102T031500.250Z`.
    time: String,
}

impl Name {
    pub fn new(unix_ns: u64, reason: Reason) -> Self {
        let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(unix_ns));
        Self { reason, time: time.to_string().replace(['-', ':'], "") }
    }

    /// Null for any name that the recorder would not give, so a user keeps a save by renaming it.
    fn parse(file: &str) -> Option<Self> {
        let (time, reason) = file.strip_suffix(".lsr")?.split_once('-')?;
        let reason = match reason.strip_prefix("stall-") {
            Some(length) => Reason::Stall { ms: length.strip_suffix("ms")?.parse().ok()? },
            None => Reason::Request,
        };
        let name = Self { reason, time: time.to_owned() };
        let shape = time.replace(|c: char| c.is_ascii_digit(), "0");
        (shape == "00000000T000000.000Z" && name.to_string() == file).then_some(name)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.reason {
            Reason::Stall { ms } => write!(out, "{}-stall-{ms}ms.lsr", self.time),
            Reason::Request => write!(out, "{}-request.lsr", self.time),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub saves: usize,
    pub bytes: u64,
}

impl Limits {
    /// Those that have no room beside the ones that are worth more.
    fn surplus(mut self, mut saves: Vec<(Name, u64)>) -> Vec<Name> {
        saves.sort_by_key(|(name, _)| Reverse(name.clone()));
        // Requests come first only for half of the room, or they would shut out stalls for good.
        let mut half = Self { saves: self.saves.div_ceil(2), bytes: self.bytes / 2 };
        let (first, last): (Vec<_>, Vec<_>) =
            saves.into_iter().partition(|(name, bytes)| name.reason != Reason::Request || half.take(*bytes));
        first.into_iter().chain(last).filter(|(_, bytes)| !self.take(*bytes)).map(|(name, _)| name).collect()
    }

    /// Makes room for one save, if there is any.
    fn take(&mut self, bytes: u64) -> bool {
        let fits = self.saves > 0 && bytes <= self.bytes;
        if fits {
            *self = Self { saves: self.saves - 1, bytes: self.bytes - bytes };
        }
        fits
    }
}

pub(super) enum Outcome {
    Saved {
        removed: Vec<Name>,
    },
    /// The limits are filled by saves that are worth more.
    Outranked,
}

/// Nothing is removed until the new save is on the disk.
pub(super) fn save(folder: &mut Folder, limits: Limits, name: &Name, bytes: &[u8]) -> Result<Outcome> {
    if folder.is_deleted() {
        *folder = Folder::open(&folder.path)?;
    }
    let size = bytes.len() as u64;
    ensure!(size <= limits.bytes, "it alone is over --max-mib");
    let own = folder.files()?.into_iter().filter_map(|(file, size)| Some((Name::parse(&file)?, size)));
    let mut removed =
        limits.surplus(own.filter(|(other, _)| other != name).chain([(name.clone(), size)]).collect());
    if removed.contains(name) {
        return Ok(Outcome::Outranked);
    }
    // The target may need the last of the disk.
    ensure!(folder.free_bytes()? / 2 >= size, "the disk is full");
    folder.write(&name.to_string(), bytes)?;
    removed.retain(|name| folder.remove(&name.to_string()).is_ok());
    Ok(Outcome::Saved { removed })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stall(second: u64, ms: u64) -> Name {
        Name::new(second * 1_000_000_000, Reason::Stall { ms })
    }

    #[test]
    fn only_its_own_names_are_taken_for_saves() {
        assert_eq!(stall(61, 250).to_string(), "19700101T000101.000Z-stall-250ms.lsr");
        for own in [stall(61, 250), Name::new(7, Reason::Request)] {
            assert_eq!(Name::parse(&own.to_string()), Some(own));
        }
        let others =
            ["keep-19700101T000101.000Z-stall-2ms.lsr", "19700101T000101.000Z-mine.lsr", "a-request.lsr"];
        assert_eq!(others.map(Name::parse), [None, None, None]);
    }

    #[test]
    fn the_shortest_stall_gives_way_and_of_equal_ones_the_oldest() {
        let saves = [stall(1, 900), stall(2, 100), stall(3, 100), Name::new(0, Reason::Request)];
        let surplus = |limits: Limits| limits.surplus(saves.iter().map(|name| (name.clone(), 10)).collect());
        assert_eq!(surplus(Limits { saves: 3, bytes: 99 }), [stall(2, 100)]);
        let requests = (0..4).map(|ms| Name::new(ms * 1_000_000, Reason::Request));
        let crowded = requests.chain([stall(9, 100)]).map(|name| (name, 10)).collect();
        assert_eq!(Limits { saves: 4, bytes: 99 }.surplus(crowded), [Name::new(0, Reason::Request)]);
        assert_eq!(surplus(Limits { saves: 9, bytes: 25 }), [stall(3, 100), stall(2, 100)]);
    }
}
