//! Times the interface with 10,000 locks: a frame, a key that reorders them, and a new interval.
//!
//! Usage: `frame_time [ROUNDS]`

use lockscope_analysis::trials::estimate;
use lockscope_model::*;
use lockscope_tui::{App, Update, draw};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};
use std::io;
use std::time::Instant;

const LOCKS: u64 = 10_000;
const SECOND: u64 = 1_000_000_000;

/// Locks with two callers each, whose waits and ranks change every second.
fn snapshot(second: u64, stacks: &[Stack]) -> Snapshot {
    let lock = |number: u64| {
        let identity = LockIdentity::named(Space::User, LockKind::Mutex, &format!("table_{number}.mutex"));
        let site = |caller: u64| {
            let mut site =
                Site::new(stacks[(number + caller) as usize % stacks.len()].clone(), Access::Exclusive);
            (0..4).for_each(|power| {
                site.wait.record((100 + (number + 1) * (second + 7919) % 9973) << power, 1)
            });
            site
        };
        LockStats { sites: vec![site(0), site(1)], ..LockStats::new(identity.into(), WaitSource::Scheduler) }
    };
    let locks = (0..LOCKS).map(lock).collect();
    Snapshot { start_ns: second * SECOND, duration_ns: SECOND, locks, ..Snapshot::default() }
}

fn main() -> io::Result<()> {
    let rounds: u64 =
        std::env::args().nth(1).map_or(60, |rounds| rounds.parse().expect("a number of rounds"));
    let warm_up = rounds * 2 / 3;
    let stacks: Vec<_> = (0..500).map(|n| Stack::of_functions(&[&format!("query_{n}"), "worker"])).collect();
    let options = TerminalOptions { viewport: Viewport::Fixed(Rect::new(0, 0, 200, 50)) };
    let mut terminal = Terminal::with_options(CrosstermBackend::new(io::sink()), options)?;
    let mut app = App::live(TraceInfo::default(), Default::default());
    let mut times = ["page down, and its frame", "reorder, and its frame", "new interval, and its frame"]
        .map(|name| (name, Vec::new()));
    for second in 0..warm_up + rounds {
        let mut interval = Some(Update::Interval(snapshot(second, &stacks), None));
        for (case, (_, milliseconds)) in times.iter_mut().enumerate() {
            let began = Instant::now();
            match case {
                0 => drop(app.press(KeyCode::PageDown.into())),
                1 => drop(app.press(KeyCode::Char('s').into())),
                _ => app.update(interval.take().expect("one a round")),
            }
            terminal.draw(|frame| draw(&mut app, frame.buffer_mut(), true))?;
            milliseconds.extend((second >= warm_up).then(|| began.elapsed().as_secs_f64() * 1e3));
        }
    }
    println!("{LOCKS} locks at 200x50, {rounds} interleaved rounds: median (95% interval), longest");
    for (name, milliseconds) in times {
        let time = estimate(&milliseconds).expect("some rounds");
        let (low, high) = (time.low.unwrap_or(f64::NAN), time.high.unwrap_or(f64::NAN));
        let longest = milliseconds.iter().copied().fold(0.0, f64::max);
        println!("{name:<28} {:6.2} ms ({low:.2}-{high:.2}), {longest:.2} ms", time.median);
    }
    Ok(())
}
