//! An event's mapped header page, and the kernel's protocol for reading a counter through it.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

pub(crate) use super::abi::EMPTY_SAMPLE_BYTES;
use super::abi::{Header, MAY_READ_REGISTER};
use super::{descriptors, kernel, mappings, register, signal};

/// Under a debugger every step is a context switch, and an unbounded retry would never end.
const READ_ATTEMPTS: u32 = 8;

/// Owns a mapping.
#[derive(Debug)]
pub struct Page {
    header: NonNull<Header>,
    pages: usize,
    generation: u32,
    listed: Option<&'static mappings::MappingSlot>,
}

// SAFETY: the mapping belongs to the process. Counts are read through `Page::view`, whose contract
// keeps that to the thread that the event counts, and a sample ring's positions are atomic.
unsafe impl Send for Page {}
// SAFETY: as above.
unsafe impl Sync for Page {}

impl Page {
    /// Owns what `map` gives for this number of pages.
    pub(super) fn map(
        pages: usize,
        map: impl FnOnce(usize) -> io::Result<NonNull<u8>>,
    ) -> io::Result<Page> {
        // A child forked by a handler in the middle would take its parent's mapping for its own.
        signal::with_signals_blocked(|| {
            let start: NonNull<u8> = map(pages)?;
            Ok(Page {
                header: start.cast(),
                pages,
                generation: descriptors::generation(),
                listed: mappings::list(start, pages),
            })
        })
    }

    where_sampling_works! {
    /// The start of the mapping.
    pub(super) fn header(&self) -> *mut Header {
        self.header.as_ptr()
    }

    /// Call if other threads than the one that mapped it will read it at their edges.
    pub(super) fn share_with_all_threads(&self) {
        self.listed.inspect(|entry| entry.share());
    }

    /// Puts zeros in its place, which lets go of its event while others may still read it.
    pub(crate) fn blank_out(&self) {
        if self.generation == descriptors::generation() {
            let access: i32 = libc::PROT_READ | libc::PROT_WRITE;
            let flags: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            // SAFETY: the range is this page's own, and zeros are a valid header.
            unsafe { libc::mmap(self.header().cast(), self.pages * kernel::page_size(), access, flags, -1, 0) };
        }
    }
    }

    /// A handle without a lifetime, so that it can be kept beside its owner.
    ///
    /// # Safety
    /// The view must not be used after this page is dropped, nor in a forked child, which has only
    /// zeros there. Only the thread that the event counts may read a register through it.
    pub unsafe fn view(&self) -> PageView {
        PageView(self.header.as_ptr())
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        signal::with_signals_blocked(|| {
            // In a forked child the addresses are free, and may now hold the program's own memory.
            if self.generation == descriptors::generation() {
                if let Some(entry) = self.listed {
                    entry.clear();
                }
                // SAFETY: this is the mapping that `map` made, and `view` forbids later use.
                unsafe { kernel::unmap(self.header.cast(), self.pages) };
            }
        });
    }
}

where_sampling_works! {
    /// A header whose head the library moves itself, for threads to watch as they would a ring's.
    pub(crate) struct OwnHeader(std::cell::UnsafeCell<Header>);

    // SAFETY: the one field that is written is written atomically.
    unsafe impl Sync for OwnHeader {}

    impl OwnHeader {
        pub(crate) const fn new() -> OwnHeader {
            // SAFETY: every field is an integer or an array of them.
            OwnHeader(unsafe { std::mem::zeroed() })
        }

        pub(crate) fn advance(&self) {
            // SAFETY: the field is aligned, and lives as long as `self`.
            unsafe { std::sync::atomic::AtomicU64::from_ptr(&raw mut (*self.0.get()).data_head) }
                .fetch_add(1, Ordering::Release);
        }

        pub(crate) fn view(&'static self) -> PageView {
            PageView(self.0.get())
        }
    }
}

/// Reads a mapped header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PageView(*const Header);

/// A register's bare value, and the [`PageView::lock`] from just before it was read. It means
/// something only if the lock has not moved since.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BareRead {
    pub value: u64,
    lock: u32,
}

/// A register's value with what turns it into a count, all read under one [`PageView::lock`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct RegisterReading {
    value: u64,
    /// The low `pmc_width` bits, which are all that the register has.
    mask: u64,
    pub lock: u32,
    number: u32,
    offset: i64,
}

