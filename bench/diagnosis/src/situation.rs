//! A situation, and whether a recording of it gets the right diagnosis.

use anyhow::Result;
use lockscope_analysis::digest::Digest;
use lockscope_model::pattern;
use lockscope_model::report::{Finding, Report};
use lockscope_store::Reader;
use serde::Deserialize;
use std::path::Path;

/// These name no cause of a program's waiting.
const NEUTRAL: [&str; 5] = ["contended", "scheduler", "send-queue", "tracing", "work-queue"];

/// `situations.toml` describes the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Situation {
    pub name: String,
    pub run: String,
    pub fixed: Option<String>,
    pub figure: Option<String>,
    pub server: Option<String>,
    pub ready: Option<String>,
    pub lock: Option<String>,
    #[serde(default)]
    cause: Vec<String>,
    #[serde(default)]
    also: Vec<String>,
    pub package: Option<String>,
    #[serde(default)]
    pub held_out: bool,
    #[serde(default)]
    pub decoy: bool,
    fix_also: Option<String>,
}

pub struct Score {
    /// The kind and the lock of the first finding.
    pub first: Option<String>,
    pub is_right: bool,
    /// The findings that name a cause which the program does not have.
    pub wrong: Vec<String>,
}

fn parse(text: &str) -> Result<Vec<Situation>> {
    #[derive(Deserialize)]
    struct File {
        situation: Vec<Situation>,
    }
    Ok(toml::from_str::<File>(text)?.situation)
}

pub fn all() -> Result<Vec<Situation>> {
    parse(include_str!("../situations.toml"))
}

/// Those whose fix ends the contention, and leaves the work and the threads as they were.
pub fn pairs() -> Result<Vec<Situation>> {
    let mut pairs = all()?;
    pairs.retain(|it| !it.is_healthy() && it.fix_also.is_none());
    pairs.extend(parse(include_str!("../pairs.toml"))?);
    Ok(pairs)
}

pub fn report_of(recording: &Path) -> Result<Report> {
    let (mut reader, mut digest) = (Reader::open(recording)?, Digest::default());
    reader.by_ref().for_each(|snapshot| digest.add(&snapshot));
    Ok(digest.finish(reader.info(), &Default::default()).report)
}

impl Situation {
    pub fn is_healthy(&self) -> bool {
        self.lock.is_none()
    }

    pub fn file(&self) -> String {
        format!("{}.lsr", self.name)
    }

    pub fn score(&self, report: &Report) -> Score {
        let label = |finding: &Finding| {
            Some(&report.all_locks().find(|lock| Some(lock.id) == finding.lock_id)?.label)
        };
        let of_locks: Vec<_> = report.findings.iter().filter_map(|it| Some((&it.kind, label(it)?))).collect();
        let is_right = match (&self.lock, of_locks.first()) {
            (Some(wanted), Some((kind, lock))) => pattern::matches(wanted, lock) && self.cause.contains(kind),
            (wanted, first) => wanted.is_none() && first.is_none(),
        };
        let is_true = |kind: &String| {
            self.cause.contains(kind) || self.also.contains(kind) || NEUTRAL.contains(&&**kind)
        };
        let describe = |(kind, lock): &(&String, &_)| format!("{kind} of {lock}");
        let wrong = of_locks.iter().filter(|(kind, _)| !is_true(kind)).map(describe).collect();
        Score { first: of_locks.first().map(describe), is_right, wrong }
    }
}

/// What the scores fall short of, a sentence each.
pub fn misses(scores: &[(&Situation, Score)]) -> Vec<String> {
    let faulty = || scores.iter().filter(|(situation, _)| !situation.is_healthy());
    let (right, all) = (faulty().filter(|(_, score)| score.is_right).count(), faulty().count());
    let mut misses =
        Vec::from_iter((10 * right < 9 * all).then(|| format!("Only {right} of {all} are right.")));
    for (situation, score) in scores {
        let unwanted = score.first.iter().filter(|_| situation.is_healthy() && score.wrong.is_empty());
        misses.extend(score.wrong.iter().chain(unwanted).map(|it| format!("{} has {it}.", situation.name)));
    }
    misses
}
