//! Files that are deleted, damaged, split or unusual.

use super::*;
use crate::elf::Elf;
use crate::unwind::{UnwindTables, scan};
use lockscope_testkit::succeed;

const WAITERS: usize = 17;

/// Copied by another process, so that no thread of ours forks with the file open for writing.
fn copy(name: &str, to: &Path) {
    succeed(Command::new("cp").arg(program(name)).arg(to));
}

/// Runs a program to its end, with only `refresh` called while it lives.
fn outlive(path: &Path, symbolizer: &mut Symbolizer) -> Sleeper {
    let parked = Parked::start(path);
    let sleeper = parked.sleepers(WAITERS).remove("on_mutex").unwrap();
    assert!(!symbolizer.refresh(SPACE, parked.0.id()).unwrap());
    sleeper
}

#[track_caller]
fn assert_fully_named(seen: &Seen) {
    let caller = seen.stack.caller().unwrap();
    assert_eq!((&*seen.lock.identity.name, &*caller.function), ("plain_lock", "on_mutex"));
    let source =
        std::fs::read_to_string(lockscope_testkit::repository().join("workloads/known/user/kinds.c"));
    assert!(caller.file.as_ref().unwrap().ends_with("kinds.c"));
    assert!(source.unwrap().lines().nth(caller.line.unwrap() as usize - 1).unwrap().contains("&plain_lock"));
}

#[test]
fn names_survive_exit_and_deletion() {
    let (directory, mut symbolizer) = (tempfile::tempdir().unwrap(), bare_symbolizer(&[]));
    let path = directory.path().join("a name with spaces");
    copy("kinds", &path);
    let sleeper = outlive(&path, &mut symbolizer);
    std::fs::remove_file(path).unwrap();
    assert!(symbolizer.refresh(SPACE, u32::MAX).is_err());
    symbolizer.inherit(SpaceId(2), SPACE);
    assert_fully_named(&sleeper.look(&mut symbolizer));

    let mapped = || std::fs::read_to_string("/proc/self/maps").unwrap().contains("a name with spaces");
    symbolizer.forget(SPACE);
    assert!(mapped() && symbolizer.knows(SpaceId(2)));
    symbolizer.forget(SpaceId(2));
    assert!(!mapped());
}

#[test]
fn a_file_that_is_truncated_or_overwritten_gives_no_wrong_names() {
    for replacement in [Vec::new(), std::fs::read(program("kinds-lld")).unwrap()] {
        let (directory, mut symbolizer) = (tempfile::tempdir().unwrap(), bare_symbolizer(&[]));
        let path = directory.path().join("server");
        copy("kinds", &path);
        let sleeper = outlive(&path, &mut symbolizer);
        std::fs::write(path, replacement).unwrap();
        // The copy of a small file would still give the right names, until others take its place.
        (0..32).for_each(|_| _ = crate::elf::Elf::open(&program("kinds")));
        let seen = sleeper.look(&mut symbolizer);
        assert!(
            seen.lock.identity.name.starts_with("server+0x")
                && seen.stack.caller_name().starts_with("server+0x")
        );
    }
}

