//! Writing to descriptors in a way that cannot kill or stall the host program.
//!
//! This runs in the exit hook and after a fork, so it takes none of the standard streams' locks.

pub use platform::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[cfg(unix)]
mod platform {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io::{self, ErrorKind};
    use std::mem::MaybeUninit;
    use std::os::fd::{AsRawFd, RawFd};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
    use std::path::Path;
    use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
    use std::time::{Duration, Instant};

    use super::Stream;
    use crate::seccomp::{self, RiskyCall};
    use crate::streams::{self, OpenFile};

    /// How long a reader may take nothing before a write gives up on it.
    const STALL_LIMIT: Duration = Duration::from_secs(10);

    /// The command waits for a pager for as long as that takes.
    static LIMITS_STREAMS: AtomicBool = AtomicBool::new(false);

    /// The inode whose reader last stalled for all of [`STALL_LIMIT`]. Until it has room again,
    /// writes to it do not wait.
    static STALLED: AtomicU64 = AtomicU64::new(0);

    /// What a failed write raises: at a closed pipe, and at the limit on file size.
    const WRITE_SIGNALS: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

    /// From now on, the standard streams' readers are held to the limit too.
    pub fn limit_stalls() {
        LIMITS_STREAMS.store(true, Relaxed);
    }

    impl Stream {
        /// Allocates nothing. A file of the program's that got the stream's number is not written.
        pub fn write(self, bytes: &[u8]) -> io::Result<()> {
            let descriptor: RawFd = self.descriptor();
            if streams::is_programs_own_file(descriptor) {
                return Err(io::Error::from_raw_os_error(libc::EBADF));
            }
            let may_stall = |file: &OpenFile| file.kind != libc::S_IFREG;
            let file: Option<OpenFile> = OpenFile::at(descriptor).filter(may_stall);
            let Some(file) = file.filter(|_| LIMITS_STREAMS.load(Relaxed)) else {
                return write_descriptor(descriptor, bytes);
            };
            if let Some(reopened) = self.reopen(file) {
                return write_file(&reopened, bytes);
            }
            // This much fits once there is room, unless another writer takes the room first.
            bytes.chunks(libc::PIPE_BUF).try_for_each(|chunk| {
                wait_for_room(descriptor)?;
                write_descriptor(descriptor, chunk)
            })
        }

        /// A pipe or terminal again, without blocking. To set that flag on the stream itself would
        /// set it for the program too, and for every process that shares the stream.
        fn reopen(self, file: OpenFile) -> Option<File> {
            let path = Path::new(match self {
                Stream::Out => "/proc/thread-self/fd/1",
                Stream::Err => "/proc/thread-self/fd/2",
            });
            let descriptor: RawFd = self.descriptor();
            // SAFETY: the calls take only integers.
            let (flags, is_terminal) = unsafe {
                (
                    libc::fcntl(descriptor, libc::F_GETFL),
                    libc::isatty(descriptor) == 1,
                )
            };
            // Opening the master side of a pseudo-terminal makes a new one.
            let is_master = || match (path.metadata(), Path::new("/dev/ptmx").metadata()) {
                (Ok(this), Ok(master)) => this.rdev() == master.rdev(),
                _ => true,
            };
            let can_be_reopened: bool = flags & libc::O_ACCMODE != libc::O_RDONLY
                && (file.kind == libc::S_IFIFO || (is_terminal && !is_master()));
            can_be_reopened.then(|| open_without_blocking(path).ok())?
        }

        /// The width, if the stream is a terminal that knows it.
        pub fn columns(self) -> Option<usize> {
            let mut size = libc::winsize {
                ws_row: 0,
                ws_col: 0,
                ws_xpixel: 0,
                ws_ypixel: 0,
            };
            // SAFETY: TIOCGWINSZ writes one `winsize`, which is what it is given.
            let status = unsafe { libc::ioctl(self.descriptor(), libc::TIOCGWINSZ, &raw mut size) };
            (status == 0 && size.ws_col > 0).then_some(size.ws_col.into())
        }

        /// The standard stream that is open on this very file, if one is.
        pub fn leading_to(file: &Metadata) -> Option<Stream> {
            [Stream::Out, Stream::Err].into_iter().find(|stream| {
                OpenFile::at(stream.descriptor())
                    .is_some_and(|open| (open.device, open.inode) == (file.dev(), file.ino()))
            })
        }

