//! HotSpot: monitors, and the locks of `java.util.concurrent`.

mod compiled;
mod layout;
mod tables;
mod vm;

use super::language::{Language, Meaning, Unread, lock_functions};
use itertools::Itertools;
use lockscope_model::{Access, Frame, LockKind, Role, Stack};
use lockscope_probe::abi::{self, runtime_wait};
use lockscope_symbols::{Memory, ProcessMemory, little_endian};
use tables::{Tables, missing};
use vm::Vm;

/// The encodings that its tables do not describe are known for these.
const VERSIONS: [u64; 3] = [17, 21, 25];
const FIRST_WITH_VIRTUAL_THREADS: u64 = 21;

const CONCURRENT: &str = "java.util.concurrent.";
/// The starts of their names.
const LOCK_FUNCTIONS: [&str; 8] = [
    "java.lang.Object.wait",
    "java.util.concurrent.ForkJoinPool.managedBlock",
    "java.util.concurrent.ForkJoinPool.unmanagedBlock",
    "java.util.concurrent.ForkJoinPool.compensatedBlock",
    "java.util.concurrent.locks.",
    "java.util.concurrent.Semaphore",
    "jdk.internal.misc.Unsafe.",
    "jdk.internal.misc.InternalLock.",
];
const STANDARD_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
/// Classes that the VM makes, whose names differ from run to run. Java's own stack traces hide them too.
const GENERATED: [&str; 3] = ["$$Lambda", "java.lang.invoke.LambdaForm$", "$Holder.invoke"];

pub(super) struct Java {
    tables: Tables,
    version: u64,
    layout: abi::java_layout,
    thread_name: Option<u64>,
}

impl Java {
    /// `export` gives the address of one of the VM's symbols.
    pub fn read(memory: &ProcessMemory, export: impl Fn(&str) -> Option<u64>) -> Result<Self, Unread> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Unread::Unknown("Java is read on x86-64 only".to_owned()));
        }
        let tables = Tables::read(memory, export)?;
        // The loader may not have filled in the tables yet.
        let version =
            tables.get("Abstract_VM_Version::_vm_major_version").and_then(|at| memory.number(at, 0, 4));
        let version = version.filter(|&version| version != 0).ok_or(Unread::Starting)?;
        if !VERSIONS.contains(&version) {
            return Err(Unread::Unknown(format!("HotSpot {version} is not a known version")));
        }
        let vm = Vm { memory, tables: &tables, version };
        let (layout, thread_name) = (layout::read(vm)?, vm.field(layout::known_class(vm, "Thread")?, "name"));
        tables.size("PcDesc").ok_or_else(|| missing("PcDesc"))?;
        Ok(Self { tables, version, layout, thread_name })
    }

    fn vm<'a>(&'a self, memory: &'a ProcessMemory) -> Vm<'a> {
        Vm { memory, tables: &self.tables, version: self.version }
    }

    fn threads(&self, memory: &ProcessMemory) -> Option<Vec<u64>> {
        let list = memory.pointer(self.layout.thread_list, 0)?;
        let length = memory.number(list, self.layout.list_length.into(), 4)?;
        let threads = memory.exactly(memory.pointer(list, self.layout.list_threads.into())?, 8 * length)?;
        Some(threads.chunks(8).map(little_endian).collect())
    }

    /// A lock and an idle pool park alike. The object that they name tells them apart.
    fn meaning_of_park(&self, lineage: &[String], stack: &Stack) -> Meaning {
        let Some(class) = lineage.first() else {
            return Meaning::new("park", LockKind::Park, Role::Unclassified);
        };
        let outer = |class: &'_ str| Some(class.strip_prefix(CONCURRENT)?.split('$').next()?.to_owned());
        let passes = |name: &str| lock_functions(stack).any(|function| function.contains(name));
        let shared = |name, reads| {
            let access = if reads { Access::Read } else { Access::Write };
            Meaning { access, ..Meaning::lock(name, LockKind::Rwlock) }
        };
        let is_synchronizer = lineage.iter().any(|class| class.ends_with("Synchronizer"));
        match lineage
            .iter()
            .find_map(|class| outer(class))
            .as_deref()
            .map(|it| it.trim_start_matches("locks."))
        {
            Some("ReentrantLock") => Meaning::lock("ReentrantLock", LockKind::Mutex),
            Some("ReentrantReadWriteLock") => shared("ReentrantReadWriteLock", passes("$ReadLock.")),
            Some("StampedLock") => shared("StampedLock", passes(".acquireRead")),
            Some("Semaphore") => Meaning::lock("Semaphore", LockKind::Semaphore),
            Some(_) if class.ends_with("$ConditionObject") => Meaning::condition("Condition", stack, self),
            Some(name) if class.starts_with(CONCURRENT) || !is_synchronizer => Meaning::idle(name),
            _ if is_standard(class) => Meaning::idle(class),
            _ => Meaning::new(class, LockKind::Park, Role::Unclassified),
        }
    }
}

