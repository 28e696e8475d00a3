use super::parts::format_of;
use super::{check, junit};
use lockscope_model::trials::{
    Check, Compared, Estimate, FailedTrial, LockCheck, Matched, Per, Ratio, Side, Verdict,
};

const HOSTILE: &str = "a|b\n</td>[x](http://e) @all `\x1b[2J";

fn regression() -> Check {
    let estimate =
        |median| Some(Estimate { median, low: Some(median * 0.9), high: Some(median * 1.1), runs: 5 });
    let change = Some(Ratio { ratio: 12.0, low: 9.0, high: 16.0 });
    let wait = Compared {
        verdict: Verdict::Regression,
        baseline: estimate(100.0),
        candidate: estimate(1200.0),
        change,
        from: Some(100.0),
        to: Some(1200.0),
        trimmed: Default::default(),
        ruined: None,
        forecast: None,
    };
    let side =
        Side { command: HOSTILE.to_owned(), differs_by: None, file: None, untraced_runs: 5, traced_runs: 5 };
    let (name, verdict) = (HOSTILE.to_owned(), Verdict::Regression);
    Check {
        schema: 1,
        verdict,
        reasons: vec![HOSTILE.to_owned()],
        runs_to_settle: None,
        out_of_time: false,
        proof: None,
        baseline: Some(side.clone()),
        candidate: side,
        machine: Default::default(),
        per: Per::Operation,
        thresholds: Default::default(),
        metrics: Vec::new(),
        locks: vec![LockCheck {
            explanation: Default::default(),
            id: "0f".to_owned(),
            name,
            verdict,
            matched: Matched::Id,
            cost: 0.25,
            wait,
            hold: None,
            callers: Vec::new(),
        }],
        budgets: Vec::new(),
        doubts: Vec::new(),
        failures: vec![FailedTrial {
            deadlocked: false,
            of: "candidate".to_owned(),
            reason: "it failed".to_owned(),
            output: "```\n# loud\x07".to_owned(),
        }],
        warnings: Vec::new(),
    }
}

#[test]
fn text_shows_the_figures_and_no_control_characters() {
    let text = check(&regression()).to_text();
    assert!(text.contains("100 ns    1.20 µs  12x (9x to 16x)  regression"), "{text}");
    assert!(!text.contains(['\x1b', '\x07']), "{text}");
}

#[test]
fn names_and_output_stay_text_in_markdown() {
    let markdown = check(&regression()).to_markdown();
    let row = markdown.lines().find(|line| line.contains("25.0%")).unwrap();
    assert_eq!(row.replace("\\|", "").matches('|').count(), 8, "{row}");
    for live in ["</td>", "[x]", "://", "@all", " `\\", "\n```", "\n# loud"] {
        assert!(!markdown.contains(live), "{live} in {markdown}");
    }
}

#[test]
fn junit_counts_regressions_as_failures_and_failed_trials_as_errors() {
    let xml = junit(&regression()).unwrap();
    assert!(
        xml.contains(r#"errors="1""#) && xml.contains(r#"failures="2""#) && !xml.contains("</td>"),
        "{xml}"
    );
    let unclear = Check { verdict: Verdict::Inconclusive, ..regression() };
    assert!(junit(&unclear).unwrap().contains("<skipped"));
}

#[test]
fn small_figures_keep_their_digits() {
    let figures = [0.0, 0.000_123_44, 0.9517, 38.94, 250.0, 12_345.0].map(format_of("x"));
    assert_eq!(figures, ["0", "0.0001234", "0.9517", "38.94", "250", "12.3k"]);
}
