//! What a comparison shows, in words.

use crate::theme;
use lockscope_analysis::trials::Ruling;
use lockscope_analysis::trials::live::{Metric, Plan, Summary, Unit};
use lockscope_model::trials::{Estimate, Ratio};
use lockscope_views::units::{change, fractional_duration, or_unknown, quantity};
use ratatui::style::Style;

pub fn median(estimate: Option<Estimate>) -> Option<f64> {
    estimate.map(|estimate| estimate.median)
}

pub fn times(ratio: f64) -> String {
    if ratio >= 0.1 { format!("{ratio:.2}") } else { format!("{ratio:.3}") }
}

/// For each baseline, the winner, or why there is none.
pub fn conclusions(plan: &Plan, summary: &Summary, running: bool) -> Vec<(String, Style)> {
    if summary.rounds() < 2 {
        let sentence = match running {
            true => "Each value runs in turn, in shuffled rounds. Gains show from round 2.",
            false => "Too few rounds to compare.",
        };
        return vec![(sentence.to_owned(), theme::FAINT)];
    }
    let sentences = |&baseline| {
        counted_changes(plan, summary, baseline).chain([conclusion(plan, summary, baseline, running)])
    };
    summary.rulings.keys().flat_map(sentences).collect()
}

fn conclusion(plan: &Plan, summary: &Summary, baseline: usize, running: bool) -> (String, Style) {
    let judged = if plan.has_throughput { "throughput" } else { "waiting" };
    let (before, so_far) = (plan.setting(baseline), if running { " so far" } else { "" });
    let result = |variant| against_baseline(plan, summary, variant);
    let sentence = match summary.rulings[&baseline] {
        Ruling::Winner { winner, .. } if winner != baseline => {
            return (format!("{} wins: it {}.", plan.setting(winner), result(winner)), theme::GOOD.bold());
        }
        Ruling::Winner { reference, .. } => {
            let rival = &plan.variants[reference].label;
            return (format!("{before} stays: {rival} {}.", result(reference)), theme::STRONG);
        }
        Ruling::Unsteady { variant, ruined, runs } => {
            let leader = plan.setting(variant);
            format!("No winner: {leader} leads, but was far worse in {ruined} of {runs} rounds.")
        }
        Ruling::Alike { .. } => format!("No clear difference in {judged} from {before}{so_far}."),
        Ruling::Unclear { .. } | Ruling::TooFewVariants | Ruling::TooFewRounds => {
            match possible_ratios(plan, summary, baseline).map(|ends| ends.map(times)) {
                Some([low, high]) => {
                    format!("Cannot tell: {low}× to {high}× the {judged} of {before} is possible.")
                }
                None => format!("Cannot tell: too little {judged} was measured."),
            }
        }
    };
    (sentence, theme::PLAIN)
}

/// The ends of all intervals against a baseline.
fn possible_ratios(plan: &Plan, summary: &Summary, baseline: usize) -> Option<[f64; 2]> {
    let rivals = plan.rivals(baseline).map(|at| &summary.points[at]);
    let ratios = rivals.filter_map(|point| if plan.has_throughput { point.gain } else { point.wait_ratio });
    ratios.map(|ratio| [ratio.low, ratio.high]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

fn against_baseline(plan: &Plan, summary: &Summary, variant: usize) -> String {
    let new = &summary.points[variant];
    let (old, before) = (&summary.points[new.baseline], &plan.variants[new.baseline].label);
    if let Some(Ratio { ratio, low, high }) = new.gain {
        let [ratio, low, high] = [ratio, low, high].map(times);
        return format!("gives {ratio}× the throughput of {before} (95%: {low}–{high})");
    }
    let [old, new] = [old, new].map(|point| or_unknown(summary.wait_ns_per_s(point), fractional_duration));
    format!("waits {new} a second, against {old} for {before}")
}

/// What the load counts for itself, before and after, where a baseline has just one rival.
fn counted_changes<'a>(
    plan: &'a Plan,
    summary: &'a Summary,
    baseline: usize,
) -> impl Iterator<Item = (String, Style)> + 'a {
    let mut rivals = plan.rivals(baseline);
    let rival = rivals.next().filter(|_| rivals.next().is_none());
    let sentence = move |Metric { name, .. }: &Metric| {
        let [old, new] = [baseline, rival?].map(|at| median(summary.points[at].metrics[name]));
        let (old, new, setting) = (old?, new?, plan.setting(rival?));
        let relative = if old > 0.0 { format!(" ({})", change(new / old - 1.0)) } else { String::new() };
        let (old, new) = (quantity(old), quantity(new));
        Some((format!("{setting}: {new} {name} per operation, against {old}{relative}."), theme::STRONG))
    };
    plan.metrics.iter().filter(|metric| metric.unit == Unit::PerOperation).filter_map(sentence)
}

/// The most sentences that [`conclusions`] gives.
pub fn count(plan: &Plan, summary: &Summary) -> usize {
    summary.rulings.keys().map(|&baseline| 1 + counted_changes(plan, summary, baseline).count()).sum()
}

pub fn legend(plan: &Plan, summary: &Summary) -> String {
    let mut legend =
        "Medians over the rounds; ± is half the 95% interval; ~ marks a sampled figure.".to_owned();
    if plan.has_throughput {
        legend +=
            " Gains pair the steps of each round, with tracing on; Ops/s is the baseline's times the gain.";
    } else {
        legend += " Less waiting need not mean more work done: --metric adds the throughput.";
    }
    let percent = 100.0 * lockscope_analysis::trials::TOLERANCE;
    legend +=
        &format!(" The smallest value within {percent:.0}% of the best median wins. Wait is over all locks.");
    if let Some(lock) =
        summary.lock.as_ref().filter(|_| summary.points.iter().any(|point| point.hold_ns.is_some()))
    {
        legend += &format!(" Hold (mean) and Contended (acquisitions that waited) are of {lock}.");
    }
    legend
}
