//! Which lock lies at an offset of a kernel type, from BTF.

use crate::debug::MemberPath;
use libbpf_rs::btf::types::{Array, Composite, DataSec, MemberAttr};
use libbpf_rs::btf::{Btf, BtfType};
use libbpf_rs::{AsRawLibbpf, HasSize, libbpf_sys as sys};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::ffi::CString;
use std::fs;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// The structures at whose address the contention tracepoints fire.
const LOCK_TYPES: [&str; 12] = [
    "spinlock",
    "raw_spinlock",
    "qspinlock",
    "qrwlock",
    "rwlock",
    "mutex",
    "rw_semaphore",
    "percpu_rw_semaphore",
    "semaphore",
    "rt_mutex",
    "rt_mutex_base",
    "rwbase_rt",
];

pub struct Variable<'a> {
    pub name: &'a str,
    pub of_type: BtfType<'a>,
    /// Within its section.
    pub place: Range<u64>,
}

pub struct Types(Btf<'static>);

// SAFETY: libbpf's object is plain memory that only this value refers to.
unsafe impl Send for Types {}

impl Types {
    pub fn of_kernel() -> Option<Self> {
        Btf::from_vmlinux().ok().map(Self)
    }

    /// They include the kernel's.
    pub fn of_module(name: &str) -> Option<Self> {
        let module = fs::read(format!("/sys/kernel/btf/{name}")).ok()?;
        Self::joined(&[&fs::read("/sys/kernel/btf/vmlinux").ok()?, &module])
    }

    /// A module's types and strings carry on from the kernel's, and libbpf-rs reads only a single file.
    fn joined(files: &[&[u8]]) -> Option<Self> {
        let (mut types, mut strings) = (Vec::new(), Vec::new());
        for file in files {
            let [_, body, types_at, types_length, strings_at, strings_length] =
                file.as_chunks().0.first_chunk()?.map(|word| u32::from_ne_bytes(word) as usize);
            types.extend_from_slice(file.get(body + types_at..)?.get(..types_length)?);
            strings.extend_from_slice(file.get(body + strings_at..)?.get(..strings_length)?);
        }
        let memory = memfd_create(c"lockscope-types", MFdFlags::MFD_CLOEXEC).ok()?;
        let path = format!("/proc/self/fd/{}", memory.as_raw_fd());
        fs::write(&path, file_of(&types, &strings)).ok()?;
        Btf::from_path(path).ok().map(Self)
    }

    pub fn structure(&self, name: &str) -> Option<BtfType<'_>> {
        let (btf, name) = (self.0.as_libbpf_object().as_ptr(), CString::new(name).ok()?);
        // SAFETY: the object and the name outlive the call. `type_by_name` would stop at a function of that name.
        let id = unsafe { sys::btf__find_by_name_kind(btf, name.as_ptr(), sys::BTF_KIND_STRUCT) };
        self.0.type_by_id(u32::try_from(id).ok()?.into())
    }

    /// The variables of a section. Most kernels describe only `.data..percpu`.
    pub fn variables(&self, section: &str) -> Vec<Variable<'_>> {
        let Some(section) = self.0.type_by_name::<DataSec<'_>>(section) else { return Vec::new() };
        let variables = section.iter().filter_map(|entry| {
            let variable: BtfType<'_> = self.0.type_by_id(entry.ty)?;
            let place = u64::from(entry.offset)..u64::from(entry.offset) + entry.size as u64;
            Some(Variable { name: name_of(variable), of_type: variable.next_type()?, place })
        });
        variables.collect()
    }

    /// Null unless a lock starts exactly there, which is what makes a guessed type safe to try.
    pub fn lock_at(&self, of: BtfType<'_>, offset: u64) -> Option<MemberPath> {
        (offset < size(of)?).then_some(())?;
        let resolved = of.skip_mods_and_typedefs();
        // Before it had a tag, `rwlock_t` was known only by its typedef.
        if offset == 0 && (LOCK_TYPES.contains(&name_of(resolved)) || name_of(of) == "rwlock_t") {
            return Some(MemberPath::default());
        }
        if let Ok(array) = Array::try_from(resolved) {
            let (element, stride) = (array.contained_type(), size(array.contained_type())?);
            let inner = self.lock_at(element, offset % stride)?;
            return Some(inner.under("[]", &format!("[{}]", offset / stride)).times(array.capacity()));
        }
        Composite::try_from(resolved).ok()?.iter().find_map(|member| {
            let MemberAttr::Normal { offset: bits } = member.attr else { return None };
            let inner =
                self.lock_at(self.0.type_by_id(member.ty)?, offset.checked_sub(u64::from(bits) / 8)?)?;
            let step = member.name.map(|name| format!(".{}", name.display())).unwrap_or_default();
            Some(inner.under(&step, &step))
        })
    }
}

