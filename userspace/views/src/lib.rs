//! Renders reports as text, JSON, flame graphs, HTML and metrics.

pub mod answer;
mod cell;
pub mod chain;
pub mod data;
pub mod diff;
mod document;
pub mod facts;
pub mod flame;
pub mod html;
pub mod interval;
pub mod lanes;
pub mod lockmeter;
pub mod lockstat;
pub mod metrics;
pub mod notes;
pub mod perfetto;
pub mod pprof;
mod ranking;
pub mod summary;
pub mod table;
pub mod text;
pub mod time;
pub mod trials;

pub use document::Document;
pub use lockscope_model::{Profile, units};
