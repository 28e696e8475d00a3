//! All that one NBD client sends, answered in memory.

use crate::Target;
use lockscope_arc::Config;
use lockscope_arc::nbd::{Connection, Disk, Traffic};
use lockscope_arc::sparse::StoreLock;
use std::io::ErrorKind;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

pub const TARGET: Target = Target { name: "nbd", check, seeds };

const SIZE: u64 = 100_001;

static DISK: LazyLock<Disk> =
    LazyLock::new(|| Disk::new(SIZE, &Config::new(64 << 10), StoreLock::Mutex).expect("a small disk"));

fn seeds() -> Vec<Vec<u8>> {
    let option = |code: u32, data: &[u8]| {
        [b"IHAVEOPT", &code.to_be_bytes()[..], &(data.len() as u32).to_be_bytes(), data].concat()
    };
    let request = |command: u8, offset: u64, length: u32| {
        let start = [0x25, 0x60, 0x95, 0x13, 0, 0, 0, command];
        [&start[..], b"a cookie", &offset.to_be_bytes(), &length.to_be_bytes()].concat()
    };
    let write = [request(1, 8190, 4), b"data".to_vec()].concat();
    let others = [(0, 0, 9000), (3, 0, 0), (4, 4096, 8192), (6, SIZE - 1, 1), (2, 0, 0)];
    let requests =
        [write, others.map(|(command, at, length)| request(command, at, length)).concat()].concat();
    let info = b"\0\0\0\x01a\0\x01\0\x03";
    [option(1, b"name"), [option(3, b""), option(6, info), option(7, info)].concat()]
        .map(|handshake| [&[0, 0, 0, 3], &handshake[..], &requests].concat())
        .into()
}

/// The conversation ends in one of three ways, and each request that was counted got a reply.
fn check(bytes: &[u8]) -> bool {
    let (traffic, mut said) = (Traffic::default(), Vec::new());
    let outcome =
        Connection { disk: &DISK, traffic: &traffic, from_client: bytes, to_client: &mut said }.serve();
    let requests = traffic.ops.load(Ordering::Relaxed) + traffic.errors.load(Ordering::Relaxed);
    assert!(said.starts_with(b"NBDMAGICIHAVEOPT") && said.len() as u64 >= 18 + 16 * requests);
    let is_the_clients_fault = |kind| matches!(kind, ErrorKind::InvalidData | ErrorKind::UnexpectedEof);
    outcome.inspect_err(|error| assert!(is_the_clients_fault(error.kind()), "{error}")).is_ok()
}
