//! Rules for x86-64 code without unwind tables, such as musl: follow it to a return, adding up the stack.

use super::rules::UnwindRule;
use crate::elf::Elf;
use crate::x86::{self, Source};
use iced_x86::Register::{self, RBP, RSP};
use iced_x86::{Instruction, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

const MAX_INSTRUCTIONS: usize = 4096;

/// An offset from the stack or frame pointer as it was where the scan began.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Value {
    from_fp: bool,
    offset: i64,
}

impl Value {
    fn plus(self, offset: i64) -> Self {
        Self { offset: self.offset + offset, ..self }
    }
}

#[derive(Clone, Copy)]
struct Path {
    ip: u64,
    sp: Option<Value>,
    fp: Option<Value>,
    fp_popped_from: Option<Value>,
    sp_at_call: Option<Value>,
    /// Where the frame pointer was pushed on the way, and its value then.
    fp_pushed: Option<(Value, Option<Value>)>,
}

impl Path {
    fn push(&mut self, register: Register) {
        self.sp = self.sp.map(|sp| sp.plus(-8));
        if register == RBP {
            self.fp_pushed = self.sp.map(|slot| (slot, self.fp));
        }
    }

    fn pop(&mut self, register: Register) {
        if register == RBP {
            match self.fp_pushed.take().filter(|(slot, _)| Some(*slot) == self.sp) {
                Some((_, value)) => self.fp = value,
                None => (self.fp, self.fp_popped_from) = (None, self.sp),
            }
        }
        self.sp = self.sp.filter(|_| register != RSP).map(|sp| sp.plus(8));
    }

    fn execute(&mut self, instruction: &Instruction) {
        match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Pushfq => self.push(instruction.op0_register()),
            Mnemonic::Pop | Mnemonic::Popfq => self.pop(instruction.op0_register()),
            Mnemonic::Leave => {
                self.sp = self.fp;
                self.pop(RBP);
            }
            Mnemonic::Call => self.sp_at_call = self.sp_at_call.or(self.sp),
            _ => {
                let value = match x86::source(instruction) {
                    Some(Source::Sum(RSP, offset)) => self.sp.map(|sp| sp.plus(offset)),
                    Some(Source::Sum(RBP, offset)) => self.fp.map(|fp| fp.plus(offset)),
                    _ => None,
                };
                for register in x86::written(instruction) {
                    match register {
                        RSP => self.sp = value,
                        RBP => self.fp = value,
                        _ => {}
                    }
                }
            }
        }
    }

    fn rule(&self) -> Option<UnwindRule> {
        let cfa = self.sp?.plus(8);
        // A call that never returns runs on into the next function, whose return finds the stack misaligned.
        let misaligned = |sp: Value| sp.from_fp == cfa.from_fp && (cfa.offset - sp.offset) % 16 != 0;
        if cfa.offset < 8 || self.sp_at_call.is_some_and(misaligned) {
            return None;
        }

        let saved = self.fp_popped_from.filter(|slot| slot.from_fp == cfa.from_fp && slot.offset >= 0);
        Some(UnwindRule::Step {
            cfa_from_fp: cfa.from_fp,
            cfa_offset: cfa.offset.try_into().ok()?,
            return_slot: Some(-8),
            fp_slot: saved.and_then(|slot| (slot.offset - cfa.offset).try_into().ok()),
        })
    }
}

pub fn scan(file: &Elf, ip: u64, after_call: bool) -> Option<UnwindRule> {
    const BLOCK: u64 = 512;
    const LONGEST_INSTRUCTION: u64 = 15;
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let is_end_of_function = |ip: u64| {
        let function = file.symbols().function(ip.wrapping_sub(1));
        function.is_some_and(|function| ip.wrapping_sub(function.start) == function.size)
    };
    if after_call && is_end_of_function(ip) {
        return None;
    }
    let mut blocks = FxHashMap::default();
    let mut instruction_at = |ip: u64| {
        let (start, code): &mut (u64, Vec<u8>) = blocks.entry(ip / BLOCK).or_insert((u64::MAX, Vec::new()));
        if ip < *start {
            (*start, *code) = (ip, file.loaded(ip, BLOCK + LONGEST_INSTRUCTION)?);
        }
        x86::instructions(code.get((ip - *start) as usize..)?, ip).next()
    };
    let [sp, fp] = [false, true].map(|from_fp| Some(Value { from_fp, offset: 0 }));
    let first =
        Path { ip, sp, fp, fp_popped_from: None, fp_pushed: None, sp_at_call: sp.filter(|_| after_call) };
    let (mut paths, mut seen) = (VecDeque::from([first]), FxHashSet::default());
    while let Some(mut path) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
        let Some(instruction) = seen.insert(path.ip).then(|| instruction_at(path.ip)).flatten() else {
            continue;
        };
        if x86::leaves(&instruction) && path.rule().is_some() {
            return path.rule();
        }
        let never_returns =
            instruction.mnemonic() == Mnemonic::Call && is_end_of_function(instruction.next_ip());
        if !never_returns {
            path.execute(&instruction);
            paths.extend(x86::successors(&instruction).map(|ip| Path { ip, ..path }));
        }
    }
    None
}
