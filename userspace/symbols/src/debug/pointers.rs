//! The locks that pointer variables lead to.

use super::members::path_in;
use super::types::{Entry, MAX_DEPTH};
use crate::x86::REGISTERS;
use gimli::{AttributeValue, Expression, Operation};
use iced_x86::Register;

/// `structure.member`, if a lock lies `offset` bytes into what the variable points to.
pub fn member_behind(variable: &Entry<'_>, offset: u64) -> Option<String> {
    let pointer = variable.type_of()?.underlying();
    matches!(pointer.tag(), gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type).then_some(())?;
    let target = pointer.type_of()?;
    let path = path_in(&target, Some(offset).filter(|&offset| Some(offset) < target.size())?);
    path.in_structure.filter(|_| path.is_lock)
}

/// The variables and parameters of a function, with those of its blocks and of what it has inlined.
pub fn locals<'a>(function: &Entry<'a>) -> Vec<Entry<'a>> {
    let (mut found, mut scopes) = (Vec::new(), vec![(function.clone(), 0)]);
    while let Some((scope, depth)) = scopes.pop() {
        for child in scope.children() {
            match child.tag() {
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => found.push(child),
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine if depth < MAX_DEPTH => {
                    scopes.push((child, depth + 1));
                }
                _ => {}
            }
        }
    }
    found
}

/// Addresses at which the variable is in a register of x86-64.
pub fn in_registers(variable: &Entry<'_>) -> Vec<(u64, Register)> {
    let register = |expression: Expression<_>| {
        let mut operations = expression.operations(variable.unit.encoding());
        match (operations.next(), operations.next()) {
            (Ok(Some(Operation::Register { register })), Ok(None)) => {
                REGISTERS.get(usize::from(register.0)).copied()
            }
            _ => None,
        }
    };
    let list = match variable.entry.attr_value(gimli::DW_AT_location) {
        None | Some(AttributeValue::Exprloc(_)) => None,
        Some(location) => variable.unit.attr_locations(location).ok().flatten(),
    };
    let Some(mut list) = list else { return Vec::new() };
    let ranges = std::iter::from_fn(|| list.next().ok()?);
    ranges.filter_map(|location| Some((location.range.begin, register(location.data)?))).collect()
}
