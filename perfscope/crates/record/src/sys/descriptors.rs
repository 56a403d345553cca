//! Keeps the library's descriptors within a share of the process's limit, and out of its children.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use perfscope_os::process;

use super::kernel;
pub use super::raw_fd::SHARE;

static HELD: AtomicU64 = AtomicU64::new(0);

/// How many forks lie between the original process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A bit for each open descriptor. It is a fixed array because a forked child can take no lock. A
/// descriptor whose number is past its end, at a quarter of a million, stays open in the child
/// until exec.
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

/// The flags with which the library opens the files that it keeps. They do nothing to a file that
/// is only read, so no program would give them to one.
#[cfg(target_os = "linux")]
pub(super) const FILE_MARK: i32 = libc::O_SYNC | libc::O_NONBLOCK;

/// For a forked child, which has the numbers of the descriptors and cannot reach their owners.
#[cfg(target_os = "linux")]
fn is_own_file(fd: i32) -> bool {
    // SAFETY: the call takes only integers.
    let flags: i32 = unsafe { libc::fcntl(fd, libc::F_GETFL) };
    let is_marked: bool = flags & (libc::O_ACCMODE | FILE_MARK) == libc::O_RDONLY | FILE_MARK;
    flags >= 0 && (is_marked || super::socket::is_of_listener(fd))
}

#[cfg(not(target_os = "linux"))]
fn is_own_file(_fd: i32) -> bool {
    false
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
                .filter(|&fd| is_still_event(fd, None) || is_own_file(fd))
                .for_each(kernel::close);
        }
    }
}
