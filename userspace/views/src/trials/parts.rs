//! What the documents of `tune` and `check` share.

use crate::cell::Format;
use crate::document::{Block, Document};
use crate::units;
use lockscope_model::trials::{FailedTrial, WALL_TIME};

/// A figure of unknown unit has four significant digits where it is small.
pub fn format_of(figure: &str) -> Format {
    if figure == WALL_TIME {
        return |seconds| units::fractional_duration(seconds * 1e9);
    }
    |value| match value {
        1000.0.. => units::quantity(value),
        _ if (value - value.round()).abs() <= value * 5e-5 => format!("{value:.0}"),
        _ => format!("{value:.*}", (3.0 - value.log10().floor()) as usize),
    }
}

pub fn add_problems(document: &mut Document, failures: &[FailedTrial], warnings: &[String]) {
    if !failures.is_empty() {
        document.heading("Failed trials");
    }
    // The same failure comes again in every round.
    for same in failures.chunk_by(|a, b| (&a.of, &a.reason) == (&b.of, &b.reason)) {
        let FailedTrial { of, reason, output, .. } = &same[0];
        let times = if same.len() > 1 { format!(" ({} times)", same.len()) } else { String::new() };
        document.paragraph(format!("{of}: {reason}{times}"));
        document.blocks.extend((!output.is_empty()).then(|| Block::Verbatim(output.clone())));
    }
    if !warnings.is_empty() {
        document.heading("Warnings");
        document.list(warnings);
    }
}
