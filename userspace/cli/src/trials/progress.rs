//! A progress bar on a terminal, and an occasional line in a log.

use crate::output::notice;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use lockscope_views::text;
use std::time::{Duration, Instant};

const LOG_EVERY: Duration = Duration::from_secs(15);

pub struct Progress {
    bar: ProgressBar,
    begun: u64,
    logged: Instant,
}

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {pos}/{len} {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, begun: 0, logged: Instant::now() }
    }

    /// A trial begins, and `left` are to run, this one included.
    pub fn begin(&mut self, what: &str, left: usize) {
        let total = self.begun + left as u64;
        let time_left = (self.begun > 0).then(|| self.bar.elapsed().mul_f64(left as f64 / self.begun as f64));
        let time_left =
            time_left.map(|time| format!("about {} left, ", HumanDuration(time))).unwrap_or_default();
        self.bar.set_length(total);
        self.bar.set_position(self.begun);
        // It is drawn only between trials, so that it takes no CPU from them.
        self.bar.set_message(format!("{time_left}{}", text::safe(what)));
        self.begun += 1;
        if self.bar.is_hidden() && self.logged.elapsed() >= LOG_EVERY {
            notice(&format!("trial {} of {total}, {time_left}{what}", self.begun));
            self.logged = Instant::now();
        }
    }

    pub fn notice(&self, message: &str) {
        self.bar.suspend(|| notice(message));
    }
}
