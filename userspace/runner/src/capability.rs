//! One thing that a machine may allow, what is lost without it, and the fix.

use lockscope_model::BlindSpot;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Capability {
    pub name: &'static str,
    pub present: bool,
    /// Nothing can be traced without it.
    pub required: bool,
    /// Why it is absent, where the system said.
    pub reason: Option<String>,
    pub lost_without: String,
    pub fix: &'static str,
}

impl Capability {
    pub(crate) fn new(name: &'static str, present: bool, lost_without: &str, fix: &'static str) -> Self {
        Self { name, present, required: false, reason: None, lost_without: lost_without.to_owned(), fix }
    }

    /// One whose absence a report states, in the same words.
    pub(crate) fn against(name: &'static str, present: bool, gap: &BlindSpot, fix: &'static str) -> Self {
        Self::new(name, present, gap.text().trim_end_matches('.'), fix)
    }

    pub(crate) fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub(crate) fn because(self, error: Option<impl ToString>) -> Self {
        Self { reason: error.map(|error| error.to_string()), ..self }
    }
}
