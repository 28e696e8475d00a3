//! `lockscope arc stats`.

use super::figures::{self, Format, SCHEMA};
use super::plot;
use crate::output::{OutputArgs, Rows, notice};
use crate::time::parse_interval;
use anyhow::{Context, Result, bail};
use lockscope_analysis::decode_text;
use lockscope_arc::intervals::Intervals;
use lockscope_arc::kstat::{self, Log};
use lockscope_runner::catch_interrupts;
use lockscope_runner::files::input;
use serde_json::json;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const USUAL_FILES: [&str; 2] = ["/proc/spl/kstat/zfs/arcstats", "/proc/lockscope_arc/arcstats"];

const EXAMPLES: &str = "\
Examples:
  lockscope arc stats                               OpenZFS or the bundled module, every second
  lockscope arc stats --count 60 -o sizes.svg       A minute of sizes, plotted
  lockscope arc stats arcstats.log --plot           Readings saved with `cat arcstats >> arcstats.log`";

/// Show the rates and sizes of OpenZFS's ARC or the bundled one, interval by interval
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An arcstats file to follow, or a log of several readings [default: that of OpenZFS, or else the module's]
    file: Option<PathBuf>,
    /// The time between readings
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    /// Stop after N readings [default: at Ctrl-C]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// End the text with a plot of the sizes
    #[arg(long)]
    plot: bool,
    #[command(flatten)]
    output: OutputArgs<Format>,
}

pub fn run(args: Args) -> Result<()> {
    let usual = || USUAL_FILES.iter().map(PathBuf::from).find(|path| path.exists());
    let Some(path) = args.file.clone().or_else(usual) else {
        bail!("neither OpenZFS nor the lockscope_arc module is loaded; load one, or name an arcstats file");
    };
    let mut outputs = args.output.open()?;
    outputs.spare(&path)?;
    let log = read(&path)?;
    tell_of_gaps(&log);
    let mut readings = log.readings;
    // A log is complete, and a pipe cannot be read again.
    let follow = readings.len() == 1 && log.left_out.is_empty() && log.open_line.is_none() && path.is_file();
    let is_text = outputs.formats().last() == Some(Format::Text);
    let main = is_text.then(|| outputs.take_main()).flatten();
    let mut live = main.map(|(_, main)| Rows::new(main, figures::headings()));

    let (mut intervals, count) =
        (Intervals::default(), args.count.map_or(usize::MAX, |count| count as usize));
    let interrupted = catch_interrupts()?;
    // What was read before a failure is still written.
    let mut watch = || -> Result<()> {
        loop {
            for reading in readings.drain(..).take(count - intervals.all.len()) {
                let row = figures::row(intervals.add(reading));
                live.iter_mut().try_for_each(|live| live.push(row.as_bytes()))?;
            }
            if !follow || intervals.all.len() == count || !sleep(args.interval, &interrupted) {
                return Ok(());
            }
            readings.extend(read(&path)?.readings.pop());
        }
    };
    let watched = watch();

    let runs = [("ARC", &intervals.all[..])];
    let plot_text = |out: &mut dyn Write| if args.plot { plot::text(&runs, out) } else { Ok(()) };
    let written = outputs.write(|format, out| match format {
        Format::Text => Ok(write!(out, "{}", figures::table(&intervals.all)).and_then(|()| plot_text(out))?),
        Format::Json => Ok(writeln!(out, "{:#}", json!({"schema": SCHEMA, "intervals": intervals.all}))?),
        Format::Svg => Ok(plot::svg(&runs, out)?),
    });
    if let Some(live) = &mut live {
        let mut text = Vec::new();
        plot_text(&mut text)?;
        live.output.append(&text)?;
    }
    watched.and(written)
}

fn read(path: &Path) -> Result<Log> {
    let bytes =
        input::read(path, input::STORED_MIB).with_context(|| format!("cannot read {}", path.display()))?;
    kstat::parse(&decode_text(&bytes)).with_context(|| format!("{} is not arcstats", path.display()))
}

fn tell_of_gaps(log: &Log) {
    let tell = |lines: &[usize], what: &str| match lines {
        [] => {}
        [line] => notice(&format!("line {line}: {what}")),
        [line, more @ ..] => notice(&format!("line {line}, and {} more: {what}", more.len())),
    };
    tell(&log.other_lines, "this is no part of arcstats, and is passed over");
    tell(&log.left_out, "the reading that starts here is cut or damaged, and is left out");
    tell(log.open_line.as_slice(), "it has no line end, so it may be cut, and is left out");
}

/// False if a signal cut it short.
fn sleep(time: Duration, interrupted: &AtomicBool) -> bool {
    let started = Instant::now();
    while !interrupted.load(Ordering::Relaxed) {
        let Some(left) = time.checked_sub(started.elapsed()) else { return true };
        std::thread::sleep(left.min(Duration::from_millis(50)));
    }
    false
}
