//! The boundary's functions, answered by the thread's fake kernel if it has one.

use std::io;
use std::ptr::NonNull;

// Samples with call chains are not faked.
pub(crate) use real::{
    lock_limit, map_writable, page_size, set_period, share_ring, wait_for_rings,
};

use super::{Kernel, KernelCall, with};
use crate::sys::abi::{Attributes, Target};
use crate::sys::kernel::real;
use crate::sys::register;

pub fn open(attributes: &Attributes, target: Target, leader: Option<i32>) -> io::Result<i32> {
    with(|kernel| kernel.open(attributes, target, leader))
        .unwrap_or_else(|| real::open(attributes, target, leader))
}

pub(crate) fn enable(fd: i32) -> io::Result<()> {
    with(|kernel| kernel.enable(fd)).map_or_else(|| real::enable(fd), Ok)
}

pub fn read(fd: i32, words: &mut [u64]) -> usize {
    with(|kernel| kernel.read(fd, words)).unwrap_or_else(|| real::read(fd, words))
}

pub(crate) fn event_id(fd: i32) -> io::Result<u64> {
    with(|_| Ok(fd as u64)).unwrap_or_else(|| real::event_id(fd))
}

pub fn close(fd: i32) {
    with(|kernel| kernel.close(fd)).unwrap_or_else(|| real::close(fd));
}

pub fn map(fd: i32, pages: usize) -> io::Result<NonNull<u8>> {
    with(|kernel| kernel.map(fd, pages)).unwrap_or_else(|| real::map(fd, pages))
}

/// # Safety
/// The range must have come from [`map`], and must not be used again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, pages: usize) {
    // SAFETY: the caller's contract is the same.
    with(|kernel| kernel.unmap(start)).unwrap_or_else(|| unsafe { real::unmap(start, pages) });
}

/// # Safety
/// The kernel must have offered this counter to the calling thread.
pub(crate) unsafe fn read_register(number: u32) -> u64 {
    with(|kernel| (!kernel.setup.runs_instruction).then(|| kernel.read_register(number)))
        .flatten()
        // SAFETY: the caller's contract is the same.
        .unwrap_or_else(|| unsafe { real::read_register(number) })
}

pub(crate) fn every_core_has(number: u32) -> bool {
    with(|kernel| !kernel.is_intel_hybrid() || register::is_on_both_intel_cores(number))
        .unwrap_or_else(|| real::every_core_has(number))
}

pub(crate) fn current_cpu() -> Option<u32> {
    let fake = |kernel: &mut Kernel| {
        kernel.enter(KernelCall::CurrentCpu);
        kernel.cpu()
    };
    with(fake).or_else(real::current_cpu)
}
