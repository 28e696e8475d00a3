//! The target never crashes, stops or changes its result.

use crate::*;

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
