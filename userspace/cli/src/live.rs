//! Joins the feed of `demo` and `top` to the screen.

use lockscope_analysis::trials::live::{Mode, Step};
use lockscope_model::{Snapshot, TraceInfo};
use lockscope_runner::recorder::save_screen;
use lockscope_runner::trials::Audience;
use lockscope_tui::{App, Command, Link, Update};
use std::time::Duration;

pub enum Front<'a> {
    Screen(&'a Link, &'a TraceInfo),
    /// Without a terminal there are no commands, and updates go straight to the state.
    Batch(&'a mut App),
}

impl Front<'_> {
    fn send(&mut self, update: Update) {
        match self {
            Self::Screen(link, _) => link.updates().send(update),
            Self::Batch(app) => app.update(update),
        }
    }

    /// Leaves the screen up for study.
    pub fn await_quit(mut self) {
        while self.wanted(Mode::Original, Duration::MAX).is_some() {}
    }
}

impl Audience for Front<'_> {
    fn applied(&mut self, variant: Option<usize>) {
        self.send(Update::Applied(variant));
    }

    fn measured(&mut self, interval: Snapshot, step: Option<Step>) {
        self.send(Update::Interval(interval, step));
    }

    fn wanted(&mut self, present: Mode, timeout: Duration) -> Option<Mode> {
        let Self::Screen(link, info) = self else {
            std::thread::sleep(timeout);
            return Some(present);
        };
        match link.next_command(timeout) {
            Some(Command::Quit) => return None,
            Some(Command::Set(mode)) => return Some(mode),
            Some(Command::Save { screen, snapshot }) => {
                link.updates().send(Update::Notice(save_screen(info, &screen, &snapshot)));
            }
            None => {}
        }
        Some(present)
    }
}
