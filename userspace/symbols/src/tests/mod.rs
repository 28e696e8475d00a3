//! Tests on real processes and files. They look at blocked threads, so they need neither BPF nor root.

mod blocked;
mod files;

use crate::*;
use lockscope_model::Stack;
use lockscope_testkit::known_program;
use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const SPACE: SpaceId = SpaceId(1);

fn program(name: &str) -> PathBuf {
    // Two runs of make must not write one file.
    static MAKE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = MAKE.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    known_program("user", name)
}

/// As on a machine without debug packages.
fn bare_symbolizer(directories: &[PathBuf]) -> Symbolizer {
    Symbolizer::searching(debug::DebugSearch::only(directories), &[])
}

/// A `kinds` program whose threads stay blocked for as long as this lives.
struct Parked(Child);

impl Drop for Parked {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

struct Sleeper {
    call: FutexCall,
    registers: Registers,
    stack: Vec<u8>,
}

impl Parked {
    fn start(path: &Path) -> Self {
        let mut command = Command::new(path);
        Self(
            command
                .arg("park")
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    /// The threads whose names start with `on_`, once that many are asleep and none has stirred.
    fn sleepers(&self, count: usize) -> BTreeMap<String, Sleeper> {
        let (start, mut before) = (Instant::now(), BTreeMap::new());
        loop {
            let calls = self.futex_calls();
            if calls.len() >= count && calls == before {
                return calls.into_iter().map(|(name, numbers)| (name, self.sleeper(&numbers))).collect();
            }
            assert!(start.elapsed() < Duration::from_secs(30), "only {:?} blocked", calls.keys());
            before = calls;
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    /// Six arguments, the stack pointer, the instruction pointer and the thread id.
    fn futex_calls(&self) -> BTreeMap<String, Vec<u64>> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap().flatten();
        let calls = threads.filter_map(|thread| {
            let read = |file| std::fs::read_to_string(thread.path().join(file)).ok();
            let (name, call) = (read("comm").filter(|name| name.starts_with("on_"))?, read("syscall")?);
            let numbers = call.strip_prefix(&format!("{} ", libc::SYS_futex))?.split_whitespace();
            Some((
                name.trim().to_owned(),
                numbers
                    .map(|n| u64::from_str_radix(&n[2..], 16).unwrap())
                    .chain(thread.file_name().to_str()?.parse().ok())
                    .collect(),
            ))
        });
        calls.collect()
    }

    fn sleeper(&self, numbers: &[u64]) -> Sleeper {
        let memory = std::fs::File::open(format!("/proc/{}/mem", self.0.id())).unwrap();
        let mut stack = vec![0; 32 << 10];
        let length = memory.read_at(&mut stack, numbers[6]).unwrap();
        stack.truncate(length);
        Sleeper {
            call: FutexCall { address: numbers[0], op: numbers[1] as u32, value: numbers[2] as u32 },
            registers: Registers {
                sp: numbers[6],
                ip: numbers[7],
                fp: frame_pointer(numbers[8] as i32),
                lr: 0,
            },
            stack,
        }
    }
}

/// Rust's standard library needs it, and `/proc` does not give it.
fn frame_pointer(tid: i32) -> u64 {
    const NT_PRSTATUS: usize = 1;
    let mut registers = [0u64; 34];
    let mut vector =
        libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&registers) };
    // SAFETY: the kernel writes only to `registers`, within the length that `vector` gives.
    unsafe {
        assert_eq!(libc::ptrace(libc::PTRACE_SEIZE, tid, 0usize, 0usize), 0);
        assert_eq!(libc::ptrace(libc::PTRACE_INTERRUPT, tid, 0usize, 0usize), 0);
        assert_eq!(libc::waitpid(tid, std::ptr::null_mut(), libc::__WALL), tid);
        assert_eq!(libc::ptrace(libc::PTRACE_GETREGSET, tid, NT_PRSTATUS, &raw mut vector), 0);
        assert_eq!(libc::ptrace(libc::PTRACE_DETACH, tid, 0usize, 0usize), 0);
    }
    registers[if cfg!(target_arch = "aarch64") { 29 } else { 4 }]
}

struct Seen {
    wait: FutexWait,
    lock: NamedLock,
    stack: Stack,
}

impl Sleeper {
    fn look(&self, symbolizer: &mut Symbolizer) -> Seen {
        let addresses = symbolizer.unwind(SPACE, self.registers, &self.stack, 48).addresses;
        let wait = symbolizer.classify_fully(SPACE, &addresses, self.call);
        let used = LockUse {
            space: SPACE,
            process: 1,
            wait,
            addresses: &addresses,
            count: 1,
            span: lockscope_model::Span { first_at: 0, last_at: 0 },
        };
        let lock = symbolizer.name_locks(&[used]).locks.remove(0);
        Seen { wait, lock, stack: symbolizer.stack(SPACE, &addresses) }
    }
}
