//! `lockscope top`.

use crate::live::Front;
use crate::replay::{RangeArgs, ReplayArgs};
use crate::reporting::JudgementArgs;
use crate::target::TargetArgs;
use crate::time::{parse_duration, parse_interval};
use anyhow::{Context, Result, anyhow, bail, ensure};
use lockscope_analysis::browse::History;
use lockscope_analysis::digest::Purpose;
use lockscope_analysis::report;
use lockscope_analysis::trials::Parameter;
use lockscope_analysis::trials::live::Mode;
use lockscope_runner::files::Destination;
use lockscope_runner::replay::Replayed;
use lockscope_runner::trials::{Chatter, Feed, Knob, Meter, Pace, Pattern, Setting, Stop, Subject};
use lockscope_runner::{Ended, Session, TraceOptions};
use lockscope_tui::{App, Link, Update};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const MOST_VALUES: usize = 64;
const NO_SCREEN: &str = "cannot draw on the terminal";

const EXAMPLES: &str = "Examples:
  lockscope top -a
  lockscope top --pid 4321
  lockscope top -- ./server --selftest
  lockscope top night.lsr --from 2h --to 3h
  lockscope top before.lsr after.lsr
  lockscope top -a --param n=1..64:x2 --write n=/sys/module/lockscope_arc/parameters/sublists

Press ? for the keys.";

/// Watch locks live, or step through a recording
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("from", for_a_file), mut_arg("to", for_a_file))]
pub struct Args {
    /// A file from `lockscope record`, in place of a target
    #[arg(value_name = "FILE", conflicts_with_all = ["scope", "command", "duration", "param", "holds", "interval"])]
    file: Option<PathBuf>,
    /// A later recording, to compare with FILE
    #[arg(value_name = "LATER")]
    later: Option<PathBuf>,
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

#[derive(clap::Args)]
#[command(next_help_heading = "Live setting")]
struct SettingArgs {
    /// A setting to step from the keyboard and to compare: a list, or a range such as 1..64:x2
    #[arg(long, value_name = "NAME=V1,V2,…", requires = "way")]
    param: Option<Parameter>,
    /// Write each value to this file, and put its contents back at the end
    #[arg(long, value_name = "NAME=PATH", group = "way", requires = "param")]
    write: Option<String>,
    /// Run this shell command for each value, which replaces {NAME}
    #[arg(long, value_name = "SHELL", group = "way", requires_all = ["param", "original"])]
    apply: Option<String>,
    /// The value in effect now, which --apply puts back at the end
    #[arg(long, value_name = "VALUE", requires = "apply", conflicts_with = "write")]
    original: Option<String>,
    /// Read the throughput from the launched command's progress lines: the first group of each match
    #[arg(long, value_name = "REGEX", requires_all = ["param", "command"])]
    metric: Option<Pattern>,
    /// Leave this long after each change out of the comparison
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration, requires = "param")]
    warm_up: Duration,
}

impl SettingArgs {
    fn knob(&self) -> Result<Option<Knob>> {
        let Some(parameter) = self.param.clone() else { return Ok(None) };
        let (name, count) = (parameter.name.clone(), parameter.values.len());
        ensure!(count <= MOST_VALUES, "{name} has {count} values; give at most {MOST_VALUES}, or use `tune`");
        let setting = match (&self.write, self.apply.clone().zip(self.original.clone())) {
            (Some(write), _) => {
                let path = write.strip_prefix(&format!("{name}=")).map(Path::new);
                let path = path.with_context(|| format!("write --write like {name}=/sys/…"))?;
                ensure!(
                    !path.exists() || path.is_file(),
                    "{} is no regular file; use --apply",
                    path.display()
                );
                Setting::file(path)?
            }
            (_, Some((script, original))) => Setting::hook(name, script, original),
            _ => bail!("--param needs --write, or --apply and --original"),
        };
        Ok(Some(Knob { parameter, setting, meter: self.metric.clone().map(Meter::new) }))
    }
}

/// clap waives a requirement that conflicts with something given, so the conflicts are spelled out.
fn for_a_file(flag: clap::Arg) -> clap::Arg {
    flag.requires("file").conflicts_with_all(["scope", "command"])
}

