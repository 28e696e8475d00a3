//! The bytes of a file that someone else may delete, truncate or overwrite at any time.

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// A mapping keeps a deleted file alive without using up a descriptor. It is only ever read by way of
/// the kernel, which reports a truncated file as an error where a load would raise SIGBUS.
pub struct Bytes {
    mapping: Option<MmapRaw>,
    start: usize,
    length: u64,
}

impl Bytes {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a device or a FIFO can block or have effects.
        if !path.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let mapping = MmapOptions::new().map_raw_read_only(&file)?;
        Ok(Self { start: mapping.as_ptr() as usize, length: mapping.len() as u64, mapping: Some(mapping) })
    }

    /// Our own vDSO, which is also that of every other 64-bit process.
    pub fn vdso(length: u64) -> Self {
        // SAFETY: getauxval only reads the auxiliary vector.
        let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
        Self { mapping: None, start, length }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        // The kernel moves just under 2 GiB a call.
        const CHUNK: usize = 1 << 30;
        const WORTH_UNMAPPING: u64 = 16 << 10;
        if offset.checked_add(length)? > self.length {
            return None;
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length as usize).ok()?;
        bytes.resize(length as usize, 0u8);
        for (index, chunk) in bytes.chunks_mut(CHUNK).enumerate() {
            let source = self.start + offset as usize + index * CHUNK;
            let to = libc::iovec { iov_base: chunk.as_mut_ptr().cast(), iov_len: chunk.len() };
            let from = libc::iovec { iov_base: source as *mut _, iov_len: chunk.len() };
            // SAFETY: `to` is a buffer that we borrow exclusively, and the kernel checks `from`.
            let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
            if copied != chunk.len() as isize && !(copied < 0 && read_own_memory(source, chunk)) {
                return None;
            }
        }
        // Pages that have been read would count as our memory a second time.
        if let Some(mapping) = self.mapping.as_ref().filter(|_| length >= WORTH_UNMAPPING) {
            // SAFETY: the mapping is read-only, and no reference into it exists.
            let _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
        Some(bytes)
    }
}

/// The slower way, for kernels and seccomp filters that refuse `process_vm_readv`.
fn read_own_memory(address: usize, into: &mut [u8]) -> bool {
    use std::os::unix::fs::FileExt;
    File::open("/proc/self/mem").and_then(|memory| memory.read_exact_at(into, address as u64)).is_ok()
}
