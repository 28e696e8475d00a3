//! `lockscope record --keep` and `--trigger`.

use crate::exit;
use crate::output::notice;
use crate::time::{nanoseconds, parse_duration, parse_long_wait};
use anyhow::{Result, ensure};
use lockscope_analysis::report::Options;
use lockscope_runner::flight::{FlightRecorder, Limits, Plan, Ready};
use lockscope_runner::{Session, Target, TraceOptions};
use lockscope_views::units;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

const DIRECTORY: &str = "lockscope-saves";
const KEEP: Duration = Duration::from_secs(600);
const AROUND: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Flight recorder")]
#[command(group = clap::ArgGroup::new("flight").multiple(true))]
pub struct FlightArgs {
    /// Keep only this much, in memory, and save it on SIGUSR1 [default with --trigger: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, group = "flight")]
    keep: Option<Duration>,
    /// Save the seconds around each wait for a lock that lasts this long, such as 100ms
    #[arg(long, value_name = "TIME", value_parser = parse_long_wait, group = "flight")]
    pub trigger: Option<Duration>,
    /// How much to save before and after such a wait [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "flight")]
    around: Option<Duration>,
    /// Past so many saves, those of the shortest stalls are removed
    #[arg(long, value_name = "N", default_value_t = 100, requires = "flight")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_saves: u32,
    /// The same, past this size of all saves
    #[arg(long, value_name = "MIB", default_value_t = 1024, requires = "flight")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_mib: u32,
    /// Waits for this lock trigger nothing; a name or id, where `*` is a wildcard
    #[arg(long, value_name = "LOCK", requires = "trigger")]
    idle: Vec<String>,
    /// Waits for this lock trigger a save, also if it looks idle
    #[arg(long, value_name = "LOCK", requires = "trigger")]
    not_idle: Vec<String>,
}

impl FlightArgs {
    pub fn is_wanted(&self) -> bool {
        self.keep.or(self.trigger).is_some()
    }

    fn plan(&self, interval: Duration) -> Result<Plan> {
        let keep = self.keep.unwrap_or(KEEP);
        let around = self.around.unwrap_or(AROUND.min((keep / 2).saturating_sub(interval)));
        let least = around.saturating_add(interval).saturating_mul(2);
        ensure!(
            keep >= least,
            "--keep must be at least {}, twice the sum of --around and --interval",
            units::duration(nanoseconds(least))
        );
        Ok(Plan {
            keep_ns: nanoseconds(keep),
            around_ns: nanoseconds(around),
            limits: Limits { saves: self.max_saves as usize, bytes: u64::from(self.max_mib) << 20 },
            judgement: Options {
                idle: self.idle.clone(),
                not_idle: self.not_idle.clone(),
                ..Options::default()
            },
        })
    }

    pub fn run(
        &self,
        directory: Option<&Path>,
        interval: Duration,
        target: Target,
        options: &TraceOptions,
    ) -> Result<ExitCode> {
        let (plan, directory) = (self.plan(interval)?, directory.unwrap_or(DIRECTORY.as_ref()));
        ensure!(
            directory != "-" && directory.extension().is_none_or(|it| it != "lsr") && !directory.is_file(),
            "with --keep or --trigger, -o names a directory for the saves, and not a file"
        );
        let ready = Ready::new(directory)?;
        let mut session = Session::start(target, options)?;
        let mut recorder = FlightRecorder::new(ready, plan, session.info(), notice)?;
        let (directory, pid) = (directory.display(), std::process::id());
        notice(&format!("recording; saves go to {directory}, and `kill -USR1 {pid}` asks for one"));
        if let Err(error) = session.every(interval, |snapshot| recorder.add(snapshot, false)) {
            return super::let_command_finish(&mut session, interval, &error).and(Err(error));
        }
        let finished = session.finish()?;
        recorder.add(&finished.snapshot, true)?;
        ensure!(recorder.failed == 0, "saves that could not be written to {directory}: {}", recorder.failed);
        notice(&format!("saves made in {directory}: {}", recorder.saved));
        Ok(exit::passed_on(finished.status))
    }
}
