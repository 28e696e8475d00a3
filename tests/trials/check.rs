use crate::Scratch;
use serde_json::Value;

const CHECK: &str = "check --no-trace --metric '([0-9]+)'";

#[test]
fn each_verdict_has_its_exit_status() {
    let scratch = Scratch::new();
    let verdict = |status, flags: &str| {
        scratch.json(status, &format!("{CHECK} --baseline 'echo 100' {flags}"))["verdict"].clone()
    };
    assert_eq!(verdict(0, "--candidate 'echo 95'"), "pass");
    assert_eq!(verdict(0, "-- echo 500"), "pass");
    assert_eq!(verdict(1, "--candidate 'echo 85'"), "regression");
    assert_eq!(verdict(1, "--candidate 'echo 95' --min-effect 3%"), "regression");
    assert_eq!(verdict(3, "--candidate 'echo 100' --runs 1"), "inconclusive");
}

#[test]
fn runs_are_added_only_while_the_verdict_is_open() {
    let scratch = Scratch::new();
    let runs = |status, candidate: &str| {
        let check = scratch
            .json(status, &format!("{CHECK} --max-runs 12 --baseline 'echo 100' --candidate '{candidate}'"));
        check["candidate"]["untraced_runs"].clone()
    };
    assert_eq!(runs(0, "echo 100"), 5);
    assert_eq!(runs(3, "echo >> log; echo $(($(wc -l < log) % 2 * 100 + 50))"), 12);
}

#[test]
fn an_inconclusive_verdict_says_how_many_runs_settle_it() {
    let scratch = Scratch::new();
    let sides = "--baseline 'echo 100' --candidate 'echo >> log; echo $(($(wc -l < log) % 2 * 40 + 80))'";
    let check = scratch.json(3, &format!("{CHECK} {sides} --runs 4 --emit text=text"));
    let runs = &check["runs_to_settle"];
    assert!(scratch.read("text").contains(&format!("About {runs} runs would settle it")), "{check}");
    scratch.run(0, &format!("{CHECK} {sides} --runs {runs}"));
}

#[test]
fn a_time_budget_ends_the_runs_and_those_that_fitted_are_judged() {
    let scratch = Scratch::new();
    // The seventh run of the candidate alone takes the whole budget.
    let candidate = "echo >> log; [ $(wc -l < log) != 7 ] || sleep 2; echo 50";
    let flags =
        format!("--warmup 0 --runs 1000 --time-budget 2s --baseline 'echo 100' --candidate '{candidate}'");
    let check = scratch.json(1, &format!("{CHECK} {flags}"));
    assert_eq!(check["out_of_time"], true);
    assert_eq!(check["candidate"]["untraced_runs"], check["baseline"]["untraced_runs"]);
    assert!(check["candidate"]["untraced_runs"].as_u64().unwrap() <= 7, "{check}");

    let no_time = format!("{CHECK} --time-budget 1us --baseline 'echo 100'");
    assert_eq!(scratch.json(3, &format!("{no_time} --candidate 'echo 100'"))["runs_to_settle"], Value::Null);
    scratch.refuses(&format!("{no_time} --save base"), "raise --time-budget");
    assert!(!scratch.path("base").exists());
    scratch.refuses(&format!("{CHECK} --time-budget 0s --baseline true -- true"), "above 0");
}

#[test]
fn a_proof_passes_only_a_candidate_that_is_better() {
    let scratch = Scratch::new();
    let outputs = "--emit markdown=md --emit junit=xml --emit html=page";
    for (status, rate, verdict, headline) in [
        (0, 103, "pass", "better"),
        (1, 100, "not-better", "not better"),
        (1, 50, "regression", "regression"),
    ] {
        let line = format!("{CHECK} --prove-better {outputs} --baseline 'echo 100' -- echo {rate}");
        assert_eq!(scratch.json(status, &line)["verdict"], verdict);
        assert!(scratch.read("md").starts_with(&format!("## lockscope check: {headline}\n")));
        assert!(scratch.read("page").contains(&format!(">{headline}<")));
        assert_eq!(scratch.read("xml").contains("<failure"), status == 1);
    }
    scratch.refuses(&format!("{CHECK} --prove-better --baseline 'echo 1' --save base"), "needs two sides");
    scratch.refuses("check --prove-better --duration 1s --baseline true -- true", "needs a figure");
}

