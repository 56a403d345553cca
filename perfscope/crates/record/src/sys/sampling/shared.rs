//! Memory that a program shares with whoever samples it.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

/// It starts as zeros, and takes room only where it is written.
pub(crate) struct SharedWords(NonNull<[AtomicU64]>);

// SAFETY: it owns its mapping, which holds only atomics.
unsafe impl Send for SharedWords {}
// SAFETY: as above.
unsafe impl Sync for SharedWords {}

impl SharedWords {
    /// The start of a file from [`memory_file`], or with none, memory for this process alone.
    pub(crate) fn map(file: Option<BorrowedFd>, words: usize) -> io::Result<SharedWords> {
        let (flags, fd): (i32, i32) = match file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd()),
            None => (
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
                -1,
            ),
        };
        let access: i32 = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no existing mapping is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), words * 8, access, flags, fd, 0) };
        let first: NonNull<AtomicU64> = NonNull::new(start.cast())
            .filter(|_| start != libc::MAP_FAILED)
            .ok_or_else(io::Error::last_os_error)?;
        // SAFETY: the range has just been mapped. With huge pages one word would take megabytes.
        unsafe { libc::madvise(start, words * 8, libc::MADV_NOHUGEPAGE) };
        Ok(SharedWords(NonNull::slice_from_raw_parts(first, words)))
    }
}

impl Deref for SharedWords {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the words are mapped until this is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SharedWords {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows it any more.
        unsafe { libc::munmap(self.0.as_ptr().cast(), self.0.len() * 8) };
    }
}

/// A file that is never written to a disk, so that a write to its mapping takes no fault later.
pub(crate) fn memory_file(words: usize) -> io::Result<File> {
    // SAFETY: a limit holds only integers, and the pointers are valid for the calls. The new
    // descriptor has no other owner.
    let file: File = unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
        // Going past the limit would raise SIGXFSZ.
        if limit.rlim_cur < words as u64 * 8 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        match libc::memfd_create(c"perfscope".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => return Err(io::Error::last_os_error()),
            fd => File::from_raw_fd(fd),
        }
    };
    file.set_len(words as u64 * 8).map(|()| file)
}
