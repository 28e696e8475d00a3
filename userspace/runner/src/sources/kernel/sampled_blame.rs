//! Fits the sampled holders of a thinned kernel lock to its recorded waits.
//!
//! Holders are sampled apart from waits, and sampling slows them. So the samples give the proportions, and
//! the waits bound the total. Blame is never scaled up: a long wait that no sample met may have another cause.

use super::rows::KernelMeasure;
use crate::capture::Totals;
use lockscope_model::BlameSource;

/// One lock's sums over one interval.
#[derive(Debug, Default)]
pub(super) struct SampledBlame {
    /// The recorded waiting that the samples stand for.
    waited_ns: f64,
    releasers_ns: f64,
    unblamed_ns: f64,
    acquirers_ns: f64,
    owners_ns: f64,
}

fn factor_to_fit(room_ns: f64, ns: f64) -> f64 {
    if ns > room_ns.max(0.0) { room_ns.max(0.0) / ns } else { 1.0 }
}

impl SampledBlame {
    pub fn add(&mut self, measure: KernelMeasure, totals: &Totals) {
        let ns = totals.timing.total_ns as f64;
        match measure {
            KernelMeasure::Thread { .. } => self.waited_ns += totals.part_ns as f64,
            KernelMeasure::Unblamed => self.unblamed_ns += ns,
            KernelMeasure::Blame { source, sampled: true, .. } => match source {
                BlameSource::PreviousAcquirer => self.acquirers_ns += ns,
                BlameSource::OwnerField => self.owners_ns += ns,
                _ => self.releasers_ns += ns,
            },
            _ => {}
        }
    }

    /// Sources may explain the same wait, so each gets only what the better ones leave.
    pub fn fit(&self, source: BlameSource, ns: u64) -> u64 {
        let releasers = factor_to_fit(self.waited_ns, self.releasers_ns + self.unblamed_ns);
        let left_ns = self.waited_ns - releasers * self.releasers_ns;
        let acquirers = factor_to_fit(left_ns, self.acquirers_ns);
        let factor = match source {
            BlameSource::PreviousAcquirer => acquirers,
            BlameSource::OwnerField => factor_to_fit(left_ns - acquirers * self.acquirers_ns, self.owners_ns),
            _ => releasers,
        };
        (factor * ns as f64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use BlameSource::{ContendedRelease, OwnerField, PreviousAcquirer};
    use lockscope_model::Timing;

    fn total(total_ns: u64) -> Totals {
        Totals { timing: Timing { total_ns, ..Timing::default() }, ..Totals::default() }
    }

    fn fitted(waited_ns: u64, unblamed_ns: u64, blame: &[(BlameSource, u64)]) -> Vec<u64> {
        let mut samples = SampledBlame::default();
        let thread = Totals { part_ns: waited_ns, ..total(10 * waited_ns) };
        samples.add(KernelMeasure::Thread { instance: 0, tid: 1 }, &thread);
        samples.add(KernelMeasure::Unblamed, &total(unblamed_ns));
        samples.add(KernelMeasure::Blame { pid: 1, source: ContendedRelease, sampled: false }, &total(5000));
        for &(source, ns) in blame {
            samples.add(KernelMeasure::Blame { pid: 1, source, sampled: true }, &total(ns));
        }
        blame.iter().map(|&(source, ns)| samples.fit(source, ns)).collect()
    }

    #[test]
    fn slowed_samples_shrink_and_keep_the_share_that_is_nobodys_fault() {
        assert_eq!(fitted(1000, 400, &[(ContendedRelease, 1200), (ContendedRelease, 400)]), [600, 200]);
    }

    #[test]
    fn waiting_that_no_sample_met_is_charged_to_nobody() {
        assert_eq!(fitted(1000, 10, &[(ContendedRelease, 30), (PreviousAcquirer, 20)]), [30, 20]);
    }

    #[test]
    fn a_wait_that_several_sources_explain_is_charged_once() {
        let blame =
            |acquirer_ns| [(OwnerField, 800), (PreviousAcquirer, acquirer_ns), (ContendedRelease, 200)];
        assert_eq!(fitted(1000, 800, &blame(600)), [200, 600, 200]);
        assert_eq!(fitted(1000, 800, &blame(3200)), [0, 800, 200]);
    }

    #[test]
    fn without_waits_there_is_no_blame() {
        assert_eq!(fitted(0, 0, &[(ContendedRelease, 30), (OwnerField, 20)]), [0, 0]);
    }
}
