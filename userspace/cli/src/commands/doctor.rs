//! `lockscope doctor`.

use crate::exit;
use crate::output::{OutputArgs, TextOrJson};
use lockscope_runner::{Capability, capabilities};
use lockscope_views::text::{safe, wrap};
use std::fmt;
use std::process::ExitCode;

const SCHEMA_VERSION: u32 = 1;
const NAME_WIDTH: usize = 24;
const TEXT_WIDTH: usize = 90;

/// Show what this machine allows, and the fix for what it does not
///
/// The exit status is 0 if anything can be traced, and 2 if not.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs<TextOrJson>,
}

#[derive(serde::Serialize)]
struct Diagnosis {
    schema: u32,
    can_trace: bool,
    capabilities: Vec<Capability>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let outputs = args.output.open()?;
    let capabilities = capabilities();
    let can_trace = capabilities.iter().all(|capability| capability.present || !capability.required);
    let diagnosis = Diagnosis { schema: SCHEMA_VERSION, can_trace, capabilities };
    outputs.print(&diagnosis)?;
    Ok(if can_trace { ExitCode::SUCCESS } else { ExitCode::from(exit::FAILED) })
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for capability in &self.capabilities {
            writeln!(
                out,
                "{:NAME_WIDTH$}{}",
                capability.name,
                if capability.present { "yes" } else { "NO" }
            )?;
            let lost = format!("{}.", capability.lost_without);
            let notes =
                [("why", capability.reason.as_deref()), ("lost", Some(&lost)), ("fix", Some(capability.fix))];
            for (label, text) in notes.into_iter().filter(|_| !capability.present) {
                let lines =
                    text.into_iter().flat_map(str::lines).flat_map(|line| wrap(&safe(line), TEXT_WIDTH));
                for (index, line) in lines.enumerate() {
                    writeln!(out, "    {:6}{line}", if index == 0 { label } else { "" })?;
                }
            }
        }
        writeln!(out, "\nlockscope {} trace on this machine.", if self.can_trace { "can" } else { "cannot" })
    }
}
