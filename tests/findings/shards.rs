use crate::{assert_says, play, raised, silent};
use lockscope_testkit::{find, lockscope_path, trace, unless_the_host_intrudes};

#[test]
fn one_shard_is_too_few_and_many_are_enough() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "shards even-keys --shards 1");
        if let Some(finding) = raised(&report, "too-few-shards", &[]) {
            assert_says(&finding["command"], "shards=1,4,16,64");
        }
        silent(&report, "hot-shard");
        silent(&play(&[], "shards even-keys --shards 256"), "too-few-shards");
    });
}

#[test]
fn a_hot_key_names_its_shard_and_even_keys_do_not() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "shards hot-key");
        raised(&report, "hot-shard", &["stripes[11]"]);
        silent(&report, "too-few-shards");
        silent(&play(&[], "shards even-stripes"), "hot-shard");
    });
}

#[test]
fn the_cache_has_too_few_sublists_or_a_hot_block() {
    unless_the_host_intrudes(|| {
        let cache = |job: &[&str]| {
            trace(
                &[],
                lockscope_path(),
                &[&["arc", "run", "--runtime", "1s", "--threads", "2"], job].concat(),
            )
            .report
        };
        let report = cache(&["--sublists", "1"]);
        if let Some(finding) = raised(&report, "too-few-shards", &["mfu"]) {
            assert_says(&finding["command"], "sublists=1,4,16,64");
        }
        silent(&report, "hot-shard");
        let report = cache(&["hot-block", "--sublists", "32"]);
        raised(&report, "hot-shard", &["arc.hash["]);
        silent(&report, "too-few-shards");
        let report = cache(&["--sublists", "32"]);
        silent(&report, "too-few-shards");
        silent(&report, "hot-shard");
    });
}

#[test]
fn the_private_locks_of_short_processes_are_not_one_saturated_lock() {
    let report = play(&[], "jobs many --ms 1500");
    assert!(find(&report["locks"], "name", "job_lock")["processes"].as_array().unwrap().len() > 10);
    silent(&report, "too-few-shards");
    assert!(!report["blind_spot_codes"].to_string().contains("unreadable-file"), "{}", report["blind_spots"]);
}
