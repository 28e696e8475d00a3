use crate::assert_says;
use lockscope_testkit::{known_program, trace};

#[test]
fn one_malloc_arena_gets_advice_and_a_sweep() {
    let program = known_program("findings", "memory");
    let report = trace(&[], "env", &["MALLOC_ARENA_MAX=1", program.to_str().unwrap(), "allocate"]).report;
    assert_says(&report["findings"][0]["remedy"], "MALLOC_ARENA_MAX");
    assert_says(&report["findings"][0]["command"], "lockscope tune --param");
}
