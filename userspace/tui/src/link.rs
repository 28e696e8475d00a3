//! The screen's thread, and its link to whatever feeds it.

use crate::actions::Command;
use crate::app::{App, Update};
use crate::terminal::{self, Input, Screen};
use crate::{panels, theme};
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

/// A command that floods its output must not cost a frame for each line.
const OUTPUT_FRAME: Duration = Duration::from_millis(250);
const QUEUED_EVENTS: usize = 256;

enum Event {
    Input(Input),
    Update(Box<Update>),
    FeedEnded,
}

/// The feed's end.
pub struct Link {
    updates: Updates,
    commands: Receiver<Command>,
}

/// Sends updates from any thread.
#[derive(Clone)]
pub struct Updates(SyncSender<Event>);

impl Updates {
    /// Does nothing once the screen has closed.
    pub fn send(&self, update: Update) {
        let _ = self.0.send(Event::Update(Box::new(update)));
    }
}

impl Link {
    pub fn updates(&self) -> &Updates {
        &self.updates
    }

    pub fn next_command(&self, timeout: Duration) -> Option<Command> {
        match self.commands.recv_timeout(timeout) {
            Ok(command) => Some(command),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Command::Quit),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = self.updates.0.send(Event::FeedEnded);
    }
}

/// Shows `app` until `feed` returns, which it should do on [`Command::Quit`].
///
/// The feed runs on the calling thread, so a slow probe or hook never holds up a key.
pub fn run<T>(app: &mut App, feed: impl FnOnce(&Link) -> T) -> io::Result<T> {
    let (event_sender, events) = mpsc::sync_channel(QUEUED_EVENTS);
    let (command_sender, commands) = mpsc::channel();
    let inputs = event_sender.clone();
    terminal::listen(move |input| inputs.send(Event::Input(input)).is_ok())?;
    let link = Link { updates: Updates(event_sender), commands };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("screen".into());
        let screen = thread.spawn_scoped(scope, move || show(app, &events, &command_sender))?;
        let outcome = feed(&link);
        drop(link);
        screen.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| outcome)
    })
}

fn show(app: &mut App, events: &Receiver<Event>, commands: &Sender<Command>) -> io::Result<()> {
    let mut screen = Screen::open()?;
    let colour = theme::colour_wanted();
    let mut frame_due = Some(Instant::now());
    loop {
        let wait = frame_due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        // Queued events go first, as one frame serves them all, but a flood may not starve the screen.
        let overdue = frame_due.is_some_and(|due| due.elapsed() > OUTPUT_FRAME);
        let Some(event) = (!overdue).then(|| events.recv_timeout(wait).ok()).flatten() else {
            screen.draw(|frame| panels::draw(app, frame.buffer_mut(), colour))?;
            frame_due = None;
            continue;
        };
        let mut delay = Duration::ZERO;
        match event {
            Event::FeedEnded | Event::Input(Input::Quit) => return Ok(()),
            Event::Input(Input::Resized) => {}
            Event::Input(Input::Redraw) => screen.enter()?,
            Event::Input(Input::Suspend) => screen.suspend()?,
            Event::Input(Input::Key(key)) => match app.press(key) {
                Some(Command::Quit) => return Ok(()),
                Some(command) => drop(commands.send(command)),
                None => {}
            },
            Event::Update(update) => {
                let is_output = matches!(*update, Update::Output(_));
                app.update(*update);
                if is_output && !app.shows_output() {
                    continue;
                }
                delay = if is_output { OUTPUT_FRAME } else { delay };
            }
        }
        let due = Instant::now() + delay;
        frame_due = Some(frame_due.map_or(due, |earlier| earlier.min(due)));
    }
}
