//! The perf_event system calls.

use std::io;
use std::mem::offset_of;
use std::ptr::{self, NonNull};
use std::time::Duration;

use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};

use crate::sys::abi::{Attributes, Header, Inherit, Rate, StackSampling, Target};
pub use crate::sys::raw_fd::close;
use crate::sys::raw_fd::move_up;

const _: () = {
    assert!(offset_of!(Header, lock) == offset_of!(perf_event_mmap_page, lock));
    assert!(offset_of!(Header, index) == offset_of!(perf_event_mmap_page, index));
    assert!(offset_of!(Header, offset) == offset_of!(perf_event_mmap_page, offset));
    assert!(offset_of!(Header, capabilities) == offset_of!(perf_event_mmap_page, __bindgen_anon_1));
    assert!(offset_of!(Header, pmc_width) == offset_of!(perf_event_mmap_page, pmc_width));
    assert!(offset_of!(Header, data_head) == offset_of!(perf_event_mmap_page, data_head));
    assert!(offset_of!(Header, data_tail) == offset_of!(perf_event_mmap_page, data_tail));
};

pub fn open(attributes: &Attributes, target: Target, leader: Option<i32>) -> io::Result<i32> {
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
    attr.set_inherit((attributes.inherit != Inherit::Nothing).into());
    attr.set_inherit_thread((attributes.inherit == Inherit::Threads).into());
    attr.set_enable_on_exec((attributes.inherit == Inherit::ChildrenFromExec).into());
    attr.set_disabled(attributes.disabled.into());
    // The kernel takes `pinned` and `exclusive` only from a group's leader.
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
    if let Some(sampling) = attributes.sample_stacks {
        ask_for_stacks(&mut attr, sampling);
    }
    attr
}

/// Asks for the records and the fields that `sys::sampling::record` parses.
fn ask_for_stacks(attr: &mut perf_event_attr, sampling: StackSampling) {
    use bindings::{
        PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_CPU, PERF_SAMPLE_ID, PERF_SAMPLE_PERIOD,
        PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_TID,
        PERF_SAMPLE_TIME,
    };
    match sampling.rate {
        Rate::Period(period) => attr.__bindgen_anon_1.sample_period = period,
        Rate::Frequency(hertz) => {
            attr.set_freq(1);
            attr.__bindgen_anon_1.sample_freq = hertz;
        }
    }
    // The frame, stack and instruction pointers, with Arm's link register after the first.
    attr.sample_regs_user = match std::env::consts::ARCH {
        "x86_64" => 0b111 << 6,
        "aarch64" => 0b1111 << 29,
        _ => 0,
    };
    let has_registers: bool = attr.sample_regs_user != 0;
    attr.sample_stack_user = if has_registers {
        sampling.stack_bytes
    } else {
        0
    };
    let fields = [
        (true, PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU),
        (true, PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID),
        (sampling.has_period, PERF_SAMPLE_PERIOD),
        (sampling.has_chain, PERF_SAMPLE_CALLCHAIN),
        (
            has_registers,
            PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        ),
    ];
    attr.sample_type = (fields.into_iter().filter(|&(is_wanted, _)| is_wanted))
        .fold(0, |all, (_, field)| all | u64::from(field));
    // Without this an ordinary user is refused, even if the kernel itself is excluded.
    attr.set_exclude_callchain_kernel(1);
    attr.set_sample_id_all(1);
    attr.set_use_clockid(1);
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    attr.set_watermark(1);
    attr.__bindgen_anon_2.wakeup_watermark = (sampling.ring_bytes / 4) as u32;
}

/// Sends the samples of `fd` to the ring of `owner`.
pub(crate) fn share_ring(fd: i32, owner: i32) -> io::Result<()> {
    // SAFETY: the request takes an integer, and touches none of this process's memory.
    if unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(fd, owner as _) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Sleeps until one of these events' rings has reached its watermark, or for `timeout`. Gives the positions of
/// those that can never be waited for again, as when their thread has ended.
pub(crate) fn wait_for_rings(fds: &[i32], timeout: Duration) -> Vec<usize> {
    let entry = |&fd: &i32| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    };
    let mut entries: Vec<libc::pollfd> = fds.iter().map(entry).collect();
    let milliseconds: i32 = timeout.as_millis() as i32;
    // SAFETY: the entries are writable, and as many as the call is told.
    if unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds) } < 0 {
        std::thread::sleep(timeout);
    }
    let has_ended = |&at: &usize| entries[at].revents & !libc::POLLIN != 0;
    (0..entries.len()).filter(has_ended).collect()
}

/// How much memory `ulimit -l` lets the process lock, which is where rings lie.
pub(crate) fn lock_limit() -> u64 {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit64(libc::RLIMIT_MEMLOCK, &mut limit) };
    limit.rlim_cur
}

pub(crate) fn set_period(fd: i32, period: u64) {
    // SAFETY: the request reads one `u64`.
    unsafe { libc::ioctl(fd, bindings::PERIOD as _, &period) };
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
pub fn read(fd: i32, words: &mut [u64]) -> usize {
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

/// Maps read-only, which makes a sample ring overwrite itself instead of filling up.
pub fn map(fd: i32, pages: usize) -> io::Result<NonNull<u8>> {
    map_with(libc::PROT_READ, fd, pages)
}

/// Maps a ring in which the kernel overwrites no sample before it has been read.
pub(crate) fn map_writable(fd: i32, pages: usize) -> io::Result<NonNull<u8>> {
    map_with(libc::PROT_READ | libc::PROT_WRITE, fd, pages)
}

fn map_with(protection: i32, fd: i32, pages: usize) -> io::Result<NonNull<u8>> {
    let length: usize = pages * page_size();
    // SAFETY: the kernel chooses the address, so no existing mapping is replaced.
    let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, libc::MAP_SHARED, fd, 0) };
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

pub(crate) fn page_size() -> usize {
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
