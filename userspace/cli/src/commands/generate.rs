//! `lockscope generate`: the files that a package installs beside the binary.

use anyhow::Result;
use lockscope_runner::files::Destination;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Write shell completions or man pages
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Print the completion script for a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// Where to put them; it is created if need be
        directory: PathBuf,
    },
}

pub fn run(args: Args, mut cli: clap::Command) -> Result<ExitCode> {
    match args.what {
        What::Completions { shell } => {
            // The generator panics on a failed write, so it never sees the pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli, "lockscope", &mut script);
            std::io::stdout().write_all(&script)?;
        }
        What::Man { directory } => {
            cli = cli.disable_help_subcommand(true);
            cli.build();
            write_man_pages(&cli, &directory)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn write_man_pages(command: &clap::Command, directory: &Path) -> Result<()> {
    let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
    page.render(&mut text)?;
    Destination::open_creating(&directory.join(page.get_filename()))?.write(&text)?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| write_man_pages(command, directory))
}
