//! Figures and runs that must not lead to a pass, or to a recommendation.

use crate::Scratch;
use lockscope_testkit::{assert_within, number, text};
use serde_json::Value;

/// A scratch directory in which `sh next NAME A B C` prints `rate A`, `rate B` and `rate C` in turn.
fn with_sequences() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("next", "log=$1; shift; echo >> $log; shift $((($(wc -l < $log) - 1) % $#)); echo rate $1");
    scratch
}

const RATE: &str = r"--no-trace --warmup 0 --metric 'rate (\S+)'";

fn failure(check: &Value) -> &str {
    check["failures"][0]["reason"].as_str().unwrap()
}

#[test]
fn a_part_of_a_number_decides_nothing() {
    let scratch = Scratch::new();
    let sides = "--baseline 'echo 64,900 req/s' --candidate 'echo 32,950 req/s'";
    scratch.refuses(&format!(r"check --no-trace --metric '(\d+) req/s' {sides}"), "only a part of `32,950`");
    scratch.run(1, &format!(r"check --no-trace --metric '(\S+) req/s' {sides}"));

    let sweep = |pattern: &str| {
        format!(
            "tune --no-trace --metric '{pattern} req/s' --param rate=400,800,4.1e3 -- echo {{rate}} req/s"
        )
    };
    scratch.refuses(&sweep(r"([\d.]+)"), "only a part of `4.1e3`");
    assert_eq!(scratch.json(0, &sweep(r"(\S+)"))["recommended"]["rate"], "4.1e3");
}

#[test]
fn figures_in_different_units_are_not_compared() {
    let scratch = Scratch::new();
    let (bare, whole) =
        (r"--no-trace --minimize 'p99=p99: ([\d.]+)'", "--no-trace --minimize 'p99=p99: (.+)'");
    let slower = "--candidate 'echo p99: 1.8 ms'";
    let check = scratch.json(2, &format!("check {bare} --baseline 'echo p99: 900 us' {slower}"));
    assert!(failure(&check).contains("in `ms` in one run, and in `us` in another"), "{check}");
    scratch.run(1, &format!("check {whole} --baseline 'echo p99: 900 us' {slower}"));
    scratch.run(0, &format!("check {bare} --baseline 'echo p99: 1.9 ms' {slower}"));

    scratch.run(0, &format!("check {bare} --baseline 'echo p99: 900 us' --save base"));
    scratch.run(2, &format!("check {bare} --against base {slower}"));
    scratch.refuses(&format!("tune {bare} --param time=900us,1.8ms -- echo p99: {{time}}"), "take the unit");

    let halved = "--baseline 'echo bw 1.2 Gbits/sec' --candidate 'echo bw 600 Mbits/sec'";
    let check = scratch.json(2, &format!(r"check --no-trace --metric 'bw ([\d.]+)' {halved}"));
    assert!(failure(&check).contains("print it the same way"), "{check}");
}

#[test]
fn a_warm_up_may_print_another_unit() {
    let scratch = with_sequences();
    let sweep = r"tune --no-trace --runs 2 --minimize 'p99=rate (\d+)' -- sh next log 2000ms 900us 900us";
    assert_eq!(scratch.json(0, sweep)["points"][0]["metrics"]["p99"]["median"], 900.0);
}

#[test]
fn a_file_that_only_mentions_a_baseline_is_not_replaced() {
    let scratch = Scratch::new();
    scratch.write("Makefile", "gate: lockscope-baseline.json\n");
    scratch.refuses(&format!("check {RATE} --baseline 'echo rate 5' --save Makefile"), "would replace");
}

#[test]
fn a_budget_whose_unit_decides_the_verdict_is_refused() {
    let scratch = Scratch::new();
    let check = |status, limit: &str, printed: &str| {
        scratch.write("budget", &format!("[metrics.x]\n{limit}"));
        scratch.json(
            status,
            &format!(r"check --no-trace --maximize 'x=x (\S+)' --budget budget -- echo x {printed}"),
        )
    };
    assert!(failure(&check(2, "min = 0.75", "40%")).contains(r#"write the limit as "75%" or "0.75%""#));
    assert!(failure(&check(2, "max = '5%'", "0.3")).contains("without a percent sign"));
    assert!(failure(&check(2, "max = '1GB'", "3000 MB")).contains("in `MB`"));
    for (status, limit, printed) in [
        (1, "min = '75%'", "40%"),
        (1, "min = 75", "40 %"),
        (0, "min = 0.75", "80%"),
        (0, "max = 0.5", "0.2%"),
        (0, "max = 5", "3 ms"),
        (1, "max = '1GB'", "3000MB"),
    ] {
        check(status, limit, printed);
    }
}

#[test]
fn a_candidate_that_stalls_now_and_then_does_not_pass_and_its_runs_are_shown() {
    let scratch = with_sequences();
    let candidate = "--candidate 'sh next a 500 20 500 500 500 500 500 500 500 500'";
    let outputs = "--emit text=text --emit html=page";
    let check = scratch.json(3, &format!("check {RATE} --baseline 'echo rate 500' {candidate} {outputs}"));
    let rate = &check["metrics"][0];
    assert_eq!([&rate["ruined"]["baseline"], &rate["ruined"]["candidate"]], [0, 4]);
    assert_eq!(rate["trimmed"]["candidate"][0], 20.0);
    for shown in [scratch.read("text"), scratch.read("page")] {
        assert!(shown.contains("in 4 of the candidate") && shown.contains("20 (4 runs)"), "{shown}");
    }
    scratch.write("budget", "[metrics.throughput]\nmin = 400");
    scratch.run(3, &format!("check {RATE} --budget budget {candidate}"));
}

#[test]
fn the_figures_of_a_row_agree() {
    // The medians are 100 and 400, but the rounds' ratios are 4, 4 and 1/2.
    let scratch = with_sequences();
    let sides = "--baseline 'sh next a 100 100 800' --candidate 'echo rate 400'";
    let page = text(&scratch.run(3, &format!("check {RATE} --runs 3 {sides}")).stdout);
    let row = page.lines().find(|line| line.starts_with("throughput")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[1..4], ["200", "400", "+100.0%"]);

    let command = "sh -c '[ {n} = 1 ] && sh next b 100 100 130 || sh next c 400 410 400'";
    let sweep = scratch.json(0, &format!("tune {RATE} --runs 9 --param n=1,2 -- {command}"));
    let gain = &sweep["recommendation"]["gain"];
    assert_within(
        "gain",
        number(&gain["to"]) / number(&gain["from"]),
        number(&gain["change"]["ratio"]),
        1e-9,
    );
}

#[test]
fn a_noisy_sweep_says_how_large_a_gain_is_still_possible() {
    let summary = |second: &str| {
        let command = format!("sh -c '[ {{n}} = 1 ] && echo rate 100 || sh next a {second}'");
        let sweep = with_sequences().json(0, &format!("tune {RATE} --runs 5 --param n=1,2 -- {command}"));
        sweep["summary"].as_str().unwrap().to_owned()
    };
    // The logarithms have a mean of 0 and a deviation of ln 1.25, and Student's t is 2.776.
    let wide = summary("100 80 125 80 125");
    assert!(
        wide.contains("could not tell") && wide.contains("up to 31.9% higher with n=2 than with n=1"),
        "{wide}"
    );
    let narrow = summary("100 99 101 99 101");
    assert!(narrow.starts_with("No value differs from n=1 in throughput by more than 10%"), "{narrow}");
}
