//! The ring into which the kernel writes one thread's samples.
//!
//! Positions count bytes from the first ever written. The kernel moves the head, and the reader the
//! tail; a sample that would overtake the tail is dropped, and counted in a later record.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use super::record::{Record, split_header};
use crate::sys::kernel;
use crate::sys::page::Page;
use crate::sys::perf::{Attributes, Descriptor, Rate, Target};

const WORD: u64 = 8;

/// Rings share the limit on locked memory with the counters' pages, and take about half of it.
/// Every user may lock 516 KiB beyond `ulimit -l`.
const ALWAYS_LOCKABLE: u64 = 516 << 10;
const MOST_LOCKED: u64 = 64 << 20;

/// A new ring takes at most one part in this many of what is left, so later threads get some too.
const SHARE_OF_REST: u64 = 8;
const LEAST_BYTES: u64 = 16 << 10;

pub(crate) struct Ring {
    page: Page,
    /// The first owns the mapping. A hybrid CPU has an event for each kind of core.
    events: Vec<Descriptor>,
    /// Where the samples begin in the mapping.
    data_offset: usize,
    /// A power of two.
    bytes: u64,
    has_periods: bool,
    can_be_waited_for: AtomicBool,
}

impl Ring {
    /// Opens the events for the calling thread, still stopped.
    pub(crate) fn open_events(events: &[Attributes]) -> io::Result<Vec<Descriptor>> {
        let open = |attributes: &Attributes| {
            let stopped = Attributes {
                disabled: true,
                ..attributes.clone()
            };
            Descriptor::open(&stopped, Target::ThisThread { cpu: None }, None)
        };
        events.iter().map(open).collect()
    }

    /// Maps a ring of `wanted_bytes`, or less if other rings have `bytes_in_use` or memory is short.
    pub fn map(
        events: Vec<Descriptor>,
        rate: Rate,
        wanted_bytes: u64,
        bytes_in_use: u64,
    ) -> io::Result<Ring> {
        let (owner, others) = events.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let page_size: u64 = kernel::page_size() as u64;
        let allowed: u64 = (kernel::lock_limit().min(MOST_LOCKED) + ALWAYS_LOCKABLE) / 2;
        let share: u64 = allowed.saturating_sub(bytes_in_use) / SHARE_OF_REST;
        let mut bytes: u64 = 1 << (wanted_bytes.min(share).max(LEAST_BYTES).max(page_size)).ilog2();
        let page: Page = loop {
            let pages: usize = (bytes / page_size) as usize + 1;
            match Page::map(pages, |pages| kernel::map_writable(owner.number(), pages)) {
                Err(_) if bytes > page_size => bytes /= 2,
                mapped => break mapped?,
            }
        };
        (others.iter()).try_for_each(|other| kernel::share_ring(other.number(), owner.number()))?;
        let ring = Ring {
            page,
            events,
            data_offset: page_size as usize,
            bytes,
            has_periods: matches!(rate, Rate::Frequency(_)),
            can_be_waited_for: AtomicBool::new(true),
        };
        // The first touch of the header is a page fault, which must not come inside a region.
        ring.tail().store(0, Ordering::Release);
        Ok(ring)
    }

    pub fn start(&self) -> io::Result<()> {
        self.events.iter().try_for_each(Descriptor::enable)
    }

    /// The share of the thread's running time for which one of the events had a counter.
    pub fn coverage(&self) -> Option<f64> {
        let (mut enabled, mut running): (u64, u64) = (0, 0);
        for event in &self.events {
            let mut words: [u64; 3] = [0; 3];
            event.read(&mut words).then_some(())?;
            (enabled, running) = (enabled.max(words[1]), running + words[2]);
        }
        (enabled > 0).then(|| running as f64 / enabled as f64)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The position after the last whole record.
    #[inline(always)]
    pub fn head(&self) -> u64 {
        // SAFETY: the field is aligned, and mapped while `self.page` lives. A forked child that is
        // still in the middle of an edge has zeros there.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.page.header()).data_head) }
            .load(Ordering::Acquire)
    }

    fn tail(&self) -> &AtomicU64 {
        // SAFETY: the field is aligned, and mapped while `self.page` lives.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.page.header()).data_tail) }
    }

    /// Gives each unread record before `head`, with its position. They stay in the ring until they
    /// are released. Only the process that made the ring has it mapped.
    pub(crate) fn read_to(&self, head: u64, mut each: impl FnMut(u64, Record)) {
        let mut position: u64 = self.tail().load(Ordering::Relaxed);
        let mut words: Vec<u64> = Vec::new();
        while position < head {
            let (_, _, size) = split_header(self.word_at(position));
            let end: u64 = position + u64::from(size).max(WORD);
            words.clear();
            words.extend((position..end).step_by(8).map(|at| self.word_at(at)));
            if let Some(record) = Record::parse(&words, self.has_periods) {
                each(position, record);
            }
            position = end;
        }
    }

    /// Lets the kernel write over all that lies before `position`. Gives the tail that it replaces.
    pub(crate) fn release_to(&self, position: u64) -> u64 {
        self.tail().swap(position, Ordering::Release)
    }

    fn word_at(&self, position: u64) -> u64 {
        let offset: usize = self.data_offset + (position % self.bytes / WORD * WORD) as usize;
        // SAFETY: the offset is aligned, and inside the mapping.
        unsafe { (self.page.header().byte_add(offset).cast::<u64>()).read_volatile() }
    }
}

/// Sleeps until one of the rings is half full, or for `timeout`.
///
/// If the program has closed a ring's descriptor, the mapping keeps its event going, and only the
/// timeout is left to serve it.
pub(crate) fn wait_for_any<'a>(rings: impl Iterator<Item = &'a Ring>, timeout: Duration) {
    let is_usable =
        |ring: &&Ring| ring.can_be_waited_for.load(Ordering::Relaxed) && ring.events[0].is_open();
    let rings: Vec<&Ring> = rings.filter(is_usable).collect();
    let fds: Vec<i32> = rings.iter().map(|ring| ring.events[0].number()).collect();
    for ended in kernel::wait_for_rings(&fds, timeout) {
        (rings[ended].can_be_waited_for).store(false, Ordering::Relaxed);
    }
}