#[test]
fn without_a_figure_wall_time_decides() {
    let check = Scratch::new().json(1, "check --no-trace --baseline true --candidate 'sleep 0.1'");
    assert_eq!(
        (check["metrics"][0]["name"].as_str(), check["per"].as_str()),
        (Some("wall_time"), Some("run"))
    );
}

#[test]
fn a_failed_command_is_never_a_pass() {
    let scratch = Scratch::new();
    for candidate in
        ["echo 100; exit 1", "echo no number", "no-such-program", "echo 0", "echo 100; kill -9 $$"]
    {
        let check = scratch.json(
            2,
            &format!("{CHECK} --baseline 'echo 100' --candidate '{candidate}' --emit junit=result.xml"),
        );
        assert_eq!(
            (check["verdict"].as_str(), check["failures"][0]["of"].as_str()),
            (Some("inconclusive"), Some("candidate"))
        );
        assert!(scratch.read("result.xml").contains("<error"));
    }
    scratch.run(2, &format!("{CHECK} --baseline 'echo 1' --candidate 'echo 1' --setup false"));
}

#[test]
fn a_stored_baseline_is_used_and_replaced_only_by_a_pass() {
    let scratch = Scratch::new();
    assert_eq!(
        scratch.json(0, &format!("{CHECK} --baseline 'echo 100' --save base"))["verdict"],
        Value::Null
    );
    let stored = scratch.read("base");
    scratch.run(1, &format!("{CHECK} --against base --save base --candidate 'echo 50'"));
    scratch.run(2, &format!("{CHECK} --save base --baseline false"));
    assert_eq!(scratch.read("base"), stored);
    scratch.run(0, &format!("{CHECK} --against base --save base --candidate 'echo 200'"));
    scratch.run(1, &format!("{CHECK} --against base --candidate 'echo 100'"));

    let mut moved: Value = serde_json::from_str(&stored).unwrap();
    moved["machine"]["cpus"] = 9999.into();
    scratch.write("moved", &moved.to_string());
    let check = scratch.json(3, &format!("{CHECK} --against moved --candidate 'echo 100'"));
    assert!(check["reasons"].to_string().contains("different machine (9999 CPUs"), "{check}");
    let check =
        scratch.json(0, &format!("{CHECK} --against moved --accept-other-machine --candidate 'echo 100'"));
    assert!(check["warnings"].to_string().contains("different machine (9999 CPUs"), "{check}");
    scratch.refuses("check --no-trace --against base --candidate true", "give the same --metric");
    scratch.refuses("check --metric '([0-9]+)' --against base --candidate true", "no traced runs");
    scratch.refuses(&format!("{CHECK} --against base -o base --candidate true"), "also the input");
}

#[test]
fn a_missing_baseline_is_never_a_pass() {
    let scratch = Scratch::new();
    scratch.write("empty", "");
    scratch.refuses(&format!("{CHECK} --candidate true"), "nothing to compare with");
    scratch.refuses(&format!("{CHECK} --candidate true --baseline ''"), "a command is empty");
    scratch.refuses(&format!("{CHECK} --candidate true --against absent"), "--save FILE");
    scratch.refuses(&format!("{CHECK} --candidate true --against empty"), "not written by");
    scratch.refuses(&format!("{CHECK} --candidate true --budget empty"), "sets no limit");
}

#[test]
fn a_budget_is_kept_or_broken_in_every_format() {
    let scratch = Scratch::new();
    scratch.write("budget.toml", "[metrics.throughput]\nmin = 90\n");
    scratch.run(0, &format!("{CHECK} --budget budget.toml --candidate 'echo 90'"));
    let outputs = "--emit markdown=result.md --emit json=result.json -o result.xml";
    scratch.run(1, &format!("{CHECK} --budget budget.toml --candidate 'echo 89' {outputs}"));
    assert!(scratch.read("result.md").starts_with("## lockscope check: regression"));
    assert!(scratch.read("result.json").contains(r#""limit": 90.0"#));
    assert!(scratch.read("result.xml").contains("<failure"));
}
