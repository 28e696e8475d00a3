//! The goroutines that were waiting before any probe was there, from the queues of the runtime's semaphores.

use super::Listing;
use super::data::Data;
use crate::elf::Elf;
use crate::memory::Memory;
use rustc_hash::FxHashSet;

/// A semaphore's address picks one of these trees. Each has a cache line, and its root follows its lock.
const TREES: u64 = 251;
const TREE_SIZE: u64 = 64;
const TREE_ROOT: u64 = 8;
const MOST_WAITERS: usize = 1 << 17;
const MOST_FRAMES: usize = 64;
/// `gopark` and `semacquire1`, which the probes' stacks lack too.
const PARKING_FRAMES: usize = 2;

pub struct ParkedGoroutine {
    pub address: u64,
    pub number: u64,
    pub semaphore: u64,
    /// In the process.
    pub return_addresses: Vec<u64>,
}

/// The address of the trees, and then offsets.
pub(super) struct Queues {
    trees: u64,
    waiter_semaphore: u64,
    waiter_links: [u64; 3],
    pub goroutine_id: u64,
    /// Its stack pointer, and then its next instruction.
    goroutine_registers: u64,
}

impl Queues {
    /// The functions that make a waiter and a goroutine name their types.
    pub fn find(
        elf: &Elf,
        data: &Data<'_>,
        acquire: &Listing,
        new_waiter: &Listing,
        new_goroutine: &Listing,
    ) -> Option<Self> {
        let with_field = |maker: &Listing, field| {
            maker.addresses().filter_map(|at| data.fields(at)).find(|fields| fields.contains_key(field))
        };
        let (waiter, goroutine) = (with_field(new_waiter, "waitlink")?, with_field(new_goroutine, "goid")?);
        // Go 1.18 stores its offsets doubled.
        (*waiter.get("g")? == 0 && *goroutine.get("stackguard0")? == 16).then_some(())?;
        let is_zeroed_variable =
            |&address: &u64| elf.has_variable_at(address) && elf.file_offset(address).is_none();
        Some(Self {
            trees: acquire.addresses().find(is_zeroed_variable)?,
            waiter_semaphore: *waiter.get("elem")?,
            waiter_links: [*waiter.get("prev")?, *waiter.get("next")?, *waiter.get("waitlink")?],
            goroutine_id: *goroutine.get("goid")?,
            goroutine_registers: *goroutine.get("sched")?,
        })
    }

    /// The program runs on meanwhile, so a link may be stale. `frame_size` takes an address in the file.
    pub fn goroutines(
        &self,
        process: &impl Memory,
        bias: u64,
        frame_size: impl Fn(u64) -> Option<u64>,
    ) -> Vec<ParkedGoroutine> {
        let mut sizes = rustc_hash::FxHashMap::default();
        let mut frame_size = |pc: u64| *sizes.entry(pc).or_insert_with(|| frame_size(pc.wrapping_sub(bias)));
        let (mut seen, mut parked) = (FxHashSet::default(), Vec::new());
        for tree in 0..TREES {
            let root = process.pointer(self.trees.wrapping_add(bias), tree * TREE_SIZE + TREE_ROOT);
            let mut waiters = Vec::from_iter(root);
            while let Some(waiter) = waiters.pop().filter(|_| seen.len() < MOST_WAITERS) {
                if seen.insert(waiter) {
                    waiters
                        .extend(self.waiter_links.iter().filter_map(|&link| process.pointer(waiter, link)));
                    let goroutine = self.goroutine(process, waiter, &mut frame_size);
                    parked.extend(goroutine.filter(|it| (it.semaphore >> 3) % TREES == tree));
                }
            }
        }
        parked
    }

    fn goroutine(
        &self,
        process: &impl Memory,
        waiter: u64,
        frame_size: &mut impl FnMut(u64) -> Option<u64>,
    ) -> Option<ParkedGoroutine> {
        let address = process.pointer(waiter, 0)?;
        let register = |number: u64| process.pointer(address, self.goroutine_registers + 8 * number);
        let frames = std::iter::successors(register(0).zip(register(1)), |&(sp, pc)| {
            let size = frame_size(pc)?;
            Some((sp + size + 8, process.pointer(sp, size)?))
        });
        Some(ParkedGoroutine {
            address,
            return_addresses: frames.skip(PARKING_FRAMES).take(MOST_FRAMES).map(|(_, pc)| pc).collect(),
            number: process.word(address, self.goroutine_id)?,
            semaphore: process.pointer(waiter, self.waiter_semaphore)?,
        })
    }
}
