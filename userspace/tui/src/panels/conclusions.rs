//! What a comparison shows, in words.

use crate::comparison::{Metric, Plan, Summary, Unit};
use crate::theme;
use lockscope_model::trials::{Estimate, Ratio};
use lockscope_views::units::{change, fractional_duration, or_unknown, quantity};
use ratatui::style::Style;

pub fn median(estimate: Option<Estimate>) -> Option<f64> {
    estimate.map(|estimate| estimate.median)
}

pub fn times(ratio: f64) -> String {
    if ratio >= 0.1 { format!("{ratio:.2}") } else { format!("{ratio:.3}") }
}

fn baselines(summary: &Summary) -> impl Iterator<Item = usize> {
    summary.points.iter().enumerate().filter(|(at, point)| point.baseline == *at).map(|(at, _)| at)
}

/// For each baseline, the variant that differs most.
pub fn conclusions(plan: &Plan, summary: &Summary, running: bool) -> Vec<(String, Style)> {
    if summary.rounds() < 2 {
        let sentence = match running {
            true => "Each value runs in turn, in shuffled rounds. Gains show from round 2.",
            false => "Too few rounds to compare.",
        };
        return vec![(sentence.to_owned(), theme::FAINT)];
    }
    let conclusion = |baseline: usize| {
        let before = &plan.variants[baseline].label;
        let Some(&at) = summary.standouts.iter().find(|&&at| summary.points[at].baseline == baseline) else {
            let judged = if plan.has_throughput { "throughput" } else { "waiting" };
            let so_far = if running { " so far" } else { "" };
            return (
                format!("No clear difference in {judged} from {}{so_far}.", plan.setting(baseline)),
                theme::PLAIN,
            );
        };
        let (old, new, setting) = (&summary.points[baseline], &summary.points[at], plan.setting(at));
        let (old_wait, new_wait) = (median(old.wait_ns_per_s), median(new.wait_ns_per_s));
        let [old_text, new_text] = [old_wait, new_wait].map(|wait| or_unknown(wait, fractional_duration));
        let (sentence, better) = match new.gain {
            Some(Ratio { ratio, low, high }) => {
                let [ratio_text, low, high] = [ratio, low, high].map(times);
                let interval = format!("95% interval {low}–{high}");
                (
                    format!("{setting} gives {ratio_text}× the throughput of {before} ({interval})."),
                    ratio > 1.0,
                )
            }
            None => (
                format!("{setting} waits {new_text} a second, against {old_text} for {before}."),
                new_wait < old_wait,
            ),
        };
        (sentence, if better { theme::GOOD.bold() } else { theme::BAD.bold() })
    };
    let all = |baseline| counted_changes(plan, summary, baseline).chain([conclusion(baseline)]);
    baselines(summary).flat_map(all).collect()
}

/// What the load counts for itself, before and after, where a baseline has just one rival.
fn counted_changes<'a>(
    plan: &'a Plan,
    summary: &'a Summary,
    baseline: usize,
) -> impl Iterator<Item = (String, Style)> + 'a {
    let mut rivals =
        (0..summary.points.len()).filter(|&at| at != baseline && summary.points[at].baseline == baseline);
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
    baselines(summary).map(|baseline| 1 + counted_changes(plan, summary, baseline).count()).sum()
}

pub fn legend(plan: &Plan, summary: &Summary) -> String {
    let mut legend =
        "Medians over the rounds; ± is half the 95% interval; ~ marks a sampled figure.".to_owned();
    if plan.has_throughput {
        legend += " Gains pair the steps of each round, and are measured with tracing on.";
    } else {
        legend += " Less waiting need not mean more work done: --metric adds the throughput.";
    }
    legend += " Wait is over all locks.";
    if let Some(lock) =
        summary.lock.as_ref().filter(|_| summary.points.iter().any(|point| point.hold_ns.is_some()))
    {
        legend += &format!(" Hold (mean) and Contended (acquisitions that waited) are of {lock}.");
    }
    legend
}
