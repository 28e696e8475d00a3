//! `tune`: from the trials of a grid to a table and a recommendation.

use super::change::Change;
use super::number::{movement, percent};
use super::parameter::counts_workers;
use super::ruin::{Costs, ruinous};
use super::samples::{History, Series, total_wait_ns, zero_floor};
use super::{CONFIDENCE, Grid, LogMean, p_any_difference, parse_number, scaling};
use lockscope_model::Machine;
use lockscope_model::trials::{
    Better, CPUS, FailedTrial, Figure, FigureChange, Measures, MovedWait, Params, Per, Point, PointLock,
    Recommendation, SCHEMA_VERSION, Saturation, ScalingFit, Sweep, THROUGHPUT, Trial,
};
use std::collections::BTreeMap;

/// The chance of a recommendation for a parameter that does nothing.
const SIGNIFICANCE: f64 = 0.01;
/// Smaller differences come from the length of an argument or the layout of memory as easily as from a setting.
const SMALLEST_DIFFERENCE: f64 = 0.02;
/// A point is run up to this many times to see whether its stored runs still hold. The first is a warm-up.
const CONTROL_RUNS: usize = 6;
const MAX_LOCKS: usize = 10;
const MAX_MOVED: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct PointTrials {
    pub trials: Vec<Trial>,
    pub failures: Vec<FailedTrial>,
}

#[derive(Clone, Debug)]
pub struct SweepPlan {
    pub command: String,
    pub machine: Machine,
    pub grid: Grid,
    /// With at least one figure.
    pub measures: Measures,
    pub tolerance: f64,
    /// The numbers of rounds after which the sweep may end; they share the significance.
    pub looks: Vec<usize>,
    /// The parameter that counts threads or CPUs, where its name does not tell.
    pub scale: Option<String>,
}

/// Why nothing is recommended.
enum Withheld {
    /// More runs may change that.
    Unsure(String),
    Settled(String),
}

impl From<&str> for Withheld {
    fn from(why: &str) -> Self {
        Self::Settled(why.to_owned())
    }
}

impl SweepPlan {
    /// `results` has one entry for each point of the grid.
    pub fn summarize(&self, results: &[PointTrials], complete: bool) -> Sweep {
        let points: Vec<Point> =
            self.grid.points.iter().zip(results).map(|(params, result)| self.point(params, result)).collect();
        let advice = if complete { self.recommend(results) } else { Err("The sweep stopped early".into()) };
        let mut warnings = warnings(results);
        let fits = self.fits(&points, &mut warnings);
        let recommended = advice.as_ref().ok().map(|advice| self.setting(advice.point));
        let summary = match &advice {
            Ok(advice) => self.describe(advice),
            Err(Withheld::Settled(why)) => format!("{why}, so there is no recommendation."),
            Err(Withheld::Unsure(why)) => {
                format!("{why}. There is no recommendation; longer runs or more --runs may settle it.")
            }
        };
        Sweep {
            schema: SCHEMA_VERSION,
            command: self.command.clone(),
            machine: self.machine.clone(),
            parameters: self.grid.parameters.iter().map(|parameter| parameter.name.clone()).collect(),
            figures: self.measures.figures.clone(),
            throughput_unit: if self.measures.per == Per::Operation { "ops/s" } else { "runs/s" }.to_owned(),
            per: self.measures.per,
            tolerance: self.tolerance,
            complete,
            points,
            recommended,
            recommendation: advice.ok(),
            summary,
            fits,
            failures: results.iter().flat_map(|result| result.failures.clone()).collect(),
            warnings,
        }
    }

    pub fn needs_more_runs(&self, results: &[PointTrials]) -> bool {
        matches!(self.recommend(results), Err(Withheld::Unsure(_)))
    }

    /// The largest difference that is not worth telling.
    fn negligible(&self) -> f64 {
        self.tolerance.max(SMALLEST_DIFFERENCE)
    }

    /// Runs a point again until a run agrees with its `stored` ones. If none does, says how the figure has moved.
    pub fn movement_since(
        &self,
        stored: &[Trial],
        mut run: impl FnMut(usize) -> Option<Trial>,
    ) -> Option<String> {
        let name = &self.measures.figures[0].name;
        let old = Series::figure(stored, name);
        let usual = old.median().filter(|_| old.len() >= 2)?;
        let differs = |trial: &Trial| (trial.figures[name] - usual).abs() > self.negligible() * usual;
        let fresh: Vec<Trial> =
            (0..CONTROL_RUNS).map(|round| run(round).filter(differs)).collect::<Option<_>>()?;
        let ratio = floored_change(&old, &Series::figure(&fresh[1..], name), false)?;
        (ratio.p_differs() <= SIGNIFICANCE).then(|| format!("{name} {}", movement(ratio.value())))
    }

