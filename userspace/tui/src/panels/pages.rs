//! The pages that are text: findings, trust, output, published figures and keys.

use super::marks::{self, Lines, paragraph, section};
use super::{bars, comparison, conclusions};
use crate::app::{App, Source};
use crate::keys::{self, Binding};
use crate::theme;
use lockscope_analysis::trials::live::{Plan, Summary};
use lockscope_model::report::{Finding, Report};
use lockscope_views::table::{Align, Table};
use lockscope_views::units::{duration, events};
use lockscope_views::{answer, notes, text};
use ratatui::text::{Line, Span};

/// Longer lines of prose are hard to follow.
const PROSE_WIDTH: usize = 110;

pub fn finding(finding: &Finding, with_lock: bool, width: usize) -> Lines {
    let width = width.min(PROSE_WIDTH);
    let style = if finding.lock.is_some() { theme::WARNING } else { theme::STRONG };
    let mut heading = Line::from(Span::styled(text::safe(&finding.kind).into_owned(), style));
    let stake = (finding.at_stake_ns > 0).then(|| format!("  {} at stake", duration(finding.at_stake_ns)));
    if let Some(lock) = finding.lock.as_ref().filter(|_| with_lock) {
        let name = text::fit(lock, width.saturating_sub(heading.width() + 20));
        heading.push_span(Span::styled(format!("  {name}"), theme::STRONG));
    }
    heading.push_span(Span::styled(stake.unwrap_or_default(), theme::FAINT));
    let mut lines = vec![heading];
    lines.extend(paragraph(&finding.text, theme::PLAIN, 2, width));
    marks::fact(&mut lines, "  Fix", finding.remedy.as_deref().unwrap_or_default(), 8, width);
    marks::fact(&mut lines, "  Test", finding.command.as_deref().unwrap_or_default(), 8, width);
    lines
}

/// The entries of [`App::choices`]: the answer, and then each finding.
pub fn findings(report: &Report, width: usize) -> Vec<Lines> {
    let opening = report.answer.iter().map(|it| {
        let width = width.min(PROSE_WIDTH);
        let mut lines = paragraph(&it.text, theme::STRONG, 0, width);
        lines.extend(paragraph(&answer::next(it), theme::PLAIN, 0, width));
        lines.extend(it.command.iter().flat_map(|command| paragraph(command, theme::PLAIN, 2, width)));
        lines
    });
    opening.chain(report.findings.iter().map(|each| finding(each, true, width))).collect()
}

pub fn trust(app: &App, width: usize) -> Lines {
    let (report, width) = (&app.report, width.min(PROSE_WIDTH));
    let mut lines = Lines::new();
    section(&mut lines, "Damage", bullets(&app.warnings, width));
    section(&mut lines, "In this window", bullets(&notes::trust(report), width));
    if let Some((name, earlier)) = &app.earlier {
        section(&mut lines, &format!("In {name}"), bullets(&notes::trust(earlier), width));
    }
    let machine = &report.machine;
    let mut facts = vec![
        format!("target: {}", report.target),
        format!("lost since the start: {}", events(app.history.lost)),
        format!(
            "machine: {}, Linux {}, {} CPUs, {}",
            machine.hostname, machine.kernel, machine.cpus, machine.cpu_model
        ),
    ];
    facts.extend(app.info.settings.iter().map(|(name, value)| format!("{name}: {value}")));
    if let Source::Ended(reason) = &app.source {
        facts.push(format!("ended: {reason}"));
    }
    section(&mut lines, "The trace", bullets(&facts, width));
    lines
}

fn bullets(items: &[impl ToString], width: usize) -> Lines {
    let mut lines = Lines::new();
    items.iter().for_each(|item| marks::fact(&mut lines, "  •", &item.to_string(), 4, width));
    lines
}

pub fn output(app: &App, width: usize) -> Lines {
    let lines: Lines =
        app.output.iter().flatten().flat_map(|line| marks::fold(line, width)).map(Line::from).collect();
    if lines.is_empty() { vec![Line::styled("Nothing so far.", theme::FAINT)] } else { lines }
}

