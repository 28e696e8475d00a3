//! The target never crashes, stops or changes its result, and an awkward moment or file spoils no trace.

use crate::*;
use lockscope_symbols::GoProgram;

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
