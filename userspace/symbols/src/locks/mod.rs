//! Names and ids of user locks.

mod argument;
mod classes;
mod label;
pub mod statics;
mod values;

pub use label::{NamedLock, Owners};

use crate::cache::Cache;
use crate::classify::FutexWait;
use crate::code::{Code, caller};
use crate::elf::calls::ordinal;
use crate::frames::load_debug_data;
use crate::image::Image;
use crate::space::{AddressSpace, SpaceId};
use classes::{Classes, LockKey, SiteKey, SiteNames};
use label::Label;
use lockscope_model::{Alias, LockKind, Span, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Waits on one lock from one stack.
#[derive(Clone, Copy, Debug)]
pub struct LockUse<'a> {
    pub space: SpaceId,
    /// Names the memory that the lock lies in, which outlasts a change of `space` by a library.
    pub process: u64,
    pub wait: FutexWait,
    pub addresses: &'a [u64],
    pub count: u64,
    pub span: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamedLocks {
    pub locks: Vec<NamedLock>,
    pub aliases: Vec<Alias>,
}

#[derive(Default)]
pub struct Locks {
    classes: Classes,
    statics: Cache<(u64, u64, LockKind), NamedLock, 16384>,
    owners: Owners,
    callers: argument::Callers,
}

enum Naming {
    Done(NamedLock),
    InClass { site: usize, instance: Option<Text> },
}

impl Locks {
    pub fn name(
        &mut self,
        code: &mut Code,
        spaces: &FxHashMap<SpaceId, AddressSpace>,
        uses: &[LockUse<'_>],
    ) -> NamedLocks {
        let unknown = AddressSpace::default();
        let mut sites = FxHashMap::default();
        let namings = uses.iter().map(|used| {
            let space = spaces.get(&used.space).unwrap_or(&unknown);
            let key = (space.version, used.addresses, used.wait.kind, used.wait.role);
            self.place(space, used, |locks| {
                sites.entry(key).or_insert_with(|| site(locks, code, space, used)).clone()
            })
        });
        let namings: Vec<_> = namings.collect();
        let aliases = self.classes.settle();
        let locks = namings.into_iter().map(|naming| match naming {
            Naming::Done(lock) => lock,
            Naming::InClass { site, instance } => {
                NamedLock { identity: self.classes.identity(site), instance, members: None }
            }
        });
        NamedLocks { locks: locks.collect(), aliases }
    }

    pub fn forget_ended(&mut self, mapped: &FxHashSet<u64>) {
        self.classes.forget_ended(mapped);
        self.statics.retain(|(image, ..), _| mapped.contains(image));
    }

    pub fn name_static(&mut self, image: &Image, address: u64, wait: FutexWait) -> NamedLock {
        let name = || statics::name(image, address, wait, &mut self.owners);
        self.statics.get_or_insert_with((image.key, address, wait.kind), name)
    }

    fn place(
        &mut self,
        space: &AddressSpace,
        used: &LockUse<'_>,
        find_site: impl FnOnce(&mut Self) -> Option<(usize, Arc<Image>)>,
    ) -> Naming {
        let wait = used.wait;
        let key = wait.lock_address.map(|address| match space.shared_place(address) {
            Some(place) => LockKey::Shared(place),
            None => LockKey::Private { space: used.process, address },
        });
        let instance = key.and_then(|key| match key {
            LockKey::Named(_) => None,
            LockKey::Private { address, .. } => Some(format!("{address:#x}").into()),
            LockKey::Shared((_, inode, offset)) => Some(format!("shared:{inode}+{offset:#x}").into()),
        });
        let fixed = |name, instance| {
            Naming::Done(NamedLock {
                identity: Label::fixed(name).identity(wait, None),
                instance,
                members: None,
            })
        };
        if let Some(hint) = wait.class_hint {
            return fixed(hint.to_owned(), instance);
        }
        let variable = wait.lock_address.and_then(|address| space.locate_variable(address));
        let site = variable.is_none().then(|| find_site(self)).flatten();
        // A thread that sleeps on a word of its own shows its lock only in the code of the call.
        let in_code = site.as_ref().filter(|_| key.is_none());
        let in_code = in_code.and_then(|(site, image)| Some((image, self.classes.argument(*site).address?)));
        if let Some((image, address)) = variable.or(in_code) {
            return Naming::Done(self.name_static(image, address, wait));
        }
        match site.map(|(site, _)| site).or_else(|| self.classes.taker(key?, wait.kind)) {
            Some(site) => {
                self.classes.record(site, key, used.count, used.span);
                Naming::InClass { site, instance }
            }
            None => fixed(format!("{}@[unknown]", wait.kind), instance),
        }
    }
}

/// The call that takes the lock. A stack that ends among the wrappers has none: it would join every class.
fn site(
    Locks { classes, callers, .. }: &mut Locks,
    code: &mut Code,
    space: &AddressSpace,
    used: &LockUse<'_>,
) -> Option<(usize, Arc<Image>)> {
    load_debug_data(space, used.addresses);
    let steps = code.steps(space, used.addresses);
    let at = (caller(&steps)?..steps.len()).find(|&at| !steps[at].jumped && !steps[at].function.wrapper)?;
    let (image, address) = steps[at].place.filter(|_| !steps[at].function.in_c_library)?;
    let FutexWait { kind, role, family, .. } = used.wait;
    let sort = family.unwrap_or(kind.as_str());
    let site = classes.site(SiteKey { image: image.key, address, kind, role }, used.wait, || {
        let place = image.unnamed(address);
        let by_function = match image.function(address) {
            Some(symbol) => {
                let mut label = Label::new(format!("{sort}@{}", symbol.name()), image);
                label.parts.extend(symbol.source_file());
                if let Some(nth @ 2..) = ordinal(&image.elf, symbol.start, address.wrapping_add(1)) {
                    label.name += &format!("#{nth}");
                    label.parts.push(format!("#{nth}"));
                }
                label
            }
            None => Label { stable: false, ..Label::fixed(format!("{sort}@{place}")) },
        };
        SiteNames { argument: argument::trace(&steps[..=at]).unwrap_or_default(), by_function, place }
    })?;
    if let Some(pointer) =
        classes.argument(site).received_in.and_then(|from| callers.pointer(&steps[at + 1..], from))
    {
        classes.offer_pointer(site, pointer);
    }
    Some((site, image.clone()))
}