    fn point(&self, params: &Params, PointTrials { trials, failures }: &PointTrials) -> Point {
        let others = self.measures.figures.iter().filter(|figure| figure.name != THROUGHPUT);
        let mut locks = locks(trials);
        let saturation = saturation(trials, &locks);
        locks.truncate(MAX_LOCKS);
        Point {
            params: params.clone(),
            throughput: Series::figure(trials, THROUGHPUT).estimate(),
            metrics: others
                .filter_map(|figure| {
                    Some((figure.name.clone(), Series::figure(trials, &figure.name).estimate()?))
                })
                .collect(),
            wait_ns: Series::traced(trials, |trial, profile| Some(total_wait_ns(profile) / trial.work))
                .median(),
            top_lock: locks.first().filter(|lock| lock.wait_ns > 0.0).map(|lock| lock.name.clone()),
            locks,
            saturation,
            failed_trials: failures.len(),
        }
    }

    /// A point without the CPU count, which is the machine's and not a setting.
    fn setting(&self, point: usize) -> Params {
        let mut params = self.grid.points[point].clone();
        if self.grid.most_cpus().is_some() {
            params.remove(CPUS);
        }
        params
    }

    fn recommend(&self, results: &[PointTrials]) -> Result<Recommendation, Withheld> {
        let Figure { name, better } = &self.measures.figures[0];
        let cpus = self.grid.most_cpus();
        let is_eligible = |point: &usize| {
            results[*point].failures.is_empty()
                && cpus.is_none_or(|cpus| self.grid.points[*point][CPUS] == *cpus)
        };
        let series: BTreeMap<usize, Series> = (0..results.len())
            .filter(is_eligible)
            .map(|point| (point, Series::figure(&results[point].trials, name)))
            .collect();
        let medians: BTreeMap<usize, f64> =
            series.iter().filter_map(|(point, runs)| Some((*point, runs.median()?))).collect();
        let merit = |point: &usize| if *better == Better::Higher { medians[point] } else { -medians[point] };
        let mut ranked: Vec<usize> = medians.keys().copied().collect();
        ranked.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        let [best, .., worst] = ranked[..] else {
            return Err(if results.len() == 1 {
                "There is one point"
            } else {
                "Fewer than two points can be compared"
            }
            .into());
        };

        let floor = zero_floor(series.values());
        let shared: Vec<usize> = series[&best]
            .rounds()
            .filter(|round| series.values().all(|runs| runs.get(*round).is_some()))
            .collect();
        let in_shared_rounds = |runs: &Series| {
            shared.iter().filter_map(|round| runs.get(*round)).map(|value| value.max(floor)).collect()
        };
        let p = p_any_difference(&series.values().map(in_shared_rounds).collect::<Vec<_>>())
            .ok_or("One run cannot tell a difference from noise")?;
        let is_within =
            |point: &usize, share: f64| merit(&best) - merit(point) <= share * medians[&best] * (1.0 + 1e-9);
        let is_significant = p <= SIGNIFICANCE / self.looks.len() as f64;
        if !is_significant || is_within(&worst, SMALLEST_DIFFERENCE.min(self.tolerance)) {
            return Err(self.without_difference(&series));
        }

        let close = ranked.iter().copied().filter(|point| is_within(point, self.tolerance));
        let point = close.min_by_key(|point| self.grid.size(*point)).unwrap_or(best);
        self.check_steady(point, &series)?;
        let first = medians.keys().next().copied().unwrap_or(worst);
        let reference = [first, worst, best].into_iter().find(|other| *other != point).unwrap_or(best);
        let (from, to) = (&results[reference].trials, &results[point].trials);
        let mut changes = self.measures.figures.iter().filter_map(|figure| figure_change(figure, from, to));
        let gain = changes.next().ok_or("The deciding figure is missing")?;
        Ok(Recommendation { point, best, reference, gain, costs: changes.collect(), moved: moved(from, to) })
    }

