//! Reads symbol tables on a thread of their own. A large program's take a tenth of a second.

use crate::image::Image;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Sender};

/// Its thread starts with the first request, and ends when this is dropped.
#[derive(Default)]
pub struct ReadAhead(Option<Sender<(Arc<Image>, u64)>>);

fn start() -> Sender<(Arc<Image>, u64)> {
    let (requests, inbox) = mpsc::channel::<(Arc<Image>, u64)>();
    let serve = move || {
        for (image, address) in inbox {
            image.function(address);
            image.called_before(address.wrapping_add(1));
            image.libc();
            image.is_read.store(true, Ordering::Relaxed);
        }
    };
    // A failure drops the inbox, which the sender then finds out.
    let _ = std::thread::Builder::new().name("symbols".into()).spawn(serve);
    requests
}

impl ReadAhead {
    /// Whether the image's tables have been read. The first call asks for those that `address` needs.
    pub fn is_done(&mut self, image: &Arc<Image>, address: u64) -> bool {
        if !image.is_requested.swap(true, Ordering::Relaxed)
            && self.0.get_or_insert_with(start).send((image.clone(), address)).is_err()
        {
            image.is_read.store(true, Ordering::Relaxed);
        }
        image.is_read.load(Ordering::Relaxed)
    }
}
