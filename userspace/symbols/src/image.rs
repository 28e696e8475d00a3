//! An executable or library, shared by every process that maps it.

use crate::debug::{DebugFiles, DebugSearch, Dwarf};
use crate::elf::Elf;
use crate::elf::calls::{Callee, Slots};
use crate::elf::table::{Symbol, SymbolTable};
use crate::names::{plain, readable};
use crate::primitives::is_lock_code;
use crate::products::Product;
use crate::unwind::{UnwindRule, UnwindTables, scan};
use crate::x86;
use lockscope_model::places::file_name;
use lockscope_model::{FileAddress, Module};
use rustc_hash::FxHashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Libc {
    Glibc,
    Musl,
}

pub struct Image {
    /// Equal for copies of one build, with or without a build id.
    pub key: u64,
    pub module: Arc<Module>,
    pub elf: Elf,
    pub product: Option<&'static Product>,
    /// Whether its symbols have been asked for in advance, and whether they have been read since.
    pub is_requested: AtomicBool,
    pub is_read: AtomicBool,
    debug: DebugFiles,
    tables: OnceLock<Option<UnwindTables>>,
    slots: OnceLock<Slots>,
    libc: OnceLock<Option<Libc>>,
    lock_helpers: OnceLock<FxHashSet<u64>>,
}

/// The function that a call instruction names.
pub struct Called {
    pub name: Option<String>,
    /// Where it starts, if it is in the same file.
    pub start: Option<u64>,
}

impl Image {
    /// `root` leads into the file system of a process that maps the file.
    pub fn new(elf: Elf, path: &str, root: Option<PathBuf>, search: Arc<DebugSearch>) -> Self {
        let module = Module { path: path.into(), build_id: elf.build_id.as_deref().map(Into::into) };
        let build = (Some(file_name(path)), (&elf.bytes.head, elf.bytes.length));
        Self {
            key: BuildHasherDefault::<DefaultHasher>::new().hash_one(build),
            debug: DebugFiles::new(search, path.into(), root),
            module: Arc::new(module),
            product: Product::of(file_name(path)),
            elf,
            is_requested: false.into(),
            is_read: false.into(),
            tables: OnceLock::new(),
            slots: OnceLock::new(),
            libc: OnceLock::new(),
            lock_helpers: OnceLock::new(),
        }
    }

    /// Like `key`, but it changes when a downloaded debug file brings more symbols.
    pub fn generation(&self) -> u64 {
        self.key ^ u64::from(self.debug.was_downloaded())
    }

    pub fn file_name(&self) -> &str {
        file_name(&self.module.path)
    }

    /// The name of a shared library without its version; `None` for a program.
    pub fn library(&self) -> Option<&str> {
        let (stem, version) = self.file_name().rsplit_once(".so")?;
        let unversioned = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').strip_suffix('-');
        (version.is_empty() || version.starts_with('.')).then_some(unversioned.unwrap_or(stem))
    }

    pub fn is_c_library(&self) -> bool {
        self.library()
            .is_some_and(|name| matches!(name, "libc" | "libpthread" | "ld") || name.starts_with("ld-"))
    }

    /// The C library that this file is, or is statically linked with.
    pub fn libc(&self) -> Option<Libc> {
        *self.libc.get_or_init(|| {
            let has = |name| self.elf.symbols().has_function(name);
            if self.is_c_library() {
                let versioned = self.elf.section(".gnu.version_d").is_some();
                Some(if versioned { Libc::Glibc } else { Libc::Musl })
            } else if has("__lll_lock_wait_private") {
                Some(Libc::Glibc)
            } else {
                has("__init_tp").then_some(Libc::Musl)
            }
        })
    }

    pub fn is_static_and_stripped(&self) -> bool {
        let imports_nothing = self.elf.section(".dynstr").is_none_or(|names| names.size <= 1);
        imports_nothing && self.symbol_tables().all(|table| table.functions().next().is_none())
    }

    pub fn address(&self, offset: u64) -> FileAddress {
        FileAddress { module: self.module.clone(), offset }
    }

    pub fn unnamed(&self, address: u64) -> String {
        format!("{}+{address:#x}", self.file_name())
    }

    /// The file's own symbols, then those of its debug file. Never waits for the network.
    pub fn symbol_tables(&self) -> impl Iterator<Item = &SymbolTable> {
        let debug = std::iter::once_with(|| self.debug.at_hand(&self.elf)).flatten();
        std::iter::once(&self.elf).chain(debug).map(Elf::symbols)
    }

