//! The target never crashes, stops or changes its result, and an awkward moment or file spoils no trace.

use crate::*;
use lockscope_symbols::{GoProgram, Memory, ProcessMemory};
use lockscope_testkit::succeed;

#[test]
fn a_hundred_attachments_leave_growing_stacks_and_a_busy_jvm_right() {
    let options = ["-Xmx32m", "-XX:CompileThresholdScaling=0.05"];
    let mut programs = [go("shop-stripped-pie", "growing"), java("/usr/bin/java", &options, "churning")]
        .map(|mut it| Running::start(&mut it));
    programs.iter_mut().for_each(Running::prompt);
    let mut sightings = [0, 0];
    for _ in 0..100 {
        // Both are children of this process.
        let traced = stat(std::process::id(), || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            String::new()
        });
        assert!(!codes(&traced).contains(&"unknown-runtime"), "{}", traced.report["blind_spots"]);
        for (seen, name) in sightings.iter_mut().zip(["sync.Mutex@main.descend", "com.shop.Cart"]) {
            *seen += u32::from(column(&traced.report["locks"], "name").contains(&name));
        }
    }
    println!("{sightings:?}");
    assert!(sightings.iter().all(|&seen| seen >= 20), "too few traces saw a wait: {sightings:?}");
    for mut program in programs {
        let truth: Value = serde_json::from_str(&program.play()).unwrap();
        assert!(truth["wrong"] == 0 && number(&truth["rounds"]) >= 20.0, "{truth}");
        program.finish();
    }
}

/// Whether the process has the very bytes of its program wherever it cannot write.
fn runs_unchanged(pid: u32, program: &Path) -> bool {
    let (bytes, memory) = (std::fs::read(program).unwrap(), ProcessMemory::of(pid));
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps.lines().filter(|line| line.ends_with(program.to_str().unwrap())).take(2);
    first
        .map(|line| {
            let fields: Vec<_> =
                line.split([' ', '-']).filter_map(|it| u64::from_str_radix(it, 16).ok()).collect();
            let (start, length, offset) = (fields[0], (fields[1] - fields[0]) as usize, fields[2] as usize);
            memory.up_to(start, length) == bytes[offset..][..length]
        })
        .eq([true, true])
}

#[test]
fn a_program_that_is_overwritten_in_place_gets_none_of_the_old_ones_breakpoints() {
    let probed = [
        (known_program("runtimes", "shop"), "ledger", "sync.Mutex@main.Store"),
        (known_program("header", "timed_locks"), "mutex 4 5000000 100000 25", "ledger"),
    ];
    for (old, arguments, lock) in probed {
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("server");
        succeed(Command::new("cp").arg(old).arg(&program));
        let traced = stat(std::process::id(), || {
            succeed(Command::new("sh").arg("-c").arg(format!("echo | \"$0\" {arguments}")).arg(&program));
            succeed(Command::new("cp").arg(DEBIANS_PYTHON).arg(&program));
            let new = Running::start(Command::new(&program).args(["-uc", "print('ready'); input()"]));
            assert!(runs_unchanged(new.pid(), &program), "{lock}");
            String::new()
        });
        assert_ne!(traced.lock(lock)["wait_source"], "scheduler");
    }
}

#[test]
fn attaching_amid_a_storm_leaves_no_goroutine_waiting_for_ever() {
    let mut program = Running::start(&mut go("shop", "storm"));
    (0..2).for_each(|_| program.prompt());
    let traced = stat(program.pid(), || program.line() + &program.line() + &program.play());
    assert_eq!(traced.lock("sync.Mutex@main.load")["wait"]["unfinished"], 0);
}

/// Each try spoils another stretch of the file, and reads all that a trace would.
#[test]
fn a_damaged_go_program_is_refused_or_read_without_a_panic() {
    const TRIES: usize = 300;
    let bytes = std::fs::read(known_program("runtimes", "shop-stripped-pie")).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let (path, stretch, mut refused) = (directory.path().join("shop"), bytes.len() / TRIES, 0);
    for (number, start) in (stretch..bytes.len() - stretch).step_by(stretch).enumerate() {
        let mut damaged = bytes.clone();
        damaged[start..][..stretch].iter_mut().step_by(1 + number % 7).for_each(|byte| *byte = 0xff);
        std::fs::write(&path, damaged).unwrap();
        match GoProgram::open(&path, "shop") {
            Some(Ok(program)) => {
                (program.lock.start..).step_by(4099).take(100).for_each(|pc| _ = program.frames(pc))
            }
            _ => refused += 1,
        }
    }
    assert!((1..TRIES / 2).contains(&refused), "{refused}");
}
