//! One thread of a job.

use super::requests::{Request, Requests};
use super::{Driver, File, Meter, content};
use crate::BlockKind;
use crate::job::{Direction, Job};
use crate::range_lock::Access;
use anyhow::{Result, bail};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A thread writes back early rather than keep more than this.
const MOST_DIRTY_BYTES: usize = 4 << 20;

/// Reads go to a buffer that is aligned as blocks are. Otherwise some processors copy up to 100 times slower.
const CACHE_LINE: usize = 64;

pub struct Worker<'a> {
    driver: &'a Driver,
    job: &'a Job,
    meter: &'a Meter,
    stop: &'a AtomicBool,
    requests: Requests<'a>,
    files: Vec<&'a File>,
    buffer: Vec<u8>,
    reads: u64,
    /// Unique among all threads.
    last_stamp: u64,
    dirty: Vec<DirtyPage<'a>>,
    dirty_bytes: Vec<u8>,
    writes_since_sync: u64,
}

struct DirtyPage<'a> {
    file: &'a File,
    record: u64,
    stamp: u64,
    /// Where in `dirty_bytes`.
    at: usize,
}

impl<'a> Worker<'a> {
    pub fn new(driver: &'a Driver, job: usize, thread: u64, meter: &'a Meter, stop: &'a AtomicBool) -> Self {
        let openings = &driver.plan.openings[job][thread as usize];
        let files: Vec<_> = openings.iter().map(|index| &driver.files[*index]).collect();
        let largest = files.iter().map(|file| file.record_size).max().unwrap_or(0);
        let number = driver.plan.jobs[..job].iter().map(|job| job.threads).sum::<u64>() + thread;
        Self {
            driver,
            job: &driver.plan.jobs[job],
            meter,
            stop,
            requests: Requests::new(&driver.plan.jobs[job], thread, job as u64),
            files,
            buffer: vec![0; largest as usize + CACHE_LINE],
            reads: 0,
            last_stamp: (number + 1) << 48,
            dirty: Vec::new(),
            dirty_bytes: Vec::new(),
            writes_since_sync: 0,
        }
    }

    pub fn run(mut self) -> Result<()> {
        self.pause(self.job.start_delay);
        let thinks = !self.job.think_time.is_zero();
        let mut done = 0u64;
        while !self.stop.load(Ordering::Relaxed) {
            let Some(request) = self.requests.next() else { break };
            self.serve(request)?;
            self.meter.count(request);
            done += 1;
            if thinks && done.is_multiple_of(self.job.think_blocks) {
                self.pause(self.job.think_time);
            }
        }
        self.sync()
    }