#[test]
fn split_debug_files_are_found_by_link_and_by_directory() {
    let (home, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (path, debug) = (home.path().join("server"), home.path().join("server.debug"));
    let objcopy = |flags: &[&str], to: &Path| {
        succeed(Command::new("objcopy").current_dir(home.path()).args(flags).arg(program("kinds")).arg(to));
    };
    objcopy(&["--only-keep-debug", "--compress-debug-sections"], &debug);
    objcopy(&["--strip-all", "--add-gnu-debuglink=server.debug"], &path);
    let look = |mut symbolizer| outlive(&path, &mut symbolizer).look(&mut symbolizer);
    let linked = look(bare_symbolizer(&[]));
    assert_fully_named(&linked);

    std::fs::rename(&debug, elsewhere.path().join("any name")).unwrap();
    copy("kinds-lld", &debug);
    let bare = look(bare_symbolizer(&[]));
    assert!(bare.lock.identity.name.starts_with("server+0x"), "a file of another build was believed");

    let debug_dirs = vec![elsewhere.path().to_owned()];
    assert_fully_named(&look(bare_symbolizer(&debug_dirs)));
    let mut renamer = Renamer::new(&Options { debug_dirs, ..Options::default() });
    let renamed =
        Seen { lock: renamer.lock(&bare.lock.identity).unwrap(), stack: renamer.stack(&bare.stack), ..bare };
    assert_fully_named(&renamed);
    assert_eq!(renamed.lock, linked.lock);
}

#[test]
fn damaged_files_never_panic() {
    let (directory, original) = (tempfile::tempdir().unwrap(), std::fs::read(program("classes")).unwrap());
    let intact = Elf::open(&program("classes")).unwrap();
    let (text, data) = (intact.section(".text").unwrap(), intact.section(".data").unwrap());
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize
    };
    let mut named = 0;
    for round in 0..300 {
        let (mut bytes, path) = (original.clone(), directory.path().join(round.to_string()));
        for _ in 0..40 {
            // The headers at both ends get more than their share.
            let at = [random() % 1024, bytes.len() - 1 - random() % 2560].get(random() % 16).copied();
            let at = at.unwrap_or(random() % bytes.len());
            let end = (at + [1, 1, 8][random() % 3]).min(bytes.len());
            bytes[at..end].fill([0, 0xff, random() as u8][random() % 3]);
        }
        bytes.truncate(if round % 10 == 0 { random() % bytes.len() } else { usize::MAX });
        std::fs::write(&path, bytes).unwrap();
        let _ = probe_sites(&path);
        let Some(file) = Elf::open(&path) else { continue };
        let image = image::Image::new(file, "damaged", None, debug::DebugSearch::only(&[]).into());
        for address in (text.address..text.address + text.size).step_by(37) {
            image.rule(address, true);
            image.called_before(address);
            named += frames::frames_at(&image, address).iter().filter(|frame| frame.line.is_some()).count();
        }
        for address in (data.address..data.address + 1200).step_by(40) {
            let wait = FutexWait::new(lockscope_model::LockKind::Mutex);
            locks::statics::name(&image, address, wait, &mut Default::default());
        }
    }
    assert!(named > 0, "the damage was too heavy to reach the debug data");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_nameless_helpers_of_a_stripped_c_library_are_lock_code() {
    let (parked, mut symbolizer) = (Parked::start(&program("kinds")), bare_symbolizer(&[]));
    let sleepers = parked.sleepers(WAITERS);
    symbolizer.refresh(SPACE, parked.0.id()).unwrap();
    let found = ["on_mutex", "on_robust", "on_barrier"]
        .map(|name| symbolizer.is_lock_code(SPACE, sleepers[name].registers.ip));
    assert_eq!((found, symbolizer.blind_spots([SPACE])), ([true, true, false], Vec::new()));
}

#[test]
fn a_static_and_stripped_program_is_a_blind_spot() {
    let mut symbolizer = bare_symbolizer(&[]);
    let seen = outlive(&program("kinds-static-stripped"), &mut symbolizer).look(&mut symbolizer);
    assert_ne!(seen.wait.role, lockscope_model::Role::Idle);
    assert!(symbolizer.blind_spots([SPACE])[0].text().contains("static and stripped"));
}

/// Code with unwind tables tells whether the rules derived from code alone are right.
#[test]
#[cfg(target_arch = "x86_64")]
fn rules_from_code_agree_with_the_tables() {
    let file = Elf::open(&program("kinds-static")).unwrap();
    let (tables, text) = (UnwindTables::read(&file).unwrap(), file.section(".text").unwrap());
    let code = file.loaded(text.address, text.size).unwrap();
    let (mut calls, mut derived, mut right) = (0, 0, 0);
    for (at, call) in code.windows(5).enumerate().filter(|(_, call)| call[0] == 0xe8) {
        let after = text.address + at as u64 + 5;
        let target = after.wrapping_add_signed(i32::from_le_bytes(call[1..].try_into().unwrap()).into());
        // A call to a function that never returns has nothing after it to follow.
        let returns = tables.function_start(target) == Some(target) && scan(&file, target, false).is_some();
        if let Some(truth @ UnwindRule::Step { .. }) = tables.rule(after - 1).filter(|_| returns) {
            let rule = scan(&file, after, true);
            calls += 1;

            derived += usize::from(rule.is_some());
            right += usize::from(rule == Some(truth));
        }
    }
    println!("{calls} calls, {derived} rules, {right} right");
    assert!(calls > 1000 && derived * 100 > calls * 90 && right * 100 > derived * 99);
}

#[test]
fn symbols_that_were_read_ahead_need_the_file_no_more() {
    let (directory, mut symbolizer) = (tempfile::tempdir().unwrap(), bare_symbolizer(&[]));
    let path = directory.path().join("server");
    copy("kinds", &path);
    let sleeper = outlive(&path, &mut symbolizer);
    let addresses = symbolizer.unwind(SPACE, sleeper.registers, &sleeper.stack, 48).addresses;
    lockscope_testkit::wait_until("the symbols", || symbolizer.has_symbols(SPACE, &addresses));
    std::fs::write(path, "").unwrap();
    assert_eq!(symbolizer.stack(SPACE, &addresses).caller_name(), "on_mutex");
}

#[test]
fn two_runs_of_a_program_share_one_named_stack() {
    let mut symbolizer = bare_symbolizer(&[]);
    let [first, second] = [(); 2].map(|()| {
        symbolizer.forget(SPACE);
        outlive(&program("kinds"), &mut symbolizer).look(&mut symbolizer).stack
    });
    assert!(std::ptr::eq(first.frames(), second.frames()));
}
