//! Under sudo, commands run as the caller, files are theirs, and no link of another user is followed.

use crate::failures::assert_fails;
use crate::stranger::{GID, Home, UID};
use lockscope_testkit::{KillOnDrop, succeed, text, wait_until};
use std::fs;
use std::os::unix::fs::{lchown, symlink};
use std::process::Stdio;

const ONCE: &str = "--runs 1 --warmup 0";

#[test]
fn a_launched_command_runs_as_the_caller_unless_asked_otherwise() {
    let home = Home::new();
    let who = "sh -c 'echo $(id -u) $(id -g) $(id -G) $USER $HOME $(grep CapPrm /proc/self/status)'";
    for command in ["stat -o /dev/null", "record -o /dev/null", "serve --listen 127.0.0.1:0"] {
        let output = succeed(&mut home.sudo(&format!("{command} -- {who}")));
        let expected = format!("{UID} {GID} {GID} daemon /usr/sbin CapPrm: 0000000000000000\n");
        assert_eq!(text(&output.stdout), expected);
        assert!(text(&output.stderr).contains("runs as daemon; --as-root"));
    }
    assert_eq!(text(&succeed(&mut home.sudo("stat -o /dev/null --as-root -- id -u")).stdout), "0\n");
}

#[test]
fn the_callers_command_is_traced_in_full() {
    let home = Home::new();
    let traced = lockscope_testkit::Traced::of(&mut home.sudo("stat --format json -- ./churn linger 50"));
    assert_eq!(traced.lock("gate")["wait"]["count"], 50);
}

#[test]
fn trials_run_as_the_caller_and_hooks_as_root() {
    let home = Home::new();
    let hooks = "--setup 'id -u > setup' --cleanup 'id -u > cleanup' --metric 'rate (\\d+)'";
    let load = "'id -u >> trials; echo rate 5 > /dev/stdout'";
    succeed(&mut home.sudo(&format!("tune {ONCE} {hooks} --param n=1 -- sh -c {load} {{n}}")));
    succeed(
        &mut home
            .sudo(&format!("check --runs 2 --warmup 0 --no-trace {hooks} --baseline {load} --save base")),
    );
    assert!(home.read("trials").lines().all(|uid| uid == UID.to_string()), "{}", home.read("trials"));
    assert_eq!([home.read("setup"), home.read("cleanup")], ["0\n", "0\n"]);

    succeed(
        &mut home.sudo(&format!("tune {ONCE} --as-root --no-trace --param n=1 -- sh -c 'id -u > {{n}}'")),
    );
    assert_eq!(home.read("1"), "0\n");
}

/// Every way in which a command writes a file, here to `out/file`.
const WRITERS: [(&str, i32); 9] = [
    ("stat -o out/file -- true", 125),
    ("stat -o /dev/null --emit html=out/file -- true", 125),
    ("record -o out/file -- true", 125),
    ("doctor -o out/file", 2),
    ("tune --runs 1 --no-trace --param n=1 --as-root --save out/file -- true {n}", 2),
    ("tune --runs 1 --no-trace --param n=1 --as-root -o out/file -- true {n}", 2),
    ("check --runs 2 --no-trace --as-root --baseline true --save out/file", 2),
    ("arc run --runtime 50ms -o out/file", 2),
    ("arc run --runtime 50ms --arcstats out/file", 2),
];

#[test]
fn every_file_belongs_to_the_caller() {
    let home = Home::new();
    succeed(&mut home.sudo("generate man out"));
    assert_eq!([home.owner_and_mode("out").0, home.owner_and_mode("out/lockscope-stat.1").0], [UID; 2]);
    for (line, _) in WRITERS {
        succeed(&mut home.sudo(line));
        assert_eq!(home.owner_and_mode("out/file").0, UID, "{line}");
        fs::remove_file(home.path("out/file")).unwrap();
    }
    home.sudo("check --runs 2 --baseline true --candidate true --keep-recordings runs").output().unwrap();
    assert_eq!([home.owner_and_mode("runs").0, home.owner_and_mode("runs/baseline-1.lsr").0], [UID; 2]);
    // The journals of those sweeps went here.
    assert_eq!([home.owner_and_mode(".local").0, home.owner_and_mode(".local/state/lockscope").0], [UID; 2]);

    let _server = KillOnDrop(home.sudo("arc serve --socket out/file").stderr(Stdio::null()).spawn().unwrap());
    wait_until("the caller's socket", || {
        home.path("out/file").exists() && home.owner_and_mode("out/file").0 == UID
    });
}

#[test]
fn no_planted_link_is_followed() {
    let home = Home::new();
    fs::create_dir(home.path("private")).unwrap();
    fs::write(home.path("private/file"), "precious").unwrap();
    let plant = |link: &str, target: &str| {
        symlink(home.path(target), home.path(link)).unwrap();
        lchown(home.path(link), Some(4321), None).unwrap();
    };
    let others = [
        ("tune --no-trace --as-root --param n=1 --write n=out/file -- true", 2),
        ("arc serve --socket out/file", 2),
    ];
    let all_refuse = || {
        for (line, status) in WRITERS.into_iter().chain(others) {
            let output = home.sudo(line).output().unwrap();
            let said = text(&output.stderr);
            assert!(
                output.status.code() == Some(status) && said.contains("link of another user"),
                "{line}: {said}"
            );
        }
        assert_fails(&mut home.sudo("generate man out"), 2, &["link of another user"]);
    };
    plant("out", "private");
    all_refuse();
    fs::remove_file(home.path("out")).unwrap();
    fs::create_dir(home.path("out")).unwrap();
    plant("out/file", "private/file");
    plant("out/lockscope.1", "private/file");
    all_refuse();

    plant(".local", "private");
    let sweep = succeed(&mut home.sudo(&format!("tune {ONCE} --no-trace --param n=1 -- true {{n}}")));
    assert!(text(&sweep.stderr).contains("link of another user"));
    assert_eq!(fs::read_dir(home.path("private")).unwrap().count(), 1);
    assert_eq!(home.read("private/file"), "precious");
}
