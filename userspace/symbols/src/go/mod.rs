//! A Go program, by the tables that its runtime needs, which stripping leaves in place.

mod data;
mod functions;
mod parked;

pub use parked::ParkedGoroutine;

use crate::elf::Elf;
use crate::maps::Region;
use crate::memory::Memory;
use crate::x86;
use data::Data;
use functions::{Function, Functions};
use iced_x86::{Instruction, Mnemonic, Register};
use lockscope_model::{FileAddress, Frame, Module};
use parked::Queues;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// Where in the file the slow paths of the runtime's semaphores make their calls.
pub struct GoProbes {
    pub parks: Vec<u64>,
    pub resumes: Vec<u64>,
    pub readies: Vec<u64>,
    /// From the stack pointer as a goroutine parks: its semaphore, and whether it has waited already.
    pub semaphore_slot: u64,
    pub retry_slot: u64,
    /// The offset of a goroutine's number.
    pub goroutine_id: u64,
}

/// Its addresses are those of the file.
pub struct GoProgram {
    pub probes: GoProbes,
    /// The functions in which the runtime's threads sleep, and the one that takes its own locks.
    pub futex: Range<u64>,
    pub usleep: Range<u64>,
    pub lock: Range<u64>,
    elf: Elf,
    module: Arc<Module>,
    functions: Functions,
    queues: Queues,
}

/// A function of the runtime, decoded.
struct Listing {
    function: Function,
    instructions: Vec<Instruction>,
}

impl Listing {
    /// Assembly functions have a namesake that adapts their calls, and makes no system call.
    fn of(elf: &Elf, functions: &Functions, name: &str) -> Result<Self, String> {
        let listings = functions.named(name).iter().filter_map(|function| {
            let Range { start, end } = function.code;
            let instructions =
                x86::instructions(&elf.exactly(start, end.checked_sub(start)?)?, start).collect();
            Some(Self { function: function.clone(), instructions })
        });
        let calls_kernel = |it: &Self| it.instructions.iter().any(|it| it.mnemonic() == Mnemonic::Syscall);
        let chosen = listings.max_by_key(|it| (calls_kernel(it), it.instructions.len()));
        chosen.ok_or(format!("it has no function {name}"))
    }

    fn calls(&self, functions: &Functions, callee: &str) -> Result<Vec<u64>, String> {
        let is_callee = |target| functions.named(callee).iter().any(|it| Some(it.code.start) == target);
        let calls = self.instructions.iter().filter(|it| it.is_call_near() && is_callee(x86::target(it)));
        let found: Vec<_> = calls.map(Instruction::ip).collect();
        if found.is_empty() { Err(format!("its semaphores do not call {callee}")) } else { Ok(found) }
    }

    /// The variables and types whose addresses it takes.
    fn addresses(&self) -> impl Iterator<Item = u64> {
        let loads = self.instructions.iter().filter(|it| it.mnemonic() == Mnemonic::Lea);
        loads.filter(|it| it.is_ip_rel_memory_operand()).map(Instruction::ip_rel_memory_address)
    }

    /// Where from the stack pointer it first stores `register`, if that is before it comes to `call`.
    fn slot_of(&self, register: Register, call: u64) -> Option<u64> {
        let mut stores = self.instructions.iter().take_while(|it| it.ip() < call);
        let store = stores.find(|it| {
            (it.mnemonic(), it.memory_base(), it.op1_register()) == (Mnemonic::Mov, Register::RSP, register)
        });
        store.map(Instruction::memory_displacement64)
    }

    /// The same for its first argument, if that is in its own slot, just above the return address.
    fn slot_of_first_argument(&self, elf: &Elf, call: u64) -> Option<u64> {
        self.slot_of(Register::RAX, call)
            .filter(|&slot| self.function.frame_size(elf, call) == slot.checked_sub(8))
    }
}

