//! `tune`: how long the trials of a grid go on, and the table and recommendation that they give.

mod locks;
#[cfg(test)]
mod tests;

use super::doubts::Doubts;
use super::judge::change::Change;
use super::judge::winner::{Contest, Entrant, Ruling, SIGNIFICANCE};
use super::number::{movement, parse_number, percent};
use super::parameter::{Grid, Parameter, counts_workers};
use super::rounds::{Evidence, Look, Referee, Runs};
use super::scaling;
use super::series::Series;
use lockscope_model::Machine;
use lockscope_model::trials::{
    Better, CPUS, Figure, FigureChange, Measures, Params, Per, Point, Recommendation, SCHEMA_VERSION,
    ScalingFit, Sweep, THROUGHPUT, Trial, WALL_TIME,
};

/// A point is run up to this many times to see whether its stored runs still hold. The first is a warm-up.
const CONTROL_RUNS: usize = 6;
const MAX_LOCKS: usize = 10;

#[derive(Clone, Debug)]
pub struct SweepPlan {
    pub command: String,
    pub machine: Machine,
    /// Its points are the variants.
    pub grid: Grid,
    /// With at least one figure.
    pub measures: Measures,
    pub tolerance: f64,
    /// The numbers of untraced rounds after which the sweep may end.
    pub looks: Vec<usize>,
    pub traced_runs: usize,
    /// The parameter that counts threads or CPUs, where its name does not tell.
    pub scale: Option<String>,
}

impl Referee for SweepPlan {
    const BEARS_FAILURES: bool = true;

    fn next_look(&self, looks: usize, evidence: &Evidence) -> Option<Look> {
        let is_open =
            looks == 0 || matches!(self.rule(evidence), Ruling::Unclear { .. } | Ruling::Unsteady { .. });
        Some(Look { untraced: *self.looks.get(looks)?, traced: self.traced_runs }).filter(|_| is_open)
    }

    fn last_look(&self) -> Look {
        Look { untraced: self.looks.last().copied().unwrap_or(0), traced: self.traced_runs }
    }
}

impl SweepPlan {
    pub fn summarize(&self, evidence: &Evidence) -> Sweep {
        let runs = self.grid.points.iter().zip(&evidence.variants);
        let points: Vec<Point> = runs.map(|(params, runs)| self.point(params, runs)).collect();
        let advice = self.recommend(evidence);
        let mut warnings = Vec::new();
        if evidence.trials().any(|trial| trial.profile.is_some()) {
            let doubts = Doubts::about("sweep", evidence.trials(), &Default::default());
            warnings.extend(doubts.faults.into_iter().chain(
                doubts.blind_spots.iter().filter(|spot| spot.bears_on_comparisons()).map(ToString::to_string),
            ));
        }
        Sweep {
            schema: SCHEMA_VERSION,
            command: self.command.clone(),
            machine: self.machine.clone(),
            parameters: self.grid.parameters.iter().map(|parameter| parameter.name.clone()).collect(),
            ascending: self.grid.parameters.last().map(|parameter| parameter.ascending()).unwrap_or_default(),
            figures: self.measures.figures.clone(),
            throughput_unit: if self.measures.per == Per::Operation { "ops/s" } else { "runs/s" }.to_owned(),
            per: self.measures.per,
            tolerance: self.tolerance,
            complete: !evidence.cut_short,
            recommended: advice.as_ref().ok().map(|advice| self.setting(advice.point)),
            summary: advice.as_ref().map_or_else(String::clone, |advice| self.describe(advice)),
            recommendation: advice.ok(),
            fits: self.fits(&points, &mut warnings),
            points,
            failures: evidence.failures(),
            warnings,
        }
    }

    /// Runs a point again until a run agrees with its `stored` ones. If none does, says how the figure has moved.
    pub fn movement_since(
        &self,
        stored: &[Trial],
        mut run: impl FnMut(usize) -> Option<Trial>,
    ) -> Option<String> {
        let (name, negligible) = (&self.measures.figures[0].name, self.contest().negligible());
        let old = Series::figure(stored, name);
        let usual = old.median().filter(|_| old.len() >= 2)?;
        let differs = |trial: &Trial| (trial.figures[name] - usual).abs() > negligible * usual;
        let fresh: Vec<Trial> =
            (0..CONTROL_RUNS).map(|round| run(round).filter(differs)).collect::<Option<_>>()?;
        let ratio = Change::despite_zeros(&old, &Series::figure(&fresh[1..], name), false).ratio?;
        (ratio.p_differs() <= SIGNIFICANCE).then(|| format!("{name} {}", movement(ratio.value())))
    }

