//! The list of calls in flight. Any thread can read it without making another wait.
//!
//! While the process listens, each open call holds a [`Listing`]. A guard's is in its frame, a
//! future's in its task, and a span's in the span. Listings are never freed. Each thread keeps some
//! spare ones, so that a call takes one and gives it back with no lock.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64, fence};

use super::history::{Label, MAX_LABEL_BYTES};
use super::lock::Lock;
use super::names::Path;
use crate::counters::Word;
use crate::sys::{allocations, descriptors, threads};

/// A thread starts with few, since most never have more calls open.
const FIRST_SPARE: usize = 8;
/// How many it then takes at a time, and keeps once it has had more than [`MOST_SPARE`].
const BATCH: usize = 64;
const MOST_SPARE: usize = 4 * BATCH;

/// In place of a thread's id.
const SUSPENDED: u32 = 0;

/// One open call. All that a call with no label writes is in its first cache line.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct Listing {
    /// Odd while a call has it, and different for each call.
    version: AtomicU64,
    path: AtomicPtr<Path>,
    /// In continuous ticks.
    began: Word,
    /// Equal to `version` if the call has been woken since its last poll began.
    woken: Word,
    next_spare: AtomicPtr<Listing>,
    /// The thread that is inside the call, or [`SUSPENDED`].
    thread: AtomicU32,
    /// Which process made it. A future may be carried into a forked child, which has a list of its own.
    generation: u32,
    /// Odd while the label is being written.
    label_writes: AtomicU32,
    label_length: AtomicU8,
    label: [Word; MAX_LABEL_BYTES / 8],
}

/// What a listing showed at one instant.
pub(super) struct ListedCall {
    pub(super) path: &'static Path,
    pub(super) began: u64,
    pub(super) thread: Option<u32>,
    pub(super) is_woken: bool,
    pub(super) label: Option<Label>,
}

/// Lets a waker mark a call, and never a later one that has the same listing.
#[derive(Clone, Copy, Debug)]
pub(super) struct WakeMark {
    listing: &'static Listing,
    version: u64,
}

impl WakeMark {
    pub(super) fn set(self, is_woken: bool) {
        if self.listing.version.load(Relaxed) == self.version {
            self.listing.woken.set(self.version * u64::from(is_woken));
        }
    }
}

impl Listing {
    pub(super) fn wake_mark(&'static self) -> WakeMark {
        WakeMark {
            listing: self,
            version: self.version.load(Relaxed),
        }
    }

    #[inline(always)]
    pub(super) fn suspend(&self) {
        self.thread.store(SUSPENDED, Relaxed);
    }

    pub(super) fn set_label(&self, label: &str) {
        if label.len() > MAX_LABEL_BYTES {
            return self.set_label(Label::of(&label).as_str());
        }
        let writing: u32 = self.label_writes.load(Relaxed) | 1;
        self.label_writes.store(writing, Relaxed);
        fence(Release);
        for (word, chunk) in self.label.iter().zip(label.as_bytes().chunks(8)) {
            word.set((chunk.iter().rev()).fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
        }
        self.label_length.store(label.len() as u8, Relaxed);
        self.label_writes.store(writing.wrapping_add(1), Release);
    }

    /// `None` if it has none, or is getting a new one just now.
    pub(super) fn label(&self) -> Option<Label> {
        let writes: u32 = self.label_writes.load(Acquire);
        let length: usize = self.label_length.load(Relaxed).into();
        if length == 0 || writes % 2 == 1 {
            return None;
        }
        let chunks = self.label.each_ref().map(|word| word.get().to_le_bytes());
        fence(Acquire);
        let text: &str = str::from_utf8(chunks.as_flattened().get(..length)?).ok()?;
        (self.label_writes.load(Relaxed) == writes).then(|| Label::of(&text))
    }

    /// `None` if no call has it, or one has ended meanwhile.
    fn read(&self) -> Option<ListedCall> {
        let version: u64 = Some(self.version.load(Acquire)).filter(|it| it % 2 == 1)?;
        let call = ListedCall {
            // SAFETY: it is null or a `&'static Path`, whose writing the version has published.
            path: unsafe { self.path.load(Acquire).as_ref()? },
            began: self.began.get(),
            thread: Some(self.thread.load(Relaxed)).filter(|&id| id != SUSPENDED),
            is_woken: self.woken.get() == version,
            label: self.label(),
        };
        fence(Acquire);
        (self.version.load(Relaxed) == version).then_some(call)
    }

    #[inline(always)]
    fn next_version(&self) {
        let version: u64 = self.version.load(Relaxed);
        self.version.store(version.wrapping_add(1), Release);
    }
}

/// Every listing of the process.
#[derive(Default)]
pub(super) struct Listings(Lock<Stock>);

#[derive(Default)]
struct Stock {
    batches: Vec<&'static [Listing]>,
    /// Those that neither a call nor a thread has.
    unused: Vec<&'static Listing>,
}

impl Listings {
    /// The lock is not held while they are read.
    pub(super) fn read(&self) -> impl Iterator<Item = ListedCall> + use<> {
        let batches = self.0.with(|stock| stock.batches.clone());
        (batches.into_iter().flatten().flatten()).filter_map(Listing::read)
    }

