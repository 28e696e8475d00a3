//! Runs what `tune`, `check`, `demo` and `top` compare.
//!
//! A `Course` runs a command anew for each trial. A `Feed` changes a setting while one load goes on.

mod baseline;
mod chatter;
mod command;
mod course;
mod deadlock;
mod error;
mod fallback;
mod feed;
mod journal;
mod knob;
mod named_files;
mod pattern;
mod process;
mod readings;
mod recordings;
mod setting;
mod stored;
mod sweep;
mod trial;

pub use chatter::{Chatter, Meter};
pub use command::Template;
pub use course::{Course, Progress};
pub use feed::{Audience, Feed, Pace, Stop, Subject};
pub use knob::Knob;
pub use pattern::Pattern;
pub use process::allowed_cpus;
pub use readings::Readings;
pub use recordings::Recordings;
pub use setting::Setting;
pub use stored::{StoredBaseline, SweepHeader};
pub use sweep::sweep;
pub use trial::{Hooks, Job, Runner};
