//! Loads and drains the BPF programs.
