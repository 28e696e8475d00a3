//! Reads a lock function's x86-64 code: where it keeps the lock's address, and where it only spins.

use crate::image::Image;
use crate::x86::{self, REGISTERS, Source};
use iced_x86::{Instruction, Mnemonic, OpKind, Register};

/// Lock functions are far shorter.
const LONGEST: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockInstruction {
    pub address: u64,
    /// That which holds the lock's address before the instruction, by its number in DWARF.
    pub lock_register: Option<u8>,
    /// It runs only while the lock is taken.
    pub spins: bool,
}

pub struct Listing(Vec<Instruction>);

fn bit(register: Register) -> u16 {
    REGISTERS.iter().position(|&known| known == register).map_or(0, |number| 1 << number)
}

fn reads_memory(instruction: &Instruction) -> bool {
    !matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Nop)
        && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

fn is_atomic(instruction: &Instruction) -> bool {
    instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg && reads_memory(instruction)
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Syscall)
}

/// Whether each turn of a loop reads where the last one did.
fn reads_the_same_places(cycle: &[&Instruction]) -> bool {
    let written =
        |it: &Instruction| x86::written(it).into_iter().fold(0, |all, register| all | bit(register));
    let mut moving = cycle.iter().fold(0, |all, it| all | written(it));
    let mut turn = || {
        let strays = cycle.iter().filter(|it| {
            let strays = reads_memory(it) && (bit(it.memory_base()) | bit(it.memory_index())) & moving != 0;
            let reloads = it.mnemonic() == Mnemonic::Mov && reads_memory(it) && !strays;
            moving = if reloads { moving & !written(it) } else { moving | written(it) };
            strays
        });
        strays.count()
    };
    // The loop may be entered anywhere, so the first turn only finds the pointers that it loads anew.
    turn();
    turn() == 0
}

impl Listing {
    pub fn of(image: &Image, start: u64) -> Option<Self> {
        let size = image.function(start).map(|symbol| symbol.size);
        let size = size.or_else(|| image.tables()?.function_size(start))?;
        let is_readable = cfg!(target_arch = "x86_64") && size <= LONGEST;
        is_readable.then(|| Some(Self::decode(&image.elf.loaded(start, size)?, start)))?
    }

    fn decode(code: &[u8], start: u64) -> Self {
        Self(x86::instructions(code, start).collect())
    }

    fn successors(&self, at: usize) -> impl Iterator<Item = usize> {
        x86::successors(&self.0[at]).filter_map(|to| self.0.binary_search_by_key(&to, Instruction::ip).ok())
    }

    /// Before each instruction, a bit for each register that has the first argument on every path.
    fn holders_of_argument(&self) -> Vec<u16> {
        let mut before: Vec<Option<u16>> = vec![None; self.0.len()];
        let mut pending = Vec::from_iter((!self.0.is_empty()).then_some((0, bit(Register::RDI))));
        while let Some((at, arriving)) = pending.pop() {
            let holders = before[at].map_or(arriving, |known| known & arriving);
            if before[at].replace(holders) == Some(holders) {
                continue;
            }
            let instruction = &self.0[at];
            let mut after = x86::written(instruction).into_iter().fold(holders, |left, to| left & !bit(to));
            if matches!(x86::source(instruction), Some(Source::Sum(from, 0)) if holders & bit(from) != 0) {
                after |= bit(instruction.op0_register());
            }
            pending.extend(self.successors(at).map(|next| (next, after)));
        }
        before.into_iter().map(Option::unwrap_or_default).collect()
    }

    /// The shortest way from an instruction back to itself, through those that `may_pass`.
    fn cycle(&self, from: usize, may_pass: impl Fn(&Instruction) -> bool) -> Option<Vec<&Instruction>> {
        let mut came_from = vec![None; self.0.len()];
        let mut queue = std::collections::VecDeque::from([from]);
        while let Some(at) = queue.pop_front().filter(|_| came_from[from].is_none()) {
            for next in self.successors(at).filter(|&next| may_pass(&self.0[next])) {
                if came_from[next].is_none() {
                    came_from[next] = Some(at);
                    queue.push_back(next);
                }
            }
        }
        let back = std::iter::successors(came_from[from], |&at| came_from[at].filter(|_| at != from));
        came_from[from].map(|_| Vec::from_iter(back).into_iter().rev().map(|at| &self.0[at]).collect())
    }

