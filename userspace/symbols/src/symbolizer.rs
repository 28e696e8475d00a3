//! The knowledge of all traced processes, behind one handle.

use crate::cache::Cache;
use crate::classify::{FutexCall, FutexWait, classify};
use crate::code::{Code, Function, Step, taker};
use crate::debug::DebugSearch;
use crate::frames::Stacks;
use crate::lock_code::{Listing, LockInstruction};
use crate::locks::{LockUse, Locks, NamedLock, NamedLocks};
use crate::names::plain;
use crate::primitives::{Primitive, Rule};
use crate::read_ahead::ReadAhead;
use crate::scout::Scout;
use crate::space::{AddressSpace, SpaceId};
use crate::unwind::{Registers, UnwindRule, Unwound, follow};
use crate::wrappers::Wrappers;
use lockscope_model::{BlindSpot, LockKind, Role, Stack};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Patterns of more lock wrappers.
    pub wrappers: Vec<String>,
    pub debug_dirs: Vec<PathBuf>,
    /// A server to fetch debug files from, in place of those in `DEBUGINFOD_URLS`.
    pub debuginfod: Option<String>,
}

/// Only `stack`, `classify_fully` and `name_locks` read debug data. After `has_symbols`, the rest is cheap enough for each event.
pub struct Symbolizer {
    spaces: FxHashMap<SpaceId, AddressSpace>,
    scout: Scout,
    read_ahead: ReadAhead,
    code: Code,
    rules: Cache<(u64, u64, bool), UnwindRule, 32768>,
    stacks: Stacks,
    locks: Locks,
}

impl Symbolizer {
    pub fn new(options: &Options) -> Self {
        Self::searching(DebugSearch::new(options), &options.wrappers)
    }

    pub(crate) fn searching(search: DebugSearch, wrappers: &[String]) -> Self {
        Self {
            spaces: FxHashMap::default(),
            scout: Scout::new(search),
            read_ahead: ReadAhead::default(),
            code: Code::new(Wrappers::new(wrappers)),
            rules: Cache::default(),
            stacks: Stacks::default(),
            locks: Locks::default(),
        }
    }

    /// Reads the process's mappings and opens their files at once, so that names survive its exit and
    /// their deletion. Returns whether known code was unmapped or replaced. An error changes nothing.
    pub fn refresh(&mut self, space: SpaceId, pid: u32) -> io::Result<bool> {
        let mut known = self.spaces.get(&space).cloned().unwrap_or_default();
        let replaced = known.refresh(pid, &mut self.scout.shared().files)?;
        self.spaces.insert(space, known);
        Ok(replaced)
    }

    pub fn scout(&self) -> Scout {
        self.scout.clone()
    }

    /// Takes what the scout has read, but for spaces that are known already.
    pub fn adopt_scouted(&mut self) {
        for (space, mapped) in self.scout.shared().found.drain(..) {
            self.spaces.entry(space).or_insert(mapped);
        }
    }

    /// Reads the mappings of a space, unless that has been done, here or by the scout. False if it is too late.
    pub fn learn(&mut self, space: SpaceId, pid: u32) -> bool {
        if self.knows(space) {
            return true;
        }
        let mut shared = self.scout.shared();
        for (space, mapped) in shared.found.drain(..) {
            self.spaces.entry(space).or_insert(mapped);
        }
        if !self.knows(space) {
            self.spaces.extend(shared.read(space, pid).map(|mapped| (space, mapped)));
        }
        self.knows(space)
    }

    pub fn knows(&self, space: SpaceId) -> bool {
        self.spaces.contains_key(&space)
    }

    pub fn covers(&self, space: SpaceId, code_address: u64) -> bool {
        self.spaces.get(&space).is_some_and(|space| space.covers(code_address))
    }

    /// After a fork.
    pub fn inherit(&mut self, child: SpaceId, parent: SpaceId) {
        if let Some(parent) = self.spaces.get(&parent).cloned() {
            self.spaces.entry(child).or_insert(parent);
        }
    }

    /// Also closes the files that no other process maps.
    pub fn forget(&mut self, space: SpaceId) {
        self.spaces.remove(&space);
    }

