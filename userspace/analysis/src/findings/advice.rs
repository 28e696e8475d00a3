//! Advice on known locks, from data files.

use super::diagnosis::{Diagnosis, Kind};
use super::run::Run;
use super::{command, owner, stall};
use lockscope_model::pattern;
use lockscope_model::places::file_name;
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{Frame, LockId, LockKind, Space, TraceInfo};
use serde::{Deserialize, Deserializer};
use std::sync::LazyLock;

const VERSION: i64 = 1;

/// `through` asks for this share of the waiting. It is low, as a lock is often awaited again on the way out.
const SHARE_THROUGH: f64 = 0.2;

static BUILT_IN: LazyLock<Vec<Advice>> = LazyLock::new(|| {
    let files = [
        include_str!("libraries.toml"),
        include_str!("advice.toml"),
        include_str!("kernel.toml"),
        include_str!("files.toml"),
        include_str!("mariadb.toml"),
        include_str!("postgresql.toml"),
    ];
    files.iter().flat_map(|text| Advice::parse(text).expect("a test reads the built-in advice")).collect()
});

/// One `[[advice]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Advice {
    #[serde(default, deserialize_with = "one_or_many")]
    locks: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    kinds: Vec<LockKind>,
    #[serde(default, deserialize_with = "one_or_many")]
    functions: Vec<String>,
    space: Option<Space>,
    #[serde(default, deserialize_with = "one_or_many")]
    files: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    through: Vec<String>,
    mostly_over_ms: Option<u64>,
    finding: Option<OwnFinding>,
    #[serde(default, deserialize_with = "one_or_many")]
    findings: Vec<Kind>,
    remedy: String,
    /// In place of `remedy`, where the code that leads to the lock is a package's too.
    for_operators: Option<String>,
    shards: Option<Shards>,
    tune: Option<Sweep>,
}

/// What waiting for the lock means, in the terms of its product. It stands in for the general rules.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OwnFinding {
    pub kind: String,
    pub text: String,
    /// One remedy relieves all locks with a finding of this kind, so they have one gain.
    #[serde(default)]
    joint: bool,
}

/// Where the number of shards can be read.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Shards {
    /// Without one, there are at least `default_minimum`.
    setting: Option<String>,
    /// A setting of 0 means one for each CPU, but at least this many.
    default_minimum: u64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sweep {
    variable: String,
    values: Vec<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    advice: Vec<toml::Spanned<Advice>>,
}

#[derive(Debug, thiserror::Error)]
pub enum AdviceError {
    #[error("{0}")]
    Syntax(#[from] toml::de::Error),
    #[error(
        "it is an advice file of version {0}, and this lockscope reads version {VERSION}; upgrade lockscope"
    )]
    Version(toml::Value),
    #[error("the advice at line {line} {fault}")]
    Invalid { line: usize, fault: &'static str },
}

fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    let values = match toml::Value::deserialize(input)? {
        toml::Value::Array(values) => values,
        value => vec![value],
    };
    values.into_iter().map(|value| T::deserialize(value).map_err(serde::de::Error::custom)).collect()
}

impl Advice {
    /// Reads the contents of an advice file.
    pub fn parse(text: &str) -> Result<Vec<Self>, AdviceError> {
        // First the version, since a newer file would otherwise be refused for its new keys.
        let version = toml::from_str::<toml::Table>(text)?.remove("version");
        if let Some(version) = version.filter(|version| version.as_integer().is_some_and(|n| n != VERSION)) {
            return Err(AdviceError::Version(version));
        }
        let checked = |advice: toml::Spanned<Self>| match advice.get_ref().fault() {
            None => Ok(advice.into_inner()),
            Some(fault) => {
                let line = 1 + text.bytes().take(advice.span().start).filter(|&byte| byte == b'\n').count();
                Err(AdviceError::Invalid { line, fault })
            }
        };
        toml::from_str::<File>(text)?.advice.into_iter().map(checked).collect()
    }

    fn fault(&self) -> Option<&'static str> {
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if self.locks.is_empty() && self.functions.is_empty() {
            Some("matches no lock; give it `locks` or `functions`")
        } else if self.remedy.trim().is_empty() {
            Some("has an empty `remedy`; say what to do")
        } else if self.finding.as_ref().is_some_and(|own| !is_name(&own.kind.replace('-', "_"))) {
            Some("has a `finding` whose kind is no plain word; give it one such as `hot-row`")
        } else if self.tune.as_ref().is_some_and(|tune| !is_name(&tune.variable) || tune.values.len() < 2) {
            Some(
                "has a `tune` that cannot run; give it the name of an environment variable and two or more values",
            )
        } else {
            None
        }
    }

    fn covers(&self, lock: &Lock) -> bool {
        let stack = lock.chief_stack();
        // Frames further out, such as `main`, say nothing about the lock.
        let near = stack.into_iter().flat_map(|stack| {
            let caller = stack.caller_index().unwrap_or(0);
            let is_of_files =
                |frame: &Frame| frame.module().is_some_and(|it| listed(&self.files, file_name(&it.path)));
            // With `files`, the functions are theirs, and a caller's may have any name.
            let near = stack.frames().iter().enumerate().take(caller + 2);
            near.filter(move |(at, frame)| *at < caller || self.files.is_empty() || is_of_files(frame))
        });
        self.space.is_none_or(|space| space == lock.space)
            && (self.files.is_empty()
                || lock.file.as_ref().is_some_and(|path| listed(&self.files, file_name(path))))
            && (self.kinds.is_empty() || self.kinds.contains(&lock.kind))
            && (listed(&self.locks, &lock.name)
                || self.locks.contains(&lock.id.to_string())
                || near.into_iter().any(|(_, frame)| listed(&self.functions, &frame.function)))
            && (self.through.is_empty() || share_through(lock, &self.through) >= Some(SHARE_THROUGH))
            && self
                .mostly_over_ms
                .is_none_or(|ms| share_over(lock, ms.saturating_mul(1_000_000)) >= Some(0.5))
    }

    fn answers(&self, kind: Kind) -> bool {
        self.findings.contains(&kind)
            || self.findings.is_empty()
                && !matches!(
                    kind,
                    Kind::Stuck | Kind::Stall | Kind::Tracing | Kind::SendQueue | Kind::WorkQueue
                )
    }
}

