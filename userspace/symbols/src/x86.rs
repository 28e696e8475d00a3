//! The length of an x86-64 instruction, and what it does to the registers and to the flow of control.

pub const RSP: u8 = 4;
pub const RBP: u8 = 5;
pub const RDI: u8 = 7;

const RAX_RDX: u16 = 0b101;
const CALLER_SAVED: u16 = 0b1111_1100_0111;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub length: u64,
    pub effect: Effect,
    /// A bit for each register that it may change, the stack pointer of a push or call aside.
    pub writes: u16,
}

/// Distances are from the end of the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Other,
    Push(Option<u8>),
    Pop(u8),
    /// `to = from + offset`, in 64 bits.
    Assign {
        to: u8,
        from: u8,
        offset: i64,
    },
    Constant {
        to: u8,
        value: i64,
    },
    AddressOf {
        to: u8,
        distance: i64,
    },
    LoadStatic {
        to: u8,
        distance: i64,
    },
    /// Integer arithmetic or a load, whose result is not followed.
    Clobber(u8),
    Leave,
    /// With the distance of a direct one.
    Call(Option<i64>),
    /// A return, or a jump to another file's function.
    Return,
    Jump(i64),
    Branch(i64),
    ComputedJump,
    Trap,
}

struct Cursor<'a> {
    code: &'a [u8],
    at: usize,
}

/// The operands that a ModRM byte gives.
#[derive(Default)]
struct Operands {
    register: u8,
    /// The other operand, if it is a register.
    direct: Option<u8>,
    /// The other operand, if it is memory at a register plus a displacement.
    based: Option<(u8, i64)>,
    /// The other operand, if it is memory at a distance from the instruction.
    relative: Option<i64>,
}

impl Operands {
    fn register_bit(&self) -> u16 {
        1 << self.register
    }

    fn direct_bit(&self) -> u16 {
        self.direct.map_or(0, |register| 1 << register)
    }
}

impl Cursor<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.signed(1).map(|value| value as u8)
    }

    fn signed(&mut self, size: usize) -> Option<i64> {
        let bytes = self.code.get(self.at..self.at + size)?;
        self.at += size;
        let sign = -i64::from(bytes.last().is_some_and(|&top| top >= 0x80));
        Some(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte)))
    }

    fn operands(&mut self, rex: u8) -> Option<Operands> {
        let modrm = self.byte()?;
        let (mode, mut base, high) = (modrm >> 6, modrm & 7, (rex & 1) << 3);
        let register = modrm >> 3 & 7 | (rex & 4) << 1;
        if mode == 3 {
            return Some(Operands { register, direct: Some(base | high), ..Operands::default() });
        }
        let (is_relative, mut indexed) = (mode == 0 && base == 5, false);
        if base == 4 {
            let sib = self.byte()?;
            (base, indexed) = (sib & 7, sib >> 3 & 7 != 4 || rex & 2 != 0);
        }
        let absolute = mode == 0 && base == 5;
        let displacement = self.signed(if absolute || mode == 2 { 4 } else { mode.into() })?;
        let based = (!absolute && !indexed).then_some((base | high, displacement));
        Some(Operands { register, direct: None, based, relative: is_relative.then_some(displacement) })
    }
}

pub fn decode(code: &[u8]) -> Option<Instruction> {
    let mut cursor = Cursor { code, at: 0 };
    let (mut rex, mut word) = (0, 4);
    let opcode = loop {
        match cursor.byte()? {
            0x66 => word = 2,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 | 0xf0 | 0xf2 | 0xf3 => {}
            prefix @ 0x40..=0x4f => rex = prefix,
            opcode => break opcode,
        }
    };
    let (effect, writes) = match opcode {
        0x0f => escaped(&mut cursor, 1, rex)?,
        0xc5 | 0xc4 | 0x62 => {
            let first = cursor.byte()?;
            cursor.signed(if opcode == 0x62 { 2 } else { usize::from(opcode == 0xc4) })?;
            let map = if opcode == 0xc5 { 1 } else { first & 7 };
            // These prefixes hold the high bits of register numbers, and in map 2 a third register.
            let (effect, writes) = escaped(&mut cursor, map, 0)?;
            (effect, if map == 2 { u16::MAX } else { writes | writes << 8 })
        }
        _ => one_byte(&mut cursor, opcode, rex, if rex & 8 != 0 { 4 } else { word })?,
    };
    Some(Instruction { length: cursor.at as u64, effect, writes })
}

