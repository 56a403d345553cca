//! What descriptors 1 and 2 lead to, and whether they are still the standard streams.
//!
//! A program that closes them gives their numbers to the next files that it opens. The kernel does
//! not record whether a descriptor came from `open` or from a deliberate `dup2`, so the two are told
//! apart by their traces, and a doubtful case counts as the program's own file.

use std::os::fd::RawFd;
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct OpenFile {
    pub(super) device: u64,
    pub(super) inode: u64,
    /// One of the `S_IF` constants.
    pub(super) kind: libc::mode_t,
}

impl OpenFile {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub(super) fn at(fd: RawFd) -> Option<OpenFile> {
        // SAFETY: the structure holds only integers, and the pointer is valid for the call.
        let status: libc::stat = unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            (libc::fstat(fd, &mut status) == 0).then_some(status)?
        };
        Some(OpenFile {
            device: status.st_dev as u64,
            inode: status.st_ino as u64,
            kind: status.st_mode & libc::S_IFMT,
        })
    }
}

/// Descriptors 1 and 2, as they were when the library was loaded.
static INHERITED: OnceLock<[Option<OpenFile>; 2]> = OnceLock::new();

/// The first region would be too late: a daemon closes its streams before it does any work.
#[cfg(all(feature = "enabled", target_os = "linux", not(miri)))]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn note_inherited() {
        let _errno = super::process::SavedErrno::save();
        INHERITED.get_or_init(|| [1, 2].map(|fd| OpenFile::at(fd).filter(|_| !closes_on_exec(fd))));
    }
    note_inherited
};

/// Whether `fd`, which is 1 or 2, seems to be a file that merely got that number.
pub(super) fn is_programs_own_file(fd: RawFd) -> bool {
    let Some(&[inherited_out, inherited_err]) = INHERITED.get() else {
        return closes_on_exec(fd);
    };
    let (out, err): (Option<OpenFile>, Option<OpenFile>) = (OpenFile::at(1), OpenFile::at(2));
    let is_inherited: [bool; 2] = [
        out.is_some() && out == inherited_out,
        err.is_some() && err == inherited_err,
    ];
    if is_inherited[usize::from(fd == 2)] {
        return false;
    }
    // SAFETY: the call takes only an integer.
    let is_terminal: bool = unsafe { libc::isatty(fd) } == 1;
    // A redirection replaces one stream, or sends both to one place.
    let is_redirected: bool = is_inherited.contains(&true) || out == err || is_terminal;
    closes_on_exec(fd) || !is_redirected
}

/// Every file that Rust opens is closed on exec. A real standard stream is not: `dup2` clears the
/// flag, and nothing inherited can have it.
fn closes_on_exec(fd: RawFd) -> bool {
    // SAFETY: the call takes only integers.
    unsafe { libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC }
}