pub fn results(plan: &Plan, summary: &Summary, running: bool, width: usize) -> Lines {
    let mut lines = comparison::table(plan, summary, width, true);
    lines.push(Line::default());
    for (sentence, style) in conclusions::conclusions(plan, summary, running) {
        lines.extend(paragraph(&sentence, style, 0, width));
    }
    lines
}

/// The comparison with its legend, beside what was published. With `whole`, it stands alone in a log.
pub fn comparison_in_full(app: &App, whole: Option<&Report>, width: usize) -> Lines {
    let mut lines = Lines::new();
    let Some(tuning) = &app.tuning else { return lines };
    let plan = &tuning.comparison.plan;
    let summary = &whole.map_or_else(|| tuning.summary.clone(), |_| tuning.comparison.summary());
    let prose = |content: &str, style| paragraph(content, style, 0, width.min(PROSE_WIDTH));
    if let Some(background) = &app.background {
        section(&mut lines, &plan.title, prose(&background.summary, theme::PLAIN));
    }
    let mut measured = results(plan, summary, whole.is_none(), width);
    measured.extend(prose(&conclusions::legend(plan, summary), theme::FAINT));
    if let Some(whole) = whole {
        measured.extend(prose(&bars::trust_parts(whole, 0).map(|(part, _)| part).join(" · "), theme::PLAIN));
        measured.extend(bullets(&whole.blind_spots, width));
    }
    let heading = format!("Measured here: {} CPUs, {} rounds", app.info.machine.cpus, summary.rounds());
    section(&mut lines, &heading, measured);
    let Some((background, [headings, rows @ ..])) = app.background.as_ref().map(|all| (all, &all.table[..]))
    else {
        return lines;
    };
    let align = |column| if column == 0 { Align::Left } else { Align::Right };
    let mut table = Table::new(headings.iter().enumerate().map(|(column, heading)| (heading, align(column))));
    rows.iter().for_each(|row| table.row(row));
    let mut published = prose(&background.source, theme::PLAIN);
    published.extend(table.to_string().lines().enumerate().map(|(row, line)| {
        Line::styled(text::fit(line, width), if row == 0 { theme::STRONG } else { theme::PLAIN })
    }));
    published.extend(prose(&background.lesson, theme::PLAIN));
    section(&mut lines, "Published", published);
    lines
}

pub fn help(app: &App, width: usize) -> Lines {
    const COLUMN: usize = 37;
    let describe = |binding: &Binding| {
        Line::from(vec![Span::styled(format!(" {:<10}", binding.label), theme::STRONG), binding.help.into()])
    };
    let (mut left, mut right) = (Lines::new(), Lines::new());
    section(&mut left, "Moving", keys::MOVING.iter().map(describe).collect());
    section(&mut left, "The table", keys::TABLE.iter().map(describe).collect());
    if let Some(tuning) = app.tuning.as_ref().filter(|_| app.can_tune()) {
        let restoring = keys::RESTORING.iter().filter(|_| tuning.original.is_some());
        section(&mut right, "The setting", keys::SETTING.iter().chain(restoring).map(describe).collect());
    }
    section(&mut right, "Time", keys::TIME.iter().map(describe).collect());
    section(&mut right, "General", keys::GENERAL.iter().map(describe).collect());
    let mut lines = match width >= 2 * COLUMN {
        true => marks::side_by_side(left, right, COLUMN + 1),
        false => [left, right].join(&Line::default()),
    };
    let columns = [
        ("Wait/s", "time spent waiting each second, over all threads; 2 s means two threads always wait"),
        ("Cost/s", "the same, plus the CPU time that goes to taking and releasing the lock"),
        ("indv cuml", "the row's share of the table's time, and the running sum of those shares"),
        ("Hold Busy", "the mean hold, and the share of time that the lock or its busiest member is held"),
        ("Trend", "the row's time in recent intervals, from zero to its own peak"),
        ("?", "unclassified: it waits in a way that locks use, but so do idle threads"),
        ("~ -", "estimated from a sample; not measured"),
    ];
    let mut meanings = Lines::new();
    for (column, meaning) in columns {
        marks::fact(&mut meanings, &format!(" {column}"), meaning, 11, width);
    }
    section(&mut lines, "Columns", meanings);
    lines
}
