//! `demo` and `top`: the variants of one setting, measured in rounds while the load runs.

use super::judge::change::Change;
use super::judge::winner::{Contest, Entrant, Ruling, TOLERANCE};
use super::parameter::Parameter;
use super::series::Series;
use lockscope_model::Text;
use lockscope_model::report::{Lock, Report};
use lockscope_model::trials::{Better, Estimate, Params, Ratio};
use lockscope_model::units::{per_second, ratio};
use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};

/// Of each variant. Older rounds leave the comparison, so that it can run for days.
const MAX_SAMPLES: usize = 200;
const LOCKS_PER_SAMPLE: usize = 32;
/// Nanoseconds a second. Less is nothing, and no reason for a variant to win.
const LEAST_WAIT: f64 = 1e3;

/// What is compared.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub title: String,
    /// The setting's name.
    pub knob: String,
    pub variants: Vec<Variant>,
    /// Whether the load tells its throughput. If not, variants are judged by their waiting.
    pub has_throughput: bool,
    /// The load's own figures, in the order of [`Work::metrics`].
    pub metrics: Vec<Metric>,
}

impl Plan {
    /// `sublists=8`; a label of several words speaks for itself.
    pub fn setting(&self, variant: usize) -> String {
        let label = &self.variants[variant].label;
        if label.contains(' ') { label.clone() } else { format!("{}={label}", self.knob) }
    }

    pub fn rivals(&self, baseline: usize) -> impl Iterator<Item = usize> {
        (0..self.variants.len()).filter(move |&at| at != baseline && self.variants[at].baseline == baseline)
    }
}

#[derive(Clone, Debug)]
pub struct Variant {
    pub label: String,
    /// The index of the variant that it is compared with; its own for a "before".
    pub baseline: usize,
}

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    PerOperation,
    Bytes,
}

/// What decides the setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It has the value from before the run.
    Original,
    Pinned(usize),
    Rounds,
}

/// What the load says that it did during one step. No lock figure comes from here.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub ops_per_s: Option<f64>,
    pub hit_ratio: Option<f64>,
    pub metrics: Vec<Option<f64>>,
}

/// One variant, measured once.
#[derive(Clone, Debug)]
pub struct Step {
    pub variant: usize,
    /// Null while the variant is pinned. Such a step is not interleaved, so it stays out of the comparison.
    pub round: Option<usize>,
    pub work: Work,
}

struct LockSample {
    id: String,
    name: Text,
    wait_rate: f64,
    hold_ns: Option<f64>,
    contention: Option<f64>,
    acquisition_rate: Option<f64>,
    hold_sampled: bool,
}

impl LockSample {
    fn new(lock: &Lock, duration_ns: u64) -> Self {
        let hold = lock.hold.as_ref().map(|hold| &hold.times);
        Self {
            id: lock.id.to_string(),
            name: lock.name.clone(),
            wait_rate: per_second(lock.wait.total_ns, duration_ns).unwrap_or(0.0),
            hold_ns: hold.and_then(|hold| ratio(hold.total_ns, hold.count?)),
            contention: lock.contended(),
            acquisition_rate: lock.acquisitions.and_then(|all| per_second(all, duration_ns)),
            hold_sampled: hold.is_some_and(|hold| hold.sampled),
        }
    }
}

struct Sample {
    round: usize,
    work: Work,
    /// Nanoseconds per second, over all locks.
    wait_rate: f64,
    wait_sampled: bool,
    locks: Vec<LockSample>,
}

impl Sample {
    /// The load and the tracer each have their own clock, so only their rates can be divided.
    fn per_operation(&self, rate: f64) -> Option<f64> {
        self.work.ops_per_s.filter(|&ops| ops > 0.0).map(|ops| rate / ops)
    }
}

