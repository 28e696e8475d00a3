//! A sampling timer on every CPU.

use crate::perf_event;
use libbpf_rs::{Link, MapCore, MapFlags, MapHandle, MapMut, ProgramMut};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, IntoRawFd};

/// One for each CPU, within a quarter of the mean. A tick delays the lock's next handover, so ticks that come
/// together on all CPUs pull the workload into step with them: that tripled the error in utilisation.
fn draw_periods_ns(mean_ns: u64, cpus: usize) -> Vec<u64> {
    (0..cpus).map(|_| rand::random_range(mean_ns / 4 * 3..mean_ns / 4 * 5)).collect()
}

const CLOCK_READS: usize = 100;

/// `_IOW('$', 4, __u64)`.
const PERF_EVENT_IOC_PERIOD: u32 = 0x4008_2404;

pub struct Timer {
    /// Null for a CPU that is offline.
    cpus: Vec<Option<(File, Link)>>,
    periods_ns: Vec<u64>,
    /// Tells the program what each CPU's samples weigh.
    period_map: MapHandle,
}

fn attach(program: &ProgramMut<'_>, cpu: usize, period_ns: u64) -> io::Result<Option<(File, Link)>> {
    let Some(event) = perf_event::open_timer(cpu, period_ns)? else { return Ok(None) };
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

fn publish(period_map: &MapHandle, periods_ns: &[u64]) -> libbpf_rs::Result<()> {
    let values: Vec<_> = periods_ns.iter().map(|period| period.to_ne_bytes().to_vec()).collect();
    period_map.update_percpu(&0_u32.to_ne_bytes(), &values, MapFlags::ANY)
}

impl Timer {
    pub fn start(program: &ProgramMut<'_>, period_map: &MapMut<'_>, mean_ns: u64) -> io::Result<Self> {
        let periods_ns = draw_periods_ns(mean_ns, libbpf_rs::num_possible_cpus().map_err(io::Error::other)?);
        let period_map = MapHandle::try_from(period_map).map_err(io::Error::other)?;
        publish(&period_map, &periods_ns).map_err(io::Error::other)?;
        let cpus = periods_ns.iter().enumerate().map(|(cpu, &period_ns)| attach(program, cpu, period_ns));
        Ok(Self { cpus: cpus.collect::<io::Result<_>>()?, periods_ns, period_map })
    }

    /// Starts the timers of CPUs that have come online. Gives the CPUs that have come or gone.
    pub fn follow_hotplug(&mut self, program: &ProgramMut<'_>) -> Vec<usize> {
        let mut changed = Vec::new();
        for (cpu, (timer, &period_ns)) in self.cpus.iter_mut().zip(&self.periods_ns).enumerate() {
            if timer.as_ref().is_some_and(|(event, _)| is_running(event)) {
                continue;
            }
            let stopped = std::mem::replace(timer, attach(program, cpu, period_ns).ok().flatten());
            changed.extend((stopped.is_some() || timer.is_some()).then_some(cpu));
        }
        changed
    }

    /// Draws new periods, which is the jitter. The time since each CPU's last tick is lost.
    pub fn set_period(&mut self, mean_ns: u64) {
        let periods_ns = draw_periods_ns(mean_ns, self.cpus.len());
        if publish(&self.period_map, &periods_ns).is_err() {
            return;
        }
        for (timer, period_ns) in self.cpus.iter().zip(&periods_ns) {
            let Some((event, _)) = timer else { continue };
            // SAFETY: the request reads one u64, which outlives the call.
            unsafe { libc::ioctl(event.as_raw_fd(), PERF_EVENT_IOC_PERIOD as _, &raw const *period_ns) };
        }
        self.periods_ns = periods_ns;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn cpus_do_not_tick_in_step() {
        let distinct = BTreeSet::from_iter(draw_periods_ns(1_000_000, 64));
        assert!(distinct.len() > 56, "{distinct:?}");
    }
}
