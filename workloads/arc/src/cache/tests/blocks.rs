use super::*;
use std::sync::mpsc;
use std::thread;

const ID: BlockId = BlockId { pool: 1, address: 2, birth: 3 };

fn in_each_design(pages: u64, test: impl Fn(&Pages)) {
    for &lookup in Lookup::ALL {
        for &lock in LockKind::ALL {
            println!("{lookup}, {lock}");
            test(&Pages::from(Config { lookup, lock, sublists: 4, ..Pages::config(pages, PAGE) }));
        }
    }
}

fn filling(byte: u8) -> impl FnOnce(&mut [u8]) -> io::Result<()> {
    move |contents| {
        contents.fill(byte);
        Ok(())
    }
}

fn broken_disk() -> io::Result<()> {
    Err(io::Error::other("broken disk"))
}

#[test]
fn a_block_is_loaded_once_and_each_part_of_its_identity_counts() {
    in_each_design(8, |Pages { cache, .. }| {
        let ids = [ID, BlockId { pool: 9, ..ID }, BlockId { address: 9, ..ID }, BlockId { birth: 9, ..ID }];
        let mut bytes = [0; 100];
        for expect_hit in [false, true] {
            for (byte, id) in (1..).zip(ids) {
                let hit = cache.read(id, Data, &mut bytes, filling(if expect_hit { 0 } else { byte }));
                assert_eq!((hit.unwrap(), bytes), (expect_hit, [byte; 100]));
            }
        }
    });
}

#[test]
fn a_write_replaces_the_block_while_a_holder_keeps_the_old_contents() {
    in_each_design(8, |pages @ Pages { cache, .. }| {
        let old = cache.hold(ID, Data, 4, filling(1)).unwrap();
        cache.write(ID, Data, &[2; 4], |_| Ok(())).unwrap();
        assert_eq!(*cache.hold(ID, Data, 4, filling(3)).unwrap(), [2; 4]);
        assert_eq!((&*old, pages.count("anon_size")), (&[1; 4][..], 4));
        drop(old);
        assert_eq!(pages.count("size"), 4);
    });
}

#[test]
fn another_size_or_kind_or_a_discard_is_a_miss() {
    in_each_design(8, |pages @ Pages { cache, .. }| {
        for (kind, size) in [(Data, 4), (Data, 8), (Metadata, 8)] {
            assert!(!cache.hold(ID, kind, size, filling(1)).unwrap().was_hit());
        }
        cache.discard(ID);
        assert_eq!(pages.count("hash_elements"), 0);
    });
}

#[test]
fn failed_or_panicking_io_leaves_nothing_cached() {
    in_each_design(8, |pages @ Pages { cache, .. }| {
        assert!(matches!(cache.hold(ID, Data, 4, |_| broken_disk()), Err(CacheError::Backing(_))));
        let unwinding = || cache.hold(ID, Data, 4, |_| std::panic::resume_unwind(Box::new(()))).is_ok();
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(unwinding)).is_err());
        assert!(!cache.hold(ID, Data, 4, filling(1)).unwrap().was_hit());
        assert!(cache.write(ID, Data, &[2; 4], |_| broken_disk()).is_err());
        assert_eq!(pages.count("size"), 0);
    });
}

#[test]
fn a_second_reader_shares_a_load_in_flight_or_repeats_a_failed_one() {
    in_each_design(8, |Pages { cache, .. }| {
        for (first_succeeds, seen_by_second) in [(true, 1), (false, 2)] {
            cache.discard(ID);
            let (loading, load_began) = mpsc::channel();
            thread::scope(|scope| {
                scope.spawn(|| {
                    let load = |contents: &mut [u8]| {
                        loading.send(()).unwrap();
                        // The outcome is the same if the second reader is late; this makes it wait, mostly.
                        thread::sleep(Duration::from_millis(2));
                        if first_succeeds { filling(1)(contents) } else { broken_disk() }
                    };
                    assert_eq!(cache.hold(ID, Data, 4, load).is_ok(), first_succeeds);
                });
                load_began.recv().unwrap();
                assert_eq!(*cache.hold(ID, Data, 4, filling(2)).unwrap(), [seen_by_second; 4]);
            });
        }
    });
}