/// One variant over all rounds. Its serialised form is the JSON of `demo`.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub params: Params,
    /// The index of the point that `gain` and `wait_ratio` refer to.
    pub baseline: usize,
    pub rounds: usize,
    pub throughput: Option<Estimate>,
    pub gain: Option<Ratio>,
    pub wait_ns_per_s: Option<Estimate>,
    pub wait_ns_per_op: Option<Estimate>,
    /// Of the wait per operation, or per second where there is no throughput.
    pub wait_ratio: Option<Ratio>,
    pub wait_sampled: bool,
    /// This and the next three are of [`Summary::lock`] alone.
    pub hold_ns: Option<Estimate>,
    pub hold_sampled: bool,
    /// The share of acquisitions that waited.
    pub contention: Option<Estimate>,
    pub acquisitions_per_op: Option<Estimate>,
    pub hit_ratio: Option<Estimate>,
    pub metrics: BTreeMap<String, Option<Estimate>>,
    pub top_lock: Option<Text>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The lock with the most waiting over all variants.
    pub lock: Option<Text>,
    pub points: Vec<Point>,
    /// At most one for each baseline.
    pub winners: Vec<usize>,
    /// The winners or, for a baseline that wins, the point that it is measured from.
    pub standouts: Vec<usize>,
    /// By baseline.
    #[serde(skip)]
    pub rulings: BTreeMap<usize, Ruling>,
}

impl Summary {
    /// Complete rounds.
    pub fn rounds(&self) -> usize {
        self.points.iter().map(|point| point.rounds).min().unwrap_or(0)
    }

    /// The variant with the least throughput or, where none is known, with the most waiting.
    pub fn slowest(&self) -> Option<usize> {
        let slowness = |point| self.throughput(point).map(|ops| -ops).or(self.wait_ns_per_s(point));
        let measured = self.points.iter().enumerate().filter_map(|(at, point)| Some((at, slowness(point)?)));
        measured.min_by(|a, b| b.1.total_cmp(&a.1)).map(|(at, _)| at)
    }

    /// The baseline's median times the gain, so that the figures of a row agree, and drift is in neither.
    pub fn throughput(&self, point: &Point) -> Option<f64> {
        self.beside_baseline(point, |point| point.throughput, point.gain)
    }

    /// Likewise, where waiting is what is compared.
    pub fn wait_ns_per_s(&self, point: &Point) -> Option<f64> {
        self.beside_baseline(point, |point| point.wait_ns_per_s, point.wait_ratio)
    }

    fn beside_baseline(
        &self,
        point: &Point,
        figure: fn(&Point) -> Option<Estimate>,
        ratio: Option<Ratio>,
    ) -> Option<f64> {
        let scaled =
            figure(&self.points[point.baseline]).zip(ratio).map(|(old, ratio)| old.median * ratio.ratio);
        scaled.or(figure(point).map(|own| own.median))
    }
}

pub struct Comparison {
    pub plan: Plan,
    samples: Vec<VecDeque<Sample>>,
}

impl Comparison {
    pub fn new(plan: Plan) -> Self {
        Self { samples: plan.variants.iter().map(|_| VecDeque::new()).collect(), plan }
    }

    /// `report` is the trace of the step.
    pub fn record(&mut self, step: Step, report: &Report) {
        let (Some(round), 1..) = (step.round, report.duration_ns) else { return };
        let locks = report.locks.iter().map(|lock| LockSample::new(lock, report.duration_ns));
        let mut locks: Vec<LockSample> = locks.collect();
        let wait_rate = locks.iter().fold(0.0, |sum, lock| sum + lock.wait_rate);
        locks.truncate(LOCKS_PER_SAMPLE);
        locks.shrink_to_fit();
        let wait_sampled = report.locks.iter().any(|lock| lock.wait.sampled);
        let samples = &mut self.samples[step.variant];
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(Sample { round, work: step.work, wait_rate, wait_sampled, locks });
    }

    pub fn summary(&self) -> Summary {
        let hottest = hottest(self.samples.iter().flatten());
        let points = (0..self.samples.len()).map(|variant| self.point(variant, hottest)).collect();
        let mut summary =
            Summary { lock: hottest.map(|lock| lock.name.clone()), points, ..Summary::default() };
        for baseline in (0..self.samples.len()).filter(|&at| self.plan.variants[at].baseline == at) {
            let ruling = self.rule(baseline);
            if let Ruling::Winner { winner, reference, .. } = ruling {
                summary.winners.push(winner);
                summary.standouts.push(if winner == baseline { reference } else { winner });
            }
            summary.rulings.insert(baseline, ruling);
        }
        summary
    }

