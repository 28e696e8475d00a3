//! What the code at a call site says about the lock that it takes.

use super::label::Label;
use super::values::{Origin, Value, Values};
use crate::cache::Cache;
use crate::code::Step;
use crate::elf::table::Symbol;
use crate::image::Image;
use crate::primitives::Primitive;
use iced_x86::Register;

#[derive(Default)]
pub struct Argument {
    /// The lock's address in the call site's file, if it is a static one.
    pub address: Option<u64>,
    /// `structure.member`
    pub by_type: Option<Label>,
    /// `*pointer`, after the static variable that points to it.
    pub by_pointer: Option<Label>,
    /// The register in which the call site's function was given the pointer to the lock.
    pub received_in: Option<Register>,
}

/// `steps` ends at the call site. Each wrapper on the way must hand on one of its own arguments.
pub fn trace(steps: &[Step<'_>]) -> Option<Argument> {
    let outermost = steps.iter().rposition(|step| step.function.rule.is_some())?;
    let primitive = steps[outermost].function.primitive()?;
    (primitive.takes_a_lock() && primitive != Primitive::Internal).then_some(())?;
    let (site, _) = steps.last()?.place?;
    let (mut register, mut offset) = (Register::RDI, 0i64);
    let mut found = Argument::default();
    for step in steps[outermost + 1..].iter().take_while(|step| !step.jumped) {
        let Some((image, call)) = step.place else { break };
        let Some((function, values)) = analyse(image, call) else { break };
        let Some(passed) = values.passed(call, register) else { break };
        let lock = Value { offset: passed.offset.wrapping_add(offset), ..passed };
        found.by_type = found.by_type.or_else(|| by_type(image, call, &values, lock));
        match lock.origin {
            Origin::Argument(from) if is_entered_at_start(&function) => {
                (register, offset) = (from, lock.offset);
                found.received_in = steps.last().is_some_and(|site| std::ptr::eq(site, step)).then_some(from);
                continue;
            }
            Origin::Zero if image.key == site.key => found.address = Some(lock.offset as u64),
            Origin::Static(slot) => match image.variable_behind(slot) {
                Some(variable) if image.key == site.key => {
                    found.address = Some(variable.wrapping_add_signed(lock.offset))
                }
                _ => found.by_pointer = by_pointer(image, slot),
            },
            _ => {}
        }
        break;
    }
    found.address = found.address.filter(|&address| site.elf.has_variable_at(address));
    Some(found)
}

#[derive(Clone)]
enum Source {
    Argument(Register),
    Pointer(Label),
}

/// Follows a pointer from function to function, out to the static variable that it was read from.
#[derive(Default)]
pub struct Callers(Cache<(u64, u64, Register), Option<Source>, 4096>);

impl Callers {
    /// `steps` starts at the function that passes the pointer in `register`.
    pub fn pointer(&mut self, steps: &[Step<'_>], mut register: Register) -> Option<Label> {
        const DEPTH: usize = 4;
        for step in steps.iter().take(DEPTH).take_while(|step| !step.jumped) {
            let (image, call) = step.place?;
            let source = self.0.get_or_insert_with((image.key, call, register), || {
                let (function, values) = analyse(image, call)?;
                match values.passed(call, register)?.origin {
                    Origin::Argument(from) if is_entered_at_start(&function) => Some(Source::Argument(from)),
                    Origin::Static(slot) => by_pointer(image, slot).map(Source::Pointer),
                    _ => None,
                }
            });
            match source? {
                Source::Argument(from) => register = from,
                Source::Pointer(label) => return Some(label),
            }
        }
        None
    }
}

/// The start of a function's cold part is not where its arguments arrive.
fn is_entered_at_start(function: &Symbol<'_>) -> bool {
    !function.raw_name.contains(".cold")
}

fn analyse(image: &Image, call: u64) -> Option<(Symbol<'_>, Values)> {
    let function = image.function(call)?;
    Values::of(&image.elf, function.start, function.size).map(|values| (function, values))
}

fn by_pointer(image: &Image, slot: u64) -> Option<Label> {
    let variable = image.variable(slot).filter(|variable| variable.size == 8)?;
    let mut label = Label::new(format!("*{}", variable.name()), image);
    label.parts.extend(variable.source_file());
    Some(label)
}

/// Every pointer of known type that has the lock's origin must agree on the member.
fn by_type(image: &Image, call: u64, values: &Values, lock: Value) -> Option<Label> {
    let dwarf = image.dwarf()?;
    let distance = |pointer: Value| {
        (pointer.origin == lock.origin)
            .then(|| u64::try_from(lock.offset.checked_sub(pointer.offset)?).ok())?
    };
    let mut members =
        dwarf.members_behind_locals(call, |address, register| distance(values.before(address, register)?));
    if let Origin::Static(slot) = lock.origin {
        members
            .extend(distance(lock.origin.into()).and_then(|offset| dwarf.member_behind_static(slot, offset)));
    }
    let first = members.pop().filter(|first| members.iter().all(|member| member == first))?;
    Some(Label::new(first, image))
}