#[test]
fn a_held_block_is_not_evicted() {
    in_each_design(8, |pages| {
        pages.read(Data, 0..1);
        let held = pages.hold(Data, 0);
        pages.read(Data, 1..100);
        pages.cache.flush();
        assert_eq!(pages.pages(["mru_size", "mru_evictable_data"]), [1, 0]);
        drop(held);
        assert!(pages.hits(0));
    });
}

#[test]
fn a_hit_protects_the_oldest_block() {
    in_each_design(4, |pages| {
        pages.cache.set_sublists(1).unwrap();
        pages.read(Data, 0..4);
        assert!(pages.hits(0));
        pages.read(Data, 4..5);
        assert_eq!([0, 2, 3, 1].map(|address| pages.hits(address)), [true, true, true, false]);
    });
}

#[test]
fn no_block_is_lost_when_the_sublist_count_changes() {
    in_each_design(512, |pages| {
        for count in [MAX_SUBLISTS, 1, 7, 64, 2] {
            pages.cache.set_sublists(count).unwrap();
            pages.read(Data, 0..512);
            assert_eq!((pages.cache.sublists(), pages.count("misses")), (count, 512));
        }
        pages.cache.set_sublists(1).unwrap();
        pages.read(Data, 1000..1512);
        assert_eq!(pages.pages(["size"]), [512]);
    });
}

#[test]
fn a_flush_empties_every_list_although_trylocks_fail() {
    in_each_design(64, |pages| {
        pages.make_frequent(Data, 0..24);
        pages.make_frequent(Metadata, 24..48);
        for address in 50..80 {
            pages.hold(Data, address).pin_dnode(&pages.hold(Metadata, 100 + address % 2));
            pages.read(Metadata, 200 + address..201 + address);
        }
        let states = pages.pages(["mru_size", "mfu_size", "mru_ghost_size", "mfu_ghost_size"]);
        assert!(!states.contains(&0), "{states:?}");

        // More failures than there are blocks, so that whole passes free nothing.
        pages.cache.inject_trylock_failures(1000);
        pages.cache.flush();
        assert_eq!(["mutex_miss", "hash_elements", "size"].map(|name| pages.count(name)), [1000, 0, 0]);
    });
}

#[test]
fn the_background_evictor_keeps_the_cache_near_its_target() {
    let pages = Pages::from(Config { eviction: Eviction::Background, ..Pages::config(64, PAGE) });
    for address in 0..2000 {
        pages.read(Data, address..address + 1);
        assert!(pages.count("size") <= 72 * PAGE, "{:?}", pages.cache.arcstats());
    }
}

#[test]
fn ghosts_of_tiny_blocks_do_not_outgrow_the_cache() {
    let pages = Pages::from(Config { block_size: 1, ..Config::deterministic(64 << 10) });
    pages.read(Data, 0..10_000);
    assert!(pages.count("size") <= 64 << 10, "{:?}", pages.cache.arcstats());
}

#[test]
fn values_out_of_range_are_refused() {
    assert!(matches!(Cache::new(&Config::new(0)), Err(CacheError::Size(0))));
    let too_many = Config { sublists: MAX_SUBLISTS + 1, ..Config::new(1 << 20) };
    assert!(matches!(Cache::new(&too_many), Err(CacheError::Sublists(_))));
    let cache = Cache::new(&Config::new(1 << 20)).unwrap();
    assert!(cache.sublists() >= 4);
    assert!(cache.set_sublists(0).is_err() && cache.set_sublists(MAX_SUBLISTS + 1).is_err());
    for size in [0, MAX_BLOCK_SIZE + 1] {
        assert!(matches!(cache.hold(ID, Data, size, filling(1)), Err(CacheError::BlockSize(_))));
    }
}
