//! Runs the `sh` blocks of the manual, and the lines that follow a `$`, among stand-ins for the reader's programs.

use crate::pages;
use lockscope_testkit::{build_directory, known_program, repository, succeed, text};
use regex::Regex;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The other pages need a guest or a module, so of their commands only the arguments are checked.
const HOST_PAGES: &str = "README arc arc-metadata ci commands experiments findings gain install investigation jobs \
                          kernel-locks prometheus recordings reports runtimes safety stalls time tuning user-locks";

/// Building, installing and booting have tests of their own.
const NOT_RUN: &str = r"^(sudo )?(make|cargo|apt|tar|scripts/|fuzz/)";

/// Patterns and their replacements. They make a command short, and keep it to what the test has made.
const STAGING: [(&str, &str); 15] = [
    (r"\s+# .*", ""),
    (r"^sudo ", ""),
    (r"/tmp/|~/|/usr/local/bin/", "./"),
    (r"--pid 1234", "--pid $$SERVER"),
    (r"--cgroup \S+", "--cgroup /"),
    (r"--duration \S+", "--duration 500ms"),
    (r"(sleep |--runtime=)\d+", "${1}1"),
    (r"--from \S+ --to \S+", "--from 0s --to 1h"),
    // Longer, so that no stall of the machine leaves a trial without work.
    (r"(allocate \d|twenty 2) [12]00\b", "$1 400"),
    (r"^(lockscope serve .*?)( --listen \S+)?$", "$1 --listen 127.0.0.1:0 --duration 200ms"),
    (r"(lockscope arc run)(( \S+)*?)( --runtime \S+)?$", "$1$2 --runtime 200ms"),
    (r"^lockscope (tune|check)( --runs \d+)?", "brief $1"),
    (r"^lockscope demo.*", "$0 --rounds 1 --step 100ms"),
    (r"^(fio .*) &$", "$1"),
    (r"(\S+\.sock) .*&$", "$0 until [ -S $1 ]; do kill -0 $$!; sleep 0.05; done"),
];

/// A command on one line.
fn commands(page: &str) -> Vec<String> {
    let page = Regex::new(r"\\\n\s*").unwrap().replace_all(page, "");
    let blocks = page.split("```").skip(1).step_by(2);
    let lines = blocks.flat_map(|block| {
        let is_script = block.starts_with("sh\n");
        block.lines().skip(1).filter_map(move |line| line.strip_prefix("$ ").or(is_script.then_some(line)))
    });
    let not_run = Regex::new(NOT_RUN).unwrap();
    lines.filter(|line| !line.is_empty() && !not_run.is_match(line)).map(str::to_owned).collect()
}

fn runs_on_the_host(page: &str) -> bool {
    HOST_PAGES.split_whitespace().any(|name| page.trim_start_matches("docs/") == format!("{name}.md"))
}

fn run(name: &str, script: &str) {
    let directory = tempfile::tempdir().unwrap();
    let mut shell = Command::new("bash");
    shell.arg("-c").arg(format!("source \"$REPOSITORY/tests/manual/stage.sh\"\nset -x\n{script}"));
    shell.current_dir(&directory).env("BUILD", build_directory()).env("REPOSITORY", repository());
    let (started, output) = (std::time::Instant::now(), shell.output().unwrap());
    assert!(output.status.success(), "{name}:\n{}", text(&output.stderr));
    println!("{name}: {:.1?}", started.elapsed());
}

#[test]
fn the_commands_of_the_host_pages_run() {
    for (group, name) in
        [("hostile", "churn"), ("trials", "allocate"), ("trials", "twenty"), ("trials", "server")]
    {
        known_program(group, name);
    }
    let staging = STAGING.map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement));
    let stage = |line: String| {
        staging.iter().fold(line, |line, (pattern, by)| pattern.replace_all(&line, *by).into_owned())
    };
    let pages = pages().into_iter().filter(|(name, _)| runs_on_the_host(name));
    let scripts: Vec<(_, Vec<_>)> =
        pages.map(|(name, page)| (name, commands(&page).into_iter().map(stage).collect())).collect();
    let count: usize = scripts.iter().map(|(_, lines)| lines.len()).sum();
    assert!(count >= 40, "only {count} commands were found");

    // Two pages at a time, since no figure is judged.
    let taken = AtomicUsize::new(0);
    let work = || {
        while let Some((name, lines)) = scripts.get(taken.fetch_add(1, Ordering::Relaxed)) {
            run(name, &lines.join("\n"));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
}

#[test]
fn the_commands_of_the_other_pages_have_valid_arguments() {
    let arguments = Regex::new(r"^(?:sudo )?lockscope (.*?)( -- .*| [|>&].*)?$").unwrap();
    for (_, page) in pages().into_iter().filter(|(name, _)| !runs_on_the_host(name)) {
        for line in commands(&page) {
            let Some(found) = arguments.captures(&line) else { continue };
            // Help comes only after all before it has been understood.
            succeed(lockscope_testkit::lockscope().args(shlex::split(&found[1]).unwrap()).arg("--help"));
        }
    }
}