    /// Sleeps, until whoever sets `stop` unparks the thread.
    fn pause(&self, time: Duration) {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now())
            && !self.stop.load(Ordering::Relaxed)
        {
            std::thread::park_timeout(left);
        }
    }

    #[inline]
    fn serve(&mut self, request: Request) -> Result<()> {
        let file = self.files[request.file];
        match (request.direction, &file.range_lock) {
            (Direction::Read, None) => self.read(file, request),
            (Direction::Read, Some(_)) => self.read_beside_writers(file, request),
            (Direction::Write, _) => self.write(file, request),
            (Direction::Trim, _) => {
                // What a trimmed range holds is unspecified, so the backing store may keep its data.
                let (start, end) = (request.offset, request.offset + request.length);
                let whole_records = start.div_ceil(file.record_size)..end / file.record_size;
                whole_records.for_each(|record| self.driver.cache.discard(file.id(record)));
                Ok(())
            }
        }
    }

    #[inline]
    fn read(&mut self, file: &File, request: Request) -> Result<()> {
        let mut record = request.offset / file.record_size;
        let mut skipped = request.offset - record * file.record_size;
        let mut left = request.length;
        while left > 0 {
            let length = left.min(file.record_size - skipped);
            self.read_record(file, record, skipped as usize..(skipped + length) as usize)?;
            (record, skipped, left) = (record + 1, 0, left - length);
        }
        Ok(())
    }

    #[inline(never)]
    fn read_beside_writers(&mut self, file: &File, request: Request) -> Result<()> {
        let bytes = request.offset..request.offset + request.length;
        file.locked(bytes, Access::Read, || self.read(file, request))
    }

    #[inline]
    fn read_record(&mut self, file: &File, record: u64, part: std::ops::Range<usize>) -> Result<()> {
        let stamp_before = file.stamp(record);
        let block = file.hold(&self.driver.cache, record)?;
        let aligned = self.buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        self.buffer[aligned..][..part.len()].copy_from_slice(&block[part]);
        std::hint::black_box(&mut self.buffer);
        let found = content::verify(&block, file.id(record), self.reads);
        self.reads += 1;
        // When a write lands during the read, the data of before and after are both right.
        match found {
            Some(stamp) if stamp == stamp_before || file.stamp(record) != stamp_before => Ok(()),
            Some(_) => {
                bail!("verification failed: the cache gave old data for block {record} of {}", file.name)
            }
            None => {
                bail!("verification failed: the cache gave wrong data for block {record} of {}", file.name)
            }
        }
    }

    fn write(&mut self, file: &'a File, request: Request) -> Result<()> {
        let (size, end) = (file.record_size, request.offset + request.length);
        for record in request.offset / size..end.div_ceil(size) {
            if record * size < request.offset || (record + 1) * size > end {
                self.read_record(file, record, 0..size as usize)?;
            }
            self.dirty(file, record);
            if self.job.sync_every.is_none() {
                self.dirty.pop().map_or(Ok(()), |page| self.write_out(&page))?;
                self.dirty_bytes.clear();
            } else if self.dirty_bytes.len() >= MOST_DIRTY_BYTES {
                self.sync()?;
            }
        }
        self.writes_since_sync += 1;
        if Some(self.writes_since_sync) == self.job.sync_every {
            self.writes_since_sync = 0;
            self.sync()?;
        }
        Ok(())
    }

    fn dirty(&mut self, file: &'a File, record: u64) {
        self.last_stamp += 1;
        let at = self.dirty_bytes.len();
        self.dirty_bytes.resize(at + file.record_size as usize, 0);
        content::fill(&mut self.dirty_bytes[at..], file.id(record), self.last_stamp);
        self.dirty.push(DirtyPage { file, record, stamp: self.last_stamp, at });
    }

    /// Nothing waits for another thread's write-back while it holds a range, and no thread holds two. That
    /// rules out the deadlock that the published coarse lock had with the log commit.
    fn sync(&mut self) -> Result<()> {
        self.dirty.sort_by_key(|page| (page.file.number, page.record));
        let coarse = self.driver.coarse_range_lock.load(Ordering::Relaxed);
        for pages in self.dirty.chunk_by(|page, next| coarse && page.file.number == next.file.number) {
            self.write_back(pages)?;
            self.meter.count_write_back();
        }
        self.dirty.clear();
        self.dirty_bytes.clear();
        Ok(())
    }

    /// Writes pages of one file, under one lock from the first to the last.
    #[inline(never)]
    fn write_back(&self, pages: &[DirtyPage]) -> Result<()> {
        let (file, first, last) = (pages[0].file, pages[0].record, pages[pages.len() - 1].record);
        let bytes = first * file.record_size..(last + 1) * file.record_size;
        file.locked(bytes, Access::Write, || pages.iter().try_for_each(|page| self.write_out(page)))
    }

    fn write_out(&self, page: &DirtyPage) -> Result<()> {
        let id = page.file.id(page.record);
        let contents = &self.dirty_bytes[page.at..][..page.file.record_size as usize];
        let store = |_: &[u8]| {
            page.file.set_stamp(page.record, page.stamp);
            Ok(())
        };
        Ok(self.driver.cache.write(id, BlockKind::Data, contents, store)?)
    }
}
