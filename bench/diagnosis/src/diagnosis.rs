//! The scoreboard of diagnoses: each situation's cause is known because its fix helps.

use crate::situation::{self, Situation, misses};
use crate::{Args, Board, Group};
use anyhow::Result;
use clap::Parser;
use std::process::ExitCode;

/// A fix must gain this much in the median pair, or the cause is not proven.
const LEAST_GAIN: f64 = 1.15;

pub fn run() -> Result<ExitCode> {
    let (args, all) = (Args::parse(), situation::all()?);
    let (board, mut scores, mut unproven) = (Board::set_up(&args, &all)?, Vec::new(), Vec::new());
    for situation in args.chosen(&all) {
        let (report, gains) = board.play(situation)?;
        let (name, score) = (&situation.name, situation.score(&report));
        let gain = gains.map(|[low, median, high]| format!("{median:.2}x ({low:.2} to {high:.2})"));
        let (mark, first) =
            (if score.is_right { "right" } else { "MISS" }, score.first.as_deref().unwrap_or("none"));
        println!("{name:28} {:26} {mark:5}  {first}", gain.unwrap_or_default());
        unproven.extend(
            gains
                .filter(|[_, median, _]| *median < LEAST_GAIN)
                .map(|_| format!("The fix of {name} did not help.")),
        );
        scores.push((situation, score));
    }
    let groups: [Group; 4] = [
        ("with a fault", |it| !it.is_healthy()),
        ("of those, in packaged code", |it| !it.is_healthy() && it.package.is_some()),
        ("of those, held out", |it| !it.is_healthy() && it.held_out),
        ("healthy", Situation::is_healthy),
    ];
    crate::print_groups(&groups, scores.iter().map(|(situation, score)| (*situation, score.is_right)));
    Ok(crate::outcome(&[misses(&scores), unproven].concat()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::situation::report_of;
    use std::path::Path;

    fn kept(situation: &Situation) -> lockscope_model::report::Report {
        report_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("recordings").join(situation.file())).unwrap()
    }

    #[test]
    fn the_kept_recordings_get_the_right_diagnoses() {
        let all = situation::all().unwrap();
        let scores: Vec<_> =
            all.iter().map(|situation| (situation, situation.score(&kept(situation)))).collect();
        assert_eq!(misses(&scores), [""; 0]);
    }

    #[test]
    fn the_recording_of_another_situation_is_a_miss() {
        let all = situation::all().unwrap();
        let named = |name| all.iter().find(|it| it.name == name).unwrap();
        for (situation, other) in
            [("one-lock", "sync-under-lock"), ("rare-lock", "one-lock"), ("one-lock", "rare-lock")]
        {
            let score = named(situation).score(&kept(named(other)));
            assert!(!score.is_right && !misses(&[(named(situation), score)]).is_empty());
        }
    }

    #[test]
    fn a_scripts_file_lock_is_the_users_own() {
        let all = situation::all().unwrap();
        let report = kept(all.iter().find(|it| it.name == "delivery-under-flock").unwrap());
        assert!(report.findings[0].remedy.as_ref().unwrap().starts_with("Move the blocking call"));
    }

    #[test]
    fn no_remedy_asks_for_a_change_to_packaged_code() {
        for situation in situation::all().unwrap().iter().filter(|it| it.package.is_some()) {
            for remedy in kept(situation).findings.iter().filter_map(|finding| finding.remedy.as_ref()) {
                let asks = [
                    "Split the data",
                    "critical section",
                    "Take the lock",
                    "Take it less",
                    "fix the hash",
                    "before taking it",
                ];
                assert!(!asks.iter().any(|words| remedy.contains(words)), "{}: {remedy}", situation.name);
            }
        }
    }
}
