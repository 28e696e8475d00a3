//! The setting that `top` steps.

use super::chatter::Meter;
use super::feed::Subject;
use super::setting::Setting;
use anyhow::Result;
use lockscope_analysis::trials::Parameter;
use lockscope_analysis::trials::live::{Plan, Variant, Work};

pub struct Knob {
    pub parameter: Parameter,
    pub setting: Setting,
    pub meter: Option<Meter>,
}

impl Knob {
    /// The original value is the baseline, if it is among those compared.
    pub fn plan(&self) -> Plan {
        let Parameter { name: knob, values } = self.parameter.clone();
        let baseline = values.iter().position(|value| *value == self.setting.original).unwrap_or(0);
        let variants = values.into_iter().map(|label| Variant { label, baseline }).collect();
        Plan { knob, variants, has_throughput: self.meter.is_some(), ..Plan::default() }
    }
}

/// Without a knob, `top` only watches.
impl Subject for Option<Knob> {
    fn variants(&self) -> usize {
        self.as_ref().map_or(0, |knob| knob.parameter.values.len())
    }

    fn apply(&mut self, variant: Option<usize>) -> Result<()> {
        match (self, variant) {
            (Some(knob), Some(variant)) => knob.setting.set(&knob.parameter.values[variant]),
            (Some(knob), None) => knob.setting.restore(),
            (None, _) => Ok(()),
        }
    }

    fn work(&mut self) -> Result<Work> {
        let meter = self.as_ref().and_then(|knob| knob.meter.as_ref());
        Ok(Work { ops_per_s: meter.map_or(Ok(None), Meter::take)?, ..Work::default() })
    }
}