    /// Ends calls on a thread that has no recorder.
    pub(super) fn abandon(&self, listings: impl Iterator<Item = &'static Listing>) {
        for listing in listings.filter(|it| it.generation == descriptors::generation()) {
            listing.next_version();
            allocations::uncounted(|| self.0.with(|stock| stock.unused.push(listing)));
        }
    }
}

/// One thread's spare listings.
pub(super) struct SpareListings {
    /// The thread has no spare listing, or too many. Only the general way can put that right.
    pub(super) needs_restock: bool,
    /// `None` unless the process listens.
    all: Option<&'static Listings>,
    first: Option<&'static Listing>,
    count: usize,
    thread: u32,
    generation: u32,
}

impl SpareListings {
    pub(super) fn new(all: Option<&'static Listings>) -> SpareListings {
        let mut spare = SpareListings {
            needs_restock: false,
            all,
            first: None,
            count: 0,
            thread: all.map_or(SUSPENDED, |_| threads::thread_id()),
            generation: descriptors::generation(),
        };
        spare.restock_to(FIRST_SPARE);
        spare
    }

    #[inline(always)]
    pub(super) fn are_kept(&self) -> bool {
        self.all.is_some()
    }

    /// Lists a call that this thread is inside, if calls are listed. It allocates only if
    /// `needs_restock` has been ignored.
    #[inline(always)]
    pub(super) fn open(
        &mut self,
        path: Option<&'static Path>,
        began: u64,
    ) -> Option<&'static Listing> {
        if self.needs_restock {
            self.restock();
        }
        let listing: &Listing = self.pop()?;
        self.needs_restock = self.first.is_none();
        // A reader that sees any of what follows must also see that the last call has ended.
        fence(Release);
        let path: *const Path = path.map_or(ptr::null(), ptr::from_ref);
        listing.path.store(path.cast_mut(), Relaxed);
        listing.began.set(began);
        listing.thread.store(self.thread, Relaxed);
        listing.label_length.store(0, Relaxed);
        listing.next_version();
        Some(listing)
    }

    /// Notes that this thread is inside the call again.
    #[inline(always)]
    pub(super) fn resume(&self, listing: Option<&Listing>) {
        if let Some(listing) = listing {
            listing.thread.store(self.thread, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn close(&mut self, listing: Option<&'static Listing>) {
        if let Some(listing) = listing.filter(|it| it.generation == self.generation) {
            listing.next_version();
            self.push(listing);
            self.needs_restock = self.count > MOST_SPARE;
        }
    }

    #[cold]
    pub(super) fn restock(&mut self) {
        self.restock_to(BATCH);
    }

    /// Takes listings from the process's stock, or gives them back, until it has so many.
    pub(super) fn restock_to(&mut self, wanted: usize) {
        let Some(all) = self.all else {
            return;
        };
        let exchange = |stock: &mut Stock| {
            let surplus: usize = self.count.saturating_sub(wanted);
            stock.unused.extend((0..surplus).filter_map(|_| self.pop()));
            let lacking: usize = wanted - self.count;
            if stock.unused.len() < lacking {
                let blank = |_| Listing {
                    generation: self.generation,
                    ..Listing::default()
                };
                let batch: &[Listing] = Vec::from_iter((0..lacking).map(blank)).leak();
                stock.batches.push(batch);
                stock.unused.extend(batch);
            }
            let kept: usize = stock.unused.len() - lacking;
            (stock.unused.drain(kept..)).for_each(|listing| self.push(listing));
        };
        allocations::uncounted(|| all.0.with(exchange));
        self.needs_restock = false;
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<&'static Listing> {
        let listing: &Listing = self.first?;
        // SAFETY: `push` stored null or a `&'static Listing`, on this thread.
        self.first = unsafe { listing.next_spare.load(Relaxed).as_ref() };
        self.count -= 1;
        Some(listing)
    }

    #[inline(always)]
    fn push(&mut self, listing: &'static Listing) {
        let next: *const Listing = (self.first.replace(listing)).map_or(ptr::null(), ptr::from_ref);
        listing.next_spare.store(next.cast_mut(), Relaxed);
        self.count += 1;
    }
}
