//! A bundled job as an endless load.

use super::{Counters, Load, Options};
use crate::job::{Job, JobFile};
use crate::load::{Driver, Plan, Running, Work, available_memory};
use crate::{Config, LockKind};
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// The only job of a bundled file, with the threads that the options ask for.
pub fn bundled_job(name: &str, options: &Options) -> Job {
    let job = JobFile::bundled(name).expect("the job is bundled").jobs.remove(0);
    Job { threads: options.threads() as u64, ..job }
}

pub struct JobLoad {
    /// Prepares the driver for a variant, and says which job it runs.
    configure: fn(&Driver, usize) -> Result<usize>,
    figures: fn(&Work) -> Vec<u64>,
    driver: Arc<Driver>,
    running: Option<(usize, Running)>,
    earlier: Work,
}

impl JobLoad {
    pub fn start(
        jobs: Vec<Job>,
        options: &Options,
        configure: fn(&Driver, usize) -> Result<usize>,
        figures: fn(&Work) -> Vec<u64>,
    ) -> Result<Box<dyn Load>> {
        let plan = Plan::new(jobs, None, available_memory())?;
        let lock = if options.spin { LockKind::Spin } else { LockKind::Mutex };
        let config = Config { lock, ..plan.config() };
        let driver = Driver::new(plan, &config)?;
        driver.warm_up(&AtomicBool::new(false))?;
        let mut load = Self { configure, figures, driver, running: None, earlier: Work::default() };
        load.switch(0)?;
        Ok(Box::new(load))
    }

    fn work(&mut self) -> Result<Work> {
        let Some((_, running)) = &mut self.running else { return Ok(self.earlier) };
        running.wait(Duration::ZERO)?;
        Ok(self.earlier.plus(running.work()))
    }
}

impl Load for JobLoad {
    fn switch(&mut self, variant: usize) -> Result<()> {
        let job = (self.configure)(&self.driver, variant)?;
        if self.running.as_ref().is_none_or(|(running, _)| *running != job) {
            self.earlier = self.work()?;
            self.running = None;
            self.running = Some((job, self.driver.start(job..job + 1)?));
        }
        Ok(())
    }

    fn counters(&mut self) -> Result<Counters> {
        let work = self.work()?;
        let Work { duration_ns: elapsed_ns, ops, bytes, hits, misses, .. } = work;
        Ok(Counters { elapsed_ns, ops, bytes, hits, misses, figures: (self.figures)(&work) })
    }
}
