//! What a running profiler costs other programs: by their throughput, and by the kernel's accounts.

use crate::accounts::Account;
use crate::profilers::Profiler;
use crate::traps::Traps;
use crate::{Bench, verdict};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const LOOP_RATE: &str = r#""ops_per_s": (\d+)"#;
/// `stat` first names its locks after 5 s.
const READING_SYMBOLS: Duration = Duration::from_secs(6);

pub fn output_of(load: &mut Command) -> Result<String> {
    let output = load.output().with_context(|| format!("cannot run {load:?}"))?;
    ensure!(output.status.success(), "{load:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn rate_of(load: &mut Command, pattern: &str) -> Result<f64> {
    let text = output_of(load)?;
    Ok(Regex::new(pattern)?.captures(&text).with_context(|| format!("{load:?} gave no rate"))?[1].parse()?)
}

fn run_loop(bench: &Bench, name: &str, milliseconds: &str) -> Result<f64> {
    rate_of(Command::new(bench.programs.join("loops")).args([name, milliseconds]), LOOP_RATE)
}

pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Load<'a> {
    pub title: &'a str,
    /// The process that lockscope traces, with its descendants.
    pub target: u32,
    pub limit_percent: f64,
    /// Off where any probe shifts the throughput.
    pub throughput_counts: bool,
    pub beside_bpftrace: bool,
    /// Whether a first run in each turn is left out, in which the profiler reads the target's symbols.
    pub warms_up: bool,
    pub run: &'a dyn Fn() -> Result<f64>,
}

impl<'a> Load<'a> {
    pub fn new(title: &'a str, limit_percent: f64, run: &'a dyn Fn() -> Result<f64>) -> Self {
        let target = std::process::id();
        Self {
            title,
            target,
            limit_percent,
            throughput_counts: true,
            beside_bpftrace: false,
            warms_up: false,
            run,
        }
    }

    fn lockscope(&self, bench: &Bench) -> Result<Profiler> {
        Profiler::lockscope(bench, &["--pid".into(), self.target.to_string()])
    }

    fn compare_throughput(&self, bench: &Bench) -> Result<()> {
        let mut rates: [Vec<f64>; 3] = Default::default();
        for round in 0..bench.rounds as usize {
            for arm in (round..round + rates.len()).map(|arm| arm % 3) {
                let _profiler = (arm == 2).then(|| self.lockscope(bench)).transpose()?;
                if self.warms_up {
                    (self.run)()?;
                }
                rates[arm].push((self.run)()?);
            }
        }
        let [untraced, control, traced] = &rates;
        verdict::ratio("throughput, untraced / untraced", untraced, control, None)?;
        let target = verdict::within(self.limit_percent / 100.0);
        verdict::ratio("throughput, traced / untraced", untraced, traced, Some(target))
    }

    fn account(
        &self,
        bench: &Bench,
        name: &str,
        traps: &Traps,
        profiler: &Profiler,
        limit: Option<f64>,
    ) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < READING_SYMBOLS {
            (self.run)()?;
        }
        let accounts = (0..bench.rounds).map(|_| Account::of(profiler.pid(), self.run));
        let accounts = accounts.collect::<Result<Vec<_>>>()?;
        let percents: Vec<_> = accounts.iter().map(|account| 100.0 * traps.share_of(account)).collect();
        verdict::median(&format!("{name}, % of CPU time"), &percents, limit)?;
        accounts.last().inspect(|account| println!("    {}", account.profile()));
        Ok(())
    }

    pub fn measure(&self, bench: &Bench, traps: &Traps) -> Result<()> {
        println!("{}", self.title);
        if self.throughput_counts {
            self.compare_throughput(bench)?;
        }
        self.account(bench, "lockscope", traps, &self.lockscope(bench)?, Some(self.limit_percent))?;
        if self.beside_bpftrace {
            self.account(bench, "bpftrace", traps, &Profiler::bpftrace()?, None)?;
        }
        Ok(())
    }
}

pub fn uncontended(bench: &Bench, traps: &Traps) -> Result<()> {
    let run = || run_loop(bench, "uncontended", "400");
    Load::new("An uncontended lock in the target", 1.0, &run).measure(bench, traps)
}

fn bystander() -> Result<Background> {
    Ok(Background(Command::new("cat").stdin(Stdio::piped()).spawn()?))
}

pub fn calls(bench: &Bench, traps: &Traps) -> Result<()> {
    let (run, target) = (|| run_loop(bench, "calls", "400"), bystander()?);
    let load = Load::new("A loop of system calls outside the target", 1.0, &run);
    Load { target: target.0.id(), ..load }.measure(bench, traps)?;
    // Its cost here is the kernel's slow path for system calls, which no account shows.
    let (mut untraced, mut traced) = (Vec::new(), Vec::new());
    for _ in 0..bench.rounds {
        untraced.push(run()?);
        traced.push(Profiler::bpftrace().and_then(|_profiler| run())?);
    }
    verdict::ratio("throughput, under bpftrace / untraced", &untraced, &traced, None)
}

pub fn switches(bench: &Bench, traps: &Traps) -> Result<()> {
    let (run, target) = (|| run_loop(bench, "switches", "400"), bystander()?);
    let load = Load::new("A storm of context switches outside the target", 3.0, &run);
    Load { target: target.0.id(), ..load }.measure(bench, traps)
}

pub fn mutex_storm(bench: &Bench, traps: &Traps) -> Result<()> {
    let run = || run_loop(bench, "storm", "1500");
    let load = Load::new("Four threads on one mutex", 3.0, &run);
    Load { throughput_counts: false, beside_bpftrace: true, ..load }.measure(bench, traps)
}

pub fn dbench(bench: &Bench, traps: &Traps) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let run = || {
        rate_of(
            Command::new("dbench").args(["-t", "2", "-D"]).arg(folder.path()).arg("8"),
            r"Throughput ([\d.]+)",
        )
    };
    Load::new("dbench with 8 clients", 3.0, &run).measure(bench, traps)
}

pub fn nbdkit(bench: &Bench, traps: &Traps) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (socket, ready) = (folder.path().join("socket"), folder.path().join("pid"));
    let mut nbdkit = Command::new("nbdkit");
    nbdkit
        .arg("--foreground")
        .arg("--unix")
        .arg(&socket)
        .arg("--pidfile")
        .arg(&ready)
        .args(["memory", "256M"]);
    let mut server = Background(nbdkit.spawn().context("cannot run nbdkit")?);
    while !ready.exists() {
        ensure!(server.0.try_wait()?.is_none(), "nbdkit did not start");
        std::thread::sleep(Duration::from_millis(10));
    }
    let run = || {
        let mut fio = Command::new("fio");
        fio.args(["--name=load", "--ioengine=nbd", "--rw=randrw", "--bs=64k", "--size=256M", "--numjobs=4"]);
        fio.args([
            "--iodepth=16",
            "--time_based",
            "--runtime=1",
            "--group_reporting",
            "--output-format=json",
        ]);
        rate_of(fio.arg(format!("--uri=nbd+unix:///?socket={}", socket.display())), r#""iops" : ([\d.]+)"#)
    };
    run()?;
    let load = Load::new("nbdkit under four connections of fio", 3.0, &run);
    Load { target: server.0.id(), beside_bpftrace: true, ..load }.measure(bench, traps)
}
