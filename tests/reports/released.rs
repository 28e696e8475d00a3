//! What a release stored opens whole, with the figures that the release printed. `released/write.sh` made the files.

use crate::support::*;
use lockscope_analysis::trials::{Baseline, Budgets, Evidence, Gate, Grid, Schedule, SweepPlan};
use lockscope_model::trials::{Params, Thresholds};
use lockscope_runner::this_machine;
use lockscope_runner::trials::{StoredBaseline, SweepHeader};
use lockscope_testkit::{column, find, lockscope, number, repository, succeed, text};
use serde_json::{Value, to_value};
use std::fs;
use std::path::PathBuf;

/// A percentile is worked out from the stored histogram, and is only as good as a bucket is narrow.
const BUCKET_WIDTH: f64 = 0.125;
const ROUNDING: f64 = 1e-9;

fn file(name: &str) -> PathBuf {
    repository().join("tests/reports/released/0.1.0").join(name)
}

fn stored(name: &str) -> String {
    fs::read_to_string(file(name)).unwrap()
}

fn printed(name: &str) -> Value {
    let compressed = fs::File::open(file(&format!("{name}.printed.json.zst"))).unwrap();
    serde_json::from_slice(&zstd::decode_all(compressed).unwrap()).unwrap()
}

/// Every value in `then` is in `now`, which may have more fields.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, then)| assert_kept(then, &now[name], &format!("{path}.{name}")))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..old.len()).for_each(|at| assert_kept(&old[at], &new[at], &format!("{path}[{at}]")))
        }
        (Value::Number(_), Value::Number(_)) => {
            let is_percentile =
                [".p50_ns", ".p90_ns", ".p99_ns", ".p999_ns"].iter().any(|end| path.ends_with(end));
            let allowed = number(then) * if is_percentile { BUCKET_WIDTH } else { ROUNDING };
            assert!((number(now) - number(then)).abs() <= allowed, "{path} was {then}, and is {now}");
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[test]
fn a_recording_gives_the_same_report_with_the_same_advice() {
    let output = succeed(report_of(&file("trace.lsr"), "--format json --advice").arg(file("advice.toml")));
    assert_eq!(text(&output.stderr), "");
    let (mut then, now) = (printed("trace"), json(&text(&output.stdout)));
    for source in ["scheduler", "tracepoint", "probe-header"] {
        assert!(column(&then["locks"], "wait_source").contains(&source));
    }
    // The wording of findings may change, but not what the user's advice says.
    let findings = then.as_object_mut().unwrap().remove("findings").unwrap();
    for field in ["lock", "remedy", "command"] {
        assert_eq!(findings[0][field], now["findings"][0][field]);
    }
    assert_eq!(findings[0]["remedy"], "Post the entries in batches.");
    assert_kept(&then, &now, "report");
}

#[test]
fn a_baseline_gives_the_same_figures_and_a_budget_the_same_limits() {
    let baseline = StoredBaseline::parse(stored("baseline.json").as_bytes()).unwrap();
    assert_kept(&json(&stored("baseline.json")), &json(&baseline.to_text()), "baseline");

    let StoredBaseline { command, machine, measures, trials, .. } = baseline;
    let gate = Gate {
        budgets: Budgets::parse(stored("budget.toml").as_bytes(), &measures.figures).unwrap(),
        baseline: Baseline::Stored {
            command: command.clone(),
            file: "baseline.json".into(),
            machine: machine.clone(),
        },
        candidate: command,
        machine,
        measures,
        thresholds: Thresholds::default(),
        schedule: Schedule::exactly(5),
        proves_better: false,
        trace: true,
        accepted_blind_spots: Vec::new(),
        accepts_other_machine: false,
    };
    let evidence = Evidence::of([trials.clone(), trials]);
    let (then, now) = (printed("baseline"), to_value(gate.judge(&evidence)).unwrap());
    assert_kept(&then["baseline"], &now["baseline"], "side");
    for name in ["throughput", "work"] {
        let [then, now] = [&then, &now].map(|check| &find(&check["metrics"], "name", name)["baseline"]);
        assert_kept(then, now, name);
    }
    for (name, figure) in [("lock_00", "wait"), ("lock_00", "hold"), ("lock_01", "wait"), ("lock_01", "hold")]
    {
        let [then, now] = [&then, &now].map(|check| &find(&check["locks"], "name", name)[figure]["baseline"]);
        assert_eq!(then["runs"], 5);
        assert_kept(then, now, &format!("{name}.{figure}"));
    }
    let limits = |check: &Value| {
        let describe =
            |budget: &Value| ["subject", "key", "unit", "limit"].map(|field| budget[field].to_string());
        let mut limits: Vec<_> = check["budgets"].as_array().unwrap().iter().map(describe).collect();
        limits.sort();
        limits
    };
    assert_eq!((limits(&now), limits(&now).len()), (limits(&then), 11));
}

#[test]
fn a_baseline_still_gates_on_the_machine_that_stored_it() {
    let directory = tempfile::tempdir().unwrap();
    let mut baseline = json(&stored("baseline.json"));
    baseline["machine"] = to_value(this_machine()).unwrap();
    fs::write(directory.path().join("baseline.json"), baseline.to_string()).unwrap();
    let then = &printed("baseline")["metrics"][0]["baseline"];
    for (factor, verdict) in [(10.0, "pass"), (0.1, "regression")] {
        let rate = (number(&then["median"]) * factor).round();
        let mut check = lockscope();
        check.args("check --no-trace --runs 5 --warmup 0 --format json --against baseline.json".split(' '));
        check.args(["--metric", r#""ops_per_s": (\d+)"#, "--ops", r#""ops": (\d+)"#]);
        check.args(["--maximize", r#"work="ops": (\d+)"#, "--", "echo"]);
        check.arg(format!(r#""ops_per_s": {rate}, "ops": {rate}"#));
        let output = check.current_dir(&directory).output().unwrap();
        assert!(!output.stdout.is_empty(), "{}", text(&output.stderr));
        let now = json(&text(&output.stdout));
        assert_eq!(now["verdict"], verdict, "{now}");
        assert_kept(then, &now["metrics"][0]["baseline"], "throughput");
    }
}

#[test]
fn a_sweep_gives_the_same_points() {
    let (header, records) = SweepHeader::parse(stored("sweep.jsonl").as_bytes()).unwrap();
    let lines = [header.to_line()].into_iter().chain(records.iter().map(|record| record.to_line()));
    let now = lines.map(|line| json(&line)).collect();
    assert_kept(&stored("sweep.jsonl").lines().map(json).collect(), &now, "sweep");

    let grid = Grid::new(vec!["locks=1,4".parse().unwrap()]).unwrap();
    let trials_of = |point: &Params| {
        let own = records.iter().filter(|record| record.params == *point);
        own.map(|record| record.trial.clone()).collect()
    };
    let evidence = Evidence::of(grid.points.iter().map(trials_of));
    let SweepHeader { command, machine, measures, .. } = header;
    let looks = vec![5];
    let plan =
        SweepPlan { command, machine, grid, measures, tolerance: 0.1, looks, traced_runs: 3, scale: None };
    let (then, now) = (printed("sweep"), to_value(plan.summarize(&evidence)).unwrap());
    assert_eq!(then["points"][0]["top_lock"], "lock_00");
    for field in ["command", "machine", "figures", "per", "points", "recommended"] {
        assert_kept(&then[field], &now[field], field);
    }
}
