//! Valgrind's log, as the channel on which Callgrind answers.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::{LOG_ENDING, request};

/// Valgrind settles where answers go at the first question. So the processes that are forked after
/// that share this log, though each has another for Valgrind's own messages.
pub(super) struct Log {
    path: PathBuf,
    /// The descriptor through which Valgrind writes.
    writer: Option<i32>,
    /// Of the last failure to open it, or 0.
    errno: AtomicI32,
}

impl Log {
    pub(super) fn find(directory: &Path) -> Log {
        // Room for any name, so that the length of the process's id does not move the program's heap.
        let mut path = OsString::with_capacity(directory.as_os_str().len() + 32);
        path.push(directory);
        let _ = write!(path, "/{}{LOG_ENDING}", std::process::id());
        let path = PathBuf::from(path);
        Log {
            writer: platform::find_writer(&path),
            path,
            errno: AtomicI32::new(0),
        }
    }

    pub(super) fn open_error(&self) -> Option<io::Error> {
        let errno: i32 = self.errno.load(Relaxed);
        (errno != 0).then(|| io::Error::from_raw_os_error(errno))
    }

    /// The answer to `status internal`. Each overwrites the last, so the log does not grow, and
    /// Valgrind's own messages stay.
    ///
    /// The file is opened anew each time, so the program has no descriptor of ours to close.
    pub(super) fn status(&self) -> io::Result<Vec<u8>> {
        let writer: i32 = self.writer.ok_or(io::ErrorKind::NotFound)?;
        let file: File = File::open(&self.path)
            .inspect_err(|error| self.errno.store(error.raw_os_error().unwrap_or(0), Relaxed))?;
        // Other threads run whenever this one makes a system call, and forks at any time.
        while let Err(error) = platform::set_lock(&file, true) {
            (error.kind() == io::ErrorKind::Interrupted)
                .then_some(())
                .ok_or(error)?;
        }
        let answer: io::Result<Vec<u8>> = ask(&file, writer);
        // Closing the file would leave it locked, if a child that was forked meanwhile has a copy.
        platform::set_lock(&file, false).and(answer)
    }
}

fn ask(mut log: &File, writer: i32) -> io::Result<Vec<u8>> {
    let start: usize = platform::seek(writer, None)?;
    request::monitor_command(c"status internal");
    let length: usize = platform::seek(writer, None)?.saturating_sub(start);
    platform::seek(writer, Some(start))?;
    log.seek(SeekFrom::Start(start as u64))?;
    // Rounded up, so that the names and counts in it do not move the program's heap.
    let mut bytes: Vec<u8> = Vec::with_capacity(length.next_multiple_of(32 * 1024));
    bytes.resize(length, 0);
    log.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cfg(target_os = "linux")]
mod platform {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    use super::{File, Path, io};

    /// More than Valgrind keeps for itself, just past the limit that it shows the program.
    const RESERVED_DESCRIPTORS: i32 = 32;

    /// They are tried one by one, since later versions leave them out of directory listings.
    pub(super) fn find_writer(log: &Path) -> Option<i32> {
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        let first: i32 = i32::try_from(limit.rlim_max).ok()?;
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let log: (u64, u64) = identity(log)?;
        (first..first.saturating_add(RESERVED_DESCRIPTORS))
            .find(|fd| identity(format!("/proc/self/fd/{fd}").as_ref()) == Some(log))
    }

    /// Waits for an exclusive lock on the file, or gives it up. `File::lock` needs Rust 1.89.
    pub(super) fn set_lock(file: &File, locks: bool) -> io::Result<()> {
        let operation: i32 = if locks { libc::LOCK_EX } else { libc::LOCK_UN };
        // SAFETY: the call takes no pointer.
        match unsafe { libc::flock(file.as_raw_fd(), operation) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The descriptor's position, after moving it `to` another if that is given.
    pub(super) fn seek(descriptor: i32, to: Option<usize>) -> io::Result<usize> {
        let (offset, whence) = to.map_or((0, libc::SEEK_CUR), |it| (it as _, libc::SEEK_SET));
        // SAFETY: the call takes no pointer, and the program cannot close Valgrind's descriptors.
        usize::try_from(unsafe { libc::lseek(descriptor, offset, whence) })
            .map_err(|_| io::Error::last_os_error())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{File, Path, io};

    pub(super) fn set_lock(_file: &File, _locks: bool) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn find_writer(_log: &Path) -> Option<i32> {
        None
    }

    pub(super) fn seek(_descriptor: i32, _to: Option<usize>) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
