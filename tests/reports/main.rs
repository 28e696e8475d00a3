//! `stat`, `record`, `report`, `diff` and `serve`, through the binary.

mod arguments;
mod browser;
mod filters;
mod fixture;
mod flags;
mod formats;
mod inputs;
mod live;
mod outputs;
mod overhead;
mod perfetto;
mod prometheus;
mod released;
mod stall_fixture;
mod stalls;
mod summary;
mod support;
mod waiters;
