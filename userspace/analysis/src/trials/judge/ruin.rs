//! Runs far worse than the rest. Medians and trimmed means overlook them, and users do not.

use crate::trials::series::Series;
use crate::trials::statistics::median;
use lockscope_model::trials::Better;

/// The runs of a series as what each costs, such as the time that an operation takes: more is worse.
pub struct Costs {
    costs: Vec<f64>,
    better: Better,
}

/// It is its own inverse.
pub fn cost(value: f64, better: Better) -> f64 {
    if better == Better::Lower { value } else { value.recip() }
}

/// How many times the usual cost ruins a run: enough that one such run in ten makes up the whole effect.
pub fn ruinous(effect: f64) -> f64 {
    (1.0 + 10.0 * effect) * (1.0 - 1e-9)
}

impl Costs {
    pub fn of(series: &Series, better: Better) -> Self {
        Self { costs: series.values().into_iter().map(|value| cost(value, better)).collect(), better }
    }

    pub fn usual(&self) -> f64 {
        median(&self.costs).unwrap_or(0.0)
    }

    pub fn mean(&self) -> f64 {
        self.costs.iter().sum::<f64>() / self.costs.len() as f64
    }

    pub fn count_above(&self, bar: f64) -> usize {
        self.costs.iter().filter(|cost| **cost > bar).count()
    }

    /// In the figure's own terms.
    pub fn worst_run(&self) -> f64 {
        cost(self.costs.iter().copied().fold(0.0, f64::max), self.better)
    }
}