/// Null for a type that can hold no lock.
pub fn size(of: BtfType<'_>) -> Option<u64> {
    match Array::try_from(of.skip_mods_and_typedefs()) {
        Ok(array) => size(array.contained_type())?.checked_mul(array.capacity() as u64),
        Err(other) => Some(Composite::try_from(other).ok()?.size() as u64),
    }
}

fn name_of(named: BtfType<'_>) -> &str {
    named.name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn file_of(types: &[u8], strings: &[u8]) -> Vec<u8> {
    let (magic, version) = (sys::BTF_MAGIC as u16, [1, 0]);
    let layout = [24, 0, types.len(), types.len(), strings.len()].map(|word| (word as u32).to_ne_bytes());
    [&magic.to_ne_bytes(), &version, layout.as_flattened(), types, strings].concat()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use libbpf_rs::btf::BtfKind;

    /// ```c
    /// struct mutex { long owner; raw_spinlock_t wait_lock; };          // 16 bytes
    /// struct ledger_struct { long total; struct mutex shards[4]; };    // 72 bytes
    /// DEFINE_PER_CPU(long, runqueues);                                 // at 64
    /// DEFINE_PER_CPU(struct ledger_struct, ledgers);                   // at 128
    /// ```
    /// The first line is the kernel's, and the rest a module's.
    pub fn example() -> Types {
        let mut strings = vec![0u8];
        let mut name = |text: &str| {
            let at = strings.len() as u32;
            strings.extend(text.bytes().chain([0]));
            at
        };
        let info = |kind: BtfKind, children: u32| (kind as u32) << 24 | children;
        let types = [
            vec![name("long"), info(BtfKind::Int, 0), 8, 64],
            vec![name("raw_spinlock"), info(BtfKind::Struct, 0), 4],
            vec![name("raw_spinlock_t"), info(BtfKind::Typedef, 0), 2],
            vec![name("mutex"), info(BtfKind::Struct, 2), 16, name("owner"), 1, 0, name("wait_lock"), 3, 64],
            vec![0, info(BtfKind::Array, 0), 0, 4, 1, 4],
            vec![
                name("ledger_struct"),
                info(BtfKind::Struct, 2),
                72,
                name("total"),
                1,
                0,
                name("shards"),
                5,
                64,
            ],
            vec![name("runqueues"), info(BtfKind::Var, 0), 1, 1],
            vec![name("ledgers"), info(BtfKind::Var, 0), 6, 1],
            vec![name(".data..percpu"), info(BtfKind::DataSec, 2), 256, 7, 64, 8, 8, 128, 72],
        ];
        let bytes =
            |types: &[Vec<u32>]| types.concat().into_iter().flat_map(u32::to_ne_bytes).collect::<Vec<_>>();
        let (kernel_names, module_names) = strings.split_at(types[5][0] as usize);
        let files = [file_of(&bytes(&types[..4]), kernel_names), file_of(&bytes(&types[4..]), module_names)];
        Types::joined(&[&files[0], &files[1]]).unwrap()
    }

    fn path(offset: u64) -> Option<(String, String, u32)> {
        let types = example();
        let path = types.lock_at(types.structure("ledger_struct").unwrap(), offset)?;
        Some((path.class, path.instance, path.members?))
    }

    #[test]
    fn a_lock_in_an_array_has_its_member_and_index() {
        assert_eq!(path(8 + 2 * 16), Some((".shards[]".into(), ".shards[2]".into(), 4)));
        assert_eq!(path(8 + 16 + 8), Some((".shards[].wait_lock".into(), ".shards[1].wait_lock".into(), 4)));
    }

    #[test]
    fn an_offset_where_no_lock_starts_has_no_path() {
        assert_eq!([0, 12, 72].map(path), [None, None, None]);
    }
}