    fn point(&self, params: &Params, Runs { trials, failures }: &Runs) -> Point {
        let others = self.measures.figures.iter().filter(|figure| figure.name != THROUGHPUT);
        let mut locks = locks::by_wait(trials);
        let saturation = locks::saturation(trials, &locks);
        locks.truncate(MAX_LOCKS);
        Point {
            params: params.clone(),
            throughput: Series::figure(trials, THROUGHPUT).estimate(),
            metrics: others
                .filter_map(|figure| {
                    Some((figure.name.clone(), Series::figure(trials, &figure.name).estimate()?))
                })
                .collect(),
            wait_ns: Series::total_wait(trials).median(),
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

    fn label(&self, point: usize) -> String {
        self.grid.label(&self.setting(point))
    }

    fn contest(&self) -> Contest {
        Contest {
            better: self.measures.figures[0].better,
            tolerance: self.tolerance,
            looks: self.looks.len(),
        }
    }

    /// Among the points that never failed, at the most CPUs.
    fn rule(&self, evidence: &Evidence) -> Ruling {
        let (name, cpus) = (&self.measures.figures[0].name, self.grid.most_cpus());
        let entrant = |(variant, runs): (usize, &Runs)| {
            let has_most_cpus = cpus.is_none_or(|cpus| self.grid.points[variant][CPUS] == *cpus);
            (runs.failures.is_empty() && has_most_cpus)
                .then(|| Entrant { variant, runs: Series::figure(&runs.trials, name) })
        };
        let entrants: Vec<Entrant> = evidence.variants.iter().enumerate().filter_map(entrant).collect();
        self.contest().rule(&entrants, |point| self.grid.size(point))
    }

    /// Or else says why there is no recommendation.
    fn recommend(&self, evidence: &Evidence) -> Result<Recommendation, String> {
        let Figure { name, better } = &self.measures.figures[0];
        let settled = |why: &str| Err(format!("{why}, so there is no recommendation."));
        let unsure = |why| {
            Err(format!("{why}. There is no recommendation; longer runs or more --runs may settle it."))
        };
        match self.rule(evidence) {
            _ if evidence.cut_short => settled("The sweep stopped early"),
            Ruling::Winner { winner, best, reference } => {
                let [from, to] = [reference, winner].map(|point| &evidence.variants[point].trials);
                let changes =
                    self.measures.figures.iter().filter_map(|figure| figure_change(figure, from, to));
                let mut costs: Vec<FigureChange> = changes.collect();
                let gain = costs.remove(0);
                Ok(Recommendation {
                    point: winner,
                    best,
                    reference,
                    gain,
                    costs,
                    moved: locks::moved(from, to),
                })
            }
            Ruling::TooFewVariants if evidence.variants.len() == 1 => settled("There is one point"),
            Ruling::TooFewVariants => settled("Fewer than two points can be compared"),
            Ruling::TooFewRounds => settled("One run cannot tell a difference from noise"),
            Ruling::Alike { baseline } => {
                let (first, most) = (self.label(baseline), percent(self.contest().negligible()));
                let hint =
                    if *name == *WALL_TIME { " (if each run has a fixed length, give --metric)" } else { "" };
                settled(&format!("No value differs from {first} in {name} by more than {most}{hint}"))
            }
            Ruling::Unclear { gain, from, to } => unsure(format!(
                "The runs could not tell the values apart: {name} may still be up to {} {} with {} than with {}",
                percent(gain),
                better.as_str(),
                self.label(to),
                self.label(from),
            )),
            Ruling::Unsteady { variant, ruined, runs } => unsure(format!(
                "By its median {} would win, but its {name} was far worse in {ruined} of {runs} runs",
                self.label(variant),
            )),
        }
    }

    fn describe(&self, advice: &Recommendation) -> String {
        let on = self.grid.most_cpus().map(|cpus| format!(" with {CPUS}={cpus}")).unwrap_or_default();
        let why = if advice.point == advice.best {
            format!("it is the best{on}, and nothing smaller is within {}", percent(self.tolerance))
        } else {
            format!(
                "it is the smallest within {} of the best{on}, {}",
                percent(self.tolerance),
                self.label(advice.best)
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
            self.label(advice.point),
            self.label(advice.reference),
            said(&advice.gain)
        )
    }

    fn fits(&self, points: &[Point], warnings: &mut Vec<String>) -> Vec<ScalingFit> {
        let is_count = |Parameter { name, values }: &&Parameter| {
            values.len() > 1
                && self.scale.as_ref().map_or_else(|| counts_workers(name), |scale| scale == name)
        };
        let mut all = Vec::new();
        for Parameter { name, .. } in self.grid.parameters.iter().filter(is_count) {
            let fits = self.fits_over(name, points);
            if fits.is_empty() {
                let least = scaling::MIN_COUNTS;
                warnings
                    .push(format!("A scaling fit needs throughputs at {least} or more counts of {name}."));
            }
            all.extend(fits);
        }
        all
    }

    /// One fit for each setting of the other parameters.
    fn fits_over(&self, counts: &str, points: &[Point]) -> Vec<ScalingFit> {
        let mut series: Vec<(String, Vec<(f64, f64)>)> = Vec::new();
        for point in points {
            let mut others = point.params.clone();
            let count = others.remove(counts).and_then(|count| parse_number(&count)).filter(|n| *n >= 1.0);
            let measured = count.zip(point.throughput.map(|throughput| throughput.median));
            let label = self.grid.label(&others);
            match series.iter_mut().find(|(known, _)| *known == label) {
                Some((_, earlier)) => earlier.extend(measured),
                None => series.push((label, measured.into_iter().collect())),
            }
        }
        series.iter().filter_map(|(label, measured)| scaling::fit(label, counts, measured)).collect()
    }
}

fn figure_change(figure: &Figure, from: &[Trial], to: &[Trial]) -> Option<FigureChange> {
    let Figure { name, better } = figure.clone();
    let [from, to] = [from, to].map(|trials| Series::figure(trials, &name));
    let worse = Change::despite_zeros(&from, &to, true).interval().is_some_and(|change| match better {
        Better::Higher => change.high < 1.0,
        Better::Lower => change.low > 1.0,
    });
    let shown = Change::between(&from, &to, true);
    Some(FigureChange { name, better, from: shown.from?, to: shown.to?, change: shown.interval(), worse })
}
