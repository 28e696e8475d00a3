//! `stat`, `record`, `report`, `diff` and `serve`, through the binary.

mod browser;
mod fixture;
mod flags;
mod formats;
mod live;
mod outputs;
mod prometheus;
mod support;
