//! Reads the ring buffer in batches, so that a storm cannot keep the reader from its other work.

use crate::{Error, Event};
use libbpf_rs::{MapCore, RingBuffer, RingBufferBuilder};
use std::cell::RefCell;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

const BATCH: usize = 128;

pub(crate) struct Ring {
    buffer: RingBuffer<'static>,
    batch: Rc<RefCell<Vec<Event>>>,
}

impl Ring {
    pub fn new(map: &dyn MapCore) -> libbpf_rs::Result<Self> {
        let batch = Rc::new(RefCell::new(Vec::new()));
        let filled = Rc::clone(&batch);
        let mut builder = RingBufferBuilder::new();
        builder.add(map, move |bytes| {
            filled.borrow_mut().extend(Event::decode(bytes));
            0
        })?;
        Ok(Self { buffer: builder.build()?, batch })
    }

    pub fn next_batch(&self) -> Result<Vec<Event>, Error> {
        match self.buffer.consume_raw_n(BATCH) {
            0.. => Ok(self.batch.take()),
            error => Err(Error::failed("read the ring buffer")(std::io::Error::from_raw_os_error(-error))),
        }
    }

    pub fn readiness(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor stays open for as long as the buffer, which the borrow is tied to.
        unsafe { BorrowedFd::borrow_raw(self.buffer.epoll_fd()) }
    }
}
