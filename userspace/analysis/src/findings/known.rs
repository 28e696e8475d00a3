//! Locks whose meaning is known from advice, or from their holder. Their users can neither split nor shorten them.

use super::diagnosis::{Diagnosis, Kind};
use super::run::Run;
use super::{advice, burn, places};
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{Space, units};

/// The remedy comes with the rest of the advice.
pub(super) fn diagnosis(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let own = advice::own_finding(run.advice, lock)?;
    let most = |ns| share(ns, lock.wait.total_ns).filter(|&share| share >= 0.5).map(units::share);
    let text = if let Some(burn) = burn::sentence(run, lock).filter(|_| !run.matters(lock.wait.total_ns)) {
        format!("{burn} {}", own.text.trim())
    } else {
        let member = lock
            .chief_member()
            .and_then(|it| Some(format!(", {} of it for {}", most(it.wait.total_ns)?, it.name)));
        format!(
            "Waiting for {} costs {}{}. {}{}{}{}",
            lock.label,
            run.cost(lock.wait.total_ns),
            member.unwrap_or_default(),
            own.text.trim(),
            places::blame(lock),
            burn::aside(run, lock),
            places::circumstances(lock),
        )
    };
    let diagnosis = Diagnosis::new(Kind::Contended, lock.cost_ns(), text).cause(own.text.trim());
    Some(Diagnosis { name: Some(own.kind.clone()), ..diagnosis })
}

/// A kernel lock that lockscope holds as it reads a process, which no change to the program would relieve.
pub(super) fn held_by_tracer(run: &Run, lock: &Lock) -> Option<Diagnosis> {
    let chief = lock.holding_processes.first().filter(|_| lock.space == Space::Kernel)?;
    let known_ns = total(lock.holding_processes.iter().map(|holder| holder.blamed_ns));
    let part = share(chief.blamed_ns, known_ns).filter(|&part| part >= 0.5)?;
    (chief.process.pid.to_string() == *run.info.settings.get("tracer_pid")?).then(|| {
        let text = format!(
            "Waiting for {} costs {}. A holder is known for {} of it, and {} of that is behind lockscope, which \
             reads each new process's mappings. So this is likely a cost of tracing.",
            lock.label,
            run.cost(lock.wait.total_ns),
            units::duration(known_ns),
            units::share(part),
        );
        Diagnosis::new(Kind::Tracing, lock.wait.total_ns, text)
    })
}
