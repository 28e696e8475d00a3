//! Files that are read whole, and how large each kind may be. docs/safety.md lists the limits.

use anyhow::{Result, ensure};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Budgets, advice and tables.
pub const TYPED_MIB: u64 = 1;
/// Baselines, saved sweeps, JSON reports and logs of arcstats.
pub const STORED_MIB: u64 = 256;

/// A larger file is refused unread, and a pipe as soon as it passes the limit.
pub fn read(path: &Path, limit_mib: u64) -> Result<Vec<u8>> {
    let (file, limit, mut bytes) = (File::open(path)?, limit_mib << 20, Vec::new());
    let fits =
        file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(fits, "it has more than the {limit_mib} MiB that such a file may have; is it the right one?");
    Ok(bytes)
}
