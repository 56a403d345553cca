//! The listener's Unix sockets.
//!
//! Their names are in the abstract namespace, which needs no writable directory and forgets a name
//! with its process, however that ends. Such a name has no permissions, so each peer is checked.

use std::io::{self, Read, Write};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use super::descriptors::{self, Lease};
use super::{forks, raw_fd};

/// How the name of every listener begins.
pub const NAME_PREFIX: &str = "perfscope.";

/// A socket that never blocks, that no child inherits, and that is not used once the program has
/// closed its descriptor.
pub(crate) struct OwnSocket<S: AsRawFd> {
    socket: ManuallyDrop<S>,
    inode: Option<libc::ino_t>,
    _lease: Lease,
}

pub(crate) type ServerSocket = OwnSocket<UnixListener>;
pub(crate) type ClientSocket = OwnSocket<UnixStream>;

impl<S: AsRawFd + FromRawFd + IntoRawFd> OwnSocket<S> {
    fn new(open: impl FnOnce() -> io::Result<S>) -> io::Result<OwnSocket<S>> {
        forks::excluded_from(|| {
            let lease = Lease::take()?;
            let fd: i32 = raw_fd::move_up(open()?.into_raw_fd())?;
            descriptors::remember(fd);
            Ok(OwnSocket {
                // SAFETY: the descriptor is open, and nothing else owns it.
                socket: ManuallyDrop::new(unsafe { S::from_raw_fd(fd) }),
                inode: inode_of(fd),
                _lease: lease,
            })
        })
    }
}

impl<S: AsRawFd> OwnSocket<S> {
    /// False if the program has closed it, as a daemon closes every descriptor.
    pub(crate) fn is_open(&self) -> bool {
        self.inode.is_some() && inode_of(self.socket.as_raw_fd()) == self.inode
    }

    fn get(&self) -> io::Result<&S> {
        (self.is_open().then_some(&*self.socket)).ok_or(io::ErrorKind::NotConnected.into())
    }

    pub(crate) fn awaiting(&self, readiness: Readiness) -> Awaited {
        Awaited(libc::pollfd {
            fd: self.socket.as_raw_fd(),
            events: readiness as i16,
            revents: 0,
        })
    }
}

impl<S: AsRawFd> Drop for OwnSocket<S> {
    fn drop(&mut self) {
        forks::excluded_from(|| {
            if self.is_open() {
                descriptors::forget(self.socket.as_raw_fd());
                raw_fd::close(self.socket.as_raw_fd());
            }
        });
    }
}

impl ServerSocket {
    pub(crate) fn bind(name: &str) -> io::Result<ServerSocket> {
        OwnSocket::new(|| {
            let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
            socket.set_nonblocking(true).map(|()| socket)
        })
    }

    pub(crate) fn accept(&self) -> io::Result<ClientSocket> {
        OwnSocket::new(|| {
            let (socket, _) = self.get()?.accept()?;
            socket.set_nonblocking(true).map(|()| socket)
        })
    }
}

impl ClientSocket {
    pub(crate) fn read(&self, bytes: &mut [u8]) -> io::Result<usize> {
        self.get()?.read(bytes)
    }

    /// The calling thread must have SIGPIPE blocked.
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.get()?.write(bytes)
    }

    /// Whether the peer is this process's user, or root.
    pub(crate) fn is_trusted(&self) -> bool {
        // SAFETY: the call has no preconditions.
        let own_user: u32 = unsafe { libc::geteuid() };
        (self.get().and_then(peer_of))
            .is_ok_and(|peer| (peer.uid == 0 || peer.uid == own_user) && !is_ambiguous(peer.uid))
    }
}

/// In a user namespace, all the users that it has no id for appear under one id (user_namespaces(7)).
fn is_ambiguous(user: u32) -> bool {
    const USUAL_OVERFLOW_ID: u32 = 65_534;
    let overflow_id: Option<u32> = (std::fs::read_to_string("/proc/sys/kernel/overflowuid").ok())
        .and_then(|text| text.trim().parse().ok());
    let has_every_id = || match std::fs::read_to_string("/proc/self/uid_map") {
        Ok(map) => map.split_whitespace().eq(["0", "0", "4294967295"]),
        // A kernel without user namespaces has the other files, and not this one.
        Err(error) => error.kind() == io::ErrorKind::NotFound && overflow_id.is_some(),
    };
    user == overflow_id.unwrap_or(USUAL_OVERFLOW_ID) && !has_every_id()
}

/// The process at the other end, with ids as the caller's namespaces have them.
pub fn peer_of(socket: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: u32::MAX,
        gid: u32::MAX,
    };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the pointer and the length are those of a live value of the option's type.
    match unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut length) } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

fn inode_of(fd: i32) -> Option<libc::ino_t> {
    let mut status: MaybeUninit<libc::stat> = MaybeUninit::uninit();
    // SAFETY: the call fills in the status if it succeeds.
    let status: libc::stat =
        unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init())? };
    (status.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(status.st_ino)
}

/// For a forked child, which has only the descriptor's number. An accepted socket has its listener's name.
pub(super) fn is_of_listener(fd: i32) -> bool {
    // SAFETY: the socket is only asked for its name, and is not closed.
    let socket = ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(fd) });
    let is_ours = |name: &[u8]| name.starts_with(NAME_PREFIX.as_bytes());
    inode_of(fd).is_some()
        && (socket.local_addr()).is_ok_and(|it| it.as_abstract_name().is_some_and(is_ours))
}

#[derive(Clone, Copy)]
#[repr(i16)]
pub(crate) enum Readiness {
    Readable = libc::POLLIN,
    Writable = libc::POLLOUT,
    /// The peer has closed its end, which also ends a wait for either of the others.
    Closed = 0,
}

/// A socket, and what it is waited for.
#[repr(transparent)]
pub(crate) struct Awaited(libc::pollfd);

impl Awaited {
    pub(crate) fn is_ready(&self) -> bool {
        self.0.revents != 0
    }
}

/// Waits until any is ready, but for no longer than `limit`.
pub(crate) fn wait(sockets: &mut [Awaited], limit: Duration) {
    let (first, count) = (sockets.as_mut_ptr().cast(), sockets.len() as libc::nfds_t);
    // SAFETY: the pointer and the count are those of a live slice of `pollfd`.
    if unsafe { libc::poll(first, count, limit.as_millis() as i32) } < 0 {
        std::thread::sleep(limit);
    }
}
