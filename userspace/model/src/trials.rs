//! Trials, and the results of `tune` and `check`. The serialised forms are stored, and scripts read them.

use crate::named::named_enum;
use crate::{BlindSpot, HoldSource, LockKind, Machine, Space};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Raised only by a change that would break a reader; added fields do not raise it.
pub const SCHEMA_VERSION: u32 = 1;

/// The names of the figures that every trial has.
pub const THROUGHPUT: &str = "throughput";
pub const WALL_TIME: &str = "wall_time";
/// The parameter that `--cpus` sweeps.
pub const CPUS: &str = "cpus";

/// A value for each parameter, by name.
pub type Params = BTreeMap<String, String>;

/// A median with its 95% interval, which is null after a single run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Estimate {
    pub median: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub runs: usize,
}

/// New over old, with its interval: 1 is no change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Ratio {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
}

named_enum!(Better {
    Higher = "higher",
    Lower = "lower",
});

/// A number that each trial yields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    pub name: String,
    pub better: Better,
}

named_enum!(
    /// What lock figures are divided by.
    Per {
        Operation = "operation",
        Run = "run",
    }
);

/// One run of a command that succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Trials of one round ran next to each other, so they are compared as pairs.
    pub round: usize,
    /// By name; `throughput` and `wall_time` (seconds) are always there.
    pub figures: BTreeMap<String, f64>,
    /// For each pattern, the unit that its number is still in: `%`, one that stood outside the group, or none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, String>,
    /// Operations done; 1 where lock figures are per run.
    pub work: f64,
    /// Null for an untraced trial.
    pub profile: Option<Profile>,
}

/// What a traced trial keeps of its report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub duration_ns: u64,
    pub thread_time_ns: Option<u64>,
    pub cpu_time_ns: Option<u64>,
    /// Waiting that was dropped, or merged into a catch-all row.
    pub lost_wait_ns: u64,
    /// Of all events, 0 to 1.
    pub lost_event_share: f64,
    pub blind_spots: Vec<BlindSpot>,
    pub locks: Vec<LockSample>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockSample {
    pub id: String,
    pub id_stable: bool,
    pub name: String,
    pub space: Space,
    pub kind: LockKind,
    pub wait_ns: u64,
    pub wait_p99_ns: Option<u64>,
    pub wait_max_ns: Option<u64>,
    /// All timed holds or, from owner samples, the utilisation times the duration.
    pub hold_ns: Option<u64>,
    pub hold_source: Option<HoldSource>,
    pub utilization: Option<f64>,
    /// By total wait.
    pub callers: Vec<String>,
    /// Only a candidate's is shown, so it is not stored.
    #[serde(skip)]
    pub explanation: Explanation,
}

/// What `stat` would say of a lock. The places have their file and line where those are known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Explanation {
    pub caller: Option<String>,
    pub holder: Option<String>,
    /// The kind of its first finding.
    pub finding: Option<String>,
    pub text: Option<String>,
    pub remedy: Option<String>,
}

/// Sentences, each with a leading blank.
impl std::fmt::Display for Explanation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let finding = self.finding.as_ref().zip(self.text.as_ref());
        finding.iter().try_for_each(|(kind, text)| write!(f, " Finding ({kind}): {text}"))?;
        self.holder.iter().try_for_each(|holder| write!(f, " Holder: {holder}."))?;
        self.caller.iter().try_for_each(|caller| write!(f, " Caller: {caller}."))?;
        self.remedy.iter().try_for_each(|remedy| write!(f, " Remedy: {remedy}"))
    }
}

/// What the trials of a command measure. Trials can be compared only where this agrees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measures {
    /// The first one decides. Empty where a fixed duration leaves nothing to time.
    pub figures: Vec<Figure>,
    pub per: Per,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailedTrial {
    /// What ran: `sublists=4`, `baseline` or `candidate`.
    pub of: String,
    pub reason: String,
    /// The end of what the command printed.
    pub output: String,
    /// Its threads were blocked for good, and `reason` says where.
    #[serde(default)]
    pub deadlocked: bool,
}

