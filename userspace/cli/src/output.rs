//! `--format`, `-o FILE` and `--emit FORMAT=FILE`, for every command that reports.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::{OsStringValueParser, TypedValueParser};
use lockscope_analysis::arguments::program_only;
use lockscope_runner::files::{Destination, Inputs};
use lockscope_views::{data, text};
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// On a terminal, a heading comes again after this many rows.
const ROWS_PER_HEADING: usize = 22;

/// The formats of one command. The first is the default.
pub trait Format: ValueEnum + Copy + Send + Sync + 'static {}

impl<F: ValueEnum + Copy + Send + Sync + 'static> Format for F {}

/// The formats of a command that has no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs<F: Format> {
    /// The format; without this, the one that the extension of -o names, or else the first
    #[arg(long, value_enum, ignore_case = true, value_name = "FORMAT")]
    pub format: Option<F>,
    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also write FORMAT to FILE; may be repeated
    #[arg(long, value_name = "FORMAT=FILE", value_parser = OsStringValueParser::new().try_map(parse_emit::<F>))]
    pub emit: Vec<(F, PathBuf)>,
}

fn parse_emit<F: Format>(argument: OsString) -> Result<(F, PathBuf), String> {
    let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=');
    let (Some(name), Some(path @ [_, ..])) = (parts.next(), parts.next()) else {
        return Err("write it like json=report.json".to_owned());
    };
    let format = F::from_str(String::from_utf8_lossy(name).trim(), true).map_err(|_| {
        let values = F::value_variants().iter().filter_map(F::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        format!("the formats are {}", names.join(", "))
    })?;
    Ok((format, OsStr::from_bytes(path).into()))
}

impl<F: Format> OutputArgs<F> {
    fn main_format(&self) -> F {
        let by_extension = || F::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        self.format.or_else(by_extension).unwrap_or(F::value_variants()[0])
    }

    /// Checks that every output can be written, and changes none. Call it before the work starts.
    pub fn open(&self) -> Result<Outputs<F>> {
        let main = (self.main_format(), self.output.as_deref().unwrap_or(Path::new("-")));
        let emitted = self.emit.iter().map(|(format, path)| (*format, path.as_path()));
        let mut outputs: Vec<(F, Destination)> = Vec::new();
        for (format, path) in emitted.chain([main]) {
            let destination = Destination::open(path)?;
            if let Some(other) = outputs.iter().position(|(_, other)| other.is_same(&destination)) {
                // `--emit json=-` alone asks for JSON in place of the default output.
                if destination.is_stdout() && outputs.len() == self.emit.len() && self.format.is_none() {
                    outputs[other..].rotate_left(1);
                    continue;
                }
                bail!("two outputs go to {destination}; give each a file of its own");
            }
            outputs.push((format, destination));
        }
        Ok(Outputs(outputs))
    }
}

/// Outputs that were writable when the command began, the main one last.
pub struct Outputs<F>(Vec<(F, Destination)>);

impl<F: Format> Outputs<F> {
    pub fn formats(&self) -> impl Iterator<Item = F> {
        self.0.iter().map(|(format, _)| *format)
    }

    /// Takes out the output of `--format` and `-o`, for a command that writes it as it goes.
    pub fn take_main(&mut self) -> Option<(F, Destination)> {
        self.0.pop()
    }

    pub fn stdout_format(&self) -> Option<F> {
        self.0.iter().find(|(_, destination)| destination.is_stdout()).map(|(format, _)| *format)
    }

    pub fn goes_to_terminal(&self, wanted: impl Fn(F) -> bool) -> bool {
        self.0.iter().any(|(format, destination)| wanted(*format) && destination.is_terminal())
    }

    /// Refuses outputs that are among `inputs`.
    pub fn spare_all(&self, inputs: &Inputs) -> Result<()> {
        self.0.iter().try_for_each(|(_, output)| inputs.keep_from(output))
    }

    pub fn spare(&self, input: &Path) -> Result<()> {
        self.spare_all(&Inputs::default().files([input]))
    }

    /// For the file of a flag such as `--save`, which may be neither an input nor one of these outputs.
    pub fn admit(&self, file: Option<&Path>, inputs: &Inputs) -> Result<()> {
        let Some(further) = file.map(Destination::open).transpose()? else { return Ok(()) };
        let is_taken = self.0.iter().any(|(_, output)| output.is_same(&further));
        ensure!(!is_taken || further.is_stdout(), "two outputs go to {further}; give each a file of its own");
        inputs.keep_from(&further)
    }

    /// Renders each format whole, then puts it in place. One failure does not cost the other outputs.
    pub fn write(self, mut render: impl FnMut(F, &mut dyn Write) -> Result<()>) -> Result<()> {
        self.write_by_place(|format, _, out| render(format, out))
    }

    /// As `write`, for contents that depend on who can read them.
    pub fn write_by_place(
        self,
        mut render: impl FnMut(F, &mut Destination, &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for (format, mut destination) in self.0 {
            let mut bytes = Vec::new();
            let written =
                render(format, &mut destination, &mut bytes).and_then(|()| destination.write(&bytes));
            outcome = outcome.and(written);
        }
        outcome
    }
}

impl Outputs<TextOrJson> {
    pub fn print(self, result: &(impl Display + serde::Serialize)) -> Result<()> {
        self.write(|format, out| match format {
            TextOrJson::Text => Ok(write!(out, "{result}")?),
            TextOrJson::Json => Ok(data::write_json(result, out)?),
        })
    }
}

/// A table whose rows go out as they come, like vmstat's.
pub struct Rows {
    pub output: Destination,
    heading: String,
    count: usize,
}

impl Rows {
    pub fn new(output: Destination, heading: String) -> Self {
        Self { output, heading, count: 0 }
    }

    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let is_due =
            self.count == 0 || self.count.is_multiple_of(ROWS_PER_HEADING) && self.output.is_terminal();
        let heading = if is_due { self.heading.as_str() } else { "" };
        self.count += 1;
        self.output.append(&[heading.as_bytes(), row].concat())
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arguments {
    Show,
    Hide,
}

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct ArgumentsFlag {
    /// Whether outputs have the arguments of commands, which may hold passwords [default: hide, except that
    /// `stat` and `report` show them on a terminal, and in JSON that only its owner can read]
    #[arg(long, value_enum, value_name = "WHETHER", help_heading = "Output")]
    pub arguments: Option<Arguments>,
}

impl ArgumentsFlag {
    pub fn shows_everywhere(self) -> bool {
        self.arguments == Some(Arguments::Show)
    }

    /// A command as it may stand in a report or a baseline.
    pub fn shown(self, command: &str) -> String {
        if self.shows_everywhere() { command.to_owned() } else { program_only(command) }
    }
}

/// A remark on standard error, which may be closed.
pub fn notice(message: &str) {
    let _ = writeln!(io::stderr(), "lockscope: {}", text::safe(message));
}
