//! Where reports go, and what happens to damaged recordings.

use crate::support::*;
use lockscope_testkit::{succeed, text};
use std::fs;
use std::os::unix::fs::{MetadataExt, lchown, symlink};

const STRANGER: u32 = 4321;

#[test]
fn one_run_writes_several_formats() {
    let directory = tempfile::tempdir().unwrap();
    let flags = "-o a.json --emit csv=b=c --emit FOLDED=/dev/stdout";
    assert_eq!(stdout(report_of(&recording(), flags).current_dir(&directory)), report("--format folded"));
    assert_eq!(fs::read_to_string(directory.path().join("a.json")).unwrap(), report("--format json"));
    assert_eq!(fs::read_to_string(directory.path().join("b=c")).unwrap(), report("--format csv"));
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    assert_eq!(report("--emit json=-"), report("--format json"));
}

#[test]
fn a_failure_leaves_existing_files_alone() {
    let directory = tempfile::tempdir().unwrap();
    let run = |flags: &str, complaint| {
        refused(report_of("in.lsr".as_ref(), flags).current_dir(&directory), 2, complaint)
    };
    fs::write(directory.path().join("old"), "precious").unwrap();
    run("-o old", "cannot read in.lsr");
    fs::write(directory.path().join("in.lsr"), "some text").unwrap();
    run("-o old", "not a lockscope recording");
    run("-o ./in.lsr", "is also the input");
    run("-o old --emit json=./old", "two outputs");
    run("-o old --emit json=none/x", "there is no directory none");
    run("-o .", "names a directory");
    assert_eq!(fs::read_to_string(directory.path().join("old")).unwrap(), "precious");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    refused(&mut report_of(&recording(), "-o /dev/full"), 2, "No space left");
}

#[test]
fn only_links_of_the_user_are_followed() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    fs::write(path("victim"), "precious").unwrap();
    for (link, target) in [("planted", "victim"), ("planted-directory", ".")] {
        symlink(target, path(link)).unwrap();
        lchown(path(link), Some(STRANGER), None).unwrap();
    }
    symlink("planted", path("own-to-planted")).unwrap();
    for output in ["planted", "planted-directory/victim", "own-to-planted"] {
        refused(report_of(&recording(), "-o").arg(path(output)), 2, "symbolic link of another user");
    }
    assert_eq!(fs::read_to_string(path("victim")).unwrap(), "precious");

    symlink("victim", path("own")).unwrap();
    succeed(report_of(&recording(), "-o").arg(path("own")));
    assert!(path("own").is_symlink());
    assert_eq!(fs::read_to_string(path("victim")).unwrap(), report(""));
}

#[test]
fn a_new_file_belongs_to_the_caller_of_sudo() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("new");
    succeed(report_of(&recording(), "-o").arg(&file).env("SUDO_UID", "4321").env("SUDO_GID", "99"));
    let metadata = file.metadata().unwrap();
    assert_eq!((metadata.uid(), metadata.gid()), (STRANGER, 99));
}

#[test]
fn a_closed_pipe_is_quiet_and_costs_no_file() {
    for flags in ["--emit json=kept", "--interval 1s --emit json=kept"] {
        let directory = tempfile::tempdir().unwrap();
        let (_, closed) = std::io::pipe().unwrap();
        let output = succeed(report_of(&recording(), flags).current_dir(&directory).stdout(closed));
        assert_eq!(text(&output.stderr), "");
        assert_eq!(fs::read_to_string(directory.path().join("kept")).unwrap(), report("--format json"));
    }
}

#[test]
fn a_cut_recording_gives_the_rest_and_a_notice() {
    let directory = tempfile::tempdir().unwrap();
    let (file, bytes) = (directory.path().join("cut.lsr"), fs::read(recording()).unwrap());
    fs::write(&file, &bytes[..bytes.len() - 100]).unwrap();
    let output = succeed(report_of("-".as_ref(), "--format json").stdin(fs::File::open(&file).unwrap()));
    assert!(text(&output.stderr).contains("stops after 11.0 s"));
    let document = json(&text(&output.stdout));
    assert_eq!(document["duration_ns"], 11_000_000_000u64);
    assert!(document["blind_spots"].to_string().contains("cut short"));
    fs::write(&file, &bytes[..400]).unwrap();
    refused(&mut report_of(&file, ""), 2, "has no intact snapshot");
}
