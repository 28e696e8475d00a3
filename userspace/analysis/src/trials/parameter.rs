//! Parameters, their lists and ranges of values, and the grid that several span.

use super::number::parse_number;
use lockscope_model::trials::{CPUS, Params};
use std::str::FromStr;

const MAX_POINTS: usize = 10_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParameterError {
    #[error("write it like NAME=1,2,4 or NAME=1..64:x2")]
    Shape,
    #[error("a name starts with a letter, and holds only letters, digits, `_`, `-` and `.`")]
    Name,
    #[error("the range {0} must run upwards, like 1..8, 0..100:25 or 1..64:x2")]
    Range(String),
    #[error("that makes more than {MAX_POINTS} points; use a larger step, as in 1..65536:x2")]
    TooMany,
    #[error("the parameter {0} is given twice")]
    Twice(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    /// In the order given, each once.
    pub values: Vec<String>,
}

impl FromStr for Parameter {
    type Err = ParameterError;

    /// `NAME=` and then values and ranges between commas; `\,` is a comma inside a value.
    fn from_str(text: &str) -> Result<Self, ParameterError> {
        let (name, list) = text.split_once('=').ok_or(ParameterError::Shape)?;
        let name = name.trim();
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        if !starts_well || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            return Err(ParameterError::Name);
        }
        let mut values: Vec<String> = Vec::new();
        // No argument can hold a NUL, so it can stand for the escaped commas.
        for item in list.replace("\\,", "\0").split(',') {
            let item = item.trim().replace('\0', ",");
            for value in range(&item)?.unwrap_or_else(|| vec![item]) {
                if !values.contains(&value) {
                    values.push(value);
                }
            }
        }
        // Among words an empty value means "without this flag"; among numbers it is a stray comma.
        if values.iter().all(|value| value.is_empty() || parse_number(value).is_some()) {
            values.retain(|value| !value.is_empty());
        }
        if values.is_empty() {
            return Err(ParameterError::Shape);
        }
        Ok(Self { name: name.to_owned(), values })
    }
}

/// The values of `FIRST..LAST`, `FIRST..LAST:STEP` or `FIRST..LAST:xFACTOR`; null for other text.
fn range(item: &str) -> Result<Option<Vec<String>>, ParameterError> {
    let plain = |text: &str| text.trim().parse::<f64>().ok().filter(|value| value.is_finite());
    let Some((first_text, rest)) = item.split_once("..") else { return Ok(None) };
    let Some(first) = plain(first_text) else { return Ok(None) };
    let invalid = || ParameterError::Range(item.to_owned());
    let (last, step_text) = rest.split_once(':').unwrap_or((rest, "1"));
    let factor = step_text.trim().strip_prefix(['x', '*']);
    let last = plain(last.trim_start_matches(['=', '.'])).ok_or_else(invalid)?;
    let step = plain(factor.unwrap_or(step_text)).ok_or_else(invalid)?;
    let rises = if factor.is_some() { step > 1.0 && first > 0.0 } else { step > 0.0 };
    if !rises || last < first {
        return Err(invalid());
    }
    let decimals = |text: &str| text.trim().split_once('.').map_or(0, |(_, digits)| digits.len());
    let decimals = decimals(first_text).max(if factor.is_some() { 0 } else { decimals(step_text) });
    let nth = |n: i32| if factor.is_some() { first * step.powi(n) } else { first + step * f64::from(n) };
    let within = (0..).map(nth).take_while(|value| *value <= last + last.abs() * 1e-12);
    let values: Vec<String> =
        within.take(MAX_POINTS + 1).map(|value| format!("{value:.decimals$}")).collect();
    if values.len() > MAX_POINTS { Err(ParameterError::TooMany) } else { Ok(Some(values)) }
}

impl Parameter {
    pub(super) fn ascending(&self) -> Vec<String> {
        let mut values = self.values.clone();
        values.sort_by_cached_key(|value| self.rank(value));
        values
    }

