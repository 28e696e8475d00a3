//! The scoreboard of diagnoses: each situation's cause is known because its fix helps.

mod situation;
mod stage;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use situation::{Situation, misses, report_of};
use stage::{Stage, output_of};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// A fix must gain this much in the median pair, or the cause is not proven.
const LEAST_GAIN: f64 = 1.15;

/// Its name, and which situations are in it.
type Group = (&'static str, fn(&Situation) -> bool);

#[derive(Parser)]
struct Args {
    #[arg(long)]
    lockscope: PathBuf,
    /// The folder for the recordings
    #[arg(long)]
    recordings: PathBuf,
    /// Pairs of runs with and without each fix; 0 only records
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// By default, all
    situations: Vec<String>,
}

/// The least, the median and the greatest of the pairs.
fn gains(situation: &Situation, programs: &Path, rounds: usize) -> Result<Option<[f64; 3]>> {
    let throughput = |is_fixed| Stage::set(situation, programs, is_fixed)?.throughput();
    let pairs = (0..rounds).filter(|_| !situation.is_healthy());
    let mut gains =
        pairs.map(|_| Ok(throughput(true)? / throughput(false)?)).collect::<Result<Vec<f64>>>()?;
    gains.sort_by(f64::total_cmp);
    Ok(gains.last().map(|&greatest| [gains[0], gains[gains.len() / 2], greatest]))
}

pub fn run() -> Result<ExitCode> {
    let (args, all, programs) = (Args::parse(), situation::all()?, tempfile::tempdir()?);
    for name in &args.situations {
        ensure!(all.iter().any(|it| it.name == *name), "situations.toml has no {name}");
    }
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../workloads/known/diagnosis");
    output_of(
        Command::new("make")
            .arg("-j2")
            .arg("-C")
            .arg(sources)
            .arg(format!("OUT={}", programs.path().display())),
    )?;
    std::fs::create_dir_all(&args.recordings)?;
    let (lockscope, recordings) = (args.lockscope.canonicalize()?, args.recordings.canonicalize()?);

    let (mut scores, mut unproven) = (Vec::new(), Vec::new());
    for situation in all.iter().filter(|it| args.situations.is_empty() || args.situations.contains(&it.name))
    {
        let (name, file) = (&situation.name, recordings.join(situation.file()));
        let play = || {
            Stage::set(situation, programs.path(), false)?.record(&lockscope, &file)?;
            anyhow::Ok((situation.score(&report_of(&file)?), gains(situation, programs.path(), args.rounds)?))
        };
        let (score, gains) = play().with_context(|| format!("in {name}"))?;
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
    for (group, is_in) in groups {
        let marks: Vec<bool> =
            scores.iter().filter(|(it, _)| is_in(it)).map(|(_, score)| score.is_right).collect();
        println!("{} of {} right: {group}", marks.iter().filter(|&&is_right| is_right).count(), marks.len());
    }
    let misses = [misses(&scores), unproven].concat();
    misses.iter().for_each(|miss| println!("{miss}"));
    Ok(if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(test)]
mod tests {
    use super::*;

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
