//! Follows pointers through the registers of one x86-64 function, to learn what it passes to a lock call.

use crate::elf::Elf;
use crate::x86::{Effect, Instruction, decode};
use std::collections::BTreeMap;

const MAX_FUNCTION: u64 = 32 << 10;
const MAX_PASSES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The offset alone is the value: an address in the file.
    Zero,
    /// What a register held when the function was called.
    Argument(u8),
    /// What the static variable at this address holds.
    Static(u64),
    /// What the instruction at this address put in a register.
    Result(u64, u8),
    /// What a register holds where paths with different values meet.
    Meeting(u64, u8),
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

type Registers = [Value; 16];

struct Node {
    instruction: Instruction,
    predecessors: Vec<u64>,
    before: Option<Registers>,
}

impl Node {
    fn after(&self, address: u64) -> Option<Registers> {
        let (before, end) = (self.before?, address + self.instruction.length);
        let mut after = std::array::from_fn(|register| match self.instruction.writes >> register & 1 {
            0 => before[register],
            _ => Origin::Result(address, register as u8).into(),
        });
        let absolute = |offset| Value { origin: Origin::Zero, offset };
        let (to, value) = match self.instruction.effect {
            Effect::Assign { to, from, offset } => {
                let source = before[usize::from(from)];
                (to, Value { offset: source.offset.wrapping_add(offset), ..source })
            }
            Effect::Constant { to, value } => (to, absolute(value)),
            Effect::AddressOf { to, distance } => (to, absolute(distance.wrapping_add_unsigned(end))),
            Effect::LoadStatic { to, distance } => {
                (to, Origin::Static(end.wrapping_add_signed(distance)).into())
            }
            _ => return Some(after),
        };
        after[usize::from(to)] = value;
        Some(after)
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
                let instruction = decode(code.get((address - start) as usize..)?)?;
                let next = address.checked_add(instruction.length)?;
                let successors = match instruction.effect {
                    Effect::ComputedJump => return None,
                    Effect::Return | Effect::Trap => [None, None],
                    Effect::Jump(distance) => [Some(distance), None],
                    Effect::Branch(distance) => [Some(distance), Some(0)],
                    _ => [Some(0), None],
                };
                edges.extend(
                    successors.into_iter().flatten().map(|by| (Some(address), next.wrapping_add_signed(by))),
                );
                nodes.insert(
                    address,
                    Node { instruction, predecessors: from.into_iter().collect(), before: None },
                );
            }
        }
        let mut values = Self(nodes);
        (0..MAX_PASSES).any(|_| !values.propagate(start)).then_some(values)
    }

    /// Returns whether anything changed.
    fn propagate(&mut self, start: u64) -> bool {
        let mut changed = false;
        for address in self.0.keys().copied().collect::<Vec<_>>() {
            let node = &self.0[&address];
            let entry =
                (address == start).then(|| std::array::from_fn(|index| Origin::Argument(index as u8).into()));
            let incoming = node.predecessors.iter().filter_map(|from| self.0[from].after(*from)).chain(entry);
            let incoming: Vec<Registers> = incoming.collect();
            let before = (!incoming.is_empty()).then(|| {
                std::array::from_fn(|register| {
                    let meeting = Origin::Meeting(address, register as u8).into();
                    // A loop that leaves a register alone brings back only what met here.
                    let mut values =
                        incoming.iter().map(|all| all[register]).filter(|value| *value != meeting);
                    values.next().filter(|first| values.all(|value| value == *first)).unwrap_or(meeting)
                })
            });
            changed |= before != node.before;
            self.0.entry(address).and_modify(|node| node.before = before);
        }
        changed
    }

    pub fn before(&self, address: u64, register: u8) -> Option<Value> {
        self.0.get(&address)?.before?.get(usize::from(register)).copied()
    }

    /// `inside` is any byte of the call.
    pub fn passed(&self, inside: u64, register: u8) -> Option<Value> {
        let (&call, node) = self.0.range(..=inside).next_back()?;
        (matches!(node.instruction.effect, Effect::Call(_)) && inside - call < node.instruction.length)
            .then_some(())?;
        self.before(call, register)
    }
}
