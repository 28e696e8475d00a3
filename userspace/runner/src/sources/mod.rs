//! The sources of waits. Each is a folder with a `Source`, and the functions `load` and `capabilities`.

use crate::capability::Capability;
use crate::source::{Setup, Source};
use lockscope_model::Snapshot;
use lockscope_probe::{Features, Unloaded};

macro_rules! register {
    ($($name:ident),+) => {
        $(mod $name;)+

        /// Each source chooses its programs, and sets their constants.
        pub(crate) fn load(programs: &mut Unloaded<'_>, setup: &Setup<'_>) -> Vec<Box<dyn Source>> {
            vec![$(Box::new($name::load(programs, setup))),+]
        }

        /// For `doctor`. `trace` is a short one with the default options, unless that failed.
        pub(crate) fn capabilities(features: &Features, trace: Option<&Snapshot>) -> Vec<Capability> {
            [$($name::capabilities(features, trace)),+].concat()
        }
    };
}

register!(files, futex, header, kernel, postgres, runtimes, sleeps);
