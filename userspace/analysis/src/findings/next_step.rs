//! The one thing to do after reading a report's verdict.

use super::command;
use super::diagnosis::Kind;
use super::run::Run;
use lockscope_model::report::{Finding, Lock};
use lockscope_model::{Limit, Outlook};

const PROOF: &str =
    r"lockscope check --prove-better --baseline ./old --candidate ./new --metric '(\S+) ops/s'";
/// Without a figure, `tune` compares wall times.
const SWEEP: &str = r"measure the remedy. If a run has a fixed length, add a figure: --metric '(\S+) ops/s'";
/// Of PostgreSQL's locks that statements ask for.
const SQL_LOCK: &str = "Lock:";
/// Threads that run, or wait for I/O, less than this on average have next to no load.
const SOME_LOAD: f64 = 0.25;

/// What to do, and the command for it.
pub(super) type Step = (String, Option<String>);

pub(super) fn after(
    run: &Run,
    finding: &Finding,
    lock: Option<&Lock>,
    outlook: Outlook,
    recording: Option<&str>,
) -> Step {
    let again = |flags: &[&str]| match recording {
        Some(file) => command::report(file, flags),
        None => command::stat(run.info, flags),
    };
    let Some(lock) = lock else {
        return match (outlook, &finding.command) {
            (Outlook::NoContention, _) => beyond_locks(run),
            (_, Some(command)) => step("look closer", Some(command.clone())),
            _ => step(
                "read the stacks of what is not ruled out",
                again(&["-e", "12,25", "-s", "8", "-P", "-D", "5"]),
            ),
        };
    };
    let symbols = run.report.findings.iter().find(|it| Kind::of(it) == Some(Kind::NoSymbols));
    let has_rivals = run.report.locks.iter().filter(|it| it.gain.is_some()).count() > 1;
    match (outlook, &finding.command) {
        (Outlook::Little, _) if has_rivals => {
            step("see which locks must be fixed together", again(&["--format", "lockstat"]))
        }
        (Outlook::Little, _) if lock.gain.as_ref().is_some_and(|gain| gain.limit == Limit::Cpus) => {
            beyond_locks(run)
        }
        (_, Some(sweep)) if sweep.starts_with("lockscope tune") => step(SWEEP, Some(sweep.clone())),
        _ if lock.name.starts_with(SQL_LOCK) && lock.statements.is_empty() => step(
            "see which statements wait, and which block them",
            command::stat(run.info, &["--statements"]),
        ),
        // Advice on a known lock needs no names.
        _ if lock.is_nameless()
            && Kind::of(finding).is_some()
            && let Some(symbols) = symbols =>
        {
            step("get the names of the stripped code", symbols.command.clone())
        }
        (Outlook::Throughput, _) if finding.remedy.is_some() => step(
            "apply the remedy below, and prove the gain with your own two builds and their figure",
            Some(PROOF.to_owned()),
        ),
        _ => step("read its stacks", again(&["-l", &lock.id.to_string(), "-s", "8", "-P", "-D", "5"])),
    }
}

fn step(purpose: &str, command: Option<String>) -> Step {
    (purpose.to_owned(), command)
}

fn beyond_locks(run: &Run) -> Step {
    let time = run.report.time.unwrap_or_default();
    if run.mean_threads(time.running_ns.max(time.io_ns)) < SOME_LOAD {
        step("the target was nearly idle, so trace it again while it is slow", None)
    } else if time.io_ns > time.running_ns {
        step("the time goes to I/O, so look at the disks and the peers", Some("iostat -x 1".to_owned()))
    } else {
        step("the time goes to computing, so use a CPU profiler", command::cpu_profile(run.info))
    }
}
