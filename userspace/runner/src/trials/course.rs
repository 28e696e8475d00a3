//! Runs the rounds of `tune` or `check`, until their referee has seen enough.

use super::error::TrialError;
use super::trial::{Job, Runner};
use anyhow::Result;
use lockscope_analysis::trials::{Evidence, Kind, Look, Referee, Rounds, Slot, TimeLeft};
use lockscope_model::trials::{FailedTrial, Trial};
use std::time::Instant;

/// A variant that failed this often, and never succeeded, is not tried again.
const HOPELESS: usize = 2;

pub trait Progress {
    /// A trial begins, and `left` more are to follow it before the next look at the data.
    fn begin(&self, what: &str, left: usize, time_left: Option<TimeLeft>);
    fn notice(&self, message: &str);
}

pub struct Course<'a> {
    pub runner: &'a Runner,
    /// One for each variant that runs.
    pub jobs: &'a [Job],
    pub warm_ups: usize,
    pub progress: &'a dyn Progress,
}

impl Course<'_> {
    /// Adds to the stored trials in `evidence`. `keep` gets each new one as it finishes.
    pub fn play<R: Referee>(
        &self,
        referee: &R,
        mut evidence: Evidence,
        mut keep: impl FnMut(&Job, &Trial),
    ) -> Result<Evidence> {
        let mut rounds = self.rounds_after(&evidence);
        let (start, mut look, mut extended) = (Instant::now(), Look::default(), false);
        while !evidence.cut_short
            && let Some(slot @ Slot { variant, round, kind }) = rounds.next(|looks| {
                (look, extended) = (referee.next_look(looks, &evidence)?, looks > 0);
                Some(look)
            })
        {
            if evidence.clock.is_up(referee, slot, self.jobs.len()) {
                return Ok(Evidence { out_of_time: true, ..evidence });
            }
            if std::mem::take(&mut extended) {
                let rounds = look.untraced.max(look.traced);
                self.progress
                    .notice(&format!("noise may hide a difference, so the trials go on to {rounds} rounds"));
            }
            let (job, runs) = (&self.jobs[variant], &evidence.variants[variant]);
            if runs.trials.is_empty() && runs.failures.len() >= HOPELESS {
                continue;
            }
            let note = match kind {
                Kind::WarmUp => ", warm-up",
                Kind::Untraced => "",
                Kind::Traced => ", traced",
            };
            let queued = [slot].into_iter().chain(rounds.queued());
            let time_left = evidence.clock.time_left(referee, look, queued, self.jobs.len());
            self.progress.begin(&format!("{}{note}", job.label), rounds.queued().len(), time_left);
            let outcome = self.runner.run(job, round, kind == Kind::Traced);
            evidence.clock.record(slot, start.elapsed().saturating_sub(evidence.clock.elapsed()));
            let deadlocked = matches!(outcome, Err(TrialError::Deadlocked(_)));
            let (reason, output, is_last) = match outcome {
                // A cold run may well print another unit, and nothing is compared with it.
                Ok(_) if kind == Kind::WarmUp => continue,
                Ok(trial) => {
                    match evidence.unit_conflict(&trial).or_else(|| referee.objection(variant, &trial)) {
                        // To go on without such trials would leave out the highest or the lowest figures.
                        Some(reason) => (reason, String::new(), true),
                        None => {
                            keep(job, &trial);
                            evidence.variants[variant].trials.push(trial);
                            continue;
                        }
                    }
                }
                Err(TrialError::Failed { reason, output }) => (reason, output, !R::BEARS_FAILURES),
                Err(deadlock @ TrialError::Deadlocked(_)) => {
                    (deadlock.to_string(), String::new(), !R::BEARS_FAILURES)
                }
                Err(TrialError::Interrupted) => return Ok(Evidence { cut_short: true, ..evidence }),
                Err(TrialError::Fatal(error)) => return Err(error),
            };
            self.progress.notice(&format!("{}: {reason}", job.label));
            evidence.variants[variant].failures.push(FailedTrial {
                of: job.label.clone(),
                reason,
                output,
                deadlocked,
            });
            evidence.cut_short = is_last;
        }
        Ok(evidence)
    }

    pub(super) fn rounds_after(&self, stored: &Evidence) -> Rounds {
        Rounds::new(self.jobs.len()).with_warm_ups(self.warm_ups).after(stored)
    }
}