    /// Finding no difference shows that there is none only where the intervals are narrow.
    fn without_difference(&self, series: &BTreeMap<usize, Series>) -> Withheld {
        let Figure { name, better } = &self.measures.figures[0];
        let gain = |from: usize, to: usize| {
            let ratio = floored_change(&series[&from], &series[&to], true)?.interval(CONFIDENCE);
            Some((if *better == Better::Higher { ratio.high - 1.0 } else { 1.0 - ratio.low }, from, to))
        };
        let first = series.keys().next().copied().unwrap_or(0);
        let others = || series.keys().copied().skip(1);
        let over_first: Vec<_> = others().filter_map(|other| gain(first, other)).collect();
        let of_first: Vec<_> = others().filter_map(|other| gain(other, first)).collect();
        let largest =
            [over_first, of_first].map(|gains| gains.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)));
        let label = |point| self.grid.label(&self.setting(point));
        match largest.into_iter().flatten().find(|(gain, ..)| *gain > self.negligible()) {
            Some((gain, from, to)) => Withheld::Unsure(format!(
                "The runs could not tell the values apart: {name} may still be up to {} {} with {} than with {}",
                percent(gain),
                if *better == Better::Higher { "higher" } else { "lower" },
                label(to),
                label(from),
            )),
            None => Withheld::Settled(format!(
                "No value differs from {} in {name} by more than {}",
                label(first),
                percent(self.negligible())
            )),
        }
    }

    /// A good median is no reason to use a value whose ruined runs make it worse than another on average.
    fn check_steady(&self, point: usize, series: &BTreeMap<usize, Series>) -> Result<(), Withheld> {
        let Figure { name, better } = &self.measures.figures[0];
        let costs = Costs::of(&series[&point], *better);
        let ruined = costs.count_above(costs.usual() * ruinous(self.negligible().max(0.1)));
        let beats_it =
            |other: &Series| Costs::of(other, *better).mean() * (1.0 + self.negligible()) < costs.mean();
        if ruined == 0 || !series.values().any(beats_it) {
            return Ok(());
        }
        Err(Withheld::Unsure(format!(
            "By its median {} would win, but its {name} was far worse in {ruined} of {} runs",
            self.grid.label(&self.setting(point)),
            series[&point].len()
        )))
    }

    fn describe(&self, advice: &Recommendation) -> String {
        let label = |point| self.grid.label(&self.setting(point));
        let on = self.grid.most_cpus().map(|cpus| format!(" with {CPUS}={cpus}")).unwrap_or_default();
        let why = if advice.point == advice.best {
            format!("it is the best{on}, and nothing smaller is within {}", percent(self.tolerance))
        } else {
            format!(
                "it is the smallest within {} of the best{on}, {}",
                percent(self.tolerance),
                label(advice.best)
            )
        };
        let said = |figure: &FigureChange| match figure.change {
            Some(change) => format!("{} {}", figure.name, movement(change.ratio)),
            None => format!("{} went from {} to {}", figure.name, figure.from, figure.to),
        };
        let costs: Vec<String> = advice.costs.iter().filter(|cost| cost.worse).map(said).collect();
        let but = if costs.is_empty() { String::new() } else { format!(", but {}", costs.join(" and ")) };
        format!(
            "Use {}: {why}. Against {}, {}{but}.",
            label(advice.point),
            label(advice.reference),
            said(&advice.gain)
        )
    }

    /// One fit for each setting of the other parameters.
    fn fits(&self, points: &[Point], warnings: &mut Vec<String>) -> Vec<ScalingFit> {
        let is_count =
            |name: &str| self.scale.as_deref().map_or_else(|| counts_workers(name), |scale| scale == name);
        let mut fits = Vec::new();
        for parameter in self
            .grid
            .parameters
            .iter()
            .filter(|parameter| is_count(&parameter.name) && parameter.values.len() > 1)
        {
            let mut series: Vec<(String, Vec<(f64, f64)>)> = Vec::new();
            for point in points {
                let mut others = point.params.clone();
                let count = others
                    .remove(&parameter.name)
                    .and_then(|count| parse_number(&count))
                    .filter(|count| *count >= 1.0);
                let measured = count.zip(point.throughput.map(|throughput| throughput.median));
                let label = self.grid.label(&others);
                match series.iter_mut().find(|(known, _)| *known == label) {
                    Some((_, earlier)) => earlier.extend(measured),
                    None => series.push((label, measured.into_iter().collect())),
                }
            }
            let before = fits.len();
            fits.extend(
                series.iter().filter_map(|(label, measured)| scaling::fit(label, &parameter.name, measured)),
            );
            if fits.len() == before {
                warnings.push(format!(
                    "A scaling fit needs throughputs at {} or more counts of {}.",
                    scaling::MIN_COUNTS,
                    parameter.name
                ));
            }
        }
        fits
    }
}

