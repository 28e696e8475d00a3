//! Checks a target before anything is loaded, and puts it in the terms of the probes and of a report.

use crate::machine::status_of;
use crate::{Error, Scope, Target};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const SEARCHED_WORDS: usize = 64;

fn check_process(pid: u32) -> Result<(), Error> {
    let process = status_of(pid).ok_or(Error::NoSuchProcess(pid))?.tgid as u32;
    if process == pid { Ok(()) } else { Err(Error::NotAProcess { tid: pid, pid: process }) }
}

/// A cgroup's id is its inode. The path may be a folder, or relative to the root of the hierarchy.
fn cgroup_id(path: &Path) -> Result<u64, Error> {
    let relative = path.strip_prefix("/").unwrap_or(path);
    let below_roots = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(|root| Path::new(root).join(relative));
    let mut folders = [path.to_owned()].into_iter().chain(below_roots);
    let id = folders.find_map(|folder| {
        let is_cgroup = statfs(&folder).ok()?.filesystem_type() == CGROUP2_SUPER_MAGIC;
        Some(fs::metadata(folder).ok().filter(|metadata| is_cgroup && metadata.is_dir())?.ino())
    });
    id.ok_or_else(|| Error::NoSuchCgroup(path.to_owned()))
}

pub(crate) fn probe_scope(scope: &Scope) -> Result<lockscope_probe::Scope, Error> {
    use lockscope_probe::Scope as Probed;
    Ok(match scope {
        Scope::Command => Probed::Launched { launcher_tid: nix::unistd::gettid().as_raw() as u32 },
        Scope::Pid(pid) => check_process(*pid).map(|()| Probed::Pid(*pid))?,
        Scope::Cgroup(path) => Probed::Cgroup { id: cgroup_id(path)? },
        Scope::All => Probed::All,
    })
}

/// The file that the command will run, then those that its arguments name, as in `sh -c` and `taskset`.
pub(crate) fn programs(command: &Command) -> Result<Vec<PathBuf>, Error> {
    let program = Path::new(command.get_program());
    let own =
        find_program(command, program).ok_or_else(|| Error::NoSuchCommand(program.display().to_string()))?;
    let arguments = command.get_args().filter_map(OsStr::to_str);
    let words = arguments.flat_map(|argument| shlex::Shlex::new(argument).chain([argument.to_owned()]));
    let named = words.take(SEARCHED_WORDS).filter_map(|word| find_program(command, Path::new(&word)));
    let executable = named.filter(|file| fs::metadata(file).is_ok_and(|file| file.mode() & 0o111 != 0));
    Ok([own].into_iter().chain(executable).collect())
}

pub(crate) fn find_program(command: &Command, program: &Path) -> Option<PathBuf> {
    let directory = command.get_current_dir().unwrap_or(Path::new("."));
    if program.as_os_str().as_encoded_bytes().contains(&b'/') {
        Some(directory.join(program)).filter(|file| file.exists())
    } else {
        let own = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH"));
        let search = own.map(OsStr::to_owned).or_else(|| std::env::var_os("PATH"));
        let search = search.unwrap_or_else(|| "/bin:/usr/bin".into());
        std::env::split_paths(&search)
            .map(|folder| directory.join(folder).join(program))
            .find(|file| file.is_file())
    }
}

/// The target in words, and as arguments to lockscope.
pub(crate) fn describe(target: &Target) -> (String, Vec<String>) {
    let words = target
        .command
        .iter()
        .flat_map(|command| [command.get_program()].into_iter().chain(command.get_args()));
    let words: Vec<String> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    let (text, mut arguments) = match &target.scope {
        Scope::Command => (shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(), vec![]),
        Scope::Pid(pid) => (format!("pid {pid}"), vec!["--pid".into(), pid.to_string()]),
        Scope::Cgroup(path) => {
            (format!("cgroup {}", path.display()), vec!["--cgroup".into(), path.display().to_string()])
        }
        Scope::All => ("all".into(), vec!["-a".into()]),
    };
    if !words.is_empty() {
        arguments.push("--".into());
        arguments.extend(words);
    }
    (text, arguments)
}
