use crate::arc_error;
use lockscope_arc::experiment::{self, Client, Counters, Load, Options};
use lockscope_testkit::{KillOnDrop, lockscope_path};
use std::time::{Duration, Instant};

/// The counters on entering each variant, and after `ops` operations in it.
fn step_through(name: &str, ops: u64) -> Vec<(Counters, Counters)> {
    let options = Options { threads: Some(2), ..Options::default() };
    let mut child = KillOnDrop(Client::command(&lockscope_path(), name, &options).spawn().unwrap());
    let mut client = Client::connect(&mut child.0).unwrap();
    let description = experiment::find(name).unwrap().describe();
    let deadline = Instant::now() + Duration::from_secs(60);
    let step = |variant| {
        client.switch(variant).unwrap();
        let start = client.counters().unwrap();
        loop {
            std::thread::sleep(Duration::from_millis(5));
            let end = client.counters().unwrap();
            assert!(end.figures.len() == description.figures.len() && Instant::now() < deadline);
            if end.ops >= start.ops + ops {
                return (start, end);
            }
        }
    };
    let steps: Vec<_> = (0..description.variants.len()).map(step).collect();
    assert!(steps.windows(2).all(|pair| pair[0].1.ops <= pair[1].0.ops), "a switch reset the counters");
    drop(client);
    assert!(child.0.wait().unwrap().success());
    steps
}

fn first_figure_per_op(name: &str) -> Vec<f64> {
    let rate = |(start, end): &(Counters, Counters)| {
        (end.figures[0] - start.figures[0]) as f64 / (end.ops - start.ops) as f64
    };
    step_through(name, 20_000).iter().map(rate).collect()
}

#[test]
fn no_block_is_lost_as_the_sublist_count_changes() {
    let steps = step_through("multilist", 20_000);
    assert!(steps.len() >= 7 && steps.iter().all(|(_, end)| end.hits > 0 && end.misses == 0));
}

#[test]
fn the_range_lock_variants_lock_each_page_or_each_sync() {
    for (rate, expected) in
        first_figure_per_op("range-lock").into_iter().zip([1.0, 1.0 / 32.0, 1.0, 1.0 / 32.0])
    {
        assert!((rate - expected).abs() < 0.01, "{rate} locks for each write");
    }
}

#[test]
fn only_the_rwlock_restarts_and_more_so_with_more_writes() {
    let [mutex_reading, reading, mutex_writing, writing] = first_figure_per_op("sparse")[..] else {
        panic!()
    };
    assert_eq!((mutex_reading, mutex_writing), (0.0, 0.0));
    assert!(0.0 < reading && reading < writing, "{reading} and {writing}");
}

#[test]
fn an_unknown_experiment_lists_the_known_ones() {
    assert!(arc_error(&["experiment", "nothing"]).contains("multilist"));
}

#[test]
fn the_new_metadata_policy_reads_less_for_each_inode() {
    let reads = |(start, end): &(Counters, Counters)| {
        (end.figures[0] - start.figures[0]) as f64 / (end.ops - start.ops) as f64
    };
    let reads: Vec<f64> = step_through("metadata", 80_000).iter().map(reads).collect();
    assert!(reads[0] > 10.0 * reads[1] && 0.75 * reads[2] > reads[3], "{reads:?}");
}

#[test]
fn every_lookup_design_keeps_the_names_in_use() {
    for (start, end) in step_through("lookup", 100_000) {
        let hit_ratio = (end.hits - start.hits) as f64 / (end.ops - start.ops) as f64;
        lockscope_testkit::assert_within("hit ratio", hit_ratio, 11.0 / 12.0, 0.02);
    }
}