/// By wait.
fn locks(trials: &[Trial]) -> Vec<PointLock> {
    let summary = |history: &History| {
        let lock = history.identity()?;
        let usual = |series: Series| series.median().filter(|_| history.mostly_has(&series));
        let (hold_ns, utilization) = (usual(history.hold()), usual(history.utilization()));
        let wait_ns = history.wait().median()?;
        (wait_ns > 0.0 || hold_ns.is_some()).then(|| PointLock {
            id: lock.id.clone(),
            name: lock.name.clone(),
            wait_ns,
            hold_ns,
            utilization,
        })
    };
    let mut locks: Vec<PointLock> = History::by_id(trials).values().filter_map(summary).collect();
    locks.sort_by(|a, b| b.wait_ns.total_cmp(&a.wait_ns));
    locks
}

/// The utilisation and the throughput both come from the traced trials, so that they belong together.
fn saturation(trials: &[Trial], locks: &[PointLock]) -> Option<Saturation> {
    let busy = locks.iter().filter_map(|lock| Some((lock, lock.utilization?)));
    let (lock, utilization) = busy.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let throughput =
        Series::traced(trials, |trial, profile| Some(1e9 * trial.work / profile.duration_ns.max(1) as f64))
            .median()?;
    scaling::saturation(&lock.name, utilization, throughput)
}

fn floored_change(from: &Series, to: &Series, interleaved: bool) -> Option<LogMean> {
    let floor = zero_floor([from, to].into_iter());
    Change::between(&from.at_least(floor), &to.at_least(floor), interleaved).map(|change| change.ratio)
}

fn figure_change(figure: &Figure, from: &[Trial], to: &[Trial]) -> Option<FigureChange> {
    let (from, to) = (Series::figure(from, &figure.name), Series::figure(to, &figure.name));
    let judged = floored_change(&from, &to, true).map(|ratio| ratio.interval(CONFIDENCE));
    let worse = judged.is_some_and(|change| match figure.better {
        Better::Higher => change.high < 1.0,
        Better::Lower => change.low > 1.0,
    });
    let shown = Change::between(&from, &to, true);
    Some(FigureChange {
        name: figure.name.clone(),
        better: figure.better,
        from: shown.as_ref().map(|change| change.from).or(from.median())?,
        to: shown.as_ref().map(|change| change.to).or(to.median())?,
        change: shown.map(|change| change.ratio.interval(CONFIDENCE)),
        worse,
    })
}

fn moved(from: &[Trial], to: &[Trial]) -> Vec<MovedWait> {
    if [from, to].iter().any(|trials| trials.iter().all(|trial| trial.profile.is_none())) {
        return Vec::new();
    }
    let mut by_id: BTreeMap<String, MovedWait> = BTreeMap::new();
    for (lock, is_after) in [(from, false), (to, true)]
        .into_iter()
        .flat_map(|(trials, is_after)| locks(trials).into_iter().map(move |lock| (lock, is_after)))
    {
        let row = by_id.entry(lock.id).or_insert(MovedWait { lock: lock.name, from_ns: 0.0, to_ns: 0.0 });
        *if is_after { &mut row.to_ns } else { &mut row.from_ns } = lock.wait_ns;
    }
    let size = |row: &MovedWait| (row.to_ns - row.from_ns).abs();
    let largest = by_id.values().map(size).fold(0.0, f64::max);
    let mut rows: Vec<MovedWait> = by_id.into_values().filter(|row| size(row) > largest / 100.0).collect();
    rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
    rows.truncate(MAX_MOVED);
    rows
}

fn warnings(results: &[PointTrials]) -> Vec<String> {
    let trials: Vec<Trial> = results
        .iter()
        .flat_map(|result| &result.trials)
        .filter(|trial| trial.profile.is_some())
        .cloned()
        .collect();
    if trials.is_empty() {
        return Vec::new();
    }
    let (usual, rare) = super::gate::blind_spots(&trials);
    let mut warnings = super::gate::doubts("sweep", &trials, &Default::default());
    warnings.extend(usual.union(&rare).map(ToString::to_string));
    warnings
}

#[cfg(test)]
mod tests;
