//! What an x86-64 instruction does to the general registers and to the flow of control.

use iced_x86::Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RIP, RSI, RSP};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

const CALLER_SAVED: [Register; 9] = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11];
/// In the order of their numbers in DWARF.
pub const REGISTERS: [Register; 16] =
    [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15];

/// Where a register's new value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A register plus an offset.
    Sum(Register, i64),
    Constant(u64),
    /// The static variable at this address.
    Static(u64),
}

/// `code` starts at `address`.
pub fn instructions(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    decoder.into_iter().take_while(|instruction| !instruction.is_invalid())
}

/// The target of a direct call or jump.
pub fn target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

/// Whether it returns, or jumps to another file's function, which returns in its place.
pub fn leaves(instruction: &Instruction) -> bool {
    instruction.flow_control() == FlowControl::Return
        || (instruction.is_jmp_near_indirect() && instruction.is_ip_rel_memory_operand())
}

/// Where the function goes on after it, as far as the code tells.
pub fn successors(instruction: &Instruction) -> impl Iterator<Item = u64> + use<> {
    use FlowControl::*;
    let (jumps, goes_on) = match instruction.flow_control() {
        Next => (false, instruction.mnemonic() != Mnemonic::Hlt),
        Call | IndirectCall | XbeginXabortXend => (false, true),
        ConditionalBranch => (true, true),
        UnconditionalBranch => (true, false),
        IndirectBranch | Return | Interrupt | Exception => (false, false),
    };
    target(instruction).filter(|_| jumps).into_iter().chain(goes_on.then(|| instruction.next_ip()))
}

/// The general registers that it, or the function that it calls, may change.
pub fn written(instruction: &Instruction) -> Vec<Register> {
    use OpAccess::*;
    if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
        return CALLER_SAVED.to_vec();
    }
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers().iter();
    used.filter(|used| matches!(used.access(), Write | CondWrite | ReadWrite | ReadCondWrite))
        .map(|used| used.register().full_register())
        .filter(|register| register.is_gpr64())
        .collect()
}

/// What it puts in the register that it writes, if that could be a pointer and can be followed.
pub fn source(instruction: &Instruction) -> Option<Source> {
    use Mnemonic::{Add, Lea, Mov, Sub};
    let (to, from, base) =
        (instruction.op0_register(), instruction.op1_register(), instruction.memory_base());
    let (is_indexed, displacement) =
        (instruction.memory_index().is_gpr(), instruction.memory_displacement64());
    Some(match (instruction.mnemonic(), instruction.try_immediate(1).ok()) {
        // Writing the lower half of a register clears the upper.
        (Mov, Some(value)) if to.is_gpr64() || to.is_gpr32() => Source::Constant(value),
        _ if !to.is_gpr64() => return None,
        (Add, Some(value)) => Source::Sum(to, value as i64),
        (Sub, Some(value)) => Source::Sum(to, -(value as i64)),
        (Mov, _) if from.is_gpr64() => Source::Sum(from, 0),
        (Mov, _) if base == RIP => Source::Static(displacement),
        (Lea, _) if base == RIP => Source::Constant(displacement),
        (Lea, _) if base.is_gpr64() && !is_indexed => Source::Sum(base, displacement as i64),
        _ => return None,
    })
}
