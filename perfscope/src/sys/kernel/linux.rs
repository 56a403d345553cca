//! The perf_event system calls.

use std::io;
use std::mem::offset_of;
use std::ptr::{self, NonNull};

use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};

use crate::sys::page::Header;
use crate::sys::perf::{Attributes, Target};
use crate::sys::{descriptors, process};

const _: () = {
    assert!(offset_of!(Header, lock) == offset_of!(perf_event_mmap_page, lock));
    assert!(offset_of!(Header, index) == offset_of!(perf_event_mmap_page, index));
    assert!(offset_of!(Header, offset) == offset_of!(perf_event_mmap_page, offset));
    assert!(offset_of!(Header, capabilities) == offset_of!(perf_event_mmap_page, __bindgen_anon_1));
    assert!(offset_of!(Header, pmc_width) == offset_of!(perf_event_mmap_page, pmc_width));
    assert!(offset_of!(Header, data_head) == offset_of!(perf_event_mmap_page, data_head));
};

pub(crate) fn open(
    attributes: &Attributes,
    target: Target,
    leader: Option<i32>,
) -> io::Result<i32> {
    let (thread, cpu): (i32, Option<u32>) = match target {
        Target::ThisThread { cpu } => (0, cpu),
        Target::Thread { id, cpu } => (id as i32, cpu),
        Target::Cpu(cpu) => (-1, Some(cpu)),
    };
    let mut attr: perf_event_attr = encode(attributes, leader.is_none());
    // SAFETY: `attr` is initialised, is as large as its `size` says, and outlives the call.
    let fd: i32 = unsafe {
        perf_event_open_sys::perf_event_open(
            &mut attr,
            thread,
            cpu.map_or(-1, |cpu| cpu as i32),
            leader.unwrap_or(-1),
            bindings::PERF_FLAG_FD_CLOEXEC.into(),
        )
    };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    move_up(fd)
}

/// Leaves the low numbers to the program: `select` takes none from `FD_SETSIZE` up, and a program
/// that closes a standard stream expects its next `open` to get that number.
fn move_up(fd: i32) -> io::Result<i32> {
    const ABOVE_STREAMS: i32 = libc::STDERR_FILENO + 1;
    let limit: u64 = process::descriptor_limit();
    let high: i32 = (limit - limit / descriptors::SHARE).min(libc::FD_SETSIZE as u64) as i32;
    for lowest in [high.max(ABOVE_STREAMS), ABOVE_STREAMS] {
        if fd >= lowest {
            return Ok(fd);
        }
        // SAFETY: the call takes only integers.
        let moved: i32 = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, lowest) };
        if moved >= 0 {
            close(fd);
            return Ok(moved);
        }
    }
    close(fd);
    Err(io::Error::from_raw_os_error(libc::EMFILE))
}

fn encode(attributes: &Attributes, is_leader: bool) -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: attributes.kind,
        // An older kernel accepts a larger structure as long as the part it does not know is zero.
        size: size_of::<perf_event_attr>() as u32,
        config: attributes.config[0],
        config3: attributes.config[3],
        bp_type: attributes.breakpoint_type,
        read_format: u64::from(
            bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING,
        ),
        ..Default::default()
    };
    attr.__bindgen_anon_3.config1 = attributes.config[1];
    attr.__bindgen_anon_4.config2 = attributes.config[2];
    attr.set_exclude_user(attributes.exclude_user.into());
    attr.set_exclude_kernel(attributes.exclude_kernel.into());
    attr.set_exclude_hv(attributes.exclude_hv.into());
    attr.set_exclude_guest(attributes.exclude_guest.into());
    attr.set_exclude_host(attributes.exclude_host.into());
    attr.set_exclude_idle(attributes.exclude_idle.into());
    attr.set_inherit(attributes.inherit_threads.into());
    attr.set_inherit_thread(attributes.inherit_threads.into());
    attr.set_disabled(attributes.disabled.into());
    // The kernel refuses these two on a member.
    attr.set_pinned((attributes.pinned && is_leader).into());
    attr.set_exclusive((attributes.exclusive && is_leader).into());
    if attributes.read_group {
        attr.read_format |= u64::from(bindings::PERF_FORMAT_GROUP);
    }
    if attributes.sample_each {
        attr.__bindgen_anon_1.sample_period = 1;
        // Nobody waits on the ring, so have the kernel try to wake a reader as rarely as it will.
        attr.set_watermark(1);
        attr.__bindgen_anon_2.wakeup_watermark = i32::MAX as u32;
    }
    attr
}

pub(crate) fn enable(fd: i32) -> io::Result<()> {
    // SAFETY: the request takes an integer, and touches none of this process's memory.
    if unsafe { perf_event_open_sys::ioctls::ENABLE(fd, 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// The number of bytes read; 0 on an error.
#[inline]
pub(crate) fn read(fd: i32, words: &mut [u64]) -> usize {
    // Not `libc::read`, which is a cancellation point and runs more code the more threads there are.
    // SAFETY: the buffer is writable for the length given, and any bytes make valid integers.
    let length =
        unsafe { libc::syscall(libc::SYS_read, fd, words.as_mut_ptr(), size_of_val(words)) };
    usize::try_from(length).unwrap_or(0)
}

/// The number that the kernel gave to the event behind `fd`, which it never gives again.
#[inline]
pub(crate) fn event_id(fd: i32) -> io::Result<u64> {
    let mut id: u64 = 0;
    // SAFETY: the request writes one `u64`, and any other kind of file refuses it.
    if unsafe { perf_event_open_sys::ioctls::ID(fd, &mut id) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(id)
}

pub(crate) fn close(fd: i32) {
    // Not `libc::close`, at which a thread that has been cancelled would start to unwind.
    // SAFETY: callers own the descriptor, and close it once.
    unsafe { libc::syscall(libc::SYS_close, fd) };
}

/// Maps read-only, which makes a sample ring overwrite itself instead of filling up.
pub(crate) fn map(fd: i32, pages: usize) -> io::Result<NonNull<u8>> {
    let length: usize = pages * page_size();
    // SAFETY: the kernel chooses the address, so no existing mapping is replaced.
    let start = unsafe {
        libc::mmap(
            ptr::null_mut(),
            length,
            libc::PROT_READ,
            libc::MAP_SHARED,
            fd,
            0,
        )
    };
    NonNull::new(start.cast::<u8>())
        .filter(|_| start != libc::MAP_FAILED)
        .ok_or_else(io::Error::last_os_error)
}

/// # Safety
/// The range must have come from [`map`], and must not be used again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, pages: usize) {
    // SAFETY: the caller's contract.
    unsafe { libc::munmap(start.as_ptr().cast(), pages * page_size()) };
}

fn page_size() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// # Safety
/// The kernel must have offered this counter to the calling thread.
#[inline(always)]
pub(crate) unsafe fn read_register(number: u32) -> u64 {
    // SAFETY: the caller's contract is the same.
    unsafe { crate::sys::register::read(number) }
}

#[inline(always)]
pub(crate) fn every_core_has(number: u32) -> bool {
    crate::sys::register::every_core_has(number)
}

pub(crate) fn current_cpu() -> Option<u32> {
    // SAFETY: the call has no preconditions.
    u32::try_from(unsafe { libc::sched_getcpu() }).ok()
}
