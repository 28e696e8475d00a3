//! Kernel locks in guests: older kernels, `PREEMPT_RT`, modules and fentry.
//!
//! Each guest boots once, and many tests judge what it left in `target/<profile>/guests`.
//! An emulator can stall anywhere, so times are held to bounds that no stall can break.

mod cpus;
mod guest;
mod hazards;
mod module;
mod privileges;
mod runtimes;
mod types;

use guest::{Guest, Plan};
use std::sync::LazyLock;

const IN_EACH: &[&str] = &["types", "mutex", "spin", "pressure", "cycles", "two_cpus", "holds", "more_holds"];

const fn plain(kernel: &'static str) -> Plan {
    Plan { name: kernel, kernel, options: &[], own_checks: &[], shared_checks: IN_EACH }
}

/// The one kernel whose uprobes are perf events.
const OLDEST: Plan =
    Plan { own_checks: &["least_privilege", "other_bpf", "go", "sleepers", "overwritten"], ..plain("6.1") };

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

/// The two lanes take about as long as each other.
static GUESTS: LazyLock<[[Guest; 3]; 2]> = LazyLock::new(|| {
    Guest::run_lanes([[OLDEST, plain("6.12"), UNSAFE], [plain("6.12-rt"), CROWDED, NEWEST]])
});

fn oldest() -> &'static Guest {
    &GUESTS[0][0]
}

fn crowded() -> &'static Guest {
    &GUESTS[1][1]
}

fn newest() -> &'static Guest {
    &GUESTS[1][2]
}

fn unsafe_kernel() -> &'static Guest {
    &GUESTS[0][2]
}

#[track_caller]
fn assert_between(what: &str, least: f64, measured: &serde_json::Value, most: f64) {
    let measured = lockscope_testkit::number(measured);
    println!("{what}: {least} <= {measured} <= {most}");
    assert!(0.0 < least && least <= measured && measured <= most, "{what} is out of bounds");
}

macro_rules! in_each_guest {
    ($($file:ident::$check:ident),+) => {
        in_each_guest!(linux_6_1 super::GUESTS[0][0] => $($file $check)+);
        in_each_guest!(linux_6_12 super::GUESTS[0][1] => $($file $check)+);
        in_each_guest!(linux_6_12_rt super::GUESTS[1][0] => $($file $check)+);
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
