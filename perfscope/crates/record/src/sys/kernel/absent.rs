//! A system with no perf_event: nothing opens, so nothing else is ever reached.

use std::io;
use std::ptr::NonNull;

use crate::sys::abi::{Attributes, Target};

pub fn open(_: &Attributes, _: Target, _leader: Option<i32>) -> io::Result<i32> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn enable(_fd: i32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn read(_fd: i32, _words: &mut [u64]) -> usize {
    0
}

pub(crate) fn event_id(_fd: i32) -> io::Result<u64> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn close(_fd: i32) {}

pub fn map(_fd: i32, _pages: usize) -> io::Result<NonNull<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn page_size() -> usize {
    4096
}

pub(crate) unsafe fn unmap(_start: NonNull<u8>, _pages: usize) {}

pub(crate) unsafe fn read_register(number: u32) -> u64 {
    // SAFETY: the caller's contract is the same.
    unsafe { crate::sys::register::read(number) }
}

pub(crate) fn every_core_has(number: u32) -> bool {
    crate::sys::register::every_core_has(number)
}

pub(crate) fn current_cpu() -> Option<u32> {
    None
}