    fn series(&self, variant: usize, figure: &dyn Fn(&Sample) -> Option<f64>) -> Series {
        self.samples[variant].iter().filter_map(|sample| Some((sample.round, figure(sample)?))).collect()
    }

    /// As `tune --runs N` would.
    fn rule(&self, baseline: usize) -> Ruling {
        let (better, deciding): (_, fn(&Sample) -> Option<f64>) = match self.plan.has_throughput {
            true => (Better::Higher, |sample| sample.work.ops_per_s),
            false => (Better::Lower, |sample| Some(sample.wait_rate.max(LEAST_WAIT))),
        };
        let variants = [baseline].into_iter().chain(self.plan.rivals(baseline));
        let entrants = variants.map(|variant| Entrant { variant, runs: self.series(variant, &deciding) });
        let values = self.plan.variants.iter().map(|variant| variant.label.clone()).collect();
        let knob = Parameter { name: self.plan.knob.clone(), values };
        let contest = Contest { better, tolerance: TOLERANCE, looks: 1 };
        contest.rule(&entrants.collect::<Vec<_>>(), |variant| knob.rank(&knob.values[variant]))
    }

    fn point(&self, variant: usize, hottest_lock: Option<&LockSample>) -> Point {
        let (samples, Variant { label, baseline }) =
            (&self.samples[variant], self.plan.variants[variant].clone());
        let over_rounds = |figure: &dyn Fn(&Sample) -> Option<f64>| self.series(variant, figure).estimate();
        let of_lock = |figure: &dyn Fn(&Sample, &LockSample) -> Option<f64>| {
            let id = &hottest_lock?.id;
            over_rounds(&|sample| figure(sample, sample.locks.iter().find(|lock| lock.id == *id)?))
        };
        let against_baseline = |figure: &dyn Fn(&Sample) -> Option<f64>| {
            let [old, new] = [baseline, variant].map(|side| self.series(side, figure));
            Change::between(&old, &new, true).interval().filter(|_| variant != baseline)
        };
        let wait = |sample: &Sample| match self.plan.has_throughput {
            true => sample.per_operation(sample.wait_rate),
            false => Some(sample.wait_rate),
        };
        let metrics =
            self.plan.metrics.iter().enumerate().map(|(at, metric)| {
                (metric.name.clone(), over_rounds(&|sample| *sample.work.metrics.get(at)?))
            });
        Point {
            params: [(self.plan.knob.clone(), label)].into(),
            baseline,
            rounds: samples.len(),
            throughput: over_rounds(&|sample| sample.work.ops_per_s),
            gain: against_baseline(&|sample| sample.work.ops_per_s),
            wait_ns_per_s: over_rounds(&|sample| Some(sample.wait_rate)),
            wait_ns_per_op: over_rounds(&|sample| sample.per_operation(sample.wait_rate)),
            wait_ratio: against_baseline(&wait),
            wait_sampled: samples.iter().any(|sample| sample.wait_sampled),
            hold_ns: of_lock(&|_, lock| lock.hold_ns),
            hold_sampled: samples.iter().flat_map(|sample| &sample.locks).any(|lock| lock.hold_sampled),
            contention: of_lock(&|_, lock| lock.contention),
            acquisitions_per_op: of_lock(&|sample, lock| sample.per_operation(lock.acquisition_rate?)),
            hit_ratio: over_rounds(&|sample| sample.work.hit_ratio),
            metrics: metrics.collect(),
            top_lock: hottest(samples.iter())
                .filter(|lock| lock.wait_rate > 0.0)
                .map(|lock| lock.name.clone()),
        }
    }
}

/// The lock with the most waiting, as it was in its worst sample.
fn hottest<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<&'a LockSample> {
    let mut sums = BTreeMap::<&str, (f64, &LockSample)>::new();
    for lock in samples.flat_map(|sample| &sample.locks) {
        let (sum, worst) = sums.entry(&lock.id).or_insert((0.0, lock));
        *sum += lock.wait_rate;
        if lock.wait_rate > worst.wait_rate {
            *worst = lock;
        }
    }
    sums.into_values().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, lock)| lock)
}
