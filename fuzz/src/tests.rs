use crate::TARGETS;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[test]
fn every_seed_is_accepted() {
    for target in TARGETS {
        for seed in (target.seeds)() {
            assert!((target.check)(&seed), "{}: {}", target.name, String::from_utf8_lossy(&seed));
        }
    }
}

/// Each edit replaces a few bytes with a few others.
#[test]
fn edited_seeds_pass_their_checks() {
    for target in TARGETS {
        let bytes = prop_oneof![
            prop::collection::vec(any::<u8>(), 0..3),
            "[0-9]{1,21}|[-.:/,%=\n ]".prop_map(String::into_bytes)
        ];
        let edits = prop::collection::vec((any::<Index>(), 0..3usize, bytes), 1..4);
        let inputs = (prop::sample::select((target.seeds)()), edits).prop_map(|(mut input, edits)| {
            for (at, length, bytes) in edits {
                let start = at.index(input.len());
                input.splice(start..input.len().min(start + length), bytes);
            }
            input
        });
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(500) };
        let accepted = std::cell::Cell::new(0);
        let outcome = TestRunner::new(config).run(&inputs, |input| {
            accepted.set(accepted.get() + u32::from((target.check)(&input)));
            Ok(())
        });
        outcome.unwrap_or_else(|fault| panic!("{}: {fault}", target.name));
        assert!((1..500).contains(&accepted.get()), "{} accepted {accepted:?}", target.name);
    }
}
