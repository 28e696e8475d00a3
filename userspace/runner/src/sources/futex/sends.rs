//! Decides when to look for what holders send. That costs a busy server a program for each packet.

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
    pub fn steer(&mut self, capture: &mut Capture<'_>) {
        let watches = self.are_needed && capture.probes.globals().futex_control.watches_locks != 0;
        let program = &capture.probes.skeleton.progs.on_packet_queued;
        if watches && self.packets.is_none() && program.autoload() {
            self.packets = program.attach().ok();
        }
        let can_see_all = self.packets.is_some() || !program.autoload();
        capture.probes.globals().futex_control.watches_sends = (watches && can_see_all).into();
    }
}
