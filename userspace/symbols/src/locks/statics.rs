//! Names of locks in static variables.

use super::label::{Label, NamedLock, Owners};
use crate::classify::FutexWait;
use crate::debug::MemberPath;
use crate::elf::table::Symbol;
use crate::image::Image;
use crate::names::without_suffix;
use lockscope_model::LockKind;

pub fn name(image: &Image, address: u64, wait: FutexWait, owners: &mut Owners) -> NamedLock {
    let dwarf = image.dwarf();
    let symbol = image.variable(address);
    let Some(symbol) = symbol else {
        let family = wait.family.map(|family| format!("{family}@")).unwrap_or_default();
        let label = Label { stable: false, ..Label::new(family + &image.unnamed(address), image) };
        return NamedLock {
            identity: label.identity(wait, Some(image.address(address))),
            instance: None,
            members: None,
        };
    };
    let (variable, offset) = (symbol.name(), address - symbol.start);
    let path = dwarf.and_then(|dwarf| dwarf.member(symbol.start, offset)).unwrap_or_else(|| {
        let alone = is_one_lock(wait.kind, symbol.size, offset);
        MemberPath {
            instance: if alone { String::new() } else { format!("+{offset:#x}") },
            ..MemberPath::default()
        }
    });
    let instance = (path.instance != path.class).then(|| format!("{variable}{}", path.instance));
    let mut label = Label::new(variable + &path.class, image);
    // A structure may hold a mutex and a condition variable, which must not share a row.
    if !matches!(wait.kind, LockKind::Mutex | LockKind::Spinlock) {
        label.parts.push(wait.kind.to_string());
    }
    tell_from_namesakes(&mut label, &symbol, image);
    owners.claim(&mut label, image);
    let identity = label.identity(wait, Some(image.address(address)));
    NamedLock { identity, instance: instance.map(Into::into), members: path.members }
}

/// Whether a variable of this size has room for only one lock, as far as that can be told without its type.
fn is_one_lock(kind: LockKind, size: u64, offset: u64) -> bool {
    match kind {
        LockKind::Spinlock | LockKind::Futex => size <= 4,
        LockKind::Mutex => offset == 0 && (size <= 16 || size == size_of::<libc::pthread_mutex_t>() as u64),
        LockKind::Rwlock => offset == 0 && (size <= 24 || size == size_of::<libc::pthread_rwlock_t>() as u64),
        _ => size <= size_of::<libc::pthread_cond_t>() as u64,
    }
}

/// C programs are full of variables called `lock`, one to a file or even to a function.
fn tell_from_namesakes(label: &mut Label, symbol: &Symbol<'_>, image: &Image) {
    let source = symbol.source_file();
    label.parts.extend(source.clone());
    let base = without_suffix(&symbol.raw_name);
    let table = image.symbol_tables().find(|table| table.variable(symbol.start).is_some());
    let others = table.into_iter().flat_map(|table| table.variables()).filter(|other| {
        other.start != symbol.start
            && other.raw_name.starts_with(base)
            && without_suffix(&other.raw_name) == base
    });
    match others.map(|other| other.source_file() == source).max() {
        None => {}
        Some(false) => label.name += &source.map(|source| format!("@{source}")).unwrap_or_default(),
        Some(true) => label.qualify(&image.unnamed(symbol.start)),
    }
}