/// The result of `tune`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Sweep {
    pub schema: u32,
    pub command: String,
    pub machine: Machine,
    /// In the order given, `cpus` last.
    pub parameters: Vec<String>,
    /// The values of the last parameter: by size where all are numbers, else as given.
    #[serde(skip)]
    pub ascending: Vec<String>,
    /// The first one decides.
    pub figures: Vec<Figure>,
    /// `ops/s`, or `runs/s` where the command's output gives neither a throughput nor its work.
    pub throughput_unit: String,
    pub per: Per,
    /// How far from the best a recommended value may be, 0 to 1.
    pub tolerance: f64,
    /// False when the sweep was stopped early.
    pub complete: bool,
    pub points: Vec<Point>,
    pub recommended: Option<Params>,
    pub recommendation: Option<Recommendation>,
    /// The recommendation, or why there is none, in a sentence.
    pub summary: String,
    pub fits: Vec<ScalingFit>,
    pub failures: Vec<FailedTrial>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Point {
    pub params: Params,
    /// From untraced trials; null if none succeeded.
    pub throughput: Option<Estimate>,
    /// The other figures, from untraced trials.
    pub metrics: BTreeMap<String, Estimate>,
    /// The median wait on all locks, per operation or run, from traced trials.
    pub wait_ns: Option<f64>,
    pub top_lock: Option<String>,
    /// The most waited for, by wait.
    pub locks: Vec<PointLock>,
    pub saturation: Option<Saturation>,
    pub failed_trials: usize,
}

/// Medians, per operation or run.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct PointLock {
    pub id: String,
    pub name: String,
    pub wait_ns: f64,
    pub hold_ns: Option<f64>,
    pub utilization: Option<f64>,
}

/// The throughput at which the busiest lock would be held all the time.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Saturation {
    pub lock: String,
    /// Exclusive hold per operation of the lock, or of the busiest member of its class.
    pub hold_ns: f64,
    pub utilization: f64,
    pub projected_throughput: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Recommendation {
    /// Indices into `points`.
    pub point: usize,
    pub best: usize,
    /// What gain and cost are measured from: the first point or, if that is the one recommended, the worst.
    pub reference: usize,
    /// Of the deciding figure.
    pub gain: FigureChange,
    /// The other figures, whether or not they got worse.
    pub costs: Vec<FigureChange>,
    /// Where the waiting went, by the size of the change.
    pub moved: Vec<MovedWait>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct FigureChange {
    pub name: String,
    pub better: Better,
    /// As in a comparison of `check`: `change` is `to` over `from`.
    pub from: f64,
    pub to: f64,
    /// Null where a run gave zero.
    pub change: Option<Ratio>,
    /// The whole interval lies on the bad side.
    pub worse: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct MovedWait {
    pub lock: String,
    pub from_ns: f64,
    pub to_ns: f64,
}

/// The universal scalability law, X(n) = λn / (1 + σ(n − 1) + κn(n − 1)), fitted by least squares.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ScalingFit {
    /// The other parameters' values, or the name of a table's column.
    pub series: String,
    /// What n counts.
    pub parameter: String,
    pub lambda: f64,
    pub sigma: f64,
    pub kappa: f64,
    pub r_squared: f64,
    /// The largest distance of a measured point from the curve, as a share of that point.
    pub worst_error: f64,
    /// Null where the curve never turns down.
    pub peak: Option<Peak>,
    pub points: Vec<FittedPoint>,
    pub warnings: Vec<String>,
}

impl ScalingFit {
    pub fn throughput_at(&self, n: f64) -> f64 {
        self.lambda * n / (1.0 + self.sigma * (n - 1.0) + self.kappa * n * (n - 1.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Peak {
    pub n: f64,
    pub throughput: f64,
    /// The peak lies outside the measured counts.
    pub projection: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct FittedPoint {
    pub n: f64,
    pub measured: f64,
    pub fitted: f64,
}

/// The result of `tune --fit` and `tune --profile`, which run no trials.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Scaling {
    pub schema: u32,
    pub source: String,
    pub fits: Vec<ScalingFit>,
    /// The first to saturate comes first.
    pub saturation: Vec<Saturation>,
}

named_enum!(
    /// In order of precedence: the verdict of a whole is the greatest of its parts.
    Verdict {
        Pass = "pass",
        Inconclusive = "inconclusive",
        NotBetter = "not-better",
        Regression = "regression",
    }
);

/// The result of `check`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Check {
    pub schema: u32,
    pub verdict: Verdict,
    /// Why, a sentence for each cause.
    pub reasons: Vec<String>,
    /// About how many runs in all would end an inconclusive verdict. Null where no number would, or none is known.
    pub runs_to_settle: Option<usize>,
    /// The time ended before the verdict was clear, so it rests on the runs that fitted.
    pub out_of_time: bool,
    /// Null unless the candidate had to be better.
    pub proof: Option<Proof>,
    /// Null with budgets alone.
    pub baseline: Option<Side>,
    pub candidate: Side,
    pub machine: Machine,
    pub per: Per,
    pub thresholds: Thresholds,
    /// The first one decides; the others are shown only.
    pub metrics: Vec<MetricCheck>,
    /// The worst verdict first, then by the cost on either side.
    pub locks: Vec<LockCheck>,
    pub budgets: Vec<BudgetCheck>,
    /// Why these trials cannot give a pass, whatever their figures.
    pub doubts: Vec<String>,
    pub failures: Vec<FailedTrial>,
    pub warnings: Vec<String>,
}

impl Check {
    /// The verdict in words.
    pub fn headline(&self) -> &'static str {
        match self.verdict {
            Verdict::Pass if self.proof.is_some() => "better",
            Verdict::NotBetter => "not better",
            verdict => verdict.as_str(),
        }
    }

    /// Whether a deadlock of the candidate has decided it.
    pub fn is_deadlock(&self) -> bool {
        self.verdict == Verdict::Regression && self.failures.iter().any(|failure| failure.deadlocked)
    }
}

/// Whether the deciding figure is significantly better: a pass if it is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Proof {
    pub verdict: Verdict,
    pub forecast: Option<Forecast>,
}

/// What an inconclusive test would give 9 times in 10 after so many runs, if its change and its noise are as seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Forecast {
    pub runs: usize,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Side {
    pub command: String,
    /// What sets it apart, where the two commands read the same.
    pub differs_by: Option<String>,
    /// The file of a stored baseline.
    pub file: Option<String>,
    pub untraced_runs: usize,
    pub traced_runs: usize,
}

/// All are shares: 0.1 is 10%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Thresholds {
    /// The chance of a false regression, over all locks and all looks at the data.
    pub significance: f64,
    pub metric_effect: f64,
    pub lock_effect: f64,
    /// Of thread time; a wait or hold below it cannot regress, and a rise below it need not be ruled out.
    pub lock_cost: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { significance: 0.01, metric_effect: 0.1, lock_effect: 0.5, lock_cost: 0.01 }
    }
}

