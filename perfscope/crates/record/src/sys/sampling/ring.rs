//! The ring into which the kernel writes the samples that are taken on one CPU.
//!
//! Positions count bytes from the first ever written. The kernel moves the head, and the reader the
//! tail; a record that would overtake the tail is dropped, and counted in a later one.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use super::record::{Record, SampleLayout, position_of_time, split_header};
use crate::sys::kernel;
use crate::sys::page::Page;
use crate::sys::perf::{Descriptor, StackSampling};

const WORD: u64 = 8;

pub(crate) struct Ring {
    pub(crate) cpu: u32,
    /// Threads watch its header, to learn that they may have been sampled.
    pub(crate) page: Arc<Page>,
    /// The event whose mapping this is. Others on the same CPU write to it too.
    pub(crate) owner: Descriptor,
    /// A power of two.
    pub(crate) bytes: u64,
    layout: SampleLayout,
    can_be_waited_for: AtomicBool,
}

/// Maps a ring, which may be another process's, for any thread to watch.
pub(crate) fn map(event: BorrowedFd, bytes: u64) -> io::Result<Arc<Page>> {
    let pages: usize = bytes as usize / kernel::page_size() + 1;
    let page: Page = Page::map(pages, |pages| {
        kernel::map_writable(event.as_raw_fd(), pages)
    })?;
    page.share_with_all_threads();
    // The first touch of the header is a page fault, which must not come inside a region.
    // SAFETY: the view ends here.
    unsafe { page.view() }.head();
    Ok(Arc::new(page))
}

impl Ring {
    /// `owner` must have been opened for `cpu` with `sampling`.
    pub(crate) fn new(owner: Descriptor, cpu: u32, sampling: StackSampling) -> io::Result<Ring> {
        let ring = Ring {
            cpu,
            page: map(owner.borrow(), sampling.ring_bytes)?,
            owner,
            bytes: sampling.ring_bytes,
            layout: SampleLayout {
                has_period: sampling.has_period,
                has_chain: sampling.has_chain,
            },
            can_be_waited_for: AtomicBool::new(true),
        };
        ring.tail().store(0, Ordering::Release);
        Ok(ring)
    }

    /// Has another event on the same CPU write here.
    pub(crate) fn share_with(&self, event: &Descriptor) -> io::Result<()> {
        kernel::share_ring(event.number(), self.owner.number())
    }

    /// The position after the last whole record.
    pub(crate) fn head(&self) -> u64 {
        // SAFETY: the field is aligned, and mapped while `self.page` lives.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.page.header()).data_head) }
            .load(Ordering::Acquire)
    }

    fn tail(&self) -> &AtomicU64 {
        // SAFETY: the field is aligned, and mapped while `self.page` lives.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.page.header()).data_tail) }
    }

    /// The position of the first record that has not been read.
    pub(crate) fn first_unread(&self) -> u64 {
        self.tail().load(Ordering::Relaxed)
    }

    /// The time of the first unread record, if there is one.
    pub(crate) fn next_time(&self) -> Option<u64> {
        let position: u64 = self.first_unread();
        (position < self.head()).then(|| {
            let header: u64 = self.word_at(position);
            self.word_at(position + position_of_time(header) as u64 * WORD)
        })
    }

    /// Gives the first unread record to `each`, if it is of any use, and frees its room. Only one
    /// thread may read a ring at a time.
    pub(crate) fn read_next(&self, each: impl FnOnce(Record)) {
        let position: u64 = self.first_unread();
        if position >= self.head() {
            return;
        }
        let (.., size) = split_header(self.word_at(position));
        let size: u64 = u64::from(size).max(WORD);
        let before_end: u64 = size.min(self.bytes - position % self.bytes);
        let joined: Vec<u64>;
        let mut words: &[u64] = self.unread_words(position, before_end);
        if before_end < size {
            joined = [words, self.unread_words(0, size - before_end)].concat();
            words = &joined;
        }
        if let Some(record) = Record::parse(words, self.layout) {
            each(record);
        }
        self.tail().store(position + size, Ordering::Release);
    }

    fn word_at(&self, position: u64) -> u64 {
        self.unread_words(position, WORD)[0]
    }

    fn unread_words(&self, position: u64, bytes: u64) -> &[u64] {
        let start: u64 = position % self.bytes / WORD * WORD;
        let words: usize = (bytes.min(self.bytes - start) / WORD) as usize;
        // SAFETY: the range is aligned and inside the mapping, after its first page. The kernel does
        // not write between the tail and the head, which is all that callers ask for.
        unsafe {
            let first = (self.page.header()).byte_add(kernel::page_size() + start as usize);
            std::slice::from_raw_parts(first.cast(), words)
        }
    }
}

/// Sleeps until one of the rings is a quarter full, or for `timeout`.
///
/// If the program has closed a ring's descriptor, the mapping keeps its event going, and only the
/// timeout is left to serve it.
pub(crate) fn wait_for_any(rings: &[Ring], timeout: Duration) {
    let is_usable =
        |ring: &&Ring| ring.can_be_waited_for.load(Ordering::Relaxed) && ring.owner.is_open();
    let rings: Vec<&Ring> = rings.iter().filter(is_usable).collect();
    let fds: Vec<i32> = rings.iter().map(|ring| ring.owner.number()).collect();
    for ended in kernel::wait_for_rings(&fds, timeout) {
        (rings[ended].can_be_waited_for).store(false, Ordering::Relaxed);
    }
}
