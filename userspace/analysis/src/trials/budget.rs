//! Limits on figures and locks, from a TOML file.

use super::judge::ruin::{Costs, cost};
use super::judge::verdict::Test;
use super::matching;
use super::number::{Dimension, Quantity, parse_number, parse_share, percent, unit_scale};
use super::series::{History, Series, thread_time_ns, total_wait_ns};
use crate::encoding::decode_text;
use lockscope_model::pattern;
use lockscope_model::trials::{Better, BudgetCheck, Figure, Forecast, LockSample, Trial, Unit, Verdict};
use serde::Deserialize;
use std::collections::BTreeMap;

/// The subject of the limits under `[total]`.
pub(super) const ALL_LOCKS: &str = "all locks";
const VERSION: i64 = 1;
/// Times a limit. Such runs rule out a pass if they take the mean past it too.
const FAR_PAST: f64 = 2.0;
const NOT_SEEN: &str = "no lock of this name was seen; if it may go uncontended, add optional = true";
const NOT_MEASURED: &str = "most runs did not measure this; if that is expected, add optional = true";

#[derive(Debug, thiserror::Error)]
pub enum BudgetError {
    #[error("{0}")]
    Toml(#[from] toml::de::Error),
    #[error("version {0} needs a newer lockscope; this one reads version {VERSION}")]
    Version(i64),
    #[error("it sets no limit; add one, such as max_wait = \"2us\" under [locks.\"NAME\"]")]
    Empty,
    #[error("the table of {0} sets no limit; add one, or remove the table")]
    EmptyTable(String),
    #[error("[metrics.{0}] names no figure of this check; the figures are {1}")]
    UnknownFigure(String, String),
    #[error("[metrics.{0}] has its min above its max")]
    Crossed(String),
}

/// A limit as it was typed, before its key says what kind of quantity it is.
fn text_of(value: toml::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Nanoseconds(f64);

impl TryFrom<toml::Value> for Nanoseconds {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let is_time = |it: &Quantity| it.value == 0.0 || (it.dimension == Dimension::Time && it.value > 0.0);
        let seconds = Quantity::parse(&text_of(value).to_lowercase()).filter(is_time);
        seconds
            .map(|seconds| Self((seconds.value * 1e12).round() / 1e3))
            .ok_or("a time needs its unit, like \"500ns\", \"2.5us\" or \"1ms\"")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Share(f64);

impl TryFrom<toml::Value> for Share {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let share = parse_share(&text_of(value)).ok().filter(|share| *share <= 1.0);
        share.map(Self).ok_or("write a share like \"5%\" or 0.05, up to \"100%\"")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Number {
    value: f64,
    typed: String,
}

impl TryFrom<toml::Value> for Number {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let typed = text_of(value).trim().to_owned();
        let value = parse_number(&typed).filter(|number| *number >= 0.0);
        Ok(Self { value: value.ok_or("write a number that is not negative, like 2500 or \"2.5k\"")?, typed })
    }
}

impl Number {
    /// What else this limit may mean for a figure that was printed in `unit`, and how to say which.
    fn other_meaning(&self, figure: f64, unit: &str) -> Option<(f64, String)> {
        let Self { value, typed } = self;
        let is_bare = typed.ends_with(|c: char| c.is_ascii_digit());
        match (unit, typed.ends_with('%')) {
            ("%", false) if *value <= 1.0 => {
                let fix =
                    format!("as a percentage; write the limit as \"{}\" or \"{value}%\"", percent(*value));
                Some((value * 100.0, fix))
            }
            ("", true) if figure <= 1.0 => {
                Some((value / 100.0, "without a percent sign; write the limit without one too".to_owned()))
            }
            // After a number, `min` is more often the label of the next one.
            ("" | "%" | "min", _) | (_, true) => None,
            _ if is_bare => None,
            _ => Some((
                value / unit_scale(unit)?,
                format!("in `{unit}`; take that unit into the pattern's group"),
            )),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FigureLimits {
    min: Option<Number>,
    max: Option<Number>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TotalLimits {
    max_wait: Option<Nanoseconds>,
    max_wait_share: Option<Share>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LockLimits {
    max_wait: Option<Nanoseconds>,
    max_wait_share: Option<Share>,
    max_wait_p99: Option<Nanoseconds>,
    max_longest_wait: Option<Nanoseconds>,
    max_hold: Option<Nanoseconds>,
    max_utilization: Option<Share>,
    optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budgets {
    version: Option<i64>,
    metrics: BTreeMap<String, FigureLimits>,
    total: TotalLimits,
    locks: BTreeMap<String, LockLimits>,
}

/// One limit, and the runs to hold against it.
pub(super) struct Limit {
    subject: String,
    key: &'static str,
    unit: Unit,
    limit: f64,
    /// Or else the verdict that stands without any, and why.
    runs: Result<Series, (Verdict, &'static str)>,
}

fn better(key: &str) -> Better {
    if key == "min" { Better::Higher } else { Better::Lower }
}

impl Limit {
    pub fn check(&self, test: Test) -> BudgetCheck {
        let (verdict, note, forecast) = match &self.runs {
            Ok(runs) => self.judge(runs, test),
            Err((verdict, why)) => (*verdict, Some((*why).to_owned()), None),
        };
        let (subject, key) = (self.subject.clone(), self.key.to_owned());
        let measured = self.runs.as_ref().ok().and_then(Series::estimate);
        let (unit, limit, explanation) = (self.unit, self.limit, Default::default());
        BudgetCheck { subject, key, unit, limit, measured, verdict, note, forecast, explanation }
    }

    fn judge(&self, runs: &Series, test: Test) -> (Verdict, Option<String>, Option<Forecast>) {
        let better = better(self.key);
        let (costs, allowed) = (Costs::of(runs, better), cost(self.limit, better));
        let ruined = costs.count_above(FAR_PAST * allowed);
        match test.against(runs, better, self.limit) {
            (Verdict::Pass | Verdict::Inconclusive, _) if ruined > 0 && costs.mean() > allowed => (
                Verdict::Inconclusive,
                Some(format!("{ruined} of {} runs were far past the limit", runs.len())),
                None,
            ),
            (verdict, forecast) => (verdict, None, forecast),
        }
    }
}

impl Budgets {
    /// `figures` are those that the trials will give.
    pub fn parse(bytes: &[u8], figures: &[Figure]) -> Result<Self, BudgetError> {
        let text = decode_text(bytes);
        // A later version may have keys that this one lacks, so its number is read first.
        let version = text.parse::<toml::Table>()?.get("version").and_then(toml::Value::as_integer);
        if let Some(version) = version.filter(|version| *version > VERSION) {
            return Err(BudgetError::Version(version));
        }
        let budgets: Self = toml::from_str(&text)?;
        let names: Vec<&str> = figures.iter().map(|figure| figure.name.as_str()).collect();
        for (name, limits) in &budgets.metrics {
            if !names.contains(&name.as_str()) {
                return Err(BudgetError::UnknownFigure(name.clone(), names.join(", ")));
            }
            if limits.min.as_ref().zip(limits.max.as_ref()).is_some_and(|(min, max)| min.value > max.value) {
                return Err(BudgetError::Crossed(name.clone()));
            }
        }
        let bare_figures = budgets.metrics.iter().filter(|(_, limits)| **limits == FigureLimits::default());
        let is_bare =
            |limits: &LockLimits| *limits == LockLimits { optional: limits.optional, ..Default::default() };
        let bare_locks = budgets.locks.iter().filter(|(_, limits)| is_bare(limits));
        if let Some(name) = bare_figures.map(|entry| entry.0).chain(bare_locks.map(|entry| entry.0)).next() {
            return Err(BudgetError::EmptyTable(name.clone()));
        }
        if budgets.limits(&[]).is_empty() { Err(BudgetError::Empty) } else { Ok(budgets) }
    }

    pub fn limits_locks(&self) -> bool {
        self.limits(&[]).iter().any(|limit| limit.unit != Unit::Number)
    }

    /// The figure, the key and the limit.
    fn figure_limits(&self) -> impl Iterator<Item = (&String, &'static str, &Number)> {
        let all = self.metrics.iter().flat_map(|(name, it)| [(name, "min", &it.min), (name, "max", &it.max)]);
        all.filter_map(|(name, key, limit)| Some((name, key, limit.as_ref()?)))
    }

    /// Why no verdict can rest on this trial: whether it keeps a limit depends on the unit that was meant.
    pub(super) fn unclear_unit(&self, trial: &Trial) -> Option<String> {
        self.figure_limits().find_map(|(name, key, limit)| {
            let figure = *trial.figures.get(name)?;
            let (other, fix) = limit.other_meaning(figure, trial.units.get(name)?)?;
            let keeps = |limit| if better(key) == Better::Higher { figure >= limit } else { figure <= limit };
            (keeps(limit.value) != keeps(other)).then(|| {
                format!("the budget's {key} for {name} is {}, but {figure} was printed {fix}", limit.typed)
            })
        })
    }

    pub(super) fn limits(&self, trials: &[Trial]) -> Vec<Limit> {
        let mut limits = Vec::new();
        let mut add = |subject: &str, key, typed: Option<(Unit, f64)>, runs| {
            limits.extend(typed.map(|(unit, limit)| Limit {
                subject: subject.into(),
                key,
                unit,
                limit,
                runs,
            }));
        };
        let time = |limit: Option<Nanoseconds>| limit.map(|limit| (Unit::Nanoseconds, limit.0));
        let share = |limit: Option<Share>| limit.map(|limit| (Unit::Share, limit.0));

        for (name, key, limit) in self.figure_limits() {
            add(name, key, Some((Unit::Number, limit.value)), Ok(Series::figure(trials, name)));
        }
        add(ALL_LOCKS, "max_wait", time(self.total.max_wait), Ok(Series::total_wait(trials)));
        let waiting =
            Series::traced(trials, |_, profile| Some(total_wait_ns(profile) / thread_time_ns(profile)));
        add(ALL_LOCKS, "max_wait_share", share(self.total.max_wait_share), Ok(waiting));

        // A lock may have another id in each run, as a temporary file does.
        let (pairs, unseen) = (matching::pairs(&[], trials), History::unseen(trials));
        for (wanted, budget) in &self.locks {
            let is_wanted = |lock: &&LockSample| lock.id == *wanted || pattern::matches(wanted, &lock.name);
            let matching = pairs.iter().map(|pair| &pair.candidate).filter_map(|history| {
                Some((history.samples().filter(is_wanted).max_by_key(|lock| lock.wait_ns)?, history))
            });
            let mut locks: Vec<(&str, &History)> =
                matching.map(|(lock, history)| (lock.name.as_str(), history)).collect();
            let absent = locks.is_empty();
            if absent {
                locks.push((wanted, &unseen));
            }
            let unmeasured = match (absent, budget.optional || wanted == "*") {
                (_, true) => (Verdict::Pass, "not seen"),
                (true, false) => (Verdict::Inconclusive, NOT_SEEN),
                (false, false) => (Verdict::Inconclusive, NOT_MEASURED),
            };
            for (name, lock) in locks {
                let runs =
                    |series| if !absent && lock.mostly_has(&series) { Ok(series) } else { Err(unmeasured) };
                let waiting = lock.series(|lock, _, profile| {
                    Some(lock.map_or(0, |lock| lock.wait_ns) as f64 / thread_time_ns(profile))
                });
                let single = |read: fn(&LockSample) -> Option<u64>| {
                    lock.series(|lock, _, _| {
                        Some(lock.filter(|it| it.wait_ns > 0).map_or(Some(0), read)? as f64)
                    })
                };
                let (p99, longest) = (single(|lock| lock.wait_p99_ns), single(|lock| lock.wait_max_ns));
                add(name, "max_wait", time(budget.max_wait), runs(lock.wait()));
                add(name, "max_wait_share", share(budget.max_wait_share), runs(waiting));
                add(name, "max_wait_p99", time(budget.max_wait_p99), runs(p99));
                add(name, "max_longest_wait", time(budget.max_longest_wait), runs(longest));
                add(name, "max_hold", time(budget.max_hold), runs(lock.hold()));
                add(name, "max_utilization", share(budget.max_utilization), runs(lock.utilization()));
            }
        }
        limits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn parse(text: &str) -> Result<Budgets, String> {
        let figures = [Figure { name: "p99".to_owned(), better: Better::Lower }];
        Budgets::parse(text.as_bytes(), &figures).map_err(|error| error.to_string())
    }

    #[test]
    fn mistakes_are_refused_with_their_cause() {
        let cases = [
            ("", "sets no limit"),
            ("[total]\nmax_wait = '1us'\n[locks.a]\noptional = true", "table of a sets no limit"),
            ("[total]\nmax_wait = '1us'\n[metrics.p99]", "table of p99 sets no limit"),
            ("[locks.a]\nmax_wiat = '1us'", "unknown field `max_wiat`"),
            ("[locks.a]\nmax_wait = 5", "needs its unit"),
            ("[locks.a]\nmax_wait = '-5us'", "needs its unit"),
            ("[locks.a]\nmax_wait_share = 5", "line 2"),
            ("[locks.cache.mutex]\nmax_wait = '1us'", "unknown field `mutex`"),
            ("[metrics.p95]\nmax = 1", "the figures are p99"),
            ("[metrics.p99]\nmax = nan", "not negative"),
            ("[metrics.p99]\nmin = 2\nmax = 1", "min above its max"),
            ("version = 2\nnew_key = 1", "newer lockscope"),
        ];
        for (text, cause) in cases {
            assert!(parse(text).unwrap_err().contains(cause), "{text}: {:?}", parse(text));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_spelling_of_a_limit_means_the_same(
            name in "[a-z][a-z_.*:<> ]{0,12}",
            micros in 1..1_000_000u32,
            spelling in 0..5usize,
            percent in 0..100u32,
            start in "(|\u{feff}|# limits\n|version = 1\n)",
            newline in "(\n|\r\n|  # why\n\n)",
        ) {
            let us = f64::from(micros);
            let times = [format!("{us}us"), format!("{us} µs"), format!("{}ns", us * 1e3), format!("{}MS", us / 1e3), format!("{} s", us / 1e6)];
            let share = if spelling % 2 == 0 { format!("'{percent} %'") } else { format!("0.{percent:02}") };
            let lines = [format!("{start}[locks.'{name}']"), format!("max_wait = \"{}\"", times[spelling]), format!("\tmax_wait_share={share}")];
            let limits = &parse(&lines.join(&newline)).unwrap().locks[&name];
            prop_assert_eq!(limits.max_wait, Some(Nanoseconds(us * 1e3)));
            prop_assert_eq!(limits.max_wait_share, Some(Share(f64::from(percent) / 100.0)));
        }

        #[test]
        fn a_damaged_file_is_refused_or_still_sets_a_limit(at in 0..70usize, cut in 0..8usize, noise in "[ -~\n]{0,3}") {
            let mut text = "[metrics.p99]\nmax = 2.5\n[locks.'a*']\nmax_hold = '1ms'\noptional = true\n".to_owned();
            text.replace_range(at..(at + cut).min(text.len()), &noise);
            if let Ok(budgets) = parse(&text) {
                let limits = budgets.limits(&[]);
                prop_assert!(!limits.is_empty() && limits.iter().all(|limit| limit.limit >= 0.0));
            }
        }
    }
}
