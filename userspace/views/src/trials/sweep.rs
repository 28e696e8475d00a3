//! The table and the recommendation of `tune`, and scaling fits.

use super::parts::{add_problems, format_of};
use crate::cell::{Cell, Tone};
use crate::document::{Block, Document};
use crate::table::Align::{self, Left, Right};
use crate::units::{UNKNOWN, fractional_duration, quantity, share};
use lockscope_model::trials::{
    CPUS, FigureChange, MovedWait, Per, Point, Recommendation, Saturation, Scaling, ScalingFit, Sweep,
    THROUGHPUT,
};

pub fn sweep(sweep: &Sweep) -> Document {
    let mut document = Document::titled(format!("lockscope tune: {}", sweep.command));
    add_points(&mut document, sweep);
    add_cpu_table(&mut document, sweep);
    document.blocks.push(Block::Summary(sweep.summary.clone()));
    if let Some(advice) = &sweep.recommendation {
        add_advice(&mut document, sweep, advice);
    }
    let limits =
        sweep.points.iter().filter_map(|point| Some((label(sweep, point, ""), point.saturation.as_ref()?)));
    add_saturation(&mut document, limits.collect(), sweep.per);
    sweep.fits.iter().for_each(|fit| add_fit(&mut document, fit));
    add_problems(&mut document, &sweep.failures, &sweep.warnings);
    document
}

pub fn scaling(scaling: &Scaling) -> Document {
    let mut document = Document::titled(format!("lockscope tune: {}", scaling.source));
    scaling.fits.iter().for_each(|fit| add_fit(&mut document, fit));
    let limits = scaling.saturation.iter().map(|limit| (String::new(), limit));
    add_saturation(&mut document, limits.collect(), Per::Operation);
    document
}

pub fn label(sweep: &Sweep, point: &Point, without: &str) -> String {
    let names = sweep.parameters.iter().filter(|name| *name != without);
    names.map(|name| format!("{name}={}", point.params[name])).collect::<Vec<_>>().join(" ")
}

fn add_points(document: &mut Document, sweep: &Sweep) {
    let others = || sweep.figures.iter().map(|figure| &figure.name).filter(|name| *name != THROUGHPUT);
    let mut columns: Vec<(String, Align)> =
        sweep.parameters.iter().map(|name| (name.clone(), Right)).collect();
    columns.push((sweep.throughput_unit.clone(), Left));
    columns.extend(others().map(|name| (name.clone(), Left)));
    let traced = sweep.points.iter().any(|point| point.wait_ns.is_some());
    if traced {
        columns.extend([(format!("Wait per {}", sweep.per.as_str()), Right), ("Top lock".to_owned(), Left)]);
    }
    columns.push((String::new(), Left));
    let row = |(index, point): (usize, &Point)| {
        let mut row: Vec<Cell> =
            sweep.parameters.iter().map(|name| Cell::from(&point.params[name])).collect();
        row.push(Cell::estimate(point.throughput, quantity));
        row.extend(others().map(|name| Cell::estimate(point.metrics.get(name).copied(), format_of(name))));
        if traced {
            row.push(Cell::number(point.wait_ns, fractional_duration));
            row.push(Cell::name(point.top_lock.as_deref().unwrap_or(UNKNOWN)));
        }
        row.push(match (&sweep.recommendation, point.failed_trials) {
            (_, failed @ 1..) => Cell::badge(&format!("{failed} failed"), Tone::Bad),
            (Some(advice), _) if advice.point == index => Cell::badge("recommended", Tone::Good),
            (Some(advice), _) if advice.best == index => Cell::badge("best", Tone::Plain),
            _ => Cell::default(),
        });
        row
    };
    document.section("Points", "");
    document.table(columns, sweep.points.iter().enumerate().map(row));
    let runs = || sweep.points.iter().filter_map(|point| point.throughput).map(|throughput| throughput.runs);
    if let Some((least, most)) = runs().min().zip(runs().max()).filter(|(_, most)| *most > 1) {
        let runs = if least == most { most.to_string() } else { format!("{least} to {most}") };
        let waits = if traced { " Waits come from separate, traced runs." } else { "" };
        document.paragraph(format!("Medians of {runs} untraced runs, with 95% intervals.{waits}"));
    }
}

