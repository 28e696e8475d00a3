//! The bytes of a file that someone else may delete, truncate or overwrite at any time.

use crate::cache::Cache;
use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

/// There may be thousands of files this small. Each is copied whole, which leaves none of its pages mapped, and
/// spares the many small reads that follow their system calls.
const SMALL_FILE_BYTES: u64 = 64 << 10;

/// By the number of the file.
type Copies = Cache<u64, Option<Arc<[u8]>>, 8>;
static LATEST_SMALL_FILES: LazyLock<Mutex<Copies>> = LazyLock::new(Mutex::default);
static FILES_OPENED: AtomicU64 = AtomicU64::new(0);

/// A mapping keeps a deleted file alive without using up a descriptor. It is only ever read by way of
/// the kernel, which reports a truncated file as an error where a load would raise SIGBUS.
pub struct Bytes {
    mapping: Option<MmapRaw>,
    number: u64,
    start: usize,
    pub length: u64,
    /// The start of the file, build id included, as it was when opened.
    pub head: Vec<u8>,
}

impl Bytes {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a device or a FIFO can block or have effects.
        if !path.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let mapping = MmapOptions::new().map_raw_read_only(&file)?;
        Ok(Self::new(mapping.as_ptr() as usize, mapping.len() as u64, Some(mapping)))
    }

    /// Our own vDSO, which is also that of every other 64-bit process.
    pub fn vdso(length: u64) -> Self {
        // SAFETY: getauxval only reads the auxiliary vector.
        let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
        Self::new(start, length, None)
    }

    fn new(start: usize, length: u64, mapping: Option<MmapRaw>) -> Self {
        let number = FILES_OPENED.fetch_add(1, Ordering::Relaxed);
        let bytes = Self { mapping, number, start, length, head: Vec::new() };
        Self { head: bytes.copy(0, length.min(1024)).unwrap_or_default(), ..bytes }
    }

    /// Nothing is read from a file that was overwritten in place: its names would be wrong.
    pub fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        if self.length > SMALL_FILE_BYTES {
            return self.copy_if_unchanged(offset, length);
        }
        let copy = || self.copy_if_unchanged(0, self.length).inspect(|_| self.unmap_pages()).map(Arc::from);
        let all = LATEST_SMALL_FILES.lock().ok()?.get_or_insert_with(self.number, copy)?;
        Some(all.get(offset as usize..offset.checked_add(length)? as usize)?.to_vec())
    }

    fn copy_if_unchanged(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let data = self.copy(offset, length)?;
        (self.copy(0, self.head.len() as u64)? == self.head).then_some(data)
    }

    pub fn crc32(&self) -> Option<u32> {
        const CHUNK: u64 = 1 << 20;
        let mut hasher = crc32fast::Hasher::new();
        for offset in (0..self.length).step_by(CHUNK as usize) {
            hasher.update(&self.copy(offset, CHUNK.min(self.length - offset))?);
        }
        Some(hasher.finalize())
    }

    fn copy(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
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
        if length >= WORTH_UNMAPPING && self.length > SMALL_FILE_BYTES {
            self.unmap_pages();
        }
        Some(bytes)
    }

    /// Pages that have been read would count as our memory a second time.
    fn unmap_pages(&self) {
        if let Some(mapping) = &self.mapping {
            // SAFETY: the mapping is read-only, and no reference into it exists.
            let _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

/// A part of a file, to be read later.
pub struct Excerpt {
    pub bytes: Arc<Bytes>,
    pub offset: u64,
    pub length: u64,
}

impl Excerpt {
    pub fn read_up_to(&self, at: u64, length: u64) -> Option<Vec<u8>> {
        self.bytes.read(self.offset.checked_add(at)?, length.min(self.length.checked_sub(at)?))
    }
}

/// The slower way, for kernels and seccomp filters that refuse `process_vm_readv`.
fn read_own_memory(address: usize, into: &mut [u8]) -> bool {
    use std::os::unix::fs::FileExt;
    File::open("/proc/self/mem").and_then(|memory| memory.read_exact_at(into, address as u64)).is_ok()
}
