//! The length of an x86-64 instruction, and what it does to the stack and to the flow of control.

pub const RSP: u8 = 4;
pub const RBP: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Push,
    Pop(u8),
    /// `to = from + offset`, in 64 bits.
    Assign {
        to: u8,
        from: u8,
        offset: i64,
    },
    /// The register gets a value that is not followed.
    Clobber(u8),
    Leave,
    Call,
    /// A return, or a jump to another file's function.
    Return,
    /// From the end of the instruction.
    Jump(i64),
    Branch(i64),
    /// A trap, or a jump to a computed address.
    Stop,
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
    rip_relative: bool,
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
        let (rip_relative, mut indexed) = (mode == 0 && base == 5, false);
        if base == 4 {
            let sib = self.byte()?;
            (base, indexed) = (sib & 7, sib >> 3 & 7 != 4 || rex & 2 != 0);
        }
        let absolute = mode == 0 && base == 5;
        let displacement = self.signed(if absolute || mode == 2 { 4 } else { mode.into() })?;
        let based = (!absolute && !indexed).then_some((base | high, displacement));
        Some(Operands { register, direct: None, based, rip_relative })
    }
}

pub fn decode(code: &[u8]) -> Option<(usize, Effect)> {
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
    let effect = match opcode {
        0x0f => escaped(&mut cursor, 1)?,
        0xc5 | 0xc4 | 0x62 => {
            let first = cursor.byte()?;
            cursor.signed(if opcode == 0x62 { 2 } else { usize::from(opcode == 0xc4) })?;
            escaped(&mut cursor, if opcode == 0xc5 { 1 } else { first & 7 })?
        }
        _ => one_byte(&mut cursor, opcode, rex, if rex & 8 != 0 { 4 } else { word })?,
    };
    Some((cursor.at, effect))
}

/// Opcodes of the maps 0F (1), 0F38 (2) and 0F3A (3).
fn escaped(cursor: &mut Cursor<'_>, map: u8) -> Option<Effect> {
    let immediate = match (map, cursor.byte()?) {
        (1, 0x38) => return escaped(cursor, 2),
        (1, 0x3a) => return escaped(cursor, 3),
        (1, 0x0b) => return Some(Effect::Stop),
        (1, 0x80..=0x8f) => return cursor.signed(4).map(Effect::Branch),
        (1, 0x05..=0x09 | 0x30..=0x37 | 0x77 | 0xa2 | 0xc8..=0xcf) => return Some(Effect::None),
        (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        _ => 0,
    };
    cursor.operands(0)?;
    cursor.signed(immediate).map(|_| Effect::None)
}

fn one_byte(cursor: &mut Cursor<'_>, opcode: u8, rex: u8, word: usize) -> Option<Effect> {
    let wide = rex & 8 != 0;
    let arithmetic = (opcode < 0x40).then_some(opcode & 7);
    let has_operands = matches!(arithmetic, Some(0..=3))
        || matches!(opcode, 0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7)
        || matches!(opcode, 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff);
    let Operands { register, direct, based, rip_relative } =
        if has_operands { cursor.operands(rex)? } else { Operands::default() };
    let extension = register & 7;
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
    Some(match (opcode, direct) {
        (0x50..=0x57 | 0x68 | 0x6a | 0x9c, _) => Effect::Push,
        (0x58..=0x5f, _) => Effect::Pop(opcode & 7 | (rex & 1) << 3),
        (0x70..=0x7f | 0xe0..=0xe3, _) => Effect::Branch(immediate),
        (0x81 | 0x83, Some(to)) if extension == 0 => copy(to, Some((to, immediate))),
        (0x81 | 0x83, Some(to)) if extension == 5 => copy(to, Some((to, -immediate))),
        (0x81 | 0x83, Some(to)) if extension != 7 => Effect::Clobber(to),
        (0x01 | 0x21 | 0x29 | 0x31, Some(to)) => Effect::Clobber(to),
        (0x03 | 0x23 | 0x2b | 0x33, _) => Effect::Clobber(register),
        (0x89, Some(to)) => copy(to, Some((register, 0))),
        (0x8b, from) => copy(register, from.map(|from| (from, 0))),
        (0x8d, _) => copy(register, based),
        (0xc3, _) => Effect::Return,
        (0xc9, _) => Effect::Leave,
        (0xe8, _) => Effect::Call,
        (0xe9 | 0xeb, _) => Effect::Jump(immediate),
        (0x8f | 0x9d | 0xc2 | 0xc8 | 0xca..=0xcc | 0xcf | 0xf4, _) => Effect::Stop,
        (0xff, _) => match extension {
            2 => Effect::Call,
            4 if rip_relative => Effect::Return,
            3..=5 => Effect::Stop,
            6 => Effect::Push,
            _ => Effect::None,
        },
        _ => Effect::None,
    })
}
