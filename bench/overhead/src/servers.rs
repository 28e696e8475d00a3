//! Whether the default budget holds on a real server, and what it does to the answer.

use crate::accounts::Account;
use crate::profilers::Profiler;
use crate::server::Server;
use crate::traps::Traps;
use crate::{Bench, verdict};
use anyhow::{Context, Result};
use serde_json::Value;

const TURN_SECONDS: u32 = 2;
const LIMIT_PERCENT: f64 = 1.5;
const LOCKS_COMPARED: usize = 3;

fn under_peer<T>(server: &Server, load: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(peer) = &server.recipe.peer else { return Profiler::bpftrace().and_then(|_profiler| load()) };
    server.run(&peer.start)?;
    let result = load();
    server.run(&peer.stop).and(result)
}

fn target(server: &Server, flags: &[&str]) -> Vec<String> {
    ["--pid", &server.pid().to_string()].iter().chain(flags).map(|&word| word.to_owned()).collect()
}

/// Each turn has a new profiler, and so the first seconds of a trace, which are its dearest.
fn compare_throughput(bench: &Bench, server: &Server) -> Result<()> {
    let load = || server.load(TURN_SECONDS);
    let mut rates: [Vec<f64>; 4] = Default::default();
    for round in 0..bench.rounds as usize {
        for arm in (round..round + rates.len()).map(|arm| arm % 4) {
            rates[arm].push(match arm {
                2 => Profiler::lockscope(bench, &target(server, &[])).and_then(|_profiler| load())?,
                3 => under_peer(server, load)?,
                _ => load()?,
            });
        }
    }
    let [untraced, control, traced, beside] = &rates;
    let peer = server.recipe.peer.as_ref().map_or("bpftrace", |peer| &peer.name);
    verdict::median("throughput, untraced", untraced, None)?;
    verdict::ratio("  untraced / untraced", untraced, control, None)?;
    verdict::ratio("  lockscope / untraced", untraced, traced, None)?;
    verdict::ratio(&format!("  {peer} / untraced"), untraced, beside, None)
}

fn compare_cost(bench: &Bench, traps: &Traps, server: &Server) -> Result<()> {
    let load = || server.load(bench.seconds);
    let (account, report) = Profiler::report(bench, &target(server, &[]), |pid| Account::of(pid, load))?;
    verdict::at_most("lockscope, % of the machine", 100.0 * traps.share_of_machine(&account), LIMIT_PERCENT);
    verdict::figure(
        "  by its own count",
        100.0 * report["overhead"]["share"].as_f64().context("no overhead")?,
    );
    verdict::figure("  the traps alone", 100.0 * traps.floor_of(&account));
    println!("    {}", account.profile());
    if server.recipe.peer.is_none() {
        let profiler = Profiler::bpftrace()?;
        let account = Account::of(profiler.pid(), || server.load(TURN_SECONDS))?;
        verdict::figure("bpftrace, % of the machine", 100.0 * traps.share_of_machine(&account));
    }
    Ok(())
}

/// Both trace the same run, as two runs differ by more than the target. The one with a budget starts first, so that
/// its waits for kernel locks include the stacks that the other takes inside them, as the other's do.
fn compare_answers(bench: &Bench, server: &Server) -> Result<()> {
    let (with_budget, without) = (target(server, &[]), target(server, &["--overhead", "off"]));
    let exactly = |_| Profiler::report(bench, &without, |_| server.load(bench.seconds));
    let ((_, exact), sampled) = Profiler::report(bench, &with_budget, exactly)?;
    let locks = |report: &Value| report["locks"].as_array().cloned().unwrap_or_default();
    let (sampled, seconds) = (locks(&sampled), |ns: &Value| ns.as_f64().unwrap_or(0.0) / 1e9);
    for (rank, lock) in locks(&exact).iter().enumerate().take(LOCKS_COMPARED) {
        let (name, exact_s) = (&lock["name"], seconds(&lock["wait"]["total_ns"]));
        let Some(found) =
            sampled.iter().position(|other| other["name"] == *name && other["id"] == lock["id"])
        else {
            println!("  {}. {name}: {exact_s:.3} s; within the budget, not seen", rank + 1);
            continue;
        };
        let (wait, holder) = (&sampled[found]["wait"], |lock: &Value| lock["holders"][0]["function"].clone());
        let part = |ns| seconds(ns) / exact_s;
        let interval =
            wait["total_interval_ns"].as_array().map(|ends| ends.iter().map(part).collect::<Vec<_>>());
        println!(
            "  {}. {name}: {exact_s:.3} s; within the budget, rank {}, {:.3} of that {:.3?}, {} holder",
            rank + 1,
            found + 1,
            part(&wait["total_ns"]),
            interval.unwrap_or_default(),
            if holder(lock) == holder(&sampled[found]) { "the same" } else { "another" },
        );
    }
    Ok(())
}

pub fn measure(bench: &Bench, traps: &Traps, name: &str) -> Result<()> {
    println!("{name}");
    let server = Server::start(bench, name)?;
    server.load(TURN_SECONDS)?;
    compare_cost(bench, traps, &server)?;
    compare_answers(bench, &server)?;
    if bench.without_throughput { Ok(()) } else { compare_throughput(bench, &server) }
}
