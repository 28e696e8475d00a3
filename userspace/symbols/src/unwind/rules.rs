//! The rules, and the walk along a stack by them.

use lockscope_model::code_address_mask;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// The link register, on processors that have one.
    pub lr: u64,
}

/// How to get from a frame to its caller. The CFA is the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindRule {
    /// The outermost frame, or one that these rules cannot express.
    End,
    Step {
        /// Otherwise from the stack pointer.
        cfa_from_fp: bool,
        cfa_offset: i32,
        /// From the CFA; `None` for the link register.
        return_slot: Option<i32>,
        /// From the CFA; `None` if the frame pointer is unchanged.
        fp_slot: Option<i32>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unwound {
    /// An exact instruction pointer, then return addresses.
    pub addresses: Vec<u64>,
    /// `rules[i]` steps out of `addresses[i]`. The last is missing if its code is not mapped.
    pub rules: Vec<UnwindRule>,
}

/// `rule_at` is told whether its address is a return address, and gives `None` for unmapped code.
pub fn follow(
    start: Registers,
    stack: &[u8],
    max_frames: usize,
    mut rule_at: impl FnMut(u64, bool) -> Option<UnwindRule>,
) -> Unwound {
    let read = |cfa: u64, slot: i32| {
        let at = cfa.checked_add_signed(slot.into())?.checked_sub(start.sp)?;
        Some(u64::from_le_bytes(*stack.get(at as usize..)?.first_chunk()?))
    };
    let step = |now: Registers, rule| {
        let UnwindRule::Step { cfa_from_fp, cfa_offset, return_slot, fp_slot } = rule else { return None };
        let cfa = if cfa_from_fp { now.fp } else { now.sp }.checked_add_signed(cfa_offset.into())?;
        let ip = return_slot.map_or(Some(now.lr), |slot| read(cfa, slot))? & code_address_mask();
        let fp = fp_slot.map_or(Some(now.fp), |slot| read(cfa, slot))?;
        let advances = cfa > now.sp || (cfa == now.sp && return_slot.is_none());
        (ip != 0 && advances).then_some(Registers { ip, sp: cfa, fp, lr: 0 })
    };
    let (mut unwound, mut next) = (Unwound::default(), Some(start));
    while let Some(now) = next.filter(|_| unwound.addresses.len() < max_frames) {
        let rule = rule_at(now.ip, !unwound.addresses.is_empty());
        unwound.addresses.push(now.ip);
        unwound.rules.extend(rule);
        next = rule.and_then(|rule| step(now, rule));
    }
    unwound
}
