//! How long a thread has waited for a CPU, which only procfs tells.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;

use super::descriptors::Lease;
use super::forks;

/// One thread's `schedstat` file. It is held open, since opening takes ten times as long as reading.
#[derive(Debug)]
pub(crate) struct Schedstat {
    file: ManuallyDrop<File>,
    /// The program may close the descriptor, and get its number again for a file of its own.
    identity: (u64, u64),
    lease: Lease,
}

impl Schedstat {
    pub fn of_this_thread() -> io::Result<Schedstat> {
        forks::excluded_from(|| {
            let lease = Lease::take()?;
            let file: File = platform::open()?;
            let identity: (u64, u64) = platform::identity(&file)?;
            platform::remember(&file);
            Ok(Schedstat {
                file: ManuallyDrop::new(file),
                identity,
                lease,
            })
        })
    }

    pub fn is_open(&self) -> bool {
        self.lease.is_from_this_process()
            && platform::identity(&self.file).is_ok_and(|now| now == self.identity)
    }

    /// The thread's nanoseconds on a run queue, up to when it was last given a CPU. Any thread may ask.
    pub(crate) fn run_queue_ns(&self) -> Option<u64> {
        let mut line = [0u8; 64];
        let length: usize =
            platform::read(self.is_open().then_some(&self.file)?, &mut line).ok()?;
        parse(&line[..length])
    }
}

/// The fields are CPU time, time on a run queue, and turns on a CPU. A kernel that does not keep
/// them writes three zeros.
fn parse(line: &[u8]) -> Option<u64> {
    let mut fields = str::from_utf8(line).ok()?.split_ascii_whitespace();
    let run_queue_ns: u64 = fields.nth(1)?.parse().ok()?;
    (fields.next()? != "0").then_some(run_queue_ns)
}

impl Drop for Schedstat {
    fn drop(&mut self) {
        forks::excluded_from(|| {
            if self.is_open() {
                platform::forget(&self.file);
                // SAFETY: the file is not used again.
                unsafe { ManuallyDrop::drop(&mut self.file) };
            }
        });
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
    use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};

    use super::{File, io};
    use crate::sys::descriptors::{self, FILE_MARK};
    use crate::sys::raw_fd;

    pub(super) fn open() -> io::Result<File> {
        let file: File = (File::options().read(true).custom_flags(FILE_MARK))
            .open("/proc/thread-self/schedstat")?;
        let fd: i32 = raw_fd::move_up(file.into_raw_fd())?;
        // SAFETY: the descriptor is open, and nothing else owns it.
        Ok(unsafe { File::from_raw_fd(fd) })
    }

    pub(super) fn identity(file: &File) -> io::Result<(u64, u64)> {
        file.metadata().map(|found| (found.dev(), found.ino()))
    }

    pub(super) fn read(file: &File, line: &mut [u8]) -> io::Result<usize> {
        file.read_at(line, 0)
    }

    pub(super) fn remember(file: &File) {
        descriptors::remember(file.as_raw_fd());
    }

    pub(super) fn forget(file: &File) {
        descriptors::forget(file.as_raw_fd());
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{File, io};

    pub(super) fn open() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn identity(_file: &File) -> io::Result<(u64, u64)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn read(_file: &File, _line: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn remember(_file: &File) {}

    pub(super) fn forget(_file: &File) {}
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_kernel_that_keeps_no_figures_gives_none() {
        assert_eq!(parse(b"5120 870 3\n"), Some(870));
        assert_eq!(parse(b"5120 0 1\n"), Some(0));
        assert_eq!([&b"0 0 0\n"[..], b"5120 870", b""].map(parse), [None; 3]);
    }
}
