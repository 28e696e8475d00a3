//! A sampling timer on every CPU.

use libbpf_rs::{Link, ProgramMut, libbpf_sys as sys};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};

/// 97 Hz: enough to notice spinning, and to bound the CPU time inside lock functions.
pub(crate) const SLOW_PERIOD_NS: u32 = 10_309_278;
/// Around 1 kHz, which puts one second's utilisation within 3 points, 19 times in 20.
pub(crate) const FAST_PERIOD_NS: std::ops::Range<u32> = 750_000..1_250_000;

/// `_IOW('$', 4, __u64)`.
const PERF_EVENT_IOC_PERIOD: u32 = 0x4008_2404;

pub(crate) struct Timer {
    cpus: Vec<(OwnedFd, Link)>,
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

impl Timer {
    pub fn start(program: &ProgramMut<'_>) -> io::Result<Self> {
        let mut cpus = Vec::new();
        for cpu in 0..libbpf_rs::num_possible_cpus().map_err(io::Error::other)? {
            let event = match open(cpu) {
                Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => continue,
                event => event?,
            };
            // The link closes the descriptor that it is given.
            let link =
                program.attach_perf_event(event.try_clone()?.into_raw_fd()).map_err(io::Error::other)?;
            cpus.push((event, link));
        }
        Ok(Self { cpus })
    }

    pub fn set_period(&self, period_ns: u32) {
        let period = u64::from(period_ns);
        for (event, _) in &self.cpus {
            // SAFETY: the request reads one u64, which outlives the call.
            unsafe { libc::ioctl(event.as_raw_fd(), PERF_EVENT_IOC_PERIOD as _, &raw const period) };
        }
    }
}
