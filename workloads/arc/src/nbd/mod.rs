//! The cache as an NBD export on a Unix socket, for real clients such as fio and nbdcopy.

mod disk;
mod protocol;
#[cfg(test)]
mod tests;

pub use disk::Disk;
pub use protocol::Connection;

use anyhow::{Context, Result, bail};
use std::io::{self, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

const MOST_CONNECTIONS: usize = 512;
const TICK: Duration = Duration::from_millis(20);

#[derive(Debug, Default, serde::Serialize)]
pub struct Traffic {
    pub connections: AtomicU64,
    pub ops: AtomicU64,
    /// Read and written.
    pub bytes: AtomicU64,
    /// Requests that were answered with an error.
    pub errors: AtomicU64,
}

/// A listening socket, whose file goes when it is dropped.
pub struct Server {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl Server {
    /// Replaces a socket that a dead server left behind, and nothing else.
    pub fn bind(path: &Path) -> Result<Self> {
        if let Ok(found) = path.symlink_metadata() {
            if !found.file_type().is_socket() {
                bail!("{} exists and is not a socket; choose another path", path.display());
            }
            match UnixStream::connect(path) {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => std::fs::remove_file(path)
                    .with_context(|| format!("cannot replace {}", path.display()))?,
                _ => bail!("{} is in use; stop its server, or choose another path", path.display()),
            }
        }
        let listener = UnixListener::bind(path).with_context(|| {
            format!(
                "cannot listen on {}; choose a path under 108 bytes in a writable directory",
                path.display()
            )
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, path: path.to_owned(), inode: path.symlink_metadata()?.ino() })
    }

    /// Gives each connection a thread, until `go_on` says no. A client's fault goes to `complain`, and ends
    /// only its connection.
    pub fn serve(
        &self,
        disk: &Disk,
        mut go_on: impl FnMut() -> bool,
        complain: &(dyn Fn(&str) + Sync),
    ) -> Traffic {
        let traffic = Traffic::default();
        std::thread::scope(|scope| {
            let mut open: Vec<Weak<UnixStream>> = Vec::new();
            while go_on() {
                let Some(stream) = self.accept(complain).map(Arc::new) else { continue };
                open.retain(|stream| stream.strong_count() > 0);
                if open.len() == MOST_CONNECTIONS {
                    complain(&format!("refused a connection: {MOST_CONNECTIONS} are open"));
                    continue;
                }
                open.push(Arc::downgrade(&stream));
                let (traffic, number) = (&traffic, traffic.connections.fetch_add(1, Ordering::Relaxed));
                let converse = move || {
                    let connection = Connection {
                        disk,
                        traffic,
                        from_client: BufReader::new(&*stream),
                        to_client: &*stream,
                    };
                    // Any other error means that the client has gone, which it may.
                    if let Some(fault) =
                        connection.serve().err().filter(|e| e.kind() == ErrorKind::InvalidData)
                    {
                        complain(&format!("dropped a client: {fault}"));
                    }
                };
                let builder = std::thread::Builder::new().name(format!("arc-nbd-{number}"));
                if let Err(error) = builder.spawn_scoped(scope, converse) {
                    complain(&format!("refused a connection: {error}"));
                }
            }
            for stream in open.iter().filter_map(Weak::upgrade) {
                let _ = stream.shutdown(Shutdown::Both);
            }
        });
        traffic
    }

    /// Waits for one tick at most.
    fn accept(&self, complain: &dyn Fn(&str)) -> Option<UnixStream> {
        let mut listener = libc::pollfd { fd: self.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one live pollfd.
        unsafe { libc::poll(&mut listener, 1, TICK.as_millis() as i32) };
        let report = |error: &io::Error| {
            if error.kind() != ErrorKind::WouldBlock {
                complain(&format!("cannot accept a connection: {error}"));
                // Out of descriptors, poll would return at once.
                std::thread::sleep(10 * TICK);
            }
        };
        self.listener.accept().inspect_err(report).ok().map(|(stream, _)| stream)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|found| found.ino() == self.inode) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