pub fn run(args: Args) -> Result<ExitCode> {
    if !lockscope_tui::is_interactive() {
        let other = match (&args.file, &args.later) {
            (_, Some(_)) => "diff",
            (Some(_), _) => "report --interval 1s",
            _ => "stat --interval 1s",
        };
        bail!("top needs a terminal (over ssh, add -t); `lockscope {other}` prints its figures instead");
    }
    match &args.file {
        Some(file) => replay(&args, file)?,
        None => watch(&args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn replay(args: &Args, file: &Path) -> Result<()> {
    let options = args.judgement.options()?;
    // The screen has little room, so folders are shown only where they tell the files apart.
    let is_ambiguous = args.later.as_ref().is_some_and(|later| later.file_name() == file.file_name());
    let name = |file: &Path| {
        file.file_name().filter(|_| !is_ambiguous).unwrap_or(file.as_os_str()).display().to_string()
    };
    let (mut history, first) = read(args, file)?;
    let (mut app, info) = match &args.later {
        None => (App::replay(first.info.clone(), options, history).with_warnings(first.notices), first.info),
        Some(later) => {
            let earlier = report::build(&first.info, &history.whole(), &options);
            drop(history);
            let (history, second) = read(args, later)?;
            let named = |file, notices: Vec<String>| {
                notices.into_iter().map(move |notice| format!("{}: {notice}", name(file)))
            };
            let warnings = named(file, first.notices).chain(named(later, second.notices)).collect();
            let app = App::replay(second.info.clone(), options, history).with_warnings(warnings);
            (app.against(&name(later), (name(file), earlier)), second.info)
        }
    };
    lockscope_tui::run(&mut app, |link| Front::Screen(link, &info).await_quit()).context(NO_SCREEN)
}

fn read(args: &Args, file: &Path) -> Result<(History, Replayed)> {
    let mut history = History::default();
    let (debug_dirs, debuginfod) =
        (args.target.scope.debug_dirs.clone(), args.target.scope.debuginfod.clone());
    let recording = ReplayArgs { range: args.range, debug_dirs, debuginfod };
    let replayed = recording.replay(Purpose::EachSnapshot, file, |snapshot, _| {
        history.push(snapshot.clone(), None);
        Ok(())
    });
    let is_program = file.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    let replayed = replayed.map_err(|error| match is_program || !file.exists() {
        true => anyhow!("{error:#}\nTo launch a program and watch it, put `--` before it."),
        false => error,
    })?;
    Ok((history, replayed))
}

fn watch(args: &Args) -> Result<()> {
    let options = args.judgement.options()?;
    let mut target = args.target.target()?;
    let chatter = target.command.as_mut().map(Chatter::capture).transpose()?;
    let mut knob = args.setting.knob()?;
    let session =
        Session::start(target, &TraceOptions { exact_holds: args.holds, ..args.target.scope.options() })?;

    let mut app = App::live(session.info().clone(), options);
    if let Some(knob) = &knob {
        app = app.with_setting(knob.plan(), knob.setting.original.clone());
    }
    if chatter.is_some() {
        app = app.with_output();
    }
    let pace =
        Pace { warm_up: args.setting.warm_up, keep_warm_up: true, step: args.interval, ..Pace::default() };
    let mut session = Some(session);
    let followed = lockscope_tui::run(&mut app, |link| {
        if let Some(chatter) = chatter {
            let (meter, updates) =
                (knob.as_ref().and_then(|knob| knob.meter.clone()), link.updates().clone());
            chatter.forward(meter, move |lines| updates.send(Update::Output(lines)))?;
        }
        follow(&mut session, &mut knob, link, pace)
    });
    // Before the session goes, as a hook may need the launched command.
    let restored = knob.apply(None);
    let finished = session.map(Session::finish).transpose();
    restored?;
    followed.context(NO_SCREEN)??;
    finished?;
    if app.comparison().is_some_and(|comparison| comparison.summary().rounds() > 0) {
        let text = lockscope_tui::comparison_recap(&app);
        Destination::open("-".as_ref())?.write(text.as_bytes())?;
    }
    Ok(())
}

/// Feeds the screen while the trace lasts, and then leaves it up for study.
fn follow(slot: &mut Option<Session>, knob: &mut Option<Knob>, link: &Link, pace: Pace) -> Result<()> {
    let Some(session) = slot else { return Ok(()) };
    let info = session.info().clone();
    let mut front = Front::Screen(link, &info);
    let mut feed = Feed::new(session, knob, &mut front, pace)?;
    let ended = loop {
        match feed.run(Mode::Original) {
            Stop::Refused(error) => link.updates().send(Update::Refused(format!("{error:#}"))),
            Stop::Ended(ended @ (Ended::TargetExited | Ended::DurationElapsed)) => break ended,
            Stop::Failed(error) => return Err(error),
            _ => return Ok(()),
        }
    };
    // A failure shows again, and counts, on the way out.
    let _ = knob.apply(None);
    let Some(finished) = slot.take().map(Session::finish).transpose()? else { return Ok(()) };
    link.updates().send(Update::Interval(finished.snapshot, None));
    link.updates().send(Update::Ended(match (ended, finished.status) {
        (Ended::DurationElapsed, _) => "its --duration has passed".to_owned(),
        (_, Some(status)) => format!("the command ended with {status}"),
        (_, None) => "the process has exited".to_owned(),
    }));
    front.await_quit();
    Ok(())
}
