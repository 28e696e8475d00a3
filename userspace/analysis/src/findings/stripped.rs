//! Says once which files have no symbols, and how to get them.

use super::command;
use super::diagnosis::{Diagnosis, Kind};
use super::run::Run;
use itertools::Itertools;
use lockscope_model::places::{file_name, is_packaged};
use lockscope_model::report::Lock;

/// By the `ID` in a distribution's os-release. The last passes a request on to the others.
const DEBUGINFOD: [(&str, &str); 7] = [
    ("debian", "debian.net"),
    ("ubuntu", "ubuntu.com"),
    ("fedora", "fedoraproject.org"),
    ("centos", "centos.org"),
    ("arch", "archlinux.org"),
    ("opensuse", "opensuse.org"),
    ("", "elfutils.org"),
];

/// Those that leave the lock, its chief caller or its chief holder without a name.
fn nameless_files(lock: &Lock) -> impl Iterator<Item = &str> {
    let holder = lock.holders.first().and_then(|holder| holder.stacks.first()).map(|top| &top.stack);
    let frames = lock.chief_stack().into_iter().chain(holder).filter_map(|stack| stack.caller());
    let modules =
        frames.filter(|frame| !frame.kernel && !frame.has_name()).filter_map(|frame| frame.module());
    let own = lock.file.as_deref().filter(|_| lock.is_nameless());
    own.into_iter().chain(modules.map(|module| &*module.path))
}

pub(super) fn notice<'a>(
    run: &Run,
    locks: impl Iterator<Item = &'a Lock>,
    recording: Option<&str>,
) -> Option<Diagnosis> {
    let files: Vec<&str> = locks.flat_map(nameless_files).unique().collect();
    let names = files.iter().map(|path| file_name(path)).join(", ");
    let text = match files.len() {
        0 => return None,
        1 => format!("{names} is stripped, so its locks and functions are offsets."),
        _ => format!("{names} are stripped, so their locks and functions are offsets."),
    };
    let diagnosis = Diagnosis::new(Kind::NoSymbols, 0, text);
    if !files.iter().any(|path| is_packaged(path)) {
        return Some(diagnosis.remedy(
            "Give --debug-dir the same build with its symbols, or its debug file. That also names a recording afterwards.",
        ));
    }
    let distribution = run.info.settings.get("distribution").map_or("", String::as_str);
    let is_ours = |id: &str| id.is_empty() || distribution.split('-').next() == Some(id);
    let url = format!("https://debuginfod.{}", DEBUGINFOD.iter().find(|(id, _)| is_ours(id))?.1);
    let flags = ["--debuginfod", &url];
    let (remedy, command) = match recording {
        Some(file) => ("and names this recording", command::report(file, &flags)),
        None => (
            "and traces again; `lockscope report` takes the same flag for a recording",
            command::stat(run.info, &flags),
        ),
    };
    Some(
        diagnosis
            .remedy(format!("This command fetches the distribution's symbols, {remedy}."))
            .command(command),
    )
}
