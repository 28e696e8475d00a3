//! The flags for a recording.

use crate::replay::ReplayArgs;
use clap::{Arg, ArgMatches, Args, Command, Error, FromArgMatches};

/// [`ReplayArgs`], reading the target's `--debug-dir`, as one command cannot define a flag twice.
pub struct RecordingArgs(pub ReplayArgs);

impl FromArgMatches for RecordingArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        ReplayArgs::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl Args for RecordingArgs {
    fn augment_args(command: Command) -> Command {
        let all = ReplayArgs::augment_args(Command::new("recording"));
        let range = all.get_arguments().filter(|argument| argument.get_long() != Some("debug-dir"));
        // clap waives a requirement that conflicts with something given, so the conflicts are spelled out.
        let for_a_file =
            |argument: &Arg| argument.clone().requires("file").conflicts_with_all(["scope", "command"]);
        command.args(range.map(for_a_file))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
