//! Scoreboards that hold what lockscope says of a program against what its fix does.

pub mod diagnosis;
pub mod gain;
mod situation;
mod stage;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use lockscope_model::report::Report;
use situation::{Situation, report_of};
use stage::{Stage, output_of};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use tempfile::TempDir;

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

impl Args {
    fn chosen<'a>(&'a self, all: &'a [Situation]) -> impl Iterator<Item = &'a Situation> {
        all.iter().filter(|it| self.situations.is_empty() || self.situations.contains(&it.name))
    }
}

/// The programs, built, and what records them.
struct Board {
    programs: TempDir,
    lockscope: PathBuf,
    recordings: PathBuf,
    rounds: usize,
}

impl Board {
    fn set_up(args: &Args, all: &[Situation]) -> Result<Self> {
        for name in &args.situations {
            ensure!(all.iter().any(|it| it.name == *name), "the scoreboard has no {name}");
        }
        let programs = tempfile::tempdir()?;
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

        Ok(Self { programs, lockscope, recordings, rounds: args.rounds })
    }

    /// The report of one trace without the fix, and the fix's gains.
    fn play(&self, situation: &Situation) -> Result<(Report, Option<[f64; 3]>)> {
        let (programs, file) = (self.programs.path(), self.recordings.join(situation.file()));
        let play = || {
            Stage::set(situation, programs, false)?.record(&self.lockscope, &file)?;
            anyhow::Ok((report_of(&file)?, gains(situation, programs, self.rounds)?))
        };
        play().with_context(|| format!("in {}", situation.name))
    }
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

fn print_groups<'a>(groups: &[Group], marks: impl Iterator<Item = (&'a Situation, bool)> + Clone) {
    for (group, is_in) in groups {
        let marks = marks.clone().filter(|(situation, _)| is_in(situation));
        println!(
            "{} of {} right: {group}",
            marks.clone().filter(|(_, is_right)| *is_right).count(),
            marks.count()
        );
    }
}

fn outcome(misses: &[String]) -> ExitCode {
    misses.iter().for_each(|miss| println!("{miss}"));
    if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
