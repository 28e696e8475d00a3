//! Why traced trials cannot vouch for their locks.

use super::number::percent;
use super::series::{thread_time_ns, total_wait_ns};
use lockscope_model::BlindSpot;
use lockscope_model::trials::{Profile, Thresholds, Trial};
use std::collections::BTreeSet;

/// Of the waiting, or of the events.
const HEAVY_LOSS: f64 = 0.05;
/// A target that used less of one CPU than this did no more than tick over.
const IDLE_CPU_SHARE: f64 = 1e-4;

pub struct Doubts<'a> {
    /// A sentence each.
    pub faults: Vec<String>,
    pub blind_spots: BTreeSet<&'a BlindSpot>,
    pub usual_blind_spots: Vec<&'a BlindSpot>,
}

impl<'a> Doubts<'a> {
    pub fn about(side: &str, trials: impl IntoIterator<Item = &'a Trial>, thresholds: &Thresholds) -> Self {
        let profiles: Vec<&Profile> = trials.into_iter().filter_map(|trial| trial.profile.as_ref()).collect();
        // The statistics set up to a fifth of the runs aside, and so bear that many bad ones.
        let too_many = |has_fault: &dyn Fn(&Profile) -> bool| {
            Some(profiles.iter().filter(|profile| has_fault(profile)).count())
                .filter(|runs| 5 * runs > profiles.len())
        };
        let sentence =
            |runs, what: &str| format!("In {runs} of {} runs of the {side}, {what}.", profiles.len());
        let faults = [
            profiles.is_empty().then(|| format!("The {side} has no traced runs.")),
            too_many(&never_ran)
                .map(|runs| sentence(runs, "the traced target did not run; check that the load reaches it")),
            too_many(&|profile| lost_much(profile, thresholds)).map(|runs| {
                sentence(runs, &format!("more than {} of the waits were lost", percent(HEAVY_LOSS)))
            }),
        ];
        let blind_spots: BTreeSet<_> = profiles.iter().flat_map(|profile| &profile.blind_spots).collect();
        let is_usual = |spot: &&BlindSpot| {
            too_many(&|profile| profile.blind_spots.iter().any(|other| other.is_like(spot))).is_some()
        };
        let usual_blind_spots = blind_spots.iter().copied().filter(is_usual).collect();
        Self { faults: faults.into_iter().flatten().collect(), blind_spots, usual_blind_spots }
    }
}

fn never_ran(profile: &Profile) -> bool {
    let idle = |cpu_ns| (cpu_ns as f64) < IDLE_CPU_SHARE * profile.duration_ns as f64;
    profile.locks.is_empty() && profile.cpu_time_ns.is_none_or(idle)
}

fn lost_much(profile: &Profile, thresholds: &Thresholds) -> bool {
    let lost_ns = profile.lost_wait_ns as f64;
    let could_matter = lost_ns > thresholds.lock_cost * thread_time_ns(profile) / 10.0;
    profile.lost_event_share > HEAVY_LOSS || (could_matter && lost_ns > HEAVY_LOSS * total_wait_ns(profile))
}