    pub fn function(&self, address: u64) -> Option<Symbol<'_>> {
        self.symbol_tables().find_map(|table| table.function(address))
    }

    pub fn variable(&self, address: u64) -> Option<Symbol<'_>> {
        self.symbol_tables().find_map(|table| table.variable(address))
    }

    fn slots(&self) -> &Slots {
        self.slots.get_or_init(|| Slots::read(&self.elf))
    }

    /// The address that a slot of the global offset table holds, if it is one in this file.
    pub fn variable_behind(&self, slot: u64) -> Option<u64> {
        self.slots().local(slot)
    }

    /// Known from the unwind tables even where there is no symbol.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        self.function(address).map(|symbol| symbol.start).or_else(|| self.tables()?.function_start(address))
    }

    /// Slow at first: it may download, and it reads all of the debug data.
    pub fn dwarf(&self) -> Option<Arc<Dwarf>> {
        self.debug.dwarf(&self.elf, self.key)
    }

    pub fn tables(&self) -> Option<&UnwindTables> {
        self.tables.get_or_init(|| UnwindTables::read(&self.elf)).as_ref()
    }

    /// `after_call` says that `address` is a return address.
    pub fn rule(&self, address: u64, after_call: bool) -> UnwindRule {
        let from_tables =
            self.tables().and_then(|tables| tables.rule(address.wrapping_sub(after_call.into())));
        // Go switches stacks in ways that its code does not show.
        let from_code = || (!self.elf.is_go()).then(|| scan(&self.elf, address, after_call)).flatten();
        from_tables.or_else(from_code).unwrap_or(UnwindRule::End)
    }

    /// Whether the function at `start` has no symbol, but does the work of a lock function of the C library.
    pub fn is_lock_helper(&self, start: u64) -> bool {
        let find = || {
            let symbols = self.elf.symbols();
            let public = symbols.functions().filter(|function| is_lock_code(&plain(&function.raw_name)));
            let targets = public.flat_map(|function| self.targets(function.start, function.size));
            targets.filter(|&target| symbols.function(target).is_none()).collect()
        };
        cfg!(target_arch = "x86_64")
            && self.is_c_library()
            && self.lock_helpers.get_or_init(find).contains(&start)
    }

    /// Whether a function is short, and either only takes or only releases a lock, error paths aside.
    /// That tells the wrappers of a stripped file.
    pub fn has_shape_of_wrapper(&self, start: u64) -> bool {
        const LONGEST: u64 = 192;
        const ERROR_PATHS: &str =
            "assert_fail abort exit stack_chk_fail errno_location perror strerror fprintf fprintf_chk";
        let size = self.tables().and_then(|tables| tables.function_size(start));
        let Some(size) = size.filter(|&size| cfg!(target_arch = "x86_64") && size <= LONGEST) else {
            return false;
        };
        let (mut takes, mut releases) = (false, false);
        for target in
            self.targets(start, size).into_iter().filter(|target| target.wrapping_sub(start) >= size)
        {
            let Some(Callee::Imported(name)) = self.slots().destination(&self.elf, target) else {
                return false;
            };
            match plain(&readable(&name)) {
                name if is_lock_code(&name) && name.to_lowercase().contains("unlock") => releases = true,
                name if is_lock_code(&name) => takes = true,
                name if ERROR_PATHS.split(' ').any(|known| known == name) => {}
                _ => return false,
            }
        }
        takes != releases
    }

    /// Where a function calls or jumps to.
    fn targets(&self, start: u64, size: u64) -> Vec<u64> {
        let code = self.elf.loaded(start, size).unwrap_or_default();
        let unconditional = x86::instructions(&code, start).filter(|it| !it.is_jcc_short_or_near());
        unconditional.filter_map(|instruction| x86::target(&instruction)).collect()
    }

    pub fn called_before(&self, return_address: u64) -> Option<Called> {
        self.called(self.slots().callee(&self.elf, return_address)?)
    }

    /// For a direct call to `target`.
    pub fn called_at(&self, target: u64) -> Option<Called> {
        self.called(self.slots().destination(&self.elf, target)?)
    }

    fn called(&self, callee: Callee) -> Option<Called> {
        match callee {
            Callee::Imported(name) => Some(Called { name: Some(readable(&name)), start: None }),
            Callee::Local(start) => (self.function_start(start)? == start).then(|| Called {
                name: self.function(start).map(|symbol| symbol.name()),
                start: Some(start),
            }),
        }
    }
}
