//! Reaches a socket in a container: its abstract name exists only in its own network namespace.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Whether the thread with this directory in procfs has another namespace of this kind than the
/// command. False too where that cannot be told.
pub(super) fn differs(thread: &Path, kind: &str) -> bool {
    let [theirs, ours] =
        [thread, Path::new("/proc/self")].map(|it| fs::read_link(it.join("ns").join(kind)).ok());
    theirs
        .zip(ours)
        .is_some_and(|(theirs, ours)| theirs != ours)
}

/// Moves the command into the thread's network namespace for good. It must have no other thread yet.
pub(super) fn enter_network_of(thread: &Path) -> io::Result<()> {
    let enter = |kind: &str| {
        let namespace = File::open(thread.join("ns").join(kind))?;
        // SAFETY: the call takes only integers.
        match unsafe { libc::setns(namespace.as_raw_fd(), 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    if !differs(thread, "net") {
        return Ok(());
    }
    // The owner of a rootless container has the right to enter it only from its user namespace.
    enter("net").or_else(|refusal| {
        enter("user")
            .map_err(|_| refusal)
            .and_then(|()| enter("net"))
    })
}

pub(super) fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// Runs `work` with this effective user id, and then becomes root again. The host's root has no id
/// in a user namespace, so a listener there could not tell it from a stranger.
pub(super) fn as_user<T>(user: u32, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: the call takes only an integer.
    let become_user = |user: u32| match unsafe { libc::seteuid(user) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    become_user(user)?;
    let result: io::Result<T> = work();
    become_user(0).and(result)
}
