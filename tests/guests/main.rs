//! Kernel locks in guests: older kernels, `PREEMPT_RT`, modules and fentry. And all sorts of lock on arm64.
//!
//! Each guest boots once, and many tests judge what it left in `target/<profile>/guests`.
//! An emulator can stall anywhere, so times are held to bounds that no stall can break.

mod arm64;
mod cpus;
mod guest;
mod hazards;
mod module;
mod privileges;
mod runtimes;
mod types;

use guest::{Guest, Plan};
use std::collections::HashMap;
use std::sync::LazyLock;

const IN_EACH: &[&str] = &["types", "mutex", "spin", "pressure", "cycles", "two_cpus", "holds", "more_holds"];

const fn plain(kernel: &'static str) -> Plan {
    Plan { name: kernel, kernel, options: &[], own_checks: &[], shared_checks: IN_EACH }
}

/// The one kernel whose uprobes are perf events.
const OLDEST: Plan = Plan {
    own_checks: &["least_privilege", "other_bpf", "go", "python", "java", "overwritten"],
    ..plain("6.1")
};

/// The one guest that knows itself for one, which is also the one with many CPUs.
const CROWDED: Plan = Plan {
    name: "crowded",
    kernel: "6.12",
    options: &["--cpus", "16", "--hypervisor"],
    own_checks: &["doctor", "crowd", "hotplug", "demo"],
    shared_checks: &[],
};

/// The one whose programs can be preempted and have stacks for each CPU, and which checks its own locking.
const NEWEST: Plan = Plan {
    own_checks: &["header", "go", "other_bpf", "types", "cycles"],
    shared_checks: &[],
    ..plain("newest")
};

/// The one that tracing could hang.
const UNSAFE: Plan = Plan { own_checks: &["refusal"], shared_checks: &[], ..plain("6.1-rt") };

/// The one whose clock no host can stall, so that it can be judged with the tolerances of a real machine.
const ARM64: Plan = Plan {
    options: &["--own-clock"],
    own_checks: &[
        "kinds",
        "classes_and_blame",
        "header_styles",
        "unread",
        "python",
        "types",
        "module_header",
        "cycles",
        "two_cpus",
        "more_holds",
    ],
    shared_checks: &[],
    ..plain("6.12-arm64")
};

/// The longest come first, so that both lanes end at about the same time.
static GUESTS: LazyLock<HashMap<&str, Guest>> = LazyLock::new(|| {
    Guest::run_all(&[NEWEST, OLDEST, ARM64, plain("6.12-rt"), plain("6.12"), CROWDED, UNSAFE])
});

fn oldest() -> &'static Guest {
    &GUESTS[OLDEST.name]
}

fn crowded() -> &'static Guest {
    &GUESTS[CROWDED.name]
}

fn newest() -> &'static Guest {
    &GUESTS[NEWEST.name]
}

fn unsafe_kernel() -> &'static Guest {
    &GUESTS[UNSAFE.name]
}

fn arm64() -> &'static Guest {
    &GUESTS[ARM64.name]
}

#[track_caller]
fn assert_between(what: &str, least: f64, measured: &serde_json::Value, most: f64) {
    let measured = lockscope_testkit::number(measured);
    println!("{what}: {least} <= {measured} <= {most}");
    assert!(0.0 < least && least <= measured && measured <= most, "{what} is out of bounds");
}

macro_rules! in_each_guest {
    ($($file:ident::$check:ident),+) => {
        in_each_guest!(linux_6_1 super::GUESTS["6.1"] => $($file $check)+);
        in_each_guest!(linux_6_12 super::GUESTS["6.12"] => $($file $check)+);
        in_each_guest!(linux_6_12_rt super::GUESTS["6.12-rt"] => $($file $check)+);
    };
    ($module:ident $guest:expr => $($file:ident $check:ident)+) => {
        mod $module {
            $(#[test]
            fn $check() {
                super::$file::$check(&$guest);
            })+
        }
    };
}

#[test]
fn every_check_in_the_crowded_guest_ends_without_an_error() {
    guest::every_check_ends_without_an_error(crowded());
}

in_each_guest!(
    guest::every_check_ends_without_an_error,
    types::every_type_of_lock_has_its_name_kind_and_time,
    types::naming_a_lock_follows_no_pointer_beside_it,
    types::a_holder_outside_the_target_is_named,
    types::a_reader_of_smaps_is_blamed_for_mmap_lock,
    module::one_sublist_ranks_the_mfu_list_first,
    module::eviction_and_hash_locks_show_under_pressure,
    module::mutex_holds_agree_with_klockstat,
    module::every_spinlock_hold_is_counted,
    cpus::holds_agree_with_the_holders_own_clock,
    module::the_kernel_log_stays_clean
);
