//! Diagnoses: pure functions over a report.
