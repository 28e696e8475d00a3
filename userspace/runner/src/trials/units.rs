//! Keeps figures that were printed in different units from being compared.

use lockscope_analysis::trials::unit_scale;
use lockscope_model::trials::Trial;
use std::collections::BTreeMap;

/// Those of the trials so far, by figure.
#[derive(Default)]
pub struct Units(BTreeMap<String, String>);

impl Units {
    pub fn of<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Self {
        Self(trials.into_iter().flat_map(|trial| trial.units.clone()).collect())
    }

    /// Why this trial cannot stand beside the earlier ones, if it cannot.
    pub fn conflict(&mut self, trial: &Trial) -> Option<String> {
        let said =
            |unit: &str| if unit.is_empty() { "without a unit".to_owned() } else { format!("in `{unit}`") };
        trial.units.iter().find_map(|(figure, unit)| {
            let earlier = self.0.entry(figure.clone()).or_insert_with(|| unit.clone());
            let fix = if [&*earlier, unit].iter().any(|unit| *unit == "%" || unit_scale(unit).is_none()) {
                "print it the same way in every run"
            } else {
                "take the unit into the pattern's group, so that it is converted"
            };
            (earlier != unit).then(|| {
                format!("{figure} was read {} here, and {} in another run; {fix}", said(unit), said(earlier))
            })
        })
    }
}
