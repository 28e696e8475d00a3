//! The one thing to do after reading a report's verdict.

use super::diagnosis::Kind;
use super::run::{Run, part};
use super::{burn, command};
use crate::report::Options;
use lockscope_model::report::{Finding, Lock};
use lockscope_model::{Limit, Outlook};

/// A pattern that does not fit fails at once. Without one, runs of a fixed length would all look alike.
const METRIC: &str = r"--metric '(\S+) ops/s'";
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
    options: &Options,
) -> Step {
    let filed = [("--idle", &options.idle), ("--not-idle", &options.not_idle)];
    let filed = filed.into_iter().flat_map(|(flag, locks)| locks.iter().flat_map(move |lock| [flag, lock]));
    let kept: Vec<&str> = filed.chain(options.replay_flags.iter().map(String::as_str)).collect();
    let again = |flags: &[&str]| match options.recording.as_deref() {
        Some(file) => command::report(if file == "-" { "FILE" } else { file }, &[flags, &kept].concat()),
        None => command::stat(run.info, &[flags, &kept].concat()),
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
    let is_alone = run.report.locks.iter().filter(|it| it.gain.is_some()).count() == 1;
    let lacks_cpus = lock.gain.as_ref().is_some_and(|gain| gain.limit == Limit::Cpus);
    let burn_little = run
        .report
        .lock_cpu_ns
        .zip(run.report.cpu_time_ns)
        .is_some_and(|(ns, all)| ns < part(all, burn::MUCH));
    match (outlook, &finding.command) {
        _ if Kind::of(finding) == Some(Kind::Stall) => {
            step("see who waited for whom, with their stacks, on a page", again(&["-o", "stall.html"]))
        }
        (Outlook::Little, _) if lacks_cpus && (is_alone || burn_little) => {
            step("add CPUs, or find out with a CPU profiler what fills them", command::cpu_profile(run.info))
        }
        (Outlook::Little, _) if !is_alone => {
            step("see which locks must be fixed together", again(&["--format", "lockstat"]))
        }
        (_, Some(sweep)) if sweep.starts_with("lockscope tune") => step(
            "sweep the setting. Fit --metric to what the program prints, or drop it to compare run times",
            Some(sweep.replacen(" tune ", &format!(" tune {METRIC} "), 1)),
        ),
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
            "apply the remedy below and prove it. Fill in two commands, and the figure that they print",
            Some(proof(run)),
        ),
        _ => step("read its stacks", again(&["-l", &lock.id.to_string(), "-s", "8", "-P", "-D", "5"])),
    }
}

fn step(purpose: &str, command: Option<String>) -> Step {
    (purpose.to_owned(), command)
}

fn proof(run: &Run) -> String {
    let server = match &run.info.target_arguments[..] {
        [flag, pid, load, ..] if flag == "--pid" && load == "--" && pid.parse::<u32>().is_ok() => {
            format!(" --pid {pid}")
        }
        _ => String::new(),
    };
    format!("lockscope check --prove-better{server} --baseline BEFORE --candidate AFTER {METRIC}")
}

fn beyond_locks(run: &Run) -> Step {
    let time = run.report.time.unwrap_or_default();
    if run.mean_threads(time.running_ns.max(time.io_ns)) < SOME_LOAD {
        step("the target was nearly idle, so trace it again while it is slow", None)
    } else if time.io_ns > time.running_ns {
        step(
            "the time goes to I/O, so look at the disks (iostat is in sysstat) or the network",
            Some("iostat -x 1".to_owned()),
        )
    } else {
        step("the time goes to computing, so use a CPU profiler", command::cpu_profile(run.info))
    }
}