        fn descriptor(self) -> RawFd {
            match self {
                Stream::Out => libc::STDOUT_FILENO,
                Stream::Err => libc::STDERR_FILENO,
            }
        }
    }

    pub fn write_file(file: &File, bytes: &[u8]) -> io::Result<()> {
        write_descriptor(file.as_raw_fd(), bytes)
    }

    /// Opens what exists for appending. A FIFO with no reader fails at once instead of waiting.
    pub fn open_in_place(path: &Path) -> io::Result<File> {
        open_without_blocking(path).map_err(|error| match error.raw_os_error() {
            Some(libc::ENXIO) => io::Error::other("nothing is reading from it"),
            _ => error,
        })
    }

    fn open_without_blocking(path: &Path) -> io::Result<File> {
        OpenOptions::new()
            .append(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)
            .and_then(above_streams)
    }

    /// Creates a file that does not exist, with this mode less the umask.
    pub fn create(path: &Path, mode: u32) -> io::Result<File> {
        let mut options = OpenOptions::new();
        let file: File = options.write(true).create_new(true).mode(mode).open(path)?;
        above_streams(file).inspect_err(|_| _ = std::fs::remove_file(path))
    }

    /// Opens a file that another process made to be locked. A link is not followed.
    pub fn open_lock(path: &Path) -> io::Result<File> {
        let flags: libc::c_int = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        (OpenOptions::new()
            .write(true)
            .custom_flags(flags)
            .open(path))
        .and_then(above_streams)
    }

