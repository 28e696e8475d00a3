//! Only its owner can connect to a Unix socket, so under sudo it goes to the caller.

use crate::caller::Caller;
use crate::paths;
use anyhow::{Context, Result};
use nix::fcntl::{AtFlags, OFlag};
use nix::unistd::fchownat;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

pub fn bind_for_caller<T>(path: &Path, bind: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let at = paths::resolve(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    let server = bind(path)?;
    if let Some(Caller { uid, gid }) = Caller::behind_sudo() {
        let socket = at.open(OFlag::O_PATH)?;
        // Whoever can write the directory may have put something else there since.
        if socket.metadata().is_ok_and(|found| found.file_type().is_socket() && found.nlink() == 1) {
            fchownat(&socket, "", Some(uid.into()), Some(gid.into()), AtFlags::AT_EMPTY_PATH)?;
        }
    }
    Ok(server)
}
