//! Compares two reports.
