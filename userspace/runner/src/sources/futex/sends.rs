//! Decides when to look for what holders send. That costs a busy server a program for each packet.

use super::watch::Watcher;
use crate::capture::Capture;
use lockscope_probe::libbpf::Link;

#[derive(Default)]
pub(super) struct Sends {
    /// A holder has been seen to wait for input, and only its sends tell whether that is idleness.
    pub are_needed: bool,
    /// Attaching rewrites the kernel's code, so this lasts until the trace ends.
    packets: Option<Link>,
}

impl Sends {
    pub fn steer(&mut self, watcher: &Watcher, capture: &mut Capture<'_>) {
        let globals = capture.probes.globals();
        let is_short_of_budget = capture.rates.has_windows || globals.control.has_used_windows != 0;
        // In a quiet pool, the first wait for input may last the whole trace, so it is too late to look after it.
        let may_be_needed = || !is_short_of_budget && watcher.has_much_waiting();
        let watches = globals.futex_control.watches_locks != 0 && (self.are_needed || may_be_needed());
        let program = &capture.probes.skeleton.progs.on_packet_queued;
        if watches && self.packets.is_none() && program.autoload() {
            self.packets = program.attach().ok();
        }
        let can_see_all = self.packets.is_some() || !program.autoload();
        capture.probes.globals().futex_control.watches_sends = (watches && can_see_all).into();
    }
}
