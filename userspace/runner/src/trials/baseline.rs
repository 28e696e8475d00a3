//! What a check stores as a baseline, whether one may be compared with, and whether a file may be replaced by one.

use super::readings::OPS;
use super::stored::{FileError, StoredBaseline};
use super::trial::Runner;
use crate::files::{Destination, input};
use anyhow::{Context, Result, bail};
use lockscope_analysis::trials::{BASELINE, Baseline, CANDIDATE, Evidence, Gate};
use lockscope_model::trials::{Per, THROUGHPUT};
use std::path::Path;

impl StoredBaseline {
    /// The runs of the baseline, if it ran, and else those of the candidate.
    pub fn of(gate: &Gate, runner: &Runner, evidence: &Evidence) -> Self {
        let (command, side) = match &gate.baseline {
            Baseline::Interleaved { command } => (command, BASELINE),
            _ => (&gate.candidate, CANDIDATE),
        };
        Self {
            command: command.clone(),
            machine: gate.machine.clone(),
            lockscope_version: env!("CARGO_PKG_VERSION").to_owned(),
            measures: gate.measures.clone(),
            patterns: runner.readings.patterns(),
            duration: runner.duration,
            trials: evidence.variants[side].trials.clone(),
        }
    }

    pub fn load(path: &Path, runner: &Runner, trace: bool) -> Result<Self> {
        let bytes = input::read(path, input::STORED_MIB)
            .context("store one with `lockscope check --baseline 'CMD' --save FILE`")?;
        let (stored, wanted) = (Self::parse(&bytes)?, runner.measures());
        let (then, now) = (&stored.patterns, runner.readings.patterns());
        let deciding = wanted.figures.first();
        // A figure that only one side has is not compared, unless it decides, or lock figures are divided by it.
        let matters = |name: &&String| {
            (then.contains_key(*name) && now.contains_key(*name))
                || deciding.is_some_and(|figure| figure.name == **name)
                || (trace && [OPS, THROUGHPUT].contains(&name.as_str()))
        };
        if stored.measures.per != wanted.per
            || deciding.is_some_and(|figure| !stored.measures.figures.contains(figure))
            || then.keys().chain(now.keys()).filter(matters).any(|name| then.get(name) != now.get(name))
        {
            let patterns: Vec<String> =
                then.iter().map(|(name, pattern)| format!("{name} from `{pattern}`")).collect();
            let read = if patterns.is_empty() { "no figures".to_owned() } else { patterns.join(", ") };
            bail!(
                "it read {read}; give the same --metric, --minimize, --maximize and --ops, or save it again"
            );
        }
        if trace && stored.trials.iter().all(|trial| trial.profile.is_none()) {
            bail!("it has no traced runs; save it again without --no-trace, or give --no-trace here too");
        }
        if let Some(duration) = stored.duration.filter(|_| wanted.per == Per::Run)
            && runner.duration != Some(duration)
        {
            bail!("its figures are per run of {duration:?}; give the same --duration, or save it again");
        }
        Ok(stored)
    }

    /// A baseline is there to be renewed; any other file was named by mistake.
    pub fn check_replaceable(path: &Path) -> Result<()> {
        if Destination::open(path)?.holds_data() {
            let read = input::read(path, input::STORED_MIB)
                .with_context(|| format!("cannot replace {}", path.display()));
            if let Err(why @ (FileError::Foreign(_) | FileError::Newer(_))) = Self::parse(&read?) {
                bail!("--save would replace {}, but {why}; remove it, or name another file", path.display());
            }
        }
        Ok(())
    }
}