const ACQUIRE: &str = "runtime.semacquire1";
const RELEASE: &str = "runtime.semrelease1";
const PARKS: &str = "runtime.acquireSudog";
const RESUMES: &str = "runtime.releaseSudog";
const READIES: &str = "runtime.readyWithTime";
const NEW_GOROUTINE: &str = "runtime.malg";
const LOCK: &str = "runtime.lock2";
const SLEEPS_ON_OWN_WORD: &str = "runtime.semasleep";
const SLEEPERS: [&str; 2] = ["runtime.futex", "runtime.usleep"];

impl GoProgram {
    /// Null for a file that is not Go's. The error says what is not understood. `name` is the file's own path.
    pub fn open(path: &Path, name: &str) -> Option<Result<Self, String>> {
        Elf::open(path).filter(Elf::is_go).map(|elf| Self::read(elf, name))
    }

    fn read(elf: Elf, name: &str) -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("Go is read on x86-64 only".to_owned());
        }
        let data = Data::read(&elf);
        let wanted = [
            &[ACQUIRE, RELEASE, PARKS, RESUMES, READIES, NEW_GOROUTINE, LOCK, SLEEPS_ON_OWN_WORD][..],
            &SLEEPERS,
        ]
        .concat();
        let mut functions = Functions::find(&elf, &data, &wanted)
            .ok_or("its table of functions is not that of Go 1.19 or a later one that is known")?;
        let listing = |name| Listing::of(&elf, &functions, name);
        let (acquire, release) = (listing(ACQUIRE)?, listing(RELEASE)?);
        let (parks, resumes) = (acquire.calls(&functions, PARKS)?, acquire.calls(&functions, RESUMES)?);
        let readies = release.calls(&functions, READIES)?;
        let slots =
            acquire.slot_of_first_argument(&elf, parks[0]).zip(acquire.slot_of(Register::BL, parks[0]));
        let (semaphore_slot, retry_slot) = slots.ok_or("its semaphores keep their arguments elsewhere")?;
        let lock = listing(LOCK)?;
        let sleeps = lock.calls(&functions, SLEEPS_ON_OWN_WORD).unwrap_or_default();
        if sleeps.iter().any(|&call| lock.slot_of_first_argument(&elf, call).is_none()) {
            return Err("its own locks keep their arguments elsewhere".to_owned());
        }
        let queues = Queues::find(&elf, &data, &acquire, &listing(PARKS)?, &listing(NEW_GOROUTINE)?)
            .ok_or("its goroutines are not laid out as in Go 1.19 or a later one that is known")?;
        let [futex, usleep] = SLEEPERS.map(|name| listing(name).map(|it| it.function.code));
        let in_file = |calls: Vec<u64>| calls.into_iter().filter_map(|call| elf.file_offset(call)).collect();
        let (parks, resumes, readies) = (in_file(parks), in_file(resumes), in_file(readies));
        functions.find_inlined_calls(&elf, &acquire.function);
        Ok(Self {
            probes: GoProbes {
                parks,
                resumes,
                readies,
                semaphore_slot,
                retry_slot,
                goroutine_id: queues.goroutine_id,
            },
            futex: futex?,
            usleep: usleep?,
            lock: lock.function.code,
            module: Arc::new(Module { path: name.into(), build_id: elf.build_id.as_deref().map(Into::into) }),
            elf,
            functions,
            queues,
        })
    }

    /// What to take from an address in the process to get one in the file, given a region of its code.
    pub fn bias(&self, region: &Region) -> Option<u64> {
        self.elf.bias(region)
    }

    /// From the innermost inlined call outwards, without the wrappers that the compiler makes.
    pub fn frames(&self, return_address: u64) -> Vec<Frame> {
        let offset = return_address.wrapping_sub(1);
        let address = Some(FileAddress { module: self.module.clone(), offset });
        let frames = self.functions.frames(&self.elf, offset).into_iter();
        frames.map(|frame| Frame { address: address.clone(), ..frame }).collect()
    }

    /// The goroutines that are queued at a semaphore now.
    pub fn parked(&self, process: &impl Memory, bias: u64) -> Vec<ParkedGoroutine> {
        self.queues
            .goroutines(process, bias, |pc| self.functions.at(&self.elf, pc)?.frame_size(&self.elf, pc))
    }
}
