//! The reference ARC, its job reader, trace replay and NBD export.

pub mod experiment;