impl RegisterReading {
    #[inline(always)]
    pub fn count(&self) -> u64 {
        let spare_bits: u32 = self.mask.leading_zeros() % 64;
        self.offset
            .wrapping_add((self.value as i64) << spare_bits >> spare_bits) as u64
    }

    /// Moves on to a later value under the same lock, and returns what was counted between them.
    #[inline(always)]
    pub(crate) fn advance_to(&mut self, value: u64) -> u64 {
        value.wrapping_sub(std::mem::replace(&mut self.value, value)) & self.mask
    }
}

/// Reads a field that the kernel may rewrite between any two instructions.
macro_rules! field {
    ($view:expr, $name:ident) => {
        // SAFETY: the header is mapped and aligned for as long as the view is used, by the
        // contract of `Page::view`, or else is a static.
        unsafe { (&raw const (*$view.0).$name).read_volatile() }
    };
}

impl PageView {
    /// A header in which nothing ever moves, and whose register cannot be read.
    pub(crate) const fn blank() -> PageView {
        // SAFETY: every field is an integer or an array of them.
        static BLANK: Header = unsafe { std::mem::zeroed() };
        PageView(&raw const BLANK)
    }

    /// Grows whenever the kernel schedules or reprograms the event.
    #[inline(always)]
    pub fn lock(self) -> u32 {
        field!(self, lock)
    }

    /// Bytes of samples written so far. A read-only ring overwrites itself, so it never stalls.
    #[inline(always)]
    pub fn head(self) -> u64 {
        field!(self, data_head)
    }

    /// The less significant half of [`PageView::head`].
    #[inline(always)]
    pub(crate) fn low_head(self) -> u32 {
        // SAFETY: as for the whole field.
        unsafe {
            (&raw const (*self.0).data_head)
                .cast::<u32>()
                .add(super::jiffies::LOW_HALF)
                .read_volatile()
        }
    }

    /// The count with no system call, or `None` when only `read()` can give it.
    ///
    /// This is the protocol documented at `perf_event_mmap_page` in `linux/perf_event.h`. The
    /// kernel writes the page on this same CPU, so compiler fences are enough.
    #[inline(always)]
    pub(crate) fn read_register(self) -> Option<RegisterReading> {
        for _ in 0..READ_ATTEMPTS {
            register::order_reads();
            let bare: BareRead = self.read_bare()?;
            register::order_work_after_reads();
            if let Some(reading) = self.confirm(bare) {
                return Some(reading);
            }
        }
        None
    }

    /// The first half of the protocol. `None` if the register may not be read.
    #[inline(always)]
    pub(crate) fn read_bare(self) -> Option<BareRead> {
        let lock: u32 = self.lock();
        compiler_fence(Ordering::SeqCst);
        let number: u32 = field!(self, index).wrapping_sub(1);
        if !kernel::every_core_has(number)
            || number == u32::MAX
            || field!(self, capabilities) & MAY_READ_REGISTER == 0
        {
            return None;
        }
        // SAFETY: the kernel has just said that user space may read this register. If it moves
        // the event or the thread now, the register still exists and the lock discards its value.
        // Only root can withdraw the right, by sysfs or sysctl, and no page shows that.
        let value: u64 = unsafe { kernel::read_register(number) };
        compiler_fence(Ordering::SeqCst);
        Some(BareRead { value, lock })
    }

    /// The register's bare value, if the page is still as it was at this page's `earlier` reading.
    #[inline(always)]
    pub(crate) fn read_bare_again(self, earlier: &RegisterReading) -> Option<u64> {
        let number: u32 = earlier.number;
        (self.lock() == earlier.lock).then(|| {
            compiler_fence(Ordering::SeqCst);
            // SAFETY: as in `read_bare`, whose checks still hold while the lock has not moved.
            let value: u64 = unsafe { kernel::read_register(number) };
            compiler_fence(Ordering::SeqCst);
            value
        })
    }

    /// The second half. `None` if the kernel has rewritten the page since the first.
    #[inline(always)]
    pub(crate) fn confirm(self, BareRead { value, lock }: BareRead) -> Option<RegisterReading> {
        let number: u32 = field!(self, index).wrapping_sub(1);
        let offset: i64 = field!(self, offset);
        let spare_bits: u32 = 64u32.wrapping_sub(field!(self, pmc_width) as u32) % 64;
        compiler_fence(Ordering::SeqCst);
        let mask: u64 = u64::MAX >> spare_bits;
        (self.lock() == lock).then_some(RegisterReading {
            value,
            mask,
            lock,
            number,
            offset,
        })
    }
}