fn is_standard(name: &str) -> bool {
    STANDARD_PACKAGES.iter().any(|package| name.starts_with(package))
}

impl Language for Java {
    fn layout(&self) -> abi::runtime {
        abi::runtime {
            language: abi::language::LANGUAGE_JAVA.0.into(),
            java: self.layout,
            ..Default::default()
        }
    }

    fn frames(&self, memory: &ProcessMemory, frame: abi::runtime_frame, is_first: bool) -> Vec<Frame> {
        let (vm, abi::runtime_frame { code, position }) = (self.vm(memory), frame);
        let mut frames = match code & 1 {
            0 => Vec::from_iter(
                vm.frame(code, vm.bytecodes(code).and_then(|start| position.checked_sub(start))),
            ),
            _ => compiled::frames(vm, code - 1, position, is_first),
        };
        frames.retain(|frame| !GENERATED.iter().any(|mark| frame.function.contains(mark)));
        frames
    }

    fn is_lock_code(&self, frame: &Frame) -> bool {
        LOCK_FUNCTIONS.iter().any(|start| frame.function.starts_with(start))
    }

    fn is_standard(&self, frame: &Frame) -> bool {
        is_standard(&frame.function)
    }

    fn owner(&self, taker: &Frame) -> String {
        taker.function.rsplit_once('.').map_or(&*taker.function, |(class, _)| class).to_owned()
    }

    fn lineage(&self, memory: &ProcessMemory, class: u64) -> Vec<String> {
        match class & 1 {
            0 => self.vm(memory).lineage(class),
            _ => Vec::from_iter(self.vm(memory).class_name(class - 1).map(|name| name + ".class")),
        }
    }

    fn meaning(&self, sort: runtime_wait, lineage: &[String], stack: &Stack) -> Meaning {
        if sort == runtime_wait::IN_JAVA_PARK {
            return self.meaning_of_park(lineage, stack);
        }
        if sort == runtime_wait::IN_JAVA_WAIT {
            return Meaning::condition("Object.wait", stack, self);
        }
        let class = lineage.first().map_or("monitor", String::as_str);
        // One of the JDK's classes, such as Object, says little without the class that locks it.
        Meaning {
            is_class: lineage.is_empty() || is_standard(class) || class.starts_with('['),
            ..Meaning::lock(class, LockKind::Mutex)
        }
    }

    fn has_fixed_addresses(&self) -> bool {
        false
    }

    fn thread_name(&self, memory: &ProcessMemory, record: u64) -> Option<String> {
        let (vm, layout) = (self.vm(memory), &self.layout);
        vm.string(layout, vm.reference(layout, vm.thread_object(layout, record)?, self.thread_name?)?)
    }

    fn has_carrier(&self, memory: &ProcessMemory, record: Option<u64>) -> bool {
        let (vm, layout) = (self.vm(memory), &self.layout);
        let threads = (self.version >= FIRST_WITH_VIRTUAL_THREADS)
            .then(|| record.map(|it| vec![it]).or_else(|| self.threads(memory)))
            .flatten();
        let classes =
            threads.into_iter().flatten().filter_map(|it| vm.class_of(layout, vm.thread_object(layout, it)?));
        let mut names = classes.unique().filter_map(|class| vm.class_name(class));
        names.any(|name| name == "jdk.internal.misc.CarrierThread")
    }
}
