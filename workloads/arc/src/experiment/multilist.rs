//! One list lock against many.

use super::job_load::{JobLoad, bundled_job};
use super::{Description, Experiment, Load, Options, Published, Variant};
use crate::MAX_SUBLISTS;
use crate::load::Driver;
use anyhow::Result;
use std::time::Duration;

pub struct Multilist;

impl Experiment for Multilist {
    fn describe(&self) -> Description {
        let most = (4 * Options::default().threads() as u32).clamp(64, MAX_SUBLISTS);
        let variant = |power: u32| Variant { label: (1u32 << power).to_string(), baseline: 0 };
        Description {
            name: "multilist",
            title: "Split one hot list into sublists, each with its own lock",
            summary: "Every thread reads random 8 KiB blocks of its own cached file. A hit takes the mfu list lock \
                      twice, in add_reference and remove_reference. More sublists spread those over more locks.",
            knob: "sublists",
            variants: (0..=most.ilog2()).map(variant).collect(),
            warm_up: Duration::from_millis(50),
            measure: Duration::from_millis(250),
            figures: Vec::new(),
            published: Published {
                source: "illumos issue 5497 (2015), MB/s of 32 threads",
                columns: &["CPUs", "2", "4", "8", "16", "32"],
                rows: &[
                    &["one list", "1560", "3022", "5105", "3854", "3036"],
                    &["multilist", "1520", "2985", "5913", "8939", "9897"],
                ],
                lesson: "The published gain starts at 8 CPUs. This load has no system call around each read and a \
                         small hot set, so the lock shows on fewer.",
            },
        }
    }

    fn start(&self, options: &Options) -> Result<Box<dyn Load>> {
        let configure =
            |driver: &Driver, variant: usize| Ok(driver.cache.set_sublists(1 << variant).map(|()| 0)?);
        JobLoad::start(vec![bundled_job("multilist", options)], options, configure, |_| Vec::new())
    }
}
