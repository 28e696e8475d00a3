//! Scales a lock's sampled figures to the totals that the programs keep exactly.

use lockscope_model::sums::total;
use lockscope_model::{LockStats, StatementSide};

/// What makes `estimate_ns` larger by `missing_ns`.
fn factor(estimate_ns: u64, missing_ns: f64) -> f64 {
    (1.0 + missing_ns / estimate_ns.max(1) as f64).max(0.0)
}

fn scale<'a>(times: impl IntoIterator<Item = &'a mut u64>, factor: f64) {
    times.into_iter().for_each(|ns| *ns = (*ns as f64 * factor) as u64);
}

fn statement_times(lock: &mut LockStats, side: StatementSide) -> impl Iterator<Item = &mut u64> {
    lock.statements
        .iter_mut()
        .filter(move |statement| statement.side == side)
        .map(|statement| &mut statement.ns)
}

pub(super) fn correct_waits(lock: &mut LockStats, missing_ns: f64) {
    let of_all = factor(lock.wait_ns(), missing_ns);
    let sampled: Vec<_> = lock.sites.iter_mut().filter(|site| site.wait.sampled).collect();
    let of_sampled = factor(total(sampled.iter().map(|site| site.wait.total_ns)), missing_ns);
    for site in sampled {
        let parts = site.phases.asleep_ns.iter_mut().chain(&mut site.phases.runnable_ns);
        scale(parts.chain([&mut site.wait.total_ns]), of_sampled);
    }
    let members = lock.instances.iter_mut().filter(|member| member.wait.sampled);
    scale(members.map(|member| &mut member.wait.total_ns), of_sampled);
    scale(lock.threads.iter_mut().map(|thread| &mut thread.total_ns), of_all);
    // These have a sample of their own, and some waits have no statement, so only an excess is certain.
    let stated_ns = total(statement_times(lock, StatementSide::Waiting).map(|ns| *ns));
    let of_stated = (lock.wait_ns() as f64 / stated_ns.max(1) as f64).min(1.0);
    scale(statement_times(lock, StatementSide::Waiting), of_stated);
}

pub(super) fn correct_blame(lock: &mut LockStats, missing_ns: f64) {
    let factor = factor(total(lock.holders.iter().map(|blame| blame.blamed_ns)), missing_ns);
    scale(lock.holders.iter_mut().map(|blame| &mut blame.blamed_ns), factor);
    scale(statement_times(lock, StatementSide::Blocking), factor);
}

#[cfg(test)]
mod tests {
    use super::*;
    use lockscope_model::{Access, LockIdentity, LockKind, Site, Space, Stack, WaitSource};

    #[test]
    fn only_sampled_sites_share_the_correction() {
        let site = |weight| {
            let mut site = Site::new(Stack::default(), Access::Exclusive);
            site.wait.record(100, weight);
            site
        };
        let identity = LockIdentity::named(Space::User, LockKind::Transaction, "Lock:tuple").into();
        let mut lock = LockStats {
            sites: [1, 10, 30].map(site).into(),
            ..LockStats::new(identity, WaitSource::Scheduler)
        };
        correct_waits(&mut lock, -2000.0);
        assert_eq!(Vec::from_iter(lock.sites.iter().map(|site| site.wait.total_ns)), [100, 500, 1500]);
    }
}
