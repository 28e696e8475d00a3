//! Runs the rounds of `tune` or `check`, until their referee has seen enough.

use super::error::TrialError;
use super::trial::{Job, Runner};
use anyhow::Result;
use lockscope_analysis::trials::{Evidence, Kind, Look, Referee, Rounds, Slot};
use lockscope_model::trials::{FailedTrial, Trial};

/// A variant that failed this often, and never succeeded, is not tried again.
const HOPELESS: usize = 2;

pub trait Progress {
    /// A trial begins, and `left` more are to follow it.
    fn begin(&self, what: &str, left: usize);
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
        while !evidence.cut_short
            && let Some(Slot { variant, round, kind }) =
                rounds.next(|looks| self.look(referee, looks, &evidence))
        {
            let (job, runs) = (&self.jobs[variant], &evidence.variants[variant]);
            if runs.trials.is_empty() && runs.failures.len() >= HOPELESS {
                continue;
            }
            let note = match kind {
                Kind::WarmUp => ", warm-up",
                Kind::Untraced => "",
                Kind::Traced => ", traced",
            };
            self.progress.begin(&format!("{}{note}", job.label), rounds.left());
            let outcome = self.runner.run(job, round, kind == Kind::Traced);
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

    fn look(&self, referee: &impl Referee, looks: usize, evidence: &Evidence) -> Option<Look> {
        let look = referee.next_look(looks, evidence)?;
        if looks > 0 {
            let rounds = look.untraced.max(look.traced);
            self.progress
                .notice(&format!("noise may hide a difference, so the trials go on to {rounds} rounds"));
        }
        Some(look)
    }
}