    /// Now and then, drops what is known of the files that no process maps any more.
    pub fn forget_ended_programs(&mut self) {
        if !self.scout.shared().files.sweep() {
            return;
        }
        let images = self.spaces.values().flat_map(AddressSpace::images);
        let mapped: FxHashSet<_> = images.flat_map(|image| [image.key, image.generation()]).collect();
        self.rules.retain(|(image, ..), _| mapped.contains(image));
        self.code.forget_ended(&mapped);
        self.stacks.forget_ended(&mapped);
        self.locks.forget_ended(&mapped);
    }

    pub fn unwind(
        &mut self,
        space: SpaceId,
        registers: Registers,
        stack_from_sp: &[u8],
        max_frames: usize,
    ) -> Unwound {
        let space = self.spaces.get(&space);
        follow(registers, stack_from_sp, max_frames, |address, after_call| {
            let inside = address.wrapping_sub(after_call.into());
            let Some((image, at)) = space?.locate(inside) else {
                return space?.covers(inside).then_some(UnwindRule::End);
            };
            let at = at.wrapping_add(after_call.into());
            Some(self.rules.get_or_insert_with((image.key, at, after_call), || image.rule(at, after_call)))
        })
    }

    /// Whether this stack can be classified without a pause. If not, its symbols are now being read.
    pub fn has_symbols(&mut self, space: SpaceId, addresses: &[u64]) -> bool {
        let Some(space) = self.spaces.get(&space) else { return true };
        let places = space.locate_stack(addresses).flatten();
        places.filter(|&(image, address)| !self.read_ahead.is_done(image, address)).count() == 0
    }

    /// `addresses[0]` is an exact instruction pointer, and the rest are return addresses.
    pub fn stack(&mut self, space: SpaceId, addresses: &[u64]) -> Stack {
        let space = self.spaces.get(&space);
        space.map(|space| self.stacks.name(&mut self.code, space, addresses)).unwrap_or_default()
    }

    fn function(&mut self, space: SpaceId, address: u64) -> Option<Arc<Function>> {
        let (image, address) = self.spaces.get(&space)?.locate(address)?;
        Some(self.code.function(image, address))
    }

    pub fn is_wrapper(&self, function: &str) -> bool {
        self.code.wrappers.contains(function)
    }

    /// For a function of Go, Java or Python, to which the built-in list does not apply.
    pub fn is_runtime_wrapper(&self, function: &str) -> bool {
        self.code.wrappers.contains_foreign(function)
    }

    /// Whether `ip` is inside a lock or unlock primitive.
    pub fn is_lock_code(&mut self, space: SpaceId, ip: u64) -> bool {
        self.function(space, ip).is_some_and(|function| function.lock_code)
    }

    /// Whether `ip` is inside a function that spins for a lock: `pthread_spin_lock`, or one that is made by hand.
    pub fn is_spinning(&mut self, space: SpaceId, ip: u64) -> bool {
        self.function(space, ip).is_some_and(|function| function.may_spin())
    }

    /// Whether nothing tells what a thread would spin for at `ip`.
    pub fn is_plain_code(&mut self, space: SpaceId, ip: u64) -> bool {
        self.function(space, ip).is_some_and(|it| !(it.lock_code || it.inner || it.rule.is_some()))
    }

    /// Those of the lock function around `ip`, at their addresses in the process.
    pub fn lock_instructions(&mut self, space: SpaceId, ip: u64) -> Option<Vec<LockInstruction>> {
        let function = self.function(space, ip).filter(|function| function.lock_code)?;
        let (image, in_file) = self.spaces.get(&space)?.locate(ip)?;
        let mut all =
            Listing::of(image, function.start?)?.lock_instructions(function.hand_made, function.may_spin());
        all.iter_mut().for_each(|one| one.address = one.address.wrapping_add(ip.wrapping_sub(in_file)));
        Some(all)
    }

    /// For a thread that runs in a function that takes the lock at `address`. Null in one that releases it.
    pub fn classify_running(&mut self, space: SpaceId, addresses: &[u64], address: u64) -> Option<FutexWait> {
        let steps = self.code.steps(self.spaces.get(&space)?, addresses);
        let wait = if steps.first()?.function.may_spin() {
            FutexWait { lock_address: Some(address), ..FutexWait::new(LockKind::Spinlock) }
        } else {
            steps[..taker(&steps)?]
                .iter()
                .find(|it| it.function.primitive().is_some_and(Primitive::takes_a_lock))?;
            classify(&steps, FutexCall::of_mutex(address), |_| Vec::new())
        };
        let lock_address = wait.lock_address.and((address != 0).then_some(address));
        Some(FutexWait { lock_address, owner: None, ..wait })
    }

