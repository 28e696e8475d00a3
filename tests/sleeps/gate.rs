use lockscope_testkit::{known_program, lockscope, text};
use serde_json::Value;

fn check(flags: &[&str]) -> Value {
    let directory = tempfile::tempdir().unwrap();
    let budget = directory.path().join("budget.toml");
    std::fs::write(&budget, "[total]\nmax_wait_share = '20%'\n").unwrap();
    let mut check = lockscope();
    check
        .args("check --runs 5 --warmup 0 --duration 300ms --format json --budget".split(' '))
        .arg(budget)
        .args(flags);
    let output = check.arg("--").arg(known_program("sleeps", "sleeps")).arg("pipe-lock").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)))
}

#[test]
fn a_budget_is_not_kept_while_much_sleep_is_unexplained() {
    let doubted = check(&[]);
    assert_eq!([&doubted["verdict"], &doubted["budgets"][0]["verdict"]], ["inconclusive"; 2]);
    assert!(doubted["doubts"].to_string().contains("pipe@take_token"), "{doubted}");
    assert_eq!(check(&["--accept-blind-spot", "unexplained-sleep"])["verdict"], "pass");
    assert_eq!(check(&["--not-idle", "pipe@*"])["verdict"], "regression");
}
