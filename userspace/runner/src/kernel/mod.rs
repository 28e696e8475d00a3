//! Kernel locks: what to trace on this kernel, and what a report must admit about it.

mod capabilities;

pub use capabilities::{Capability, capabilities};

use crate::TraceOptions;
use lockscope_model::{BlindSpot, LockIdentity};
use lockscope_probe::kernel::{
    Features, KernelPrograms, KernelSetup, MAX_HELD_RANGES, PAGE_VARIABLES, SpinlockWaits, hold_functions,
};
use lockscope_probe::{Error, Probes};
use lockscope_symbols::kernel::KernelSymbols;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) struct KernelSource {
    pub symbols: KernelSymbols,
    pub programs: KernelPrograms,
    /// By their number in the rows, less one.
    pub wait_queues: Vec<Arc<LockIdentity>>,
    /// Every hold of a lock that has any is timed, so they add up to a utilisation.
    pub sees_all_holds: bool,
    options: TraceOptions,
    has_slab_lookup: bool,
    wants_module_probe: bool,
    blind_spots: Vec<BlindSpot>,
}

impl KernelSource {
    pub fn new(options: &TraceOptions, symbols: KernelSymbols, features: &Features) -> Self {
        let mut programs = KernelPrograms {
            waits: features.has_contention_tracepoints(),
            wait_queues: symbols.may_have_wait_queue_locks(),
            module_probe: std::path::Path::new("/proc/modules").exists(),
            ..KernelPrograms::default()
        };
        let mut blind_spots = Vec::from_iter(hidden_waits(features));
        if features.has_lock_debugging() {
            blind_spots.push(BlindSpot::LockDebugging);
        }
        if options.exact_holds {
            match features.try_fentry() {
                Ok(()) => programs.holds = hold_functions(features),
                Err(cause) => blind_spots.push(BlindSpot::NoFentry {
                    cause: Some(cause.to_string()),
                    shows_contended_holds: features.has_contended_release(),
                }),
            }
        }
        programs.samples_holds = options.exact_holds && programs.holds.is_empty();
        // Only on request: attaching it rewrites every spin unlock in the kernel.
        programs.releases =
            features.has_contended_release() && (options.kernel_releases || programs.samples_holds);
        if options.kernel_releases && !features.has_contended_release() {
            blind_spots.push(BlindSpot::NoContendedRelease);
        }
        if !programs.holds.is_empty() && !features.has_spinlock_holds() {
            blind_spots.push(BlindSpot::NoSpinlockHolds);
        }
        Self {
            symbols,
            programs,
            wait_queues: Vec::new(),
            sees_all_holds: false,
            options: options.clone(),
            has_slab_lookup: features.has_slab_lookup(),
            wants_module_probe: false,
            blind_spots,
        }
    }

    /// A kernel that refuses these programs may still take those for user locks.
    pub fn do_without(&mut self, error: Error) -> Result<KernelPrograms, Error> {
        let Error::Refused { cause, .. } = error else { return Err(error) };
        self.blind_spots = vec![BlindSpot::KernelProgramsRefused { cause: Some(cause) }];
        self.programs = KernelPrograms::default();
        Ok(KernelPrograms::default())
    }

    pub fn attach(&mut self, probes: &mut Probes<'_>) -> Result<(), Error> {
        let times_holds = !self.programs.holds.is_empty();
        let mut setup = KernelSetup { bpf_functions: self.symbols.bpf_functions(), ..KernelSetup::default() };
        if self.programs.waits && !self.has_slab_lookup {
            let address = |name| Some(self.symbols.find_all(name, false).first()?.start);
            setup.page_variables =
                PAGE_VARIABLES.and_then(|[a, b, c]| Some([address(a)?, address(b)?, address(c)?]));
        }
        self.wait_queues.clear();
        for lock in self.symbols.wait_queue_locks() {
            self.wait_queues.push(Arc::new(lock.identity));
            setup.wait_queue_functions.push(lock.functions);
        }
        if times_holds {
            self.limit_holds(&mut setup);
        }
        let facts = probes.attach_kernel(&setup)?;
        if times_holds {
            // Attaching has put trampolines among the kernel's functions.
            self.symbols.forget_functions();
        }
        self.symbols.set_run_queues(facts.run_queues);
        self.blind_spots.extend(facts.addresses_hidden.then_some(BlindSpot::KernelAddressesHidden));
        if facts.functions_dropped {
            self.blind_spots.push(BlindSpot::TooManyKernelFunctions);
        }
        self.wants_module_probe = !facts.addresses_hidden && !probes.attach_module_probe();
        Ok(())
    }

    /// Only a variable can be found in advance. Any other lock shows itself by a wait.
    fn limit_holds(&mut self, setup: &mut KernelSetup) {
        for lock in &self.options.hold_locks {
            let variable = lock.split(['.', '[', '+']).next().unwrap_or_default();
            let found = self.symbols.find_all(variable, false);
            if found.is_empty() || setup.held_locks.len() + found.len() > MAX_HELD_RANGES {
                setup.holds_contended_locks = true;
                self.blind_spots.push(BlindSpot::HoldsFromFirstWait { lock: lock.clone() });
            } else {
                setup.held_locks.extend(found);
            }
        }
        let functions = self.options.hold_callers.iter().flat_map(|caller| {
            let name = caller.split('+').next().unwrap_or_default();
            self.symbols.find_all(name, true)
        });
        setup.hold_callers = (!self.options.hold_callers.is_empty()).then(|| functions.collect());
        self.sees_all_holds = !setup.holds_contended_locks && setup.hold_callers.is_none();
    }

    /// Once a drain, because the target may load a module.
    pub fn follow_modules(&mut self, probes: &mut Probes<'_>) {
        if self.symbols.notice_new_modules() && self.wants_module_probe {
            self.wants_module_probe = !probes.attach_module_probe();
        }
    }

    /// Some matter only to a report that has kernel locks.
    pub fn blind_spots(&self, has_locks: bool) -> impl Iterator<Item = BlindSpot> {
        let lacks_variables = has_locks && !self.symbols.kallsyms().has_variables();
        self.blind_spots.iter().cloned().chain(lacks_variables.then_some(BlindSpot::NoKernelVariables))
    }
}

/// The kernel's parameters that advice quotes.
pub(crate) fn settings() -> BTreeMap<String, String> {
    let read = |name: &str| {
        let value = std::fs::read_to_string(format!("/sys/module/zfs/parameters/{name}")).ok()?;
        Some((name.to_owned(), value.trim().to_owned()))
    };
    read("zfs_multilist_num_sublists").into_iter().collect()
}

/// Of two gaps where one implies the other, a report mentions only the first.
fn hidden_waits(features: &Features) -> Option<BlindSpot> {
    match features.spinlock_waits() {
        _ if !features.has_contention_tracepoints() => Some(BlindSpot::NoContentionTracepoints),
        SpinlockWaits::Hidden => Some(BlindSpot::NoSpinlockWaits),
        SpinlockWaits::FirstWaiterHidden => Some(BlindSpot::NoFirstSpinlockWaiter),
        SpinlockWaits::AllSeen => None,
    }
}