    pub fn classify(&mut self, space: SpaceId, addresses: &[u64], call: FutexCall) -> FutexWait {
        self.classify_with(space, addresses, call, |_, _| Vec::new())
    }

    /// Also by inlined functions, and by the variable that holds the word.
    pub fn classify_fully(&mut self, space: SpaceId, addresses: &[u64], call: FutexCall) -> FutexWait {
        let wait = self.classify_with(space, addresses, call, inlined_rules);
        let rule = || {
            let (image, address) = self.spaces.get(&space)?.locate_variable(wait.lock_address?)?;
            Rule::of_variable(&plain(&image.variable(address)?.name()))
        };
        rule().map_or(wait, |rule| wait.in_variable(rule, call))
    }

    fn classify_with(
        &mut self,
        space: SpaceId,
        addresses: &[u64],
        call: FutexCall,
        inlined: fn(&Step<'_>, &Wrappers) -> Vec<Rule>,
    ) -> FutexWait {
        let Some(space) = self.spaces.get_mut(&space) else { return classify(&[], call, |_| Vec::new()) };
        let steps = self.code.steps(space, addresses);
        let wait = classify(&steps, call, |step| inlined(step, &self.code.wrappers));
        if call.is_shared() && wait.role != Role::Idle {
            space.look_for_shared(call.address);
        }
        wait
    }

    pub fn blind_spots(&mut self, spaces: impl IntoIterator<Item = SpaceId>) -> Vec<BlindSpot> {
        // Thousands of processes may share a few files.
        let (mut versions, mut images) = (FxHashSet::default(), FxHashSet::default());
        let spaces = spaces.into_iter().filter_map(|space| self.spaces.get(&space));
        let spaces: Vec<_> = spaces.filter(|space| versions.insert(space.version)).collect();
        let mut spots = BTreeSet::new();
        for image in
            spaces.iter().flat_map(|space| space.images()).filter(|image| images.insert(Arc::as_ptr(image)))
        {
            let file = image.file_name().to_owned();
            spots.extend(self.code.fingerprints.missing(image).into_iter().filter_map(|missing| {
                let (file, function, waits) = (file.clone(), missing.function.clone(), missing.sees.clone()?);
                Some(BlindSpot::UnknownBuild { file, function, waits })
            }));
            if image.elf.is_go() {
                let cause = "Go is read in programs, and not in libraries".to_owned();
                spots.extend(image.library().map(|_| BlindSpot::UnknownRuntime { file, cause }));
            } else if image.is_static_and_stripped() {
                spots.insert(BlindSpot::StaticAndStripped { file });
            } else if !cfg!(target_arch = "x86_64")
                && image.is_c_library()
                && image.libc() == Some(crate::image::Libc::Musl)
            {
                spots.insert(BlindSpot::NoUnwindTables { file });
            }
        }
        let unreadable = spaces.iter().flat_map(|space| space.unreadable());
        spots.extend(unreadable.map(|path| BlindSpot::UnreadableFile { file: path.to_string() }));
        spots.into_iter().collect()
    }

    /// Null unless the lock lies in a variable that has a symbol.
    pub fn name_static(
        &mut self,
        space: SpaceId,
        address: u64,
        kind: LockKind,
        role: Role,
    ) -> Option<NamedLock> {
        let (image, address) = self.spaces.get(&space)?.locate_variable(address)?;
        image.variable(address)?;
        Some(self.locks.name_static(image, address, FutexWait { role, ..FutexWait::new(kind) }))
    }

    /// The result is parallel to `uses`. Classes persist from call to call.
    pub fn name_locks(&mut self, uses: &[LockUse<'_>]) -> NamedLocks {
        self.locks.name(&mut self.code, &self.spaces, uses)
    }
}

/// Those of the wrappers that are inlined at a step's call, from the innermost outwards.
fn inlined_rules(step: &Step<'_>, wrappers: &Wrappers) -> Vec<Rule> {
    let Some((image, address)) = step.place.filter(|_| !step.jumped) else { return Vec::new() };
    let frames = image.dwarf().map(|dwarf| dwarf.frames(address)).unwrap_or_default();
    let library = frames.iter().take_while(|frame| wrappers.contains(&frame.function));
    library.filter_map(|frame| Rule::of(&plain(&frame.function))).collect()
}
