//! The verdict of `check`, and the figures behind it.

use super::parts::{add_problems, format_of};
use crate::cell::{Cell, Format, NAME_COLUMNS, Tone};
use crate::document::Document;
use crate::table::Align::{self, Left, Right};
use crate::units::{fractional_duration, share};
use crate::{notes, text};
use lockscope_model::trials::{
    BudgetCheck, Check, Compared, LockCheck, Matched, MetricCheck, Per, Side, Thresholds, Trimmed, Unit,
    Verdict,
};

/// In brief, locks and budgets that pass are shown until the table is this long.
const ROWS: usize = 10;
/// Of the heaviest lock.
const NEGLIGIBLE: f64 = 0.01;
const COMPARED: [(&str, Align); 4] =
    [("Baseline", Right), ("Candidate", Right), ("Change", Left), ("Verdict", Left)];

pub fn check(check: &Check) -> Document {
    document(check, false)
}

/// `in_full` is for a page, which has room for every row, and whose rows can be sorted apart.
pub fn document(check: &Check, in_full: bool) -> Document {
    let mut document = Document::titled(format!("lockscope check: {}", check.headline()));
    if !in_full {
        document.list(&check.reasons);
    }
    document.section("Runs", "");
    let sides = check.baseline.iter().map(|side| ("baseline", side)).chain([("candidate", &check.candidate)]);
    document
        .table([("Side", Left), ("Runs", Right), ("Traced", Right), ("Command", Left)], sides.map(side_row));
    if check.is_deadlock() {
        // The reason has said it all, and the runs before it are too few to compare.
        return document;
    }
    add_figures(&mut document, check, in_full);
    add_locks(&mut document, check, in_full);
    add_budgets(&mut document, check, in_full);

    let doubts = check.doubts.iter().filter(|_| in_full || check.verdict != Verdict::Inconclusive);
    let unsaid = doubts.filter(|doubt| !check.reasons.contains(doubt));
    add_problems(&mut document, &check.failures, &unsaid.chain(&check.warnings).cloned().collect::<Vec<_>>());
    document
}

fn side_row((name, side): (&str, &Side)) -> Vec<Cell> {
    let runs = |runs: usize| Cell::number(runs as f64, |runs| runs.to_string());
    let aside = side.file.as_ref().map(|file| format!("stored in {file}")).or(side.differs_by.clone());
    vec![
        name.into(),
        runs(side.untraced_runs),
        runs(side.traced_runs),
        Cell { aside, ..Cell::from(&side.command) },
    ]
}

pub(super) fn compared_cells(compared: &Compared, format: Format, decides: bool) -> [Cell; 4] {
    let (label, tone) = if decides {
        (compared.verdict.as_str(), compared.verdict.into())
    } else {
        ("shown only", Tone::Plain)
    };
    [
        Cell::number(compared.from, format),
        Cell::number(compared.to, format),
        Cell::change(compared.change, tone),
        Cell::badge(label, tone),
    ]
}

fn add_figures(document: &mut Document, check: &Check, in_full: bool) {
    let effect = share(check.thresholds.metric_effect);
    document.section(
        "Figures",
        format!("Geometric means of the runs that were not trimmed. The deciding figure regresses if it is {effect} worse."),
    );
    let row = |MetricCheck { name, better, decides, compared }: &MetricCheck| {
        let aside = in_full.then(|| format!("{} is better", better.as_str()));
        [Cell { aside, ..Cell::from(name) }]
            .into_iter()
            .chain(compared_cells(compared, format_of(name), *decides))
            .collect()
    };
    document.table([("Figure", Left)].into_iter().chain(COMPARED), check.metrics.iter().map(row));
    document.list(&runs_set_aside(check));
}

/// What the changes leave out: all trimmed runs of the deciding figure, and the worst of any ruined runs.
fn runs_set_aside(check: &Check) -> Vec<String> {
    let worst_run = |what: &str, compared: &Compared, format: Format| {
        Some(format!("In the candidate's worst run, {what} was {}.", format(compared.ruined?.worst)))
    };
    let mut sentences = Vec::new();
    for MetricCheck { name, decides, compared, .. } in &check.metrics {
        let Trimmed { baseline, candidate } = &compared.trimmed;
        if *decides && baseline.len() + candidate.len() > 0 {
            let [old, new] = [baseline, candidate].map(|runs| listed(runs.clone(), format_of(name)));
            sentences
                .push(format!("Trimmed from {name} as the most extreme: baseline {old}; candidate {new}."));
        }
        sentences.extend(worst_run(name, compared, format_of(name)));
    }
    for lock in &check.locks {
        let name = text::fit(&lock.name, NAME_COLUMNS);
        for (what, part) in lock.parts() {
            sentences.extend(worst_run(&format!("the {what} of {name}"), part, fractional_duration));
        }
    }
    sentences
}

