//! `lockscope top`.

mod chatter;
mod setting;

use crate::live::{Feed, Pace, Stop};
use crate::replay::{RangeArgs, ReplayArgs};
use crate::reporting::JudgementArgs;
use crate::target::TargetArgs;
use crate::time::parse_interval;
use anyhow::{Context, Result, anyhow, bail};
use chatter::Chatter;
use lockscope_analysis::digest::Purpose;
use lockscope_model::TraceInfo;
use lockscope_runner::recorder::save_screen;
use lockscope_runner::{Ended, Session, TraceOptions};
use lockscope_tui::{App, Command, Link, Mode, Timeline, Update};
use setting::{Setting, SettingArgs};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const NO_SCREEN: &str = "cannot draw on the terminal";

const EXAMPLES: &str = "Examples:
  lockscope top -a
  lockscope top --pid 4321
  lockscope top -- ./server --selftest
  lockscope top night.lsr --from 2h --to 3h
  lockscope top -a --param n=1..64:x2 --write n=/sys/module/lockscope_arc/parameters/sublists

Press ? for the keys.";

/// Watch locks live, or step through a recording
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("from", for_a_file), mut_arg("to", for_a_file))]
pub struct Args {
    /// A file from `lockscope record`, in place of a target
    #[arg(value_name = "FILE", conflicts_with_all = ["scope", "command", "duration", "param", "holds", "interval"])]
    file: Option<PathBuf>,
    /// The time between updates
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    /// Also time every hold of kernel locks, which costs on each acquisition
    #[arg(short = 'H', short_alias = 'A', long)]
    holds: bool,
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    setting: SettingArgs,
    #[command(flatten)]
    judgement: JudgementArgs,
}

/// clap waives a requirement that conflicts with something given, so the conflicts are spelled out.
fn for_a_file(flag: clap::Arg) -> clap::Arg {
    flag.requires("file").conflicts_with_all(["scope", "command"])
}

pub fn run(args: Args) -> Result<ExitCode> {
    if !lockscope_tui::is_interactive() {
        let other = if args.file.is_some() { "report" } else { "stat" };
        bail!(
            "top needs a terminal (over ssh, add -t); `lockscope {other} --interval 1s` prints its figures instead"
        );
    }
    match &args.file {
        Some(file) => replay(&args, file)?,
        None => watch(&args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn replay(args: &Args, file: &Path) -> Result<()> {
    let options = args.judgement.options()?;
    let mut timeline = Timeline::default();
    let recording = ReplayArgs { range: args.range, debug_dirs: args.target.scope.debug_dirs.clone() };
    let replayed = recording.replay(Purpose::EachSnapshot, file, |snapshot, _| {
        timeline.push(snapshot.clone(), None);
        Ok(())
    });
    let is_program = file.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    let replayed = replayed.map_err(|error| match is_program || !file.exists() {
        true => anyhow!("{error:#}\nTo launch a program and watch it, put `--` before it."),
        false => error,
    })?;
    let mut app = App::replay(replayed.info.clone(), options, timeline).with_warnings(replayed.notices);
    lockscope_tui::run(&mut app, |link| serve_until_quit(link, &replayed.info)).context(NO_SCREEN)
}

fn watch(args: &Args) -> Result<()> {
    let options = args.judgement.options()?;
    let mut target = args.target.target()?;
    let chatter = target.command.as_mut().map(Chatter::capture).transpose()?;
    let mut setting = Setting::open(&args.setting)?;
    let session =
        Session::start(target, &TraceOptions { exact_holds: args.holds, ..args.target.scope.options() })?;

    let mut app = App::live(session.info().clone(), options);
    if let Some((plan, original)) = setting.plan() {
        app = app.with_setting(plan, original);
    }
    if chatter.is_some() {
        app = app.with_output();
    }
    let pace =
        Pace { warm_up: args.setting.warm_up, keep_warm_up: true, step: args.interval, ..Pace::default() };
    let mut session = Some(session);
    let followed = lockscope_tui::run(&mut app, |link| {
        if let Some(chatter) = chatter {
            chatter.forward(link.updates().clone(), setting.meter.clone())?;
        }
        follow(&mut session, &mut setting, link, pace)
    });
    // Before the session goes, as a hook may need the launched command.
    let restored = setting.restore();
    let finished = session.map(Session::finish).transpose();
    restored?;
    followed.context(NO_SCREEN)??;
    finished?;
    if app.comparison().is_some_and(|comparison| comparison.summary().rounds() > 0) {
        let text = lockscope_tui::comparison_recap(&app);
        crate::output::Destination::open("-".as_ref())?.write(text.as_bytes())?;
    }
    Ok(())
}

/// Feeds the screen while the trace lasts, and then leaves it up for study.
fn follow(slot: &mut Option<Session>, setting: &mut Setting, link: &Link, pace: Pace) -> Result<()> {
    let Some(session) = slot else { return Ok(()) };
    let (info, variants) = (session.info().clone(), setting.variants());
    let mut feed = Feed::new(session, setting, link, variants, pace)?;
    let ended = loop {
        match feed.run()? {
            Stop::Refused(error) if feed.mode != Mode::Original => {
                link.updates().send(Update::Refused(format!("{error:#}")));
                feed.mode = Mode::Original;
            }
            Stop::Refused(error) => link.updates().send(Update::Refused(format!("{error:#}"))),
            Stop::Ended(ended @ (Ended::TargetExited | Ended::DurationElapsed)) => break ended,
            _ => return Ok(()),
        }
    };
    // A failure shows again, and counts, on the way out.
    let _ = setting.restore();
    let Some(finished) = slot.take().map(Session::finish).transpose()? else { return Ok(()) };
    link.updates().send(Update::Interval(finished.snapshot, None));
    link.updates().send(Update::Ended(match (ended, finished.status) {
        (Ended::DurationElapsed, _) => "its --duration has passed".to_owned(),
        (_, Some(status)) => format!("the command ended with {status}"),
        (_, None) => "the process has exited".to_owned(),
    }));
    serve_until_quit(link, &info);
    Ok(())
}

fn serve_until_quit(link: &Link, info: &TraceInfo) {
    loop {
        match link.next_command(Duration::MAX) {
            Some(Command::Save { screen, snapshot }) => {
                link.updates().send(Update::Notice(save_screen(info, &screen, &snapshot)))
            }
            Some(Command::Quit) => return,
            Some(Command::Set(_)) | None => {}
        }
    }
}