    /// The place of a value from the smallest up: by size where all are numbers, else as listed.
    pub(super) fn rank(&self, value: &str) -> usize {
        let size = |text: &str| parse_number(text).or_else(|| parse_number(&text.to_uppercase()));
        let sizes: Option<Vec<f64>> = self.values.iter().map(|value| size(value)).collect();
        match sizes.zip(size(value)) {
            Some((sizes, own)) => sizes.iter().filter(|size| **size < own).count(),
            None => self.values.iter().position(|listed| listed == value).unwrap_or(0),
        }
    }
}

/// Whether a parameter or column of this name counts threads, CPUs or the like.
pub(super) fn counts_workers(name: &str) -> bool {
    const WORDS: &str = "cpus cpu ncpus cores threads nthreads jobs numjobs workers clients connections \
                         processes procs gomaxprocs concurrency users";
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_alphabetic()).any(|word| WORDS.split(' ').any(|known| known == word))
}

/// Every combination of the parameters' values, the first parameter changing slowest.
#[derive(Clone, Debug)]
pub struct Grid {
    pub parameters: Vec<Parameter>,
    pub points: Vec<Params>,
}

impl Grid {
    pub fn new(parameters: Vec<Parameter>) -> Result<Self, ParameterError> {
        let mut points = vec![Params::new()];
        for Parameter { name, values } in &parameters {
            if points[0].contains_key(name) {
                return Err(ParameterError::Twice(name.clone()));
            }
            if points.len() * values.len() > MAX_POINTS {
                return Err(ParameterError::TooMany);
            }
            let with = |point: &Params, value: &String| {
                point.clone().into_iter().chain([(name.clone(), value.clone())]).collect()
            };
            points = points.iter().flat_map(|point| values.iter().map(|value| with(point, value))).collect();
        }
        Ok(Self { parameters, points })
    }

    /// `sublists=4 threads=2`, in the order in which the parameters were given.
    pub fn label(&self, params: &Params) -> String {
        let pair = |Parameter { name, .. }: &Parameter| Some(format!("{name}={}", params.get(name)?));
        self.parameters.iter().filter_map(pair).collect::<Vec<_>>().join(" ")
    }

    /// Smaller for a point with smaller values.
    pub(super) fn size(&self, point: usize) -> usize {
        self.parameters.iter().map(|parameter| parameter.rank(&self.points[point][&parameter.name])).sum()
    }

    /// The CPU count at which settings are judged, where there are settings beside it.
    pub(super) fn most_cpus(&self) -> Option<&String> {
        let cpus = self.parameters.iter().find(|parameter| parameter.name == CPUS)?;
        cpus.values.iter().max_by_key(|value| cpus.rank(value)).filter(|_| self.parameters.len() > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<String> {
        text.parse::<Parameter>().unwrap().values
    }

    #[test]
    fn lists_and_ranges_mix() {
        assert_eq!(values("n=1, 2,4..32:x2,"), ["1", "2", "4", "8", "16", "32"]);
        assert_eq!(values("n=1..3,3..10:3"), ["1", "2", "3", "6", "9"]);
        assert_eq!(values("p=0.1..0.3:0.1"), ["0.1", "0.2", "0.3"]);
        assert_eq!(values(r"flag=,-O=a\,b,../x"), ["", "-O=a,b", "../x"]);
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text: &str| text.parse::<Parameter>().unwrap_err();
        assert_eq!(
            [error("n"), error("n="), error("=1")],
            [ParameterError::Shape, ParameterError::Shape, ParameterError::Name]
        );
        for range in ["8..1", "1..8:0", "0..8:x2", "1..8:x1", "1..", "1..many"] {
            assert_eq!(error(&format!("n={range}")), ParameterError::Range(range.to_owned()));
        }
        assert_eq!(error("n=1..1e18"), ParameterError::TooMany);
    }

    #[test]
    fn a_grid_ranks_its_points_by_size() {
        let grid =
            Grid::new(vec!["size=1m,64k".parse().unwrap(), "lock=spin,mutex".parse().unwrap()]).unwrap();
        assert_eq!(grid.label(&grid.points[1]), "size=1m lock=mutex");
        assert_eq!([0, 1, 2, 3].map(|point| grid.size(point)), [1, 2, 0, 1]);
    }
}
