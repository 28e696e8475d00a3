//! A range lock for each page against one for a whole write-back.

use super::job_load::{JobLoad, bundled_job};
use super::{Description, Experiment, Figure, FigureKind, Load, Options, Published, Variant};
use crate::job::{Job, Order};
use crate::load::Driver;
use anyhow::Result;
use std::time::Duration;

pub struct RangeLockGranularity;

impl Experiment for RangeLockGranularity {
    fn describe(&self) -> Description {
        let variants = [("seq page", 0), ("seq range", 0), ("rand page", 2), ("rand range", 2)];
        Description {
            name: "range-lock",
            title: "Lock each page of a write-back, or its whole range once",
            summary: "Threads dirty 4 KiB pages of one shared file, in sequence or at random, and write them back \
                      32 at a time. One lock over the range is taken far less often and held far longer, and it \
                      shuts out every writer that overlaps.",
            knob: "writes, lock",
            variants: variants.map(|(label, baseline)| Variant { label: label.to_owned(), baseline }).into(),
            warm_up: Duration::from_millis(50),
            measure: Duration::from_millis(300),
            figures: vec![Figure { name: "range locks", kind: FigureKind::Events }],
            published: Published {
                source: "OpenZFS pull request 2413 (2014), MB/s of 4 KiB writes, synced every 32",
                columns: &["Threads", "seq page", "seq range", "rand page", "rand range"],
                rows: &[
                    &["1", "16", "15", "7", "8"],
                    &["8", "31", "28", "4", "8"],
                    &["32", "31", "26", "4", "8"],
                ],
                lesson: "Judge a lock by the time waited, not by how often it is taken. The published runs wrote \
                         to disks; this one writes to memory.",
            },
        }
    }

    fn start(&self, options: &Options) -> Result<Box<dyn Load>> {
        let sequential = bundled_job("range-lock", options);
        let random = Job { order: Order::Random { run: 1 }, ..sequential.clone() };
        let configure = |driver: &Driver, variant: usize| {
            driver.set_coarse_range_lock(variant % 2 == 1);
            Ok(variant / 2)
        };
        JobLoad::start(vec![sequential, random], options, configure, |work| vec![work.write_backs])
    }
}
