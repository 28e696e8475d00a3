//! `lockscope demo`.

mod experiment;

use super::arc::experiment::LoadArgs;
use crate::live::Front;
use crate::output::{self, OutputArgs, TextOrJson as Format};
use crate::time::parse_interval;
use anyhow::{Context, Result, anyhow, bail};
use experiment::Running;
use lockscope_analysis::trials::live::{Mode, Summary};
use lockscope_arc::experiment::{self as experiments, Description, kernel};
use lockscope_model::Machine;
use lockscope_model::blind_spot::{self, BlindSpot};
use lockscope_model::report::{Losses, Overhead};
use lockscope_runner::Ended;
use lockscope_runner::trials::{Feed, Pace, Setting, Stop};
use lockscope_views::data;
use lockscope_views::table::{Align, Table};
use serde::Serialize;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Long enough to read the lock table before it changes.
const WATCHED_STEP: Duration = Duration::from_millis(800);
/// Without a terminal the run ends within 30 s; the rest is for a slow round and for unloading the probes.
const BATCH_TIME: Duration = Duration::from_secs(24);
const BATCH_ROUNDS: usize = 10;

const EXAMPLES: &str = "Examples:
  lockscope demo                        1 to 64 sublists, live
  lockscope demo --lock spin --threads 8
  lockscope demo range-lock --batch     print the comparison beside the published figures";

fn after_help() -> String {
    let mut table = Table::new([("Experiments:", Align::Left), ("", Align::Left)]);
    for Description { name, title, .. } in experiments::all().iter().map(|each| each.describe()) {
        table.row([&format!("  {name}"), title]);
    }
    format!("{table}\n{EXAMPLES}")
}

/// Trace the bundled cache, and compare its locking designs live
#[derive(clap::Args)]
#[command(after_help = after_help())]
pub struct Args {
    #[command(flatten)]
    load: LoadArgs,
    /// Print the comparison and end, as without a terminal
    #[arg(long)]
    batch: bool,
    /// End after N rounds [default: at q; in a batch, up to 10 within 30 s]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Measure each variant for this long in a round [default: what the experiment needs]
    #[arg(long, value_name = "TIME", value_parser = parse_interval)]
    step: Option<Duration>,
    #[command(flatten)]
    output: OutputArgs<Format>,
}

#[derive(Serialize)]
struct Outcome<'a> {
    schema: u32,
    experiment: &'a str,
    machine: &'a Machine,
    kernel: bool,
    threads: usize,
    rounds: usize,
    #[serde(flatten)]
    summary: &'a Summary,
    overhead: &'a Overhead,
    lost: &'a Losses,
    #[serde(flatten, serialize_with = "blind_spot::list")]
    blind_spots: &'a [BlindSpot],
}

impl Args {
    fn pace(&self, description: &Description, watched: bool) -> Pace {
        let limited = !watched && self.rounds.is_none();
        let step = if watched { description.measure.max(WATCHED_STEP) } else { description.measure };
        Pace {
            warm_up: description.warm_up,
            keep_warm_up: false,
            step: self.step.unwrap_or(step),
            rounds: if limited { Some(BATCH_ROUNDS) } else { self.rounds.map(usize::from) },
            deadline: limited.then(|| Instant::now() + BATCH_TIME),
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let description = args.load.experiment()?.describe();
    let outputs = args.output.open()?;
    let watched =
        lockscope_tui::is_interactive() && !args.batch && outputs.stdout_format() != Some(Format::Json);
    let pace = args.pace(&description, watched);
    let _module = args.load.kernel.then(claim_module).transpose()?;

    let mut running = Running::launch(&description, args.load.command()?)?;
    let mut app = running.app(&description);
    let (info, variants) = (running.session.info().clone(), description.variants.len());
    let compared = if watched {
        lockscope_tui::run(&mut app, |link| compare(&mut running, Front::Screen(link, &info), pace))
            .context("cannot draw on the terminal; --batch prints the comparison instead")?
    } else {
        let (knob, limit) = (description.knob, if pace.deadline.is_some() { ", for up to 30 s" } else { "" });
        output::notice(&format!("comparing {variants} variants ({knob}) in interleaved rounds{limit}"));
        compare(&mut running, Front::Batch(&mut app), pace)
    };
    running.stop(compared)?;

    let whole = app.whole_report();
    let summary = app.comparison().context("nothing was compared")?.summary();
    if summary.points.iter().all(|point| point.rounds == 0) {
        return if watched {
            Ok(ExitCode::SUCCESS)
        } else {
            Err(anyhow!("interrupted before the first result"))
        };
    }
    let on_screen = outputs.formats().count() == 1 && outputs.stdout_format().is_some();
    outputs.write(|format, out| match format {
        Format::Text if watched && on_screen => {
            Ok(out.write_all(lockscope_tui::comparison_recap(&app).as_bytes())?)
        }
        Format::Text => {
            Ok(out.write_all(lockscope_tui::comparison_text(&app, &whole, on_screen).as_bytes())?)
        }
        Format::Json => {
            let outcome = Outcome {
                schema: 1,
                experiment: description.name,
                machine: &whole.machine,
                kernel: args.load.kernel,
                threads: args.load.options().threads(),
                rounds: summary.rounds(),
                summary: &summary,
                overhead: &whole.overhead,
                lost: &whole.lost,
                blind_spots: &whole.blind_spots,
            };
            Ok(data::write_json(&outcome, out)?)
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The result puts the module's sublist count back when it is dropped.
fn claim_module() -> Result<Setting> {
    let path = Path::new(kernel::SUBLISTS);
    if !path.exists() {
        bail!(
            "the lockscope_arc module is not loaded, and lockscope never loads it for you; \
             `make demo-kernel` runs this demo in a virtual machine"
        );
    }
    let mut sublists = Setting::file(path)?;
    sublists.set("1").context("run this with sudo")?;
    Ok(sublists)
}

fn compare(running: &mut Running, mut front: Front, pace: Pace) -> Result<()> {
    match Feed::new(&mut running.session, &mut running.load, &mut front, pace)?.run(Mode::Rounds) {
        Stop::Refused(error) | Stop::Failed(error) => Err(error),
        Stop::Ended(Ended::TargetExited) => bail!("the experiment's process has ended"),
        _ => Ok(()),
    }
}
