//! One open perf_event: a descriptor that can be enabled, read and mapped.

use std::io;

use super::page::Page;
use super::{descriptors, forks, kernel};

/// The parts of `perf_event_attr` that counting needs. See perf_event_open(2).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes {
    pub kind: u32,
    /// `config` to `config3`. A breakpoint's address and length are the second and third.
    pub config: [u64; 4],
    pub breakpoint_type: u32,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_guest: bool,
    pub exclude_host: bool,
    pub exclude_idle: bool,
    pub pinned: bool,
    pub exclusive: bool,
    pub disabled: bool,
    /// Also count the threads that the target starts, but not its child processes.
    pub inherit_threads: bool,
    /// Read the whole group through this descriptor.
    pub read_group: bool,
    /// Write an empty sample at every occurrence, which moves the head of its [`Page`].
    pub sample_each: bool,
    /// Write samples with call chains, for a [`super::sampling::Ring`].
    pub sample_stacks: Option<Rate>,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Once in this many occurrences, which for a clock are nanoseconds.
    Period(u64),
    /// About this many times a second. The kernel adapts the period, and gives it with each sample.
    Frequency(u64),
}

/// What an event watches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The calling thread, on one CPU or on any.
    ThisThread { cpu: Option<u32> },
    /// A thread of this process, on one CPU or on any.
    Thread { id: u32, cpu: Option<u32> },
    /// Whatever runs on a CPU.
    Cpu(u32),
}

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

    /// The number, for a call that must first check [`Descriptor::is_open`].
    pub(super) fn number(&self) -> i32 {
        self.fd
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

/// False if the program has closed the descriptor, as a daemon closes all of them. The number may
/// then be one of the program's own, which must be neither read nor closed.
#[inline]
pub(super) fn is_still_event(fd: i32, id: Option<u64>) -> bool {
    match kernel::event_id(fd) {
        Ok(found) => id.is_none_or(|id| id == found),
        // A sandbox that refuses the question says nothing about the descriptor.
        Err(error) => matches!(
            error.raw_os_error(),
            Some(libc::EPERM | libc::EACCES | libc::ENOSYS)
        ),
    }
}