    /// Locks the file until it is closed. False if another has it locked, or has removed it from
    /// `path`, as its last holder does.
    pub fn try_lock(file: &File, path: &Path) -> io::Result<bool> {
        // SAFETY: the call takes only integers.
        if unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } != 0 {
            return match io::Error::last_os_error() {
                error if error.kind() == ErrorKind::WouldBlock => Ok(false),
                error => Err(error),
            };
        }
        let inode: u64 = file.metadata()?.ino();
        Ok((path.symlink_metadata()).is_ok_and(|found| found.ino() == inode))
    }

    /// What the program prints to a stream that it has closed must not land in the library's file.
    fn above_streams(file: File) -> io::Result<File> {
        match file.as_raw_fd() {
            // The copy gets a number from 3 up.
            ..=libc::STDERR_FILENO => file.try_clone(),
            _ => Ok(file),
        }
    }

    /// Whether the file belongs to root, or to the user that a setuid program runs as.
    pub fn has_trusted_owner(file: &Metadata) -> bool {
        // SAFETY: the calls have no preconditions.
        let (real, effective) = unsafe { (libc::getuid(), libc::geteuid()) };
        file.uid() == 0 || (file.uid() == effective && effective != real)
    }

    /// Gives `file` the permissions of `model`, and its owner too where that is allowed.
    pub fn copy_access(model: &Metadata, file: &File) -> io::Result<()> {
        let owners = |file: &Metadata| (file.uid(), file.gid());
        if owners(&file.metadata()?) != owners(model) && seccomp::is_survivable(RiskyCall::Fchown) {
            let _ = fchown(file, None, Some(model.gid()));
            let _ = fchown(file, Some(model.uid()), None);
        }
        file.set_permissions(model.permissions())
    }

    fn write_descriptor(descriptor: RawFd, mut bytes: &[u8]) -> io::Result<()> {
        let _quiet = QuietWrites::begin();
        while !bytes.is_empty() {
            // SAFETY: the pointer and the length are those of a live slice.
            let written = unsafe { libc::write(descriptor, bytes.as_ptr().cast(), bytes.len()) };
            match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => bytes = bytes.get(written..).unwrap_or_default(),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => wait_for_room(descriptor)?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn wait_for_room(descriptor: RawFd) -> io::Result<()> {
        let mut wanted = libc::pollfd {
            fd: descriptor,
            events: libc::POLLOUT,
            revents: 0,
        };
        let inode: u64 = OpenFile::at(descriptor).map_or(u64::MAX, |file| file.inode);
        let limit: Duration = match STALLED.compare_exchange(inode, 0, Relaxed, Relaxed) {
            Ok(_) => Duration::ZERO,
            Err(_) => STALL_LIMIT,
        };
        let start = Instant::now();
        loop {
            let left_ms = limit.saturating_sub(start.elapsed()).as_millis() as libc::c_int;
            // SAFETY: the pointer is to one live `pollfd`, and the count says one.
            match unsafe { libc::poll(&raw mut wanted, 1, left_ms) } {
                0 => {
                    STALLED.store(inode, Relaxed);
                    return Err(ErrorKind::TimedOut.into());
                }
                ..0 if io::Error::last_os_error().kind() == ErrorKind::Interrupted => {}
                // If polling failed, the next write says why.
                _ => return Ok(()),
            }
        }
    }

    /// While it lives, a failed write on this thread is an error and not a signal, whatever the
    /// host has made of those signals. Their handlers and other threads are left alone.
    struct QuietWrites {
        previous_mask: libc::sigset_t,
        already_pending: [bool; 2],
    }

    impl QuietWrites {
        fn begin() -> QuietWrites {
            let mut previous_mask = signal_set(&[]);
            // SAFETY: both sets are initialised and outlive the call.
            unsafe {
                libc::pthread_sigmask(
                    libc::SIG_BLOCK,
                    &signal_set(&WRITE_SIGNALS),
                    &raw mut previous_mask,
                )
            };
            QuietWrites {
                previous_mask,
                already_pending: WRITE_SIGNALS.map(is_pending),
            }
        }
    }

    impl Drop for QuietWrites {
        fn drop(&mut self) {
            for (signal, is_the_hosts) in WRITE_SIGNALS.into_iter().zip(self.already_pending) {
                if !is_the_hosts && is_pending(signal) {
                    discard(signal);
                }
            }
            // SAFETY: the set is initialised, and the old mask may be null.
            unsafe {
                libc::pthread_sigmask(libc::SIG_SETMASK, &self.previous_mask, std::ptr::null_mut())
            };
        }
    }

    #[cfg(target_os = "linux")]
    fn discard(signal: libc::c_int) {
        // SAFETY: a zeroed `timespec` is valid and means not to wait. The details may be null.
        unsafe {
            libc::sigtimedwait(
                &signal_set(&[signal]),
                std::ptr::null_mut(),
                &std::mem::zeroed(),
            )
        };
    }

    #[cfg(not(target_os = "linux"))]
    fn discard(signal: libc::c_int) {
        // SAFETY: both pointers are to live values. The signal is pending, so this does not wait.
        unsafe { libc::sigwait(&signal_set(&[signal]), &mut 0) };
    }

    fn is_pending(signal: libc::c_int) -> bool {
        let mut pending = signal_set(&[]);
        // SAFETY: the set is initialised and outlives both calls.
        unsafe {
            libc::sigpending(&raw mut pending) == 0 && libc::sigismember(&pending, signal) == 1
        }
    }

    fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
        let mut set = MaybeUninit::<libc::sigset_t>::zeroed();
        // SAFETY: a signal set is plain integers, for which zero is valid, and the calls write only
        // within it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for &signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            set.assume_init()
        }
    }
}

#[cfg(not(unix))]
mod platform {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io::{self, Write};
    use std::path::Path;

    use super::Stream;

    impl Stream {
        pub fn write(self, bytes: &[u8]) -> io::Result<()> {
            match self {
                Stream::Out => io::stdout()
                    .write_all(bytes)
                    .and_then(|()| io::stdout().flush()),
                Stream::Err => io::stderr().write_all(bytes),
            }
        }

        pub fn columns(self) -> Option<usize> {
            None
        }

        pub fn leading_to(_file: &Metadata) -> Option<Stream> {
            None
        }
    }

    pub fn write_file(mut file: &File, bytes: &[u8]) -> io::Result<()> {
        file.write_all(bytes)
    }

    pub fn open_in_place(path: &Path) -> io::Result<File> {
        OpenOptions::new().append(true).open(path)
    }

    pub fn limit_stalls() {}

    pub fn create(path: &Path, _mode: u32) -> io::Result<File> {
        File::create_new(path)
    }

    pub fn open_lock(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub fn try_lock(_file: &File, _path: &Path) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn has_trusted_owner(_file: &Metadata) -> bool {
        true
    }

    pub fn copy_access(model: &Metadata, file: &File) -> io::Result<()> {
        file.set_permissions(model.permissions())
    }
}
