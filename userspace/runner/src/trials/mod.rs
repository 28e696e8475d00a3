//! Repeated runs of a command, for `tune`, `check` and `demo`.