/// Opcodes of the maps 0F (1), 0F38 (2) and 0F3A (3).
fn escaped(cursor: &mut Cursor<'_>, map: u8, rex: u8) -> Option<(Effect, u16)> {
    let opcode = cursor.byte()?;
    let immediate = match (map, opcode) {
        (1, 0x38) => return escaped(cursor, 2, rex),
        (1, 0x3a) => return escaped(cursor, 3, rex),
        (1, 0x0b) => return Some((Effect::Trap, 0)),
        (1, 0x80..=0x8f) => return Some((Effect::Branch(cursor.signed(4)?), 0)),
        (1, 0x77) => return Some((Effect::Other, 0)),
        (1, 0x05..=0x09 | 0x30..=0x37 | 0xa2 | 0xc8..=0xcf) => return Some((Effect::Other, u16::MAX)),
        (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        _ => 0,
    };
    let operands = cursor.operands(rex)?;
    cursor.signed(immediate)?;
    let writes = match (map, opcode) {
        // No-ops, and moves between vector registers and memory.
        (1, 0x10..=0x1f | 0x28 | 0x29 | 0x57 | 0x6f | 0x7f | 0xef) => 0,
        // cmpxchg leaves its source alone.
        (1, 0xb0 | 0xb1) => operands.direct_bit() | 1,
        _ => operands.register_bit() | operands.direct_bit() | RAX_RDX | 0b10,
    };
    Some((Effect::Other, writes))
}

fn one_byte(cursor: &mut Cursor<'_>, opcode: u8, rex: u8, word: usize) -> Option<(Effect, u16)> {
    let wide = rex & 8 != 0;
    let arithmetic = (opcode < 0x40).then_some(opcode & 7);
    let has_operands = matches!(arithmetic, Some(0..=3))
        || matches!(opcode, 0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7)
        || matches!(opcode, 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff);
    let operands = if has_operands { cursor.operands(rex)? } else { Operands::default() };
    let Operands { register, direct, based, relative } = operands;
    let (extension, in_opcode) = (register & 7, opcode & 7 | (rex & 1) << 3);
    let immediate = cursor.signed(match opcode {
        _ if arithmetic == Some(4) => 1,
        _ if arithmetic == Some(5) => word,
        0x6a | 0x6b | 0x70..=0x7f | 0x80 | 0x83 | 0xa8 | 0xb0..=0xb7 | 0xc0 | 0xc1 | 0xc6 | 0xcd => 1,
        0xe0..=0xe7 | 0xeb => 1,
        0xf6 if extension < 2 => 1,
        0xf7 if extension < 2 => word,
        0xb8..=0xbf if wide => 8,
        0x68 | 0x69 | 0x81 | 0xa9 | 0xb8..=0xbf | 0xc7 => word,
        0xa0..=0xa3 => 8,
        0xe8 | 0xe9 => 4,
        _ => 0,
    })?;
    let copy = |to, from: Option<(u8, i64)>| match from {
        Some((from, offset)) if wide => Effect::Assign { to, from, offset },
        _ => Effect::Clobber(to),
    };
    let effect = match (opcode, direct, relative.filter(|_| wide)) {
        (0x50..=0x57, ..) => Effect::Push(Some(in_opcode)),
        (0x68 | 0x6a | 0x9c, ..) => Effect::Push(None),
        (0x58..=0x5f, ..) => Effect::Pop(in_opcode),
        (0x70..=0x7f | 0xe0..=0xe3, ..) => Effect::Branch(immediate),
        (0x81 | 0x83, Some(to), _) if extension == 0 => copy(to, Some((to, immediate))),
        (0x81 | 0x83, Some(to), _) if extension == 5 => copy(to, Some((to, -immediate))),
        (0x81 | 0x83, Some(to), _) if extension != 7 => Effect::Clobber(to),
        (0x01 | 0x21 | 0x29 | 0x31, Some(to), _) => Effect::Clobber(to),
        (0x03 | 0x23 | 0x2b | 0x33, ..) => Effect::Clobber(register),
        (0x89, Some(to), _) => copy(to, Some((register, 0))),
        (0x8b, _, Some(distance)) => Effect::LoadStatic { to: register, distance },
        (0x8b, from, _) => copy(register, from.map(|from| (from, 0))),
        (0x8d, _, Some(distance)) => Effect::AddressOf { to: register, distance },
        (0x8d, ..) => copy(register, based),
        (0xb8..=0xbf, ..) if word == 4 => Effect::Constant { to: in_opcode, value: immediate },
        (0xc3, ..) => Effect::Return,
        (0xc9, ..) => Effect::Leave,
        (0xe8, ..) => Effect::Call(Some(immediate)),
        (0xe9 | 0xeb, ..) => Effect::Jump(immediate),
        (0x8f | 0x9d | 0xc2 | 0xc8 | 0xca..=0xcc | 0xcf | 0xf4, ..) => Effect::Trap,
        (0xff, ..) => match extension {
            2 => Effect::Call(None),
            4 if relative.is_some() => Effect::Return,
            3..=5 => Effect::ComputedJump,
            6 => Effect::Push(None),
            _ => Effect::Other,
        },
        _ => Effect::Other,
    };
    let writes = match (effect, opcode) {
        (Effect::Call(_), _) => CALLER_SAVED,
        (Effect::Leave, _) => 1 << RBP,
        (Effect::Push(_), _) | (_, 0x38..=0x3d | 0x70..=0x7f | 0x84 | 0x85 | 0xa8 | 0xa9 | 0xe9 | 0xeb) => 0,
        (_, 0x80..=0x83) if extension == 7 => 0,
        (_, 0xf6 | 0xf7) if extension < 2 => 0,
        (_, 0x90) if rex & 1 == 0 => 0,
        (_, 0x58..=0x5f | 0xb0..=0xbf) => 1 << in_opcode,
        (_, 0x80..=0x83 | 0x88 | 0x89 | 0xc0 | 0xc1 | 0xc6 | 0xc7 | 0xd0..=0xd3 | 0xfe | 0xff) => {
            operands.direct_bit()
        }
        (_, 0x63 | 0x69 | 0x6b | 0x8a | 0x8b | 0x8d) => operands.register_bit(),
        _ if matches!(arithmetic, Some(0 | 1)) => operands.direct_bit(),
        _ if matches!(arithmetic, Some(2 | 3)) => operands.register_bit(),
        _ if has_operands => operands.register_bit() | operands.direct_bit() | RAX_RDX,
        (_, 0x00..=0x3f | 0x98 | 0x99) => RAX_RDX,
        (_, 0xa4..=0xaf) => CALLER_SAVED,
        _ => u16::MAX,
    };
    Some((effect, writes))
}