/// One quantity on both sides.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Compared {
    pub verdict: Verdict,
    pub baseline: Option<Estimate>,
    pub candidate: Option<Estimate>,
    /// Null where a run gave zero, or there are too few runs.
    pub change: Option<Ratio>,
    /// `change` is `to` over `from`: the geometric means of the runs that it rests on. Medians where it is null.
    pub from: Option<f64>,
    pub to: Option<f64>,
    pub trimmed: Trimmed,
    /// Null unless ruined runs rule out a pass.
    pub ruined: Option<Ruined>,
    pub forecast: Option<Forecast>,
}

/// The runs that a change leaves out as its most extreme.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Trimmed {
    pub baseline: Vec<f64>,
    pub candidate: Vec<f64>,
}

/// How many runs were far worse than is usual on either side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Ruined {
    pub baseline: usize,
    pub candidate: usize,
    /// The figure of the candidate's worst run.
    pub worst: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct MetricCheck {
    pub name: String,
    pub better: Better,
    pub decides: bool,
    #[serde(flatten)]
    pub compared: Compared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Matched {
    Id,
    /// The id changed, but the same functions take the lock.
    Callers,
    /// Seen only in the candidate, and compared with zero.
    New,
    /// Seen only in the baseline.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct LockCheck {
    pub id: String,
    pub name: String,
    pub verdict: Verdict,
    pub matched: Matched,
    /// The candidate's wait or hold, whichever is larger, as a share of thread time.
    pub cost: f64,
    /// Nanoseconds per operation or run.
    pub wait: Compared,
    /// Null where holds were not measured on both sides.
    pub hold: Option<Compared>,
    pub callers: Vec<String>,
    /// From a typical run of the candidate.
    pub explanation: Explanation,
}

impl LockCheck {
    /// Its largest median on either side, so that a lock which a change has relieved keeps its place.
    pub fn weight(&self) -> f64 {
        let medians = self.parts().flat_map(|(_, part)| [part.baseline, part.candidate]).flatten();
        medians.map(|estimate| estimate.median).fold(0.0, f64::max)
    }

    /// The wait and any hold, each with its name.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &Compared)> {
        [("wait", &self.wait)].into_iter().chain(self.hold.as_ref().map(|hold| ("hold", hold)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct BudgetCheck {
    /// A lock or a figure.
    pub subject: String,
    /// The key in the budget file, such as `max_wait`.
    pub key: String,
    pub unit: Unit,
    pub limit: f64,
    pub measured: Option<Estimate>,
    pub verdict: Verdict,
    pub note: Option<String>,
    pub forecast: Option<Forecast>,
    /// For a broken budget on locks: of its lock, or of the most costly one.
    pub explanation: Explanation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Nanoseconds,
    /// 0 to 1.
    Share,
    Number,
}
