//! One open perf_event: a descriptor that can be enabled, read and mapped.

use std::io;

pub use super::abi::{Attributes, Inherit, Rate, StackSampling, Target};
use super::descriptors::is_still_event;
use super::page::Page;
use super::{descriptors, forks, kernel};

/// An open event. It holds one unit of the allowance of [`descriptors`], and is closed on exec.
#[derive(Debug)]
pub struct Descriptor {
    fd: i32,
    id: Option<u64>,
    lease: descriptors::Lease,
}

impl Descriptor {
    pub fn open(
        attributes: &Attributes,
        target: Target,
        leader: Option<&Descriptor>,
    ) -> io::Result<Descriptor> {
        forks::excluded_from(|| {
            let lease = descriptors::Lease::take()?;
            let fd: i32 = kernel::open(attributes, target, leader.map(|leader| leader.fd))?;
            descriptors::remember(fd);
            Ok(Descriptor {
                fd,
                id: kernel::event_id(fd).ok(),
                lease,
            })
        })
    }

    /// Starts a leader that was opened disabled, and with it its members.
    pub(crate) fn enable(&self) -> io::Result<()> {
        kernel::enable(self.fd)
    }

    /// Fills `words`, or returns false.
    ///
    /// A group gives its size, the enabled and running times and a value per member; a lone event
    /// gives its value and the two times. A pinned event that lost its counter gives nothing.
    #[inline]
    pub fn read(&self, words: &mut [u64]) -> bool {
        self.lease.is_from_this_process()
            && is_still_event(self.fd, self.id)
            && kernel::read(self.fd, words) == size_of_val(words)
    }

    /// False if the program has closed it.
    pub fn is_open(&self) -> bool {
        is_still_event(self.fd, self.id)
    }

    /// Maps the event's header page, and after it a one-page sample ring if `with_ring`.
    pub fn map(&self, with_ring: bool) -> io::Result<Page> {
        Page::map(if with_ring { 2 } else { 1 }, |pages| {
            kernel::map(self.fd, pages)
        })
    }

    where_sampling_works! {
        /// Threads that inherit the event from now on take this period.
        pub(crate) fn set_period(&self, period: u64) {
            if self.is_open() {
                kernel::set_period(self.fd, period);
            }
        }

        pub(crate) fn borrow(&self) -> std::os::fd::BorrowedFd<'_> {
            // SAFETY: only `drop` closes it.
            unsafe { std::os::fd::BorrowedFd::borrow_raw(self.fd) }
        }

    /// The number, for a call that must first check [`Descriptor::is_open`].
    pub(super) fn number(&self) -> i32 {
        self.fd
    }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        forks::excluded_from(|| {
            // In a forked child the number was closed already, and may now be one of the program's.
            if self.lease.is_from_this_process() && is_still_event(self.fd, self.id) {
                descriptors::forget(self.fd);
                kernel::close(self.fd);
            }
        });
    }
}