/// Throughput with a row for each setting and a column for each CPU count.
fn add_cpu_table(document: &mut Document, sweep: &Sweep) {
    if sweep.parameters.len() < 2 || sweep.parameters.last().is_none_or(|name| name != CPUS) {
        return;
    }
    let setting = |point: &Point| label(sweep, point, CPUS);
    let rows: Vec<&[Point]> = sweep.points.chunk_by(|a, b| setting(a) == setting(b)).collect();
    let counts = rows.first().into_iter().copied().flatten().map(|point| (point.params[CPUS].clone(), Right));
    let cells = rows.iter().map(|points| {
        let medians = points.iter().map(|point| Cell::number(point.throughput.map(|it| it.median), quantity));
        [setting(&points[0]).into()].into_iter().chain(medians).collect()
    });
    document.table([(format!("{} by CPUs", sweep.throughput_unit), Left)].into_iter().chain(counts), cells);
}

fn add_advice(document: &mut Document, sweep: &Sweep, advice: &Recommendation) {
    let [from, to] = [advice.reference, advice.point].map(|point| label(sweep, &sweep.points[point], ""));
    let figure = |FigureChange { name, from, to, change, worse, .. }: &FigureChange| {
        let [from, to] = [*from, *to].map(|value| Cell::number(value, format_of(name)));
        let cost = worse.then(|| Cell::badge("cost", Tone::Bad));
        vec![name.into(), from, to, Cell::change(*change, Tone::Plain), cost.unwrap_or_default()]
    };
    let moved = |MovedWait { lock, from_ns, to_ns }: &MovedWait| {
        let [from, to] = [*from_ns, *to_ns].map(|ns| Cell::number(ns, fractional_duration));
        vec![Cell::name(lock), from, to]
    };
    document.section("Gain and cost", "");
    let columns = [("Figure", Left), (&from, Right), (&to, Right), ("Change", Left), ("", Left)];
    document.table(columns, [&advice.gain].into_iter().chain(&advice.costs).map(figure));
    document.paragraph(
        "These are geometric means of the rounds that the change rests on, and not the medians above.",
    );
    let columns = [(format!("Wait per {} on", sweep.per.as_str()), Left), (from, Right), (to, Right)];
    document.table(columns, advice.moved.iter().map(moved));
}

fn add_saturation(document: &mut Document, limits: Vec<(String, &Saturation)>, per: Per) {
    if limits.is_empty() {
        return;
    }
    document.heading("Saturation (a projection: where the lock would be held all the time)");
    let skipped = usize::from(limits.iter().all(|(label, _)| label.is_empty()));
    let hold = format!("Hold per {}", per.as_str());
    let columns = [("Point", Left), ("Lock", Left), ("Held", Right), (&hold, Right), ("Saturates at", Right)];
    let rows = limits.into_iter().map(|(label, limit)| {
        let (held, hold) =
            (Cell::number(limit.utilization, share), Cell::number(limit.hold_ns, fractional_duration));
        let rate = Cell::number(limit.projected_throughput, |rate| quantity(rate) + "/s");
        [label.into(), Cell::name(&limit.lock), held, hold, rate][skipped..].to_vec()
    });
    document.table(columns[skipped..].iter().copied(), rows);
}

fn add_fit(document: &mut Document, fit: &ScalingFit) {
    let ScalingFit { series, parameter, lambda, sigma, kappa, .. } = fit;
    document
        .heading(format!("Scaling with {parameter}{}{series}", if series.is_empty() { "" } else { ": " }));
    let peak = match fit.peak {
        Some(peak) => {
            let projection =
                if peak.projection { " That is a projection, outside the measured counts." } else { "" };
            format!(
                "The curve peaks at {parameter} = {:.1}, with {}.{projection}",
                peak.n,
                quantity(peak.throughput)
            )
        }
        None => "The curve has no peak: the data show no turn.".to_owned(),
    };
    let quality =
        format!("R² is {:.3}, and the worst point is {} off", fit.r_squared, share(fit.worst_error));
    let law = format!("λ = {}, σ = {sigma:.4}, κ = {kappa:.2e}", quantity(*lambda));
    document.paragraph(format!("{peak} {quality} (universal scalability law, {law})."));
    let rows = fit.points.iter().map(|point| {
        let [measured, fitted] = [point.measured, point.fitted].map(|rate| Cell::number(rate, quantity));
        vec![Cell::number(point.n, |n| n.to_string()), measured, fitted]
    });
    document.table([(parameter.as_str(), Right), ("Measured", Right), ("Fitted", Right)], rows);
    document.list(&fit.warnings);
}
