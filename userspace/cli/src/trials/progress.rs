//! A progress bar on a terminal, and an occasional line in a log.

use crate::output::notice;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use lockscope_analysis::trials::TimeLeft;
use lockscope_runner::trials::Progress;
use lockscope_views::text;
use std::cell::Cell;
use std::time::{Duration, Instant};

const LOG_EVERY: Duration = Duration::from_secs(15);

pub struct Bar {
    bar: ProgressBar,
    begun: Cell<u64>,
    logged: Cell<Instant>,
}

impl Bar {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {pos}/{len} {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, begun: Cell::new(0), logged: Cell::new(Instant::now()) }
    }
}

/// The next look may not be the last, so the time until then is only the least.
fn promise(TimeLeft { to_next_look, at_most }: TimeLeft) -> String {
    let [least, most] =
        [to_next_look, at_most].map(|time| HumanDuration(time.max(Duration::from_secs(1))).to_string());
    if least == most { format!("about {most} left") } else { format!("{least} to {most} left") }
}

impl Progress for Bar {
    fn begin(&self, what: &str, left: usize, time_left: Option<TimeLeft>) {
        let (done, to_do) = (self.begun.replace(self.begun.get() + 1), left as u64 + 1);
        let time_left = time_left.map(|time| format!("{}; ", promise(time))).unwrap_or_default();
        self.bar.set_length(done + to_do);
        self.bar.set_position(done);
        // It is drawn only between trials, so that it takes no CPU from them.
        self.bar.set_message(format!("{time_left}{}", text::safe(what)));
        if self.bar.is_hidden() && self.logged.get().elapsed() >= LOG_EVERY {
            notice(&format!("trial {}, {time_left}{what}", done + 1));
            self.logged.set(Instant::now());
        }
    }

    fn notice(&self, message: &str) {
        self.bar.suspend(|| notice(message));
    }
}