fn listed(mut runs: Vec<f64>, format: Format) -> String {
    runs.sort_by(f64::total_cmp);
    let one = |same: &[f64]| match same.len() {
        1 => format(same[0]),
        times => format!("{} ({times} runs)", format(same[0])),
    };
    let listed: Vec<String> = runs.chunk_by(|a, b| format(*a) == format(*b)).map(one).collect();
    if listed.is_empty() { "none".to_owned() } else { listed.join(", ") }
}

fn add_locks(document: &mut Document, check: &Check, in_full: bool) {
    let Thresholds { lock_effect, lock_cost, significance, .. } = check.thresholds;
    let [effect, cost, chance] = [lock_effect, lock_cost, significance].map(share);
    document.section(
        "Locks",
        format!("A lock regresses if it is {effect} worse and costs {cost} of thread time; the chance of a false alarm is {chance}."),
    );
    let least = NEGLIGIBLE * check.locks.iter().map(LockCheck::weight).fold(0.0, f64::max);
    let is_shown = |(at, lock): &(usize, &LockCheck)| {
        in_full || lock.verdict != Verdict::Pass || (*at < ROWS && lock.weight() > least)
    };
    let shown = check.locks.iter().enumerate().take_while(is_shown).count();
    let per = format!("Per {}", check.per.as_str());
    let columns = [("Lock", Left), ("Thread time", Right), (per.as_str(), Left)].into_iter().chain(COMPARED);
    document.table(columns, check.locks[..shown].iter().flat_map(|lock| lock_rows(lock, in_full)));
    if shown < check.locks.len() {
        document.paragraph(format!("Locks that pass and are not shown: {}.", check.locks.len() - shown));
    }
    if check.per == Per::Run && !check.locks.is_empty() {
        document.paragraph("Lock figures are per run. If runs differ in their work, give --ops or --metric.");
    }
}

fn lock_rows(lock: &LockCheck, in_full: bool) -> impl Iterator<Item = Vec<Cell>> {
    let matched = match lock.matched {
        Matched::Id => None,
        Matched::Callers => Some("by callers".to_owned()),
        Matched::New => Some("new".to_owned()),
        Matched::Gone => Some("gone".to_owned()),
    };
    let callers = in_full.then(|| notes::some_names(&lock.callers));
    let aside = matched.into_iter().chain(callers).reduce(|matched, callers| format!("{matched}: {callers}"));
    let identity = [Cell { aside, ..Cell::name(&lock.name) }, Cell::number(lock.cost, share)];
    lock.parts().enumerate().map(move |(row, (what, part))| {
        let identity = if in_full || row == 0 { identity.clone() } else { Default::default() };
        identity
            .into_iter()
            .chain([what.into()])
            .chain(compared_cells(part, fractional_duration, true))
            .collect()
    })
}

/// The limit, and what was measured.
pub(super) fn budget_cells(budget: &BudgetCheck) -> [Cell; 2] {
    let format = match budget.unit {
        Unit::Nanoseconds => fractional_duration,
        Unit::Share => share,
        Unit::Number => format_of(&budget.subject),
    };
    [Cell::number(budget.limit, format), Cell::estimate(budget.measured, format)]
}

fn add_budgets(document: &mut Document, check: &Check, in_full: bool) {
    document.section("Budgets", "Limits that hold whatever the baseline.");
    let is_shown =
        |(at, budget): &(usize, &BudgetCheck)| in_full || budget.verdict != Verdict::Pass || *at < ROWS;
    let shown = check.budgets.iter().enumerate().take_while(is_shown).count();
    let row = |budget: &BudgetCheck| {
        let subject = Cell { aside: budget.note.clone().filter(|_| in_full), ..Cell::name(&budget.subject) };
        let [limit, measured] = budget_cells(budget);
        vec![
            subject,
            Cell::name(&budget.key),
            limit,
            measured,
            Cell::badge(budget.verdict.as_str(), budget.verdict),
        ]
    };
    let columns =
        [("Budget of", Left), ("Key", Left), ("Limit", Right), ("Measured", Left), ("Verdict", Left)];
    document.table(columns, check.budgets[..shown].iter().map(row));
    if shown < check.budgets.len() {
        document.paragraph(format!("{} more budgets are kept.", check.budgets.len() - shown));
    }
    if check.budgets.iter().any(|budget| matches!(budget.key.as_str(), "max_wait" | "max_hold")) {
        document.paragraph(format!("max_wait and max_hold are per {}.", check.per.as_str()));
    }
}
