//! Each expected figure follows from the rules in docs/arc.md.

use super::*;

const MIB: u64 = 1 << 20;
const STATES: [&str; 5] = ["mru_size", "mfu_size", "mru_ghost_size", "mfu_ghost_size", "p"];

/// The outcome of a scenario with the old rule for one change, and with the new one.
fn before_and_after<T>(change: Change, pages: u64, page: u64, scenario: impl Fn(&Pages) -> T) -> [T; 2] {
    [Policy::AFTER.without(change), Policy::AFTER]
        .map(|policy| scenario(&Pages::from(Config { policy, ..Pages::config(pages, page) })))
}

#[test]
fn a_burst_of_hits_is_one_use() {
    let pages = Pages::new(4, Policy::AFTER);
    for (step_ms, expected) in [(0, [1, 0]), (40, [1, 0]), (22, [1, 0]), (1, [0, 1]), (0, [0, 1])] {
        pages.cache.advance_clock(Duration::from_millis(step_ms));
        pages.read(Data, 0..1);
        assert_eq!(pages.pages(["mru_size", "mfu_size"]), expected);
    }
    assert_eq!(["misses", "mru_hits", "mfu_hits"].map(|name| pages.count(name)), [1, 3, 1]);
}

#[test]
fn ghost_hits_are_misses_that_move_p_and_load_into_mfu() {
    let pages = Pages::new(4, Policy::AFTER);
    pages.make_frequent(Data, 1..3);
    pages.read(Data, 3..6);
    assert_eq!(pages.pages(STATES), [2, 2, 1, 0, 2]);
    assert!(!pages.hits(3));
    assert_eq!(pages.pages(STATES), [2, 2, 0, 1, 3]);
    assert!(!pages.hits(1));
    assert_eq!(pages.pages(STATES), [2, 2, 0, 1, 2]);
    assert_eq!(["misses", "mru_ghost_hits", "mfu_ghost_hits"].map(|name| pages.count(name)), [7, 1, 1]);
}

#[test]
fn a_scan_leaves_the_frequent_blocks_alone() {
    let pages = Pages::new(64, Policy::AFTER);
    pages.make_frequent(Data, 0..32);
    pages.read(Data, 100..1100);
    assert_eq!(pages.pages(STATES), [32, 32, 32, 0, 32]);
    assert_eq!(pages.count("deleted"), 1000 - 64);
    assert!((0..32).all(|address| pages.hits(address)));
}

/// An mru ghost is hit while there are 32 times as many mfu ghosts.
fn p_after_a_rare_ghost_hit(pages: &Pages) -> [u64; 1] {
    pages.make_frequent(Data, 0..64);
    pages.read(Data, 100..133);
    assert_eq!(pages.pages(STATES), [32, 32, 1, 32, 32]);
    pages.read(Data, 100..101);
    pages.pages(["p"])
}

#[test]
fn the_dampener_capped_the_step_at_ten_blocks() {
    assert_eq!(before_and_after(Change::Dampener, 64, PAGE, p_after_a_rare_ghost_hit), [[42], [64]]);
}

#[test]
fn p_stayed_a_sixteenth_from_its_ends() {
    assert_eq!(before_and_after(Change::BoundsOfP, 64, PAGE, p_after_a_rare_ghost_hit), [[60], [64]]);
}

#[test]
fn new_blocks_raised_p_while_there_was_room() {
    let p = before_and_after(Change::AggressiveP, 64, PAGE, |pages| {
        pages.read(Data, 0..48);
        pages.pages(["p"])
    });
    assert_eq!(p, [[48], [32]]);
}

fn shrunk_by(mib: u64, pages: &Pages) -> Option<u64> {
    pages.read(Data, 0..128);
    pages.cache.shrink(mib * MIB).map(|bytes| bytes / MIB)
}

#[test]
fn a_shrink_took_a_thirty_second_of_p_whatever_was_asked() {
    let sizes = before_and_after(Change::ShrinkP, 128, MIB, |pages| {
        shrunk_by(16, pages);
        pages.pages(["size", "c", "p"])
    });
    assert_eq!(sizes, [[112, 112, 62], [112, 112, 48]]);
}

