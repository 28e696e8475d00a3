//! A sampling timer on every CPU.

use libbpf_rs::{Link, ProgramMut, libbpf_sys as sys};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// 97 Hz: enough to notice spinning, and to bound the CPU time inside lock functions.
    Slow,
    /// Around 300 Hz, which puts one second's utilisation within 6 points, 19 times in 20.
    Steady,
    /// Around 1 kHz, for 3 points.
    Fast,
}

impl Pace {
    /// Each call draws a new one, which is the jitter.
    pub(crate) fn period_ns(self) -> u32 {
        match self {
            Self::Slow => SLOW_PERIOD_NS,
            Self::Steady => rand::random_range(2_500_000..4_200_000),
            Self::Fast => rand::random_range(750_000..1_250_000),
        }
    }
}

pub(crate) const SLOW_PERIOD_NS: u32 = 10_309_278;

const CLOCK_READS: usize = 100;

/// `_IOW('$', 4, __u64)`.
const PERF_EVENT_IOC_PERIOD: u32 = 0x4008_2404;

pub(crate) struct Timer {
    /// Null for a CPU that is offline.
    cpus: Vec<Option<(File, Link)>>,
}

fn open(cpu: usize) -> io::Result<OwnedFd> {
    let mut attributes = sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: sys::PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = SLOW_PERIOD_NS.into();
    attributes.set_exclude_idle(1);
    let flags = libc::c_ulong::from(sys::PERF_FLAG_FD_CLOEXEC);
    // SAFETY: the attributes are initialised and outlive the call.
    match unsafe { libc::syscall(libc::SYS_perf_event_open, &raw const attributes, -1, cpu, -1, flags) } {
        // SAFETY: the call returned a new descriptor that nothing else owns.
        descriptor @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
        _ => Err(io::Error::last_os_error()),
    }
}

fn attach(program: &ProgramMut<'_>, cpu: usize) -> io::Result<Option<(File, Link)>> {
    let event = match open(cpu) {
        Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => return Ok(None),
        event => event?,
    };
    // The link closes the descriptor that it is given.
    let link = program.attach_perf_event(event.try_clone()?.into_raw_fd()).map_err(io::Error::other)?;
    Ok(Some((event.into(), link)))
}

/// The event counts nanoseconds, until its CPU goes offline. The CPU's return does not revive it.
fn is_running(mut event: &File) -> bool {
    let mut read = || {
        let mut count = [0; 8];
        event.read_exact(&mut count).ok().map(|()| count)
    };
    let before = read();
    // A coarse clock needs more than one look.
    before.is_some() && (0..CLOCK_READS).any(|_| read() != before)
}

impl Timer {
    pub fn start(program: &ProgramMut<'_>) -> io::Result<Self> {
        let cpus = 0..libbpf_rs::num_possible_cpus().map_err(io::Error::other)?;
        Ok(Self { cpus: cpus.map(|cpu| attach(program, cpu)).collect::<io::Result<_>>()? })
    }

    /// Starts the timers of CPUs that have come online. Gives the CPUs that have come or gone.
    pub fn follow_hotplug(&mut self, program: &ProgramMut<'_>, period_ns: u32) -> Vec<usize> {
        let mut changed = Vec::new();
        for (cpu, timer) in self.cpus.iter_mut().enumerate() {
            if timer.as_ref().is_some_and(|(event, _)| is_running(event)) {
                continue;
            }
            let stopped = std::mem::replace(timer, attach(program, cpu).ok().flatten());
            changed.extend((stopped.is_some() || timer.is_some()).then_some(cpu));
        }
        if !changed.is_empty() {
            self.set_period(period_ns);
        }
        changed
    }

    pub fn set_period(&self, period_ns: u32) {
        let period = u64::from(period_ns);
        for (event, _) in self.cpus.iter().flatten() {
            // SAFETY: the request reads one u64, which outlives the call.
            unsafe { libc::ioctl(event.as_raw_fd(), PERF_EVENT_IOC_PERIOD as _, &raw const period) };
        }
    }
}
