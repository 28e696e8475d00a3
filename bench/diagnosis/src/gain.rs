//! The scoreboard of gains: what one trace predicts, beside what the fix achieves.

use crate::situation::{self, Situation};
use crate::{Args, Board};
use anyhow::Result;
use clap::Parser;
use lockscope_model::report::Report;
use lockscope_model::{Gain, pattern};
use std::process::ExitCode;

/// A range whose top is more than this times its bottom says too little to count.
const WIDEST: f64 = 2.0;

struct Score<'a> {
    pair: &'a Situation,
    predicted: Option<Gain>,
    achieved: f64,
}

impl Score<'_> {
    /// To two decimals, as the table shows them.
    fn is_hit(&self) -> bool {
        let achieved = (self.achieved * 100.0).round() / 100.0;
        let holds =
            |gain: &Gain| (gain.low..=gain.high).contains(&achieved) && gain.high <= WIDEST * gain.low;
        self.predicted.as_ref().is_some_and(holds)
    }
}

fn predicted(pair: &Situation, report: &Report) -> Option<Gain> {
    let wanted = pair.lock.as_ref()?;
    report.locks.iter().find(|lock| pattern::matches(wanted, &lock.label))?.gain.clone()
}

/// What the scores fall short of, a sentence each.
fn misses(scores: &[Score<'_>]) -> Vec<String> {
    let (hits, all) = (scores.iter().filter(|score| score.is_hit()).count(), scores.len());
    let is_fooled = |it: &&Score<'_>| it.pair.decoy && it.predicted.as_ref().is_none_or(Gain::is_worthwhile);
    let fooled = scores.iter().filter(is_fooled).map(|it| format!("{} was not seen through.", it.pair.name));
    (4 * hits < 3 * all)
        .then(|| format!("Only {hits} of {all} ranges hold."))
        .into_iter()
        .chain(fooled)
        .collect()
}

pub fn run() -> Result<ExitCode> {
    let (args, all) = (Args::parse(), situation::pairs()?);
    anyhow::ensure!(args.rounds > 0, "a gain needs runs to measure it; give --rounds 1 or more");
    let (board, mut scores) = (Board::set_up(&args, &all)?, Vec::new());
    println!("| Pair | Code | Predicted | Limit | Achieved | |\n|---|---|---|---|---|---|");
    for pair in args.chosen(&all) {
        let (report, gains) = board.play(pair)?;
        let [least, achieved, most] = gains.unwrap_or_default();
        let score = Score { pair, predicted: predicted(pair, &report), achieved };
        let range =
            |it: &Gain| format!("{:.2} ({:.2} to {:.2}) | {}", it.expected, it.low, it.high, it.limit);
        let notes = [(pair.decoy, "decoy"), (pair.held_out, "held out"), (!score.is_hit(), "**miss**")];
        println!(
            "| {} | {} | {} | {achieved:.2} ({least:.2} to {most:.2}) | {} |",
            pair.name,
            pair.package.as_deref().unwrap_or("own"),
            score.predicted.as_ref().map_or("none | ".to_owned(), range),
            notes
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, note)| *note)
                .collect::<Vec<_>>()
                .join(", "),
        );
        scores.push(score);
    }
    let groups: [crate::Group; 3] =
        [("all", |_| true), ("packaged code", |it| it.package.is_some()), ("held out", |it| it.held_out)];
    crate::print_groups(&groups, scores.iter().map(|score| (score.pair, score.is_hit())));
    Ok(crate::outcome(&misses(&scores)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use lockscope_model::Limit;

    fn score(pair: &Situation, [low, expected, high]: [f64; 3], achieved: f64) -> Score<'_> {
        let (limit, together_with) = (Limit::Cpus, Vec::new());
        let gain = Gain { low, expected, high, limit, next_lock: None, latency_share: None, together_with };
        Score { pair, predicted: Some(gain), achieved }
    }

    #[test]
    fn a_range_must_be_narrow_and_hold_and_a_decoy_must_promise_nothing() {
        let all = situation::pairs().unwrap();
        let [plain, decoy] = [false, true].map(|wanted| all.iter().find(|it| it.decoy == wanted).unwrap());
        assert_eq!(
            misses(&[score(plain, [2.0, 3.0, 4.0], 4.0), score(decoy, [1.0, 1.1, 1.5], 1.0)]),
            [""; 0]
        );
        assert_eq!(misses(&[score(plain, [2.0, 3.0, 4.0], 4.1)]), ["Only 0 of 1 ranges hold."]);
        assert_eq!(misses(&[score(plain, [2.0, 3.0, 4.1], 3.0)]), ["Only 0 of 1 ranges hold."]);
        assert_eq!(misses(&[score(decoy, [1.0, 1.2, 1.5], 1.0)]).len(), 1);
    }
}
