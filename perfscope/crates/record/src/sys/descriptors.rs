//! Keeps the library's descriptors within a share of the process's limit, and out of its children.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use perfscope_os::process;

use crate::sys::{kernel, perf, schedstat};

/// The library holds at most one in this many of the descriptors that the process may have.
pub const SHARE: u64 = 4;

static HELD: AtomicU64 = AtomicU64::new(0);

/// How many forks lie between the original process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A bit for each open descriptor. A forked child can take no lock, so this is no collection.
/// One past its end, in a process with a quarter of a million, stays open in the child until exec.
static OPEN: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

/// How many words of [`OPEN`] have been used, so that a child need not page in the rest.
static WORDS_USED: AtomicUsize = AtomicUsize::new(0);

/// The right to hold one descriptor.
#[derive(Debug)]
pub(super) struct Lease {
    generation: u32,
}

impl Lease {
    pub(super) fn take() -> io::Result<Lease> {
        let allowed: u64 = allowed();
        HELD.fetch_update(Relaxed, Relaxed, |held| {
            (held < allowed).then_some(held + 1)
        })
        .map(|_| Lease {
            generation: generation(),
        })
        .map_err(|_| io::ErrorKind::QuotaExceeded.into())
    }

    pub(super) fn is_from_this_process(&self) -> bool {
        self.generation == generation()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_from_this_process() {
            HELD.fetch_sub(1, Relaxed);
        }
    }
}

/// The most descriptors that the library may hold, under the limit as it stands now.
pub fn allowed() -> u64 {
    process::descriptor_limit() / SHARE
}

/// How many more descriptors the library may open.
pub fn remaining() -> u64 {
    allowed().saturating_sub(HELD.load(Relaxed))
}

/// Changes in a forked child, so that what was made before the fork can tell.
pub(crate) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Leaves the low numbers to the program: `select` takes none from `FD_SETSIZE` up, and a program
/// that closes a standard stream expects its next `open` to get that number.
#[cfg(target_os = "linux")]
pub(super) fn move_up(fd: i32) -> io::Result<i32> {
    const ABOVE_STREAMS: i32 = libc::STDERR_FILENO + 1;
    let limit: u64 = process::descriptor_limit();
    let high: i32 = (limit - limit / SHARE).min(libc::FD_SETSIZE as u64) as i32;
    for lowest in [high.max(ABOVE_STREAMS), ABOVE_STREAMS] {
        if fd >= lowest {
            return Ok(fd);
        }
        // SAFETY: the call takes only integers.
        let moved: i32 = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, lowest) };
        if moved >= 0 {
            kernel::close(fd);
            return Ok(moved);
        }
    }
    kernel::close(fd);
    Err(io::Error::from_raw_os_error(libc::EMFILE))
}

pub(super) fn remember(fd: i32) {
    if let Some(word) = OPEN.get(fd as usize / 64) {
        word.fetch_or(1 << (fd % 64), Relaxed);
        WORDS_USED.fetch_max(fd as usize / 64 + 1, Relaxed);
    }
}

pub(super) fn forget(fd: i32) {
    if let Some(word) = OPEN.get(fd as usize / 64) {
        word.fetch_and(!(1 << (fd % 64)), Relaxed);
    }
}

/// Closes every inherited descriptor. They count the parent's threads, and would keep those
/// counters scheduled for as long as the child lived.
pub(crate) fn disown_after_fork() {
    GENERATION.fetch_add(1, Relaxed);
    HELD.store(0, Relaxed);
    for (index, word) in OPEN.iter().take(WORDS_USED.load(Relaxed)).enumerate() {
        if word.load(Relaxed) != 0 {
            let bits: u64 = word.swap(0, Relaxed);
            (0..64)
                .filter(|bit| bits >> bit & 1 == 1)
                .map(|bit| index as i32 * 64 + bit)
                .filter(|&fd| perf::is_still_event(fd, None) || schedstat::is_ours(fd))
                .for_each(kernel::close);
        }
    }
}
