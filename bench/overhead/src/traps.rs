//! What it costs to reach a BPF program, which the kernel's account of its run time leaves out.

use crate::accounts::Account;
use anyhow::{Context, Result, ensure};
use libbpf_rs::libbpf_sys as sys;
use lockscope_analysis::trials::median;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

pub struct Traps {
    tracepoint_ns: f64,
    timer_ns: f64,
    uprobe_ns: f64,
    /// What the kernel accounts to an empty program: the time of reading its own clock.
    accounting_ns: f64,
}

impl std::fmt::Display for Traps {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { tracepoint_ns, timer_ns, uprobe_ns, accounting_ns } = self;
        write!(
            out,
            "Reaching a program takes {tracepoint_ns:.0} ns from a tracepoint, {timer_ns:.0} ns from a timer, \
             {uprobe_ns:.0} ns from a uprobe. An empty one is accounted {accounting_ns:.0} ns."
        )
    }
}

impl Traps {
    pub fn measure() -> Result<Self> {
        let (tracepoint_ns, accounting_ns) = empty_program_ns()?;
        Ok(Self { tracepoint_ns, timer_ns: timer_ns()?, uprobe_ns: uprobe_ns()?, accounting_ns })
    }

    /// The profiler's share of the CPU time that the machine used.
    pub fn share_of(&self, account: &Account) -> f64 {
        self.cost_ns(account) / account.busy_ns
    }

    /// Of all its CPU time, as the budget has it.
    pub fn share_of_machine(&self, account: &Account) -> f64 {
        self.cost_ns(account) / account.machine_ns
    }

    /// The share of the machine that empty programs would take, if they ran as often.
    pub fn floor_of(&self, account: &Account) -> f64 {
        self.reaching_ns(account) / account.machine_ns
    }

    fn reaching_ns(&self, account: &Account) -> f64 {
        let trap_ns = |name: &str| match name {
            "on_timer" => self.timer_ns,
            "on_go_probe" => self.uprobe_ns,
            _ => self.tracepoint_ns,
        };
        account.programs.iter().map(|(name, runs)| runs.count * trap_ns(name)).sum()
    }

    fn cost_ns(&self, account: &Account) -> f64 {
        let running_ns = account.programs.values().map(|runs| runs.ns - runs.count * self.accounting_ns);
        self.reaching_ns(account) + running_ns.sum::<f64>() + account.process_ns
    }
}

fn owned(descriptor: i32) -> Result<OwnedFd> {
    ensure!(descriptor >= 0, "the kernel refused a probe; run this as root");
    // SAFETY: each caller has just opened it, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// The median of how much longer `work` takes while what `attach` gives is alive.
fn delay_ns(attach: impl Fn() -> Result<OwnedFd>, work: impl Fn() -> f64) -> Result<f64> {
    let delays = (0..15).map(|_| Ok(-work() + attach().map(|_attached| work())?));
    Ok(median(&delays.collect::<Result<Vec<_>>>()?).context("no delay")?.max(0.0))
}

/// The true and the accounted cost of an empty program, on the tracepoint of a cheap system call.
fn empty_program_ns() -> Result<(f64, f64)> {
    const CALLS: u32 = 20_000;
    let instruction = |code: u32| sys::bpf_insn { code: code as u8, ..Default::default() };
    let code = [sys::BPF_ALU64 | sys::BPF_MOV, sys::BPF_JMP | sys::BPF_EXIT].map(instruction);
    let (kind, name, licence) =
        (sys::BPF_PROG_TYPE_RAW_TRACEPOINT, c"empty".as_ptr(), c"Dual MIT/GPL".as_ptr());
    // SAFETY: the strings and the two instructions outlive the call, which may go without options.
    let program =
        owned(unsafe { sys::bpf_prog_load(kind, name, licence, code.as_ptr(), 2, std::ptr::null_mut()) })?;
    // SAFETY: the name is static.
    let attach =
        || owned(unsafe { sys::bpf_raw_tracepoint_open(c"task_rename".as_ptr(), program.as_raw_fd()) });
    let work = || {
        let began = Instant::now();
        (0..CALLS).for_each(|_| _ = nix::sys::prctl::set_name(c"lockscope-bench"));
        began.elapsed().as_nanos() as f64 / f64::from(CALLS)
    };
    let account = Account::of(std::process::id(), || attach().map(|_attached| work()))?;
    let runs = account.program("empty")?;
    Ok((delay_ns(attach, work)?, runs.ns / runs.count))
}

/// The kernel emulates its first instruction, a jump, as it does the calls that Go's probes are on.
#[unsafe(naked)]
extern "C" fn probed() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("jmp 2f", "2: ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("b 2f", "2: ret");
}

fn uprobe_ns() -> Result<f64> {
    const CALLS: u32 = 5000;
    let address = probed as *const () as u64;
    let (_, regions) = lockscope_symbols::read_regions(std::process::id())?;
    let region = regions.iter().find(|region| region.contains(address)).context("no code")?;
    let mut probe = sys::perf_event_attr {
        type_: std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?.trim().parse()?,
        size: size_of::<sys::perf_event_attr>() as u32,
        ..Default::default()
    };
    probe.__bindgen_anon_3.uprobe_path = c"/proc/self/exe".as_ptr() as u64;
    probe.__bindgen_anon_4.probe_offset = address - region.start + region.offset;
    // SAFETY: the attributes are initialised and outlive the call, and the path is static.
    let attach =
        || owned(unsafe { libc::syscall(libc::SYS_perf_event_open, &raw const probe, 0, -1, -1, 0) } as i32);
    delay_ns(attach, || {
        let began = Instant::now();
        (0..CALLS).for_each(|_| probed());
        began.elapsed().as_nanos() as f64 / f64::from(CALLS)
    })
}

/// The time that goes missing from a loop which only reads the clock.
fn timer_ns() -> Result<f64> {
    const PERIOD: Duration = Duration::from_micros(100);
    const TICKS: u32 = 100;
    let mut timer = sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: sys::PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    };
    timer.__bindgen_anon_1.sample_period = PERIOD.as_nanos() as u64;
    // SAFETY: the attributes are initialised and outlive the call.
    let attach =
        || owned(unsafe { libc::syscall(libc::SYS_perf_event_open, &raw const timer, 0, -1, -1, 0) } as i32);
    delay_ns(attach, || {
        let (began, mut missing) = (Instant::now(), Duration::ZERO);
        let mut last = began;
        while last - began < PERIOD * TICKS {
            let now = Instant::now();
            missing += Some(now - last).filter(|gap| gap.as_nanos() > 300).unwrap_or_default();
            last = now;
        }
        missing.as_nanos() as f64 / f64::from(TICKS)
    })
}