    /// In a loop that pauses or reads one place again and again. An atomic also runs when the lock is free.
    fn spins(&self, at: usize) -> bool {
        let is_pause = |instruction: &Instruction| instruction.mnemonic() == Mnemonic::Pause;
        let is_waiting = |cycle: Vec<&Instruction>| {
            cycle.iter().any(|it| reads_memory(it) || is_pause(it)) && reads_the_same_places(&cycle)
        };
        // A sample lands on the instruction after the slow one.
        at.checked_sub(1).is_some_and(|before| is_pause(&self.0[before]) && !is_atomic(&self.0[at]))
            || self.cycle(at, |it| !is_atomic(it) && !is_call(it)).is_some_and(is_waiting)
    }

    fn atomics(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&at| is_atomic(&self.0[at]))
    }

    /// Whether it tries an atomic instruction again and again, as a lock does that a program makes itself.
    pub fn retries_an_atomic(&self) -> bool {
        self.atomics().any(|at| self.cycle(at, |it| !is_call(it)).is_some())
    }

    /// A `hand_made` lock's first argument is its address only if the atomic instruction says so.
    pub fn lock_instructions(&self, hand_made: bool, may_spin: bool) -> Vec<LockInstruction> {
        let holders = self.holders_of_argument();
        let has_argument =
            !hand_made || self.atomics().any(|at| holders[at] & bit(self.0[at].memory_base()) != 0);
        let describe = |(at, instruction): (usize, &Instruction)| LockInstruction {
            address: instruction.ip(),
            lock_register: (has_argument && holders[at] != 0).then(|| holders[at].trailing_zeros() as u8),
            spins: may_spin && self.spins(at),
        };
        self.0.iter().enumerate().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(hex: &str) -> (Listing, Vec<LockInstruction>) {
        let code: Vec<u8> = hex.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
        let listing = Listing::decode(&code, 0);
        let instructions = listing.lock_instructions(true, true);
        (listing, instructions)
    }

    #[test]
    fn only_the_loop_that_reads_spins_and_not_the_atomic() {
        // lock dec [rdi]; jne 1f; ret; 1: pause; cmp [rdi], 0; jg start; jmp 1b
        let (listing, instructions) = read("f0 ff 0f 75 01 c3 f3 90 83 3f 00 7f f3 eb f7");
        assert!(listing.retries_an_atomic());
        let spins = Vec::from_iter(instructions.iter().map(|it| it.spins));
        assert_eq!(spins, [false, false, false, true, true, true, true]);
    }

    #[test]
    fn a_loop_over_memory_is_work_and_one_atomic_is_no_lock() {
        // 1: add al, [rsi]; inc rsi; cmp rsi, rdx; jne 1b; lock inc [rdi]; ret
        let (listing, instructions) = read("02 06 48 ff c6 48 39 d6 75 f6 f0 ff 07 c3");
        assert!(!listing.retries_an_atomic() && instructions.iter().all(|it| !it.spins));
    }

    #[test]
    fn a_pointer_that_is_loaded_anew_stays_and_one_that_is_chased_moves() {
        let spins = |hex| read(hex).1[0].spins;
        // 1: mov rax, [rip]; mov eax, [rax]; test eax, eax; jne 1b; ret
        assert!(spins("48 8b 05 00 00 00 00 8b 00 85 c0 75 f3 c3"));
        // 1: mov rax, [rax]; test rax, rax; jne 1b; ret
        assert!(!spins("48 8b 00 48 85 c0 75 f8 c3"));
    }

    #[test]
    fn the_lock_is_followed_from_register_to_register() {
        // mov rbx, rdi; xor edi, edi; lock inc [rbx]; pop rbx; ret
        let registers = |hex| Vec::from_iter(read(hex).1.iter().map(|it| it.lock_register));
        assert_eq!(registers("48 89 fb 31 ff f0 ff 03 5b c3"), [Some(5), Some(3), Some(3), Some(3), None]);
        // lock inc [rsi]; ret
        assert_eq!(registers("f0 ff 06 c3"), [None, None]);
    }
}
