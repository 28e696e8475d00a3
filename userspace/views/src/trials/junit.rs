//! `check` as a JUnit report: a case for the verdict, and one for each thing that it rests on.

use super::check::{budget_cells, compared_cells};
use super::parts::format_of;
use crate::cell::Format;
use crate::{text, units};
use lockscope_model::trials::{Check, Compared, Verdict};
use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

const SUITE: &str = "lockscope check";

fn status(verdict: Verdict) -> TestCaseStatus {
    match verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Inconclusive => TestCaseStatus::skipped(),
        Verdict::NotBetter | Verdict::Regression => TestCaseStatus::non_success(NonSuccessKind::Failure),
    }
}

fn case(class: &str, name: &str, mut status: TestCaseStatus, message: &str) -> TestCase {
    status.set_message(text::safe(message).as_ref());
    let mut case = TestCase::new(text::safe(name).as_ref(), status);
    case.set_classname(format!("lockscope.{class}")).set_system_out(text::safe(message).as_ref());
    case
}

fn describe(what: &str, compared: &Compared, format: Format) -> String {
    let [from, to, change, verdict] = compared_cells(compared, format, true).map(|cell| cell.to_string());
    format!("{what} from {from} to {to}, change {change}: {verdict}")
}

fn report(cases: Vec<TestCase>) -> Result<String, SerializeError> {
    let mut suite = TestSuite::new(SUITE);
    suite.add_test_cases(cases);
    let mut report = Report::new(SUITE);
    report.add_test_suite(suite);
    report.to_string()
}

/// A regression is a failure, a failed trial an error, and an inconclusive result is skipped.
pub fn junit(check: &Check) -> Result<String, SerializeError> {
    let mut verdict = case("check", "verdict", status(check.verdict), &check.reasons.join(" "));
    verdict.set_system_out(super::check::check(check).to_text());
    let mut cases = vec![verdict];
    // A candidate's deadlock is the verdict's failure.
    for failure in check.failures.iter().filter(|_| !check.is_deadlock()) {
        let mut error = TestCaseStatus::non_success(NonSuccessKind::Error);
        error.set_description(
            failure.output.lines().map(|line| format!("{}\n", text::safe(line))).collect::<String>(),
        );
        cases.push(case("trials", &failure.of, error, &failure.reason));
    }
    for metric in check.metrics.iter().filter(|metric| metric.decides) {
        let message = describe(&metric.name, &metric.compared, format_of(&metric.name));
        cases.push(case("metrics", &metric.name, status(metric.compared.verdict), &message));
    }
    if let Some((proof, metric)) = check.proof.zip(check.metrics.first()) {
        let compared = Compared { verdict: proof.verdict, ..metric.compared.clone() };
        let message = describe(&metric.name, &compared, format_of(&metric.name));
        cases.push(case("metrics", &format!("{} is better", metric.name), status(proof.verdict), &message));
    }
    for lock in &check.locks {
        let parts: Vec<String> =
            lock.parts().map(|(what, part)| describe(what, part, units::fractional_duration)).collect();
        // CI systems merge cases of one name.
        let is_unique = check.locks.iter().filter(|other| other.name == lock.name).count() == 1;
        let name = if is_unique { lock.name.clone() } else { format!("{} ({})", lock.name, lock.id) };
        let mut message = parts.join("; ");
        if lock.verdict == Verdict::Regression {
            message += &format!(".{}", lock.explanation);
        }
        cases.push(case("locks", &name, status(lock.verdict), &message));
    }
    for budget in &check.budgets {
        let [limit, measured] = budget_cells(budget).map(|cell| cell.to_string());
        let message = budget.note.clone().unwrap_or_else(|| match budget.verdict {
            Verdict::Regression => format!("{measured} against a limit of {limit}.{}", budget.explanation),
            _ => format!("{measured} against a limit of {limit}"),
        });
        let name = format!("{} {}", budget.subject, budget.key);
        cases.push(case("budgets", &name, status(budget.verdict), &message));
    }
    report(cases)
}

/// For a run that only stored a baseline.
pub fn junit_without_verdict(message: &str) -> Result<String, SerializeError> {
    report(vec![case("check", "verdict", TestCaseStatus::skipped(), message)])
}