#[test]
fn the_minimum_size_was_64_mib() {
    let sizes = before_and_after(Change::MinimumSize, 128, MIB, |pages| {
        shrunk_by(1000, pages);
        pages.pages(["size", "c_min"])
    });
    assert_eq!(sizes, [[64, 64], [4, 4]]);
}

#[test]
fn the_shrinker_denied_that_more_could_be_freed() {
    let replies = before_and_after(Change::ShrinkerReply, 128, MIB, |pages| shrunk_by(0, pages));
    assert_eq!(replies, [None, Some(128 - 4 - 4)]);
}

#[test]
fn the_target_grows_back_five_seconds_after_a_shrink() {
    let pages = Pages::from(Pages::config(128, MIB));
    shrunk_by(16, &pages);
    pages.read(Data, 200..210);
    assert_eq!(pages.pages(["c"]), [112]);
    pages.cache.advance_clock(Duration::from_secs(5));
    pages.read(Data, 300..330);
    assert_eq!(pages.pages(["c", "size"]), [128, 128]);
}

#[test]
fn metadata_in_mfu_counted_against_mru() {
    let sizes = before_and_after(Change::MruExcess, 128, MIB, |pages| {
        pages.make_frequent(Metadata, 0..96);
        pages.read(Data, 100..132);
        pages.cache.shrink(16 * MIB);
        pages.pages(["mru_size", "mfu_size"])
    });
    assert_eq!(sizes, [[16, 96], [32, 80]]);
}

#[test]
fn victims_of_the_incoming_type_froze_the_mix() {
    let sizes = before_and_after(Change::VictimType, 64, PAGE, |pages| {
        pages.read(Metadata, 0..6);
        pages.read(Data, 100..158);
        pages.read(Metadata, 200..300);
        pages.pages(["data_size", "metadata_size"])
    });
    assert_eq!(sizes, [[58, 6], [16, 48]]);
}

fn after_a_metadata_scan(pages: &Pages) -> [u64; 2] {
    pages.read(Metadata, 0..200);
    pages.cache.balance();
    pages.pages(["arc_meta_used", "mru_ghost_size"])
}

#[test]
fn metadata_ghosts_ignored_the_limit() {
    assert_eq!(before_and_after(Change::GhostMetadata, 64, PAGE, after_a_metadata_scan), [[48, 16], [48, 0]]);
}

#[test]
fn the_metadata_limit_was_a_quarter() {
    assert_eq!(before_and_after(Change::MetadataLimit, 64, PAGE, after_a_metadata_scan), [[16, 0], [48, 0]]);
}

#[test]
fn data_size_counted_metadata_too() {
    let sizes = before_and_after(Change::SizeCounters, 64, PAGE, |pages| {
        pages.read(Data, 0..3);
        pages.read(Metadata, 3..5);
        ["data_size", "metadata_size"].map(|name| pages.cache.arcstats().get(name))
    });
    assert_eq!(sizes, [[Some(5 * PAGE), None], [Some(3 * PAGE), Some(2 * PAGE)]]);
}

#[test]
fn cached_files_pin_the_published_share_of_metadata() {
    for (files, size, share) in
        [(1, 512, 0.973132), (1, 4096, 0.819081), (32, 4096, 0.336277), (32, 16384, 0.112423)]
    {
        let pages = Pages::from(Config { block_size: size, ..Config::deterministic(MIB) });
        let dnodes = pages.cache.hold(BlockId::new(1, 0), Metadata, 16384, |_| Ok(())).unwrap();
        for file in (0..files).chain(0..files) {
            pages.hold(Data, file).pin_dnode(&dnodes);
        }
        drop(dnodes);
        let pinned = pages.count("arc_meta_used");
        assert_eq!((pinned, pages.count("mru_evictable_metadata")), (17000 + 1544 * files, 0));
        assert!((pinned as f64 / pages.count("size") as f64 - share).abs() < 1e-6);

        (0..files).for_each(|file| pages.cache.discard(BlockId::new(0, file)));
        assert_eq!((pages.count("other_size"), pages.count("mru_evictable_metadata")), (0, 16384));
    }
}
