//! The few kernel types that the programs use, as a BTF file of their own.
//!
//! To relocate a program, libbpf searches all the kernel's types once for each structure that it names. That
//! was a quarter of start-up; here they are searched once.

use libbpf_rs::btf::types::{Array, Composite};
use libbpf_rs::btf::{Btf, BtfKind, BtfType, TypeId};
use libbpf_rs::{AsRawLibbpf, libbpf_sys as sys};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr::NonNull;

/// Those of every type that the programs define, from the build.
const NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/type-names.txt"));

/// The path is good while this lives.
#[derive(Debug)]
pub struct UsedTypes {
    _file: File,
    pub(crate) path: PathBuf,
}

impl UsedTypes {
    pub(crate) fn among(kernel: &Btf<'_>) -> Option<Self> {
        let excerpt = excerpt(kernel, &NAMES.lines().map(without_flavour).collect())?;
        let mut file = File::from(memfd_create(c"lockscope-types", MFdFlags::MFD_CLOEXEC).ok()?);
        file.write_all(&excerpt).ok()?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        File::open(&path).is_ok().then_some(Self { _file: file, path })
    }
}

/// To libbpf, `name___flavour` is another definition of `name`.
fn without_flavour(name: &str) -> &str {
    name.split("___").next().unwrap_or(name)
}

/// The types that a type contains, each with the word of its record that names it.
fn parts(whole: BtfType<'_>) -> Vec<(usize, TypeId)> {
    if let Ok(composite) = Composite::try_from(whole) {
        composite.iter().enumerate().map(|(index, member)| (4 + 3 * index, member.ty)).collect()
    } else if let Ok(array) = Array::try_from(whole) {
        vec![(3, array.ty()), (4, array.index_ty())]
    } else if whole.kind() == BtfKind::Ptr {
        // No relocation follows a pointer, and pointers lead to nearly every type there is.
        vec![(2, TypeId::from(0))]
    } else if whole.is_mod() || whole.kind() == BtfKind::Typedef {
        vec![(2, whole.next_type().map_or(TypeId::from(0), |next| next.type_id()))]
    } else {
        Vec::new()
    }
}

/// The types of those names and all that they contain, as raw BTF.
fn excerpt(source: &Btf<'_>, names: &HashSet<&str>) -> Option<Vec<u8>> {
    let is_named = |found: &BtfType<'_>| {
        (found.is_composite() || found.is_any_enum() || found.kind() == BtfKind::Typedef)
            && found
                .name()
                .and_then(|name| name.to_str())
                .is_some_and(|name| names.contains(without_flavour(name)))
    };
    // Type n of the excerpt is at n - 1.
    let mut chosen: Vec<BtfType<'_>> = source.type_by_kind().filter(is_named).collect();
    let mut new_ids: HashMap<TypeId, u32> = chosen.iter().map(BtfType::type_id).zip(1..).collect();
    new_ids.insert(TypeId::from(0), 0);

    let mut copy = Writer::new()?;
    let mut copied = 0;
    while let Some(&whole) = chosen.get(copied) {
        let mut renumbered = Vec::new();
        for (word, part) in parts(whole) {
            let next_id = chosen.len() as u32 + 1;
            let new_id = *new_ids.entry(part).or_insert(next_id);
            if new_id == next_id {
                chosen.push(source.type_by_id(part)?);
            }
            renumbered.push((word, new_id));
        }
        copy.add(source, whole.type_id(), &renumbered)?;
        copied += 1;
    }
    copy.bytes()
}

/// libbpf-rs only reads BTF.
struct Writer(NonNull<sys::btf>);

impl Writer {
    fn new() -> Option<Self> {
        // SAFETY: the call takes no pointer, and gives null if it fails.
        NonNull::new(unsafe { sys::btf__new_empty() }).map(Self)
    }

    /// `words` must come from [`parts`] of this very type.
    fn add(&mut self, source: &Btf<'_>, id: TypeId, words: &[(usize, u32)]) -> Option<()> {
        let source = source.as_libbpf_object().as_ptr();
        // SAFETY: both objects are alive, and `id` is that of a type in the source. The copy is an aligned
        // record in this object's own heap memory, as long as the original, so it has each of the words.
        unsafe {
            let added = sys::btf__add_type(self.0.as_ptr(), source, sys::btf__type_by_id(source, id.into()));
            let record = sys::btf__type_by_id(self.0.as_ptr(), u32::try_from(added).ok()?);
            for &(word, value) in words {
                record.cast::<u32>().cast_mut().add(word).write(value);
            }
        }
        Some(())
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the object is alive, and owns the `size` bytes that it points to until its next change.
        unsafe {
            let data = NonNull::new(sys::btf__raw_data(self.0.as_ptr(), &mut size).cast_mut())?;
            Some(std::slice::from_raw_parts(data.as_ptr().cast::<u8>(), size as usize).to_vec())
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the object.
        unsafe { sys::btf__free(self.0.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libbpf_rs::HasSize;

    /// Every member's name, offset and kind, down to the pointers.
    fn layout(btf: &Btf<'_>, whole: BtfType<'_>) -> String {
        let whole = whole.skip_mods_and_typedefs();
        let inner = |id| layout(btf, btf.type_by_id(id).unwrap());
        let inside = match (Composite::try_from(whole), Array::try_from(whole)) {
            (Ok(composite), _) => {
                let members =
                    composite.iter().map(|it| format!("{:?} {:?} {}", it.name, it.attr, inner(it.ty)));
                format!("{} bytes: {}", composite.size(), members.collect::<Vec<_>>().join(", "))
            }
            (_, Ok(array)) => format!("{} of {}", array.capacity(), inner(array.ty())),
            _ => String::new(),
        };
        format!("{:?} {:?} ({inside})", whole.kind(), whole.name())
    }

    #[test]
    fn the_excerpt_has_the_kernels_own_layouts_and_little_else() {
        let kernel = Btf::from_vmlinux().unwrap();
        let used = UsedTypes::among(&kernel).unwrap();
        let excerpt = Btf::from_path(&used.path).unwrap();
        let names: HashSet<_> = NAMES.lines().map(without_flavour).collect();
        let layouts = |btf: &Btf<'_>| {
            let is_used = |it: &BtfType<'_>| {
                it.is_composite() && it.name().is_some_and(|name| names.contains(name.to_str().unwrap()))
            };
            btf.type_by_kind().filter(is_used).map(|it| layout(btf, it)).collect::<Vec<_>>()
        };
        assert!(["task_struct", "mm_struct", "pt_regs"].iter().all(|name| names.contains(name)));
        assert!(layouts(&kernel).len() > 10);
        assert_eq!(layouts(&excerpt), layouts(&kernel));
        assert!(excerpt.len() < kernel.len() / 20, "{} of {}", excerpt.len(), kernel.len());
    }
}
