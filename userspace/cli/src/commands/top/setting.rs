//! The live setting that `top` steps: a file, or a hook.

use super::chatter::Meter;
use crate::live::{Subject, with_complaints};
use crate::time::parse_duration;
use anyhow::{Context, Result, anyhow, bail, ensure};
use lockscope_analysis::trials::Parameter;
use lockscope_runner::trials::{Fallback, Pattern, SettingFile, shell_command};
use lockscope_tui::comparison::{Plan, Variant, Work};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const MOST_VALUES: usize = 64;
const HOOK_TIME: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Live setting")]
pub struct SettingArgs {
    /// A setting to step from the keyboard and to compare: a list, or a range such as 1..64:x2
    #[arg(long, value_name = "NAME=V1,V2,…", requires = "way")]
    param: Option<Parameter>,
    /// Write each value to this file, and put its contents back at the end
    #[arg(long, value_name = "NAME=PATH", group = "way", requires = "param")]
    write: Option<PathBuf>,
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
    pub warm_up: Duration,
}

enum Way {
    File(SettingFile, PathBuf),
    Hook(String),
}

struct Knob {
    parameter: Parameter,
    way: Way,
    original: String,
    changed: bool,
    /// For a hook. A file has its own.
    fallback: Option<Fallback>,
}

/// Dropping it restores the value, also in a panic.
pub struct Setting {
    knob: Option<Knob>,
    pub meter: Option<Meter>,
}

impl Setting {
    /// Changes nothing yet.
    pub fn open(args: &SettingArgs) -> Result<Self> {
        let knob = args.param.clone().map(|parameter| Knob::open(parameter, args)).transpose()?;
        Ok(Self { knob, meter: args.metric.clone().map(Meter::new) })
    }

    pub fn variants(&self) -> usize {
        self.knob.as_ref().map_or(0, |knob| knob.parameter.values.len())
    }

    /// What to compare, and the value in effect. That value is the baseline if it is among those compared.
    pub fn plan(&self) -> Option<(Plan, String)> {
        let Knob { parameter: Parameter { name, values }, original, .. } = self.knob.as_ref()?;
        let baseline = values.iter().position(|value| value == original).unwrap_or(0);
        let variants = values.iter().map(|value| Variant { label: value.clone(), baseline }).collect();
        let plan =
            Plan { knob: name.clone(), variants, has_throughput: self.meter.is_some(), ..Plan::default() };
        Some((plan, original.clone()))
    }

    pub fn restore(&mut self) -> Result<()> {
        let Some(knob) = self.knob.as_mut().filter(|knob| knob.changed) else { return Ok(()) };
        let restored = match &mut knob.way {
            Way::File(file, _) => file.restore().map_err(Into::into),
            Way::Hook(script) => run_hook(script, &knob.parameter.name, &knob.original),
        };
        restored.with_context(|| {
            format!("cannot put {} back to {}; do that by hand", knob.parameter.name, knob.original)
        })?;
        (knob.changed, knob.fallback) = (false, None);
        Ok(())
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.restore();
        }
    }
}

impl Knob {
    fn open(parameter: Parameter, args: &SettingArgs) -> Result<Self> {
        let (name, count) = (&parameter.name, parameter.values.len());
        ensure!(count <= MOST_VALUES, "{name} has {count} values; give at most {MOST_VALUES}, or use `tune`");
        let (way, original) = match (&args.write, &args.apply, &args.original) {
            (Some(write), ..) => {
                let named = write.to_str().and_then(|text| text.strip_prefix(name)?.strip_prefix('='));
                let path = Path::new(named.with_context(|| format!("write --write like {name}=/sys/…"))?);
                ensure!(
                    !path.exists() || path.is_file(),
                    "{} is no regular file; use --apply",
                    path.display()
                );
                let file = SettingFile::open(path);
                let file = file.with_context(|| {
                    format!("cannot read {}, so it could not be restored", path.display())
                })?;
                let original = file.original().trim().to_owned();
                (Way::File(file, path.to_owned()), original)
            }
            (_, Some(script), Some(original)) => (Way::Hook(script.clone()), original.clone()),
            _ => bail!("--param needs --write, or --apply and --original"),
        };
        Ok(Self { parameter, way, original, changed: false, fallback: None })
    }
}

impl Subject for Setting {
    fn apply(&mut self, variant: Option<usize>) -> Result<()> {
        let (Some(knob), Some(variant)) = (&mut self.knob, variant) else { return self.restore() };
        let (name, value) = (&knob.parameter.name, &knob.parameter.values[variant]);
        knob.changed = true;
        let applied = match &mut knob.way {
            Way::File(file, path) => file.write(value).with_context(|| path.display().to_string()),
            Way::Hook(script) => {
                let undo = hook(script, name, &knob.original);
                knob.fallback.get_or_insert_with(|| Fallback::arm(&undo, Stdio::null()));
                run_hook(script, name, value)
            }
        };
        applied.with_context(|| format!("cannot set {name} to {value}"))
    }

    fn work(&mut self) -> Result<Work> {
        Ok(Work { ops_per_s: self.meter.as_ref().map_or(Ok(None), Meter::take)?, ..Work::default() })
    }
}

fn hook(script: &str, name: &str, value: &str) -> Command {
    shell_command(script, &[(name.to_owned(), value.to_owned())].into())
}

/// In a process group of its own, so that a Ctrl-C cannot cut a restore short.
fn run_hook(script: &str, name: &str, value: &str) -> Result<()> {
    let output = tempfile::tempfile().context("cannot create a temporary file; set TMPDIR")?;
    let mut command = hook(script, name, value);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).process_group(0);
    let (mut hook, began) = (command.spawn().context("cannot run --apply")?, Instant::now());
    let failure = loop {
        match hook.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => break anyhow!("--apply ended with {status}"),
            None if began.elapsed() < HOOK_TIME => std::thread::sleep(Duration::from_millis(5)),
            None => {
                let _ = killpg(Pid::from_raw(hook.id() as i32), Signal::SIGKILL);
                hook.wait()?;
                break anyhow!("--apply ran for more than {} s", HOOK_TIME.as_secs());
            }
        }
    };
    Err(with_complaints(failure, &output))
}
