//! An event's mapped header page, and the kernel's protocol for reading a counter through it.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

use super::{budget, kernel};

/// The fields of `perf_event_mmap_page` that are read here, at the kernel's offsets.
#[repr(C)]
pub(super) struct Header {
    _versions: [u32; 2],
    pub(super) lock: u32,
    pub(super) index: u32,
    pub(super) offset: i64,
    _times: [u64; 2],
    pub(super) capabilities: u64,
    pub(super) pmc_width: u16,
    _unread: [u8; 974],
    pub(super) data_head: u64,
}

/// `cap_user_rdpmc`. Registers are read only on little-endian machines, where it is bit 2.
pub(super) const MAY_READ_REGISTER: u64 = 1 << 2;

/// How far [`PageView::head`] moves for a sample with no fields: one `perf_event_header`.
pub(crate) const EMPTY_SAMPLE_BYTES: u64 = 8;

/// Under a debugger every step is a context switch, and an unbounded retry would never end.
const READ_ATTEMPTS: u32 = 8;

/// Owns a mapping.
#[derive(Debug)]
pub(crate) struct Page {
    header: NonNull<Header>,
    pages: usize,
    generation: u32,
}

// SAFETY: the mapping belongs to the process. Another thread may only unmap it: reading goes
// through `Page::view`, whose contract keeps it to the thread that the event counts.
unsafe impl Send for Page {}
// SAFETY: as above.
unsafe impl Sync for Page {}

impl Page {
    pub(super) fn map(fd: i32, pages: usize) -> io::Result<Page> {
        Ok(Page {
            header: kernel::map(fd, pages)?.cast(),
            pages,
            generation: budget::generation(),
        })
    }

    /// A handle without a lifetime, so that it can be kept beside its owner.
    ///
    /// # Safety
    /// The view must not be used after this page is dropped, nor in a forked child, which does
    /// not inherit the mapping. Only the thread that the event counts may use it.
    pub(crate) unsafe fn view(&self) -> PageView {
        PageView(self.header.as_ptr())
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // In a forked child the addresses are free, and may now hold the program's own memory.
        if self.generation == budget::generation() {
            // SAFETY: this is the mapping that `map` made, and `view` forbids later use.
            unsafe { kernel::unmap(self.header.cast(), self.pages) };
        }
    }
}

/// Reads a mapped header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PageView(*const Header);

/// A counter's value, and the [`PageView::lock`] under which it was read.
#[derive(Debug, PartialEq)]
pub(crate) struct RegisterReading {
    pub(crate) count: u64,
    pub(crate) lock: u32,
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
    pub(crate) fn blank() -> PageView {
        // SAFETY: every field is an integer or an array of them.
        static BLANK: Header = unsafe { std::mem::zeroed() };
        PageView(&BLANK)
    }

    /// Grows whenever the kernel schedules or reprograms the event.
    #[inline(always)]
    pub(crate) fn lock(self) -> u32 {
        field!(self, lock)
    }

    /// Bytes of samples written so far. A read-only ring overwrites itself, so it never stalls.
    #[inline(always)]
    pub(crate) fn head(self) -> u64 {
        field!(self, data_head)
    }

    /// The count with no system call, or `None` when only `read()` can give it.
    ///
    /// This is the protocol documented at `perf_event_mmap_page` in `linux/perf_event.h`. The
    /// kernel writes the page on this same CPU, so compiler fences are enough.
    #[inline(always)]
    pub(crate) fn read_register(self) -> Option<RegisterReading> {
        let mut attempts: u32 = READ_ATTEMPTS;
        loop {
            let lock: u32 = self.lock();
            compiler_fence(Ordering::SeqCst);
            let index: u32 = field!(self, index);
            if index == 0
                || field!(self, capabilities) & MAY_READ_REGISTER == 0
                || !kernel::every_core_has(index - 1)
            {
                return None;
            }
            let offset: i64 = field!(self, offset);
            let spare_bits: u32 = 64u32.wrapping_sub(field!(self, pmc_width) as u32) % 64;
            // SAFETY: the kernel has just said that user space may read this register. If it moves
            // the event or the thread now, the register still exists and the lock discards its value.
            // Only root can withdraw the right, by sysfs or sysctl, and no page shows that.
            let register: u64 = unsafe { kernel::read_register(index - 1) };
            compiler_fence(Ordering::SeqCst);
            if self.lock() == lock {
                let signed: i64 = (register as i64) << spare_bits >> spare_bits;
                let count: u64 = offset.wrapping_add(signed) as u64;
                return Some(RegisterReading { count, lock });
            }
            attempts -= 1;
            if attempts == 0 {
                return None;
            }
        }
    }
}
