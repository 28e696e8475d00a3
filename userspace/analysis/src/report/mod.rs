//! Ranks and flattens a snapshot into a report.
