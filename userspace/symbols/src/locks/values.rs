//! Follows pointers through the registers of one x86-64 function, to learn what it passes to a lock call.

use crate::elf::Elf;
use crate::x86::{self, Source};
use iced_x86::{Instruction, Mnemonic, Register};
use std::collections::BTreeMap;

const MAX_FUNCTION: u64 = 32 << 10;
const MAX_PASSES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The offset alone is the value: an address in the file.
    Zero,
    /// What a register held when the function was called.
    Argument(Register),
    /// What the static variable at this address holds.
    Static(u64),
    /// What the instruction at this address put in a register.
    Result(u64, Register),
    /// What a register holds where paths with different values meet.
    Meeting(u64, Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub origin: Origin,
    pub offset: i64,
}

impl From<Origin> for Value {
    fn from(origin: Origin) -> Self {
        Self { origin, offset: 0 }
    }
}

/// By `Register::number`.
type Registers = [Value; 16];

fn each_register(value: impl Fn(Register) -> Value) -> Registers {
    std::array::from_fn(|number| value(Register::RAX + number as u32))
}

struct Node {
    instruction: Instruction,
    written: Vec<Register>,
    predecessors: Vec<u64>,
    before: Option<Registers>,
}

impl Node {
    fn after(&self) -> Option<Registers> {
        let mut registers = self.before?;
        for &register in &self.written {
            registers[register.number()] = match x86::source(&self.instruction) {
                Some(Source::Sum(from, offset)) => {
                    let value = registers[from.number()];
                    Value { offset: value.offset.wrapping_add(offset), ..value }
                }
                Some(Source::Constant(value)) => Value { origin: Origin::Zero, offset: value as i64 },
                Some(Source::Static(address)) => Origin::Static(address).into(),
                None => Origin::Result(self.instruction.ip(), register).into(),
            };
        }
        Some(registers)
    }
}

/// What each register holds before each instruction.
pub struct Values(BTreeMap<u64, Node>);

impl Values {
    /// `None` unless every path through the function is known.
    pub fn of(file: &Elf, start: u64, size: u64) -> Option<Self> {
        (cfg!(target_arch = "x86_64") && size <= MAX_FUNCTION).then_some(())?;
        let end = start.checked_add(size)?;
        let code = file.loaded(start, size)?;
        let (mut nodes, mut edges) = (BTreeMap::<u64, Node>::new(), vec![(None, start)]);
        while let Some((from, address)) = edges.pop() {
            if let Some(node) = nodes.get_mut(&address) {
                node.predecessors.extend(from);
            } else if (start..end).contains(&address) {
                let instruction =
                    x86::instructions(code.get((address - start) as usize..)?, address).next()?;
                if instruction.is_jmp_near_indirect() && !x86::leaves(&instruction) {
                    return None;
                }
                edges.extend(x86::successors(&instruction).map(|to| (Some(address), to)));
                let (written, predecessors) = (x86::written(&instruction), Vec::from_iter(from));
                nodes.insert(address, Node { instruction, written, predecessors, before: None });
            }
        }
        let mut values = Self(nodes);
        (0..2 * MAX_PASSES).any(|pass| !values.propagate(start, pass >= MAX_PASSES)).then_some(values)
    }

    /// Returns whether anything changed. Tangled loops settle only if a meeting, once found, is kept.
    fn propagate(&mut self, start: u64, keeps_meetings: bool) -> bool {
        let mut changed = false;
        for address in self.0.keys().copied().collect::<Vec<_>>() {
            let node = &self.0[&address];
            let entry =
                (address == start).then(|| each_register(|register| Origin::Argument(register).into()));
            let incoming = node.predecessors.iter().filter_map(|from| self.0[from].after()).chain(entry);
            let incoming: Vec<Registers> = incoming.collect();
            let before = (!incoming.is_empty()).then(|| {
                each_register(|register| {
                    let meeting = Origin::Meeting(address, register).into();
                    if keeps_meetings && node.before.is_some_and(|all| all[register.number()] == meeting) {
                        return meeting;
                    }
                    // A loop that leaves a register alone brings back only what met here.
                    let mut values =
                        incoming.iter().map(|all| all[register.number()]).filter(|value| *value != meeting);
                    values.next().filter(|first| values.all(|value| value == *first)).unwrap_or(meeting)
                })
            });
            changed |= before != node.before;
            self.0.entry(address).and_modify(|node| node.before = before);
        }
        changed
    }

    pub fn before(&self, address: u64, register: Register) -> Option<Value> {
        Some(self.0.get(&address)?.before?[register.number()])
    }

    /// `inside` is any byte of the call.
    pub fn passed(&self, inside: u64, register: Register) -> Option<Value> {
        let (&call, Node { instruction, .. }) = self.0.range(..=inside).next_back()?;
        (instruction.mnemonic() == Mnemonic::Call && inside < instruction.next_ip()).then_some(())?;
        self.before(call, register)
    }
}
