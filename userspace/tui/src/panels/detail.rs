//! Everything about one lock.

use super::marks::{self, Lines, paragraph, section};
use super::stacks::{Limits, add_stacks};
use super::{pages, shapes};
use crate::theme;
use lockscope_model::LockId;
use lockscope_model::report::{Lock, Report};
use lockscope_views::facts;

const TWO_COLUMNS_FROM: usize = 150;

pub fn lines(report: &Report, id: LockId, limits: Limits, width: usize) -> Lines {
    let Some(lock) = report.all_locks().find(|lock| lock.id == id) else {
        let advice = "Nothing was seen of this lock in this window. a widens it, and [ steps back.";
        return paragraph(advice, theme::PLAIN, 0, width);
    };
    let column = if width >= TWO_COLUMNS_FROM { (width - 4) / 2 } else { width };
    let mut left = summary(lock, column);
    let findings = report.findings.iter().filter(|finding| finding.lock_id == Some(id));
    section(
        &mut left,
        "Findings",
        findings.flat_map(|finding| pages::finding(finding, false, column)).collect(),
    );
    section(&mut left, "How long", shapes::histograms(lock, column));
    let members = lock.members.map_or(lock.instances.len(), |members| members as usize);
    section(&mut left, &format!("Members ({members})"), shapes::heat_map(lock, column));
    if column == width {
        add_stacks(&mut left, lock, limits, column);
        return left;
    }
    let mut right = Lines::new();
    add_stacks(&mut right, lock, limits, column);
    marks::side_by_side(left, right, column + 4)
}

fn summary(lock: &Lock, width: usize) -> Lines {
    let mut lines = Lines::new();
    for (label, parts) in facts::of_lock(lock) {
        // Lines break between short parts, and never between a number and its unit.
        let glue =
            |part: &String| if part.len() < 32 { part.replace(' ', marks::GLUE) } else { part.clone() };
        marks::fact(&mut lines, label, &parts.iter().map(glue).collect::<Vec<_>>().join(", "), 8, width);
    }
    lines
}