fn listed(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|one| pattern::matches(one, name))
}

/// Of the lock's waiting and CPU time, the share with one of these functions on its stack.
fn share_through(lock: &Lock, functions: &[String]) -> Option<f64> {
    let stacks = lock.callers.iter().flat_map(|caller| caller.stacks.iter().chain(&caller.cpu_stacks));
    let through =
        stacks.filter(|one| one.stack.frames().iter().any(|frame| listed(functions, &frame.function)));
    share(total(through.map(|one| one.ns)), lock.cost_ns())
}

/// Of the lock's waiting, the share in waits of at least this length.
fn share_over(lock: &Lock, ns: u64) -> Option<f64> {
    let long = lock.wait.histogram.iter().filter(|bucket| bucket.low_ns >= ns);
    let ended_ns =
        total(long.map(|bucket| bucket.count.saturating_mul(bucket.low_ns.midpoint(bucket.high_ns))));
    // The histogram has the open waits only at the end of a trace.
    let open_ns = total(lock.open.iter().map(|wait| wait.waited_ns).filter(|&waited| waited >= ns));
    share(ended_ns.max(open_ns).min(lock.wait.total_ns), lock.wait.total_ns)
}

fn covering<'a>(advice: &'a [Advice], lock: &'a Lock) -> impl Iterator<Item = &'a Advice> + use<'a> {
    advice.iter().chain(BUILT_IN.iter()).filter(|advice| advice.covers(lock))
}

pub(super) fn own_finding<'a>(advice: &'a [Advice], lock: &'a Lock) -> Option<&'a OwnFinding> {
    covering(advice, lock).find_map(|advice| advice.finding.as_ref())
}

pub(crate) fn joint_cause<'a>(advice: &'a [Advice], lock: &'a Lock) -> Option<&'a str> {
    own_finding(advice, lock).filter(|own| own.joint).map(|own| &*own.kind)
}

/// The number of shards in effect, for a lock whose advice knows the setting.
pub(super) fn shards(advice: &[Advice], info: &TraceInfo, lock: &Lock) -> Option<u64> {
    let shards = covering(advice, lock).find_map(|advice| advice.shards.as_ref())?;
    let Some(setting) = &shards.setting else { return Some(shards.default_minimum) };
    Some(match info.settings.get(setting)?.trim().parse().ok()? {
        0 => shards.default_minimum.max(info.machine.cpus.into()),
        count => count,
    })
}

/// False where advice gives only the least number of shards.
pub(super) fn is_exact(advice: &[Advice], lock: &Lock) -> bool {
    covering(advice, lock)
        .find_map(|advice| advice.shards.as_ref())
        .is_none_or(|shards| shards.setting.is_some())
}

/// Replaces general remedies with those that fit the lock and its owner. Each is spelt out once for a lock.
pub(super) fn apply(run: &Run, found: &mut [(&Lock, Diagnosis)]) {
    let mut given: Vec<(LockId, String, String)> = Vec::new();
    for (lock, diagnosis) in found {
        let to_mend = stall::root_lock(run.report).filter(|_| diagnosis.kind == Kind::Stall).unwrap_or(lock);
        let advice = covering(run.advice, to_mend).find(|advice| advice.answers(diagnosis.kind));
        let count =
            || shards(run.advice, run.info, lock).map_or("unknown".to_owned(), |count| count.to_string());
        let remedy = advice.map(|advice| {
            let for_operators = advice.for_operators.as_ref().filter(|_| owner::has_packaged_caller(lock));
            for_operators.unwrap_or(&advice.remedy).trim().replace("{shards}", &count())
        });
        let from_outside =
            || owner::remedy_for_users(lock, diagnosis.kind).filter(|_| diagnosis.needs_source);
        let Some(remedy) = remedy.or_else(from_outside) else { continue };
        if let Some((.., kind)) = given.iter().find(|(id, given, _)| *id == lock.id && *given == remedy) {
            diagnosis.remedy = Some(format!("As for this lock's {kind} finding."));
            continue;
        }
        if let Some(tune) = advice.and_then(|advice| advice.tune.as_ref()) {
            diagnosis.command = command::tune_variable(run.info, &tune.variable, &tune.values);
        }
        given.push((
            lock.id,
            remedy.clone(),
            diagnosis.name.clone().unwrap_or_else(|| diagnosis.kind.to_string()),
        ));
        diagnosis.remedy = Some(remedy);
    }
}
