//! The live setting that `top` steps: a file, or a hook.

use super::chatter::Meter;
use super::command::shell_command;
use super::fallback::Fallback;
use super::feed::Subject;
use super::process::{self, Capture, Limits};
use super::setting::SettingFile;
use anyhow::{Context, Result, bail, ensure};
use lockscope_analysis::trials::Parameter;
use lockscope_analysis::trials::live::{Plan, Variant, Work};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

const HOOK_TIME: Duration = Duration::from_secs(30);

enum Way {
    File(SettingFile),
    /// The fallback is present while the value is changed.
    Hook(String, Option<Fallback>),
}

/// It changes nothing until a variant is applied. The original value comes back also after a panic.
pub struct Knob {
    parameter: Parameter,
    way: Way,
    pub original: String,
    pub meter: Option<Meter>,
}

impl Knob {
    pub fn file(parameter: Parameter, path: &Path) -> Result<Self> {
        ensure!(!path.exists() || path.is_file(), "{} is no regular file; use --apply", path.display());
        let file = SettingFile::open(path)?;
        Ok(Self { parameter, original: file.original().trim().to_owned(), way: Way::File(file), meter: None })
    }

    pub fn hook(parameter: Parameter, script: String, original: String) -> Self {
        Self { parameter, way: Way::Hook(script, None), original, meter: None }
    }

    /// The original value is the baseline, if it is among those compared.
    pub fn plan(&self) -> Plan {
        let Parameter { name: knob, values } = self.parameter.clone();
        let baseline = values.iter().position(|value| *value == self.original).unwrap_or(0);
        let variants = values.into_iter().map(|label| Variant { label, baseline }).collect();
        Plan { knob, variants, has_throughput: self.meter.is_some(), ..Plan::default() }
    }

    fn set(&mut self, variant: usize) -> Result<()> {
        let (name, value) = (&self.parameter.name, &self.parameter.values[variant]);
        let set = match &mut self.way {
            Way::File(file) => file.write(value),
            Way::Hook(script, fallback) => {
                fallback
                    .get_or_insert_with(|| Fallback::arm(&hook(script, name, &self.original), Stdio::null()));
                run(hook(script, name, value))
            }
        };
        set.with_context(|| format!("cannot set {name} to {value}"))
    }

    fn restore(&mut self) -> Result<()> {
        let (name, original) = (&self.parameter.name, &self.original);
        match &mut self.way {
            Way::File(file) => file.restore(),
            Way::Hook(_, None) => Ok(()),
            Way::Hook(script, fallback) => run(hook(script, name, original))
                .map(|()| *fallback = None)
                .with_context(|| format!("cannot put {name} back to {original}; do that by hand")),
        }
    }
}

impl Drop for Knob {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.restore();
        }
    }
}

/// Without a knob, `top` only watches.
impl Subject for Option<Knob> {
    fn variants(&self) -> usize {
        self.as_ref().map_or(0, |knob| knob.parameter.values.len())
    }

    fn apply(&mut self, variant: Option<usize>) -> Result<()> {
        match (self, variant) {
            (Some(knob), Some(variant)) => knob.set(variant),
            (Some(knob), None) => knob.restore(),
            (None, _) => Ok(()),
        }
    }

    fn work(&mut self) -> Result<Work> {
        let meter = self.as_ref().and_then(|knob| knob.meter.as_ref());
        Ok(Work { ops_per_s: meter.map_or(Ok(None), Meter::take)?, ..Work::default() })
    }
}

fn hook(script: &str, name: &str, value: &str) -> Command {
    shell_command(script, &[(name.to_owned(), value.to_owned())].into())
}

/// It heeds no Ctrl-C, which would cut a restore short.
fn run(mut hook: Command) -> Result<()> {
    let capture = Capture::attach(&mut hook)?;
    let limits = Limits { timeout: Some(HOOK_TIME), ..Limits::default() };
    let ran = limits.run(&mut hook).context("cannot run --apply")?;
    let failure = match ran.status.filter(|_| ran.cut.is_none()) {
        Some(status) if status.success() => return Ok(()),
        Some(status) => format!("--apply ended with {status}"),
        None => {
            process::end_group(ran.group);
            format!("--apply ran for more than {} s", HOOK_TIME.as_secs())
        }
    };
    match process::quote(&capture.streams()?).trim() {
        "" => bail!(failure),
        said => bail!("{failure}; it said: {said}"),
    }
}
