//! Descriptors as bare numbers: which of them the library takes, and how it closes one.

#[cfg(target_os = "linux")]
use std::io;

/// The library holds at most one in this many of the descriptors that the process may have.
pub const SHARE: u64 = 4;

/// Leaves the low numbers to the program: `select` takes none from `FD_SETSIZE` up, and a program
/// that closes a standard stream expects its next `open` to get that number.
#[cfg(target_os = "linux")]
pub(super) fn move_up(fd: i32) -> io::Result<i32> {
    const ABOVE_STREAMS: i32 = libc::STDERR_FILENO + 1;
    let limit: u64 = perfscope_os::process::descriptor_limit();
    let high: i32 = (limit - limit / SHARE).min(libc::FD_SETSIZE as u64) as i32;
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

#[cfg(target_os = "linux")]
pub fn close(fd: i32) {
    // Not `libc::close`, at which a thread that has been cancelled would start to unwind.
    // SAFETY: callers own the descriptor, and close it once.
    unsafe { libc::syscall(libc::SYS_close, fd) };
}
