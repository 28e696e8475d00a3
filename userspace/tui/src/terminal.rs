//! The terminal's modes, and the keys and signals that come from it.

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, event, execute};
use ratatui::{Frame, Terminal};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;

pub enum Input {
    Key(event::KeyEvent),
    Resized,
    Suspend,
    /// Another program may have used the terminal.
    Redraw,
    Quit,
}

/// Whether there is a screen to draw on and a keyboard to read.
pub fn is_interactive() -> bool {
    let dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !dumb
}

/// The columns of standard output, if it is a terminal.
pub fn stdout_width() -> Option<usize> {
    let (columns, _) = io::stdout().is_terminal().then(terminal::size)?.ok()?;
    Some(columns.into())
}

/// Hands keys and signals to `deliver` until it returns false.
///
/// The threads are never joined: a read from the terminal cannot be interrupted, and after a hang-up
/// crossterm's does not return at all.
pub fn listen(deliver: impl Fn(Input) -> bool + Clone + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT])?;
    let deliver_signal = deliver.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        signals.forever().all(|signal| {
            deliver_signal(match signal {
                SIGTSTP => Input::Suspend,
                SIGCONT => Input::Redraw,
                _ => Input::Quit,
            })
        })
    })?;
    std::thread::Builder::new().name("keyboard".into()).spawn(move || {
        while let Ok(event) = event::read() {
            let input = match event {
                event::Event::Key(key) if !key.is_release() => input_of(key),
                event::Event::Resize(..) => Input::Resized,
                _ => continue,
            };
            if !deliver(input) {
                return;
            }
        }
        deliver(Input::Quit);
    })?;
    Ok(())
}

/// Raw mode turns the terminal's own keys into plain ones, so they get their meaning back here.
fn input_of(key: event::KeyEvent) -> Input {
    match (key.modifiers, key.code.as_char()) {
        (event::KeyModifiers::CONTROL, Some('c')) => Input::Quit,
        (event::KeyModifiers::CONTROL, Some('z')) => Input::Suspend,
        (event::KeyModifiers::CONTROL, Some('l')) => Input::Redraw,
        _ => Input::Key(key),
    }
}

/// The alternate screen in raw mode. Dropping it, or a panic on any thread, gives the terminal back.
pub struct Screen {
    /// Its destructor would panic when it fails to report that a closed terminal has no cursor to show.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report_panic(panic);
        }));
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let mut screen = Self { terminal: ManuallyDrop::new(Terminal::new(backend)?) };
        screen.enter()?;
        Ok(screen)
    }

    /// Takes the terminal, in whatever state it is, and has the next frame drawn in full.
    pub fn enter(&mut self) -> io::Result<()> {
        // crossterm skips the switch to raw mode if it believes that it has made it already.
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        // Unlike `clear`, this does not ask for the cursor, whose answer the keyboard thread would hold up.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }

    /// Stops the whole job, as Ctrl-Z does outside raw mode, and returns when it is continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        // SAFETY: all-zero is a valid `sigaction`, and the handler that is read out is put back unchanged.
        unsafe {
            let mut handler: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGTSTP, std::ptr::null(), &mut handler);
            // The others first, then this thread: a signal to the group could stop us after we had gone on.
            libc::signal(SIGTSTP, libc::SIG_IGN);
            libc::kill(0, SIGTSTP);
            libc::signal(SIGTSTP, libc::SIG_DFL);
            libc::raise(SIGTSTP);
            libc::sigaction(SIGTSTP, &handler, std::ptr::null_mut());
        }
        self.enter()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}

/// Errors are ignored, as the terminal may be gone.
fn leave() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
