use super::*;

const MIB: u64 = 1 << 20;

fn workload(rsync: bool, files: bool, inodes: u64) -> Workload {
    Workload { rsync, files, inodes, pin_dnodes: true }
}

#[test]
fn a_cache_that_holds_everything_reads_only_the_source() {
    let inodes = 3200;
    for files in [false, true] {
        // The source has one block for each inode, and one for every 32 dnodes.
        for (rsync, reads) in [(false, 0), (true, inodes + inodes / 32)] {
            let outcome = simulate(workload(rsync, files, inodes), 1024 * MIB, Policy::BEFORE).unwrap();
            assert_eq!((outcome.inodes, outcome.backing_reads), (inodes, reads), "{rsync} {files}");
        }
    }
}

#[test]
fn the_outcome_repeats_exactly() {
    let run = || simulate(workload(true, true, 5000), 2 * MIB, Policy::BEFORE).unwrap();
    assert_eq!(run(), run());
}

#[test]
fn the_new_policy_saves_most_reads_of_fdtree_and_a_quarter_of_those_of_rsync() {
    let size = 8 * MIB;
    for (rsync, least_saved) in [(false, 0.9), (true, 0.25)] {
        let workload = workload(rsync, false, Workload::inodes_for(size));
        let [before, after] = [Policy::BEFORE, Policy::AFTER]
            .map(|policy| simulate(workload, size, policy).unwrap().backing_reads as f64);
        assert!(before > 1000.0 && after <= before * (1.0 - least_saved), "{before} to {after} reads");
    }
}

#[test]
fn only_with_pinned_dnodes_does_file_data_hold_metadata() {
    let pinned = |pin_dnodes| {
        let workload = Workload { pin_dnodes, ..workload(false, true, 64) };
        simulate(workload, 8 * MIB, Policy::AFTER).unwrap().readings.pop().unwrap().stats["other_size"]
    };
    // 63 files in two blocks of dnodes.
    assert_eq!([pinned(false), pinned(true)], [0, 63 * (928 + 352) + 2 * 352]);
}
