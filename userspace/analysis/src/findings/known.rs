//! Locks whose advice says what waiting for them means. Their users can neither split nor shorten them.

use super::diagnosis::{Diagnosis, Kind};
use super::run::Run;
use super::{advice, places};
use lockscope_model::merge::is_catch_all;
use lockscope_model::report::Lock;
use lockscope_model::sums::share;
use lockscope_model::units;

/// The remedy comes with the rest of the advice.
pub(super) fn diagnosis(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let own = advice::own_finding(run.advice, lock)?;
    let most = |ns| share(ns, lock.wait.total_ns).filter(|&share| share >= 0.5).map(units::share);
    let mut text = format!("Waiting for {} costs {}", lock.name, run.cost(lock.wait.total_ns));
    if let Some(member) = lock.instances.first().filter(|member| !is_catch_all(&member.name))
        && let Some(part) = most(member.wait.total_ns)
    {
        text += &format!(", {part} of it for {}", member.name);
    }
    text += &format!(". {}{}", own.text.trim(), places::blame(lock));
    if let Some(part) = lock.modes.runnable_ns.and_then(most) {
        text += &format!(" For {part} of it, the waiter is already woken and lacks a CPU.");
    }
    Some(Diagnosis {
        name: Some(own.kind.clone()),
        ..Diagnosis::new(Kind::Contended, lock.wait.total_ns, text)
    })
}
