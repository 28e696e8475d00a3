//! `lockscope generate`: the files that a package installs beside the binary.

use anyhow::{Context, Result};
use clap::CommandFactory;
use std::io::Write;
use std::path::PathBuf;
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

pub fn run(args: Args) -> Result<ExitCode> {
    let mut cli = crate::Cli::command();
    match args.what {
        What::Completions { shell } => {
            // The generator panics on a failed write, so it never sees the pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli, "lockscope", &mut script);
            std::io::stdout().write_all(&script)?;
        }
        What::Man { directory } => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(cli, &directory))
            .with_context(|| format!("cannot write man pages to {}", directory.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}
