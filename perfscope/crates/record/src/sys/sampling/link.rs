//! The socket between a program and the `perfscope run` above it, which can carry descriptors.

use std::fs::File;
use std::io;
use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

/// The command and the program may be of different versions. If what they say to each other or
/// share ever changes, so must this name, and each then does without the other.
const NAME: &str = "watch-1.socket";

/// The longest that either side waits for the other.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) type Message = [u32; 3];

pub struct Link(UnixStream);

/// A socket's address has room for only a short path, so it goes by the directory's descriptor.
fn in_directory<T>(directory: &Path, work: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let opened: File = File::open(directory)?;
    work(format!("/proc/self/fd/{}/{NAME}", opened.as_raw_fd()))
}

pub fn listen(directory: &Path) -> io::Result<UnixListener> {
    in_directory(directory, UnixListener::bind)
}

impl Link {
    pub fn connect(directory: &Path) -> io::Result<Link> {
        in_directory(directory, UnixStream::connect).and_then(Link::new)
    }

    pub fn new(stream: UnixStream) -> io::Result<Link> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Link(stream))
    }

    /// The id that the other process has in this one's namespace.
    pub(crate) fn peer(&self) -> Option<u32> {
        Some(crate::sys::socket::peer_of(&self.0).ok()?.pid as u32)
    }

    pub(crate) fn send(&self, mut message: Message, file: Option<BorrowedFd>) -> io::Result<()> {
        transfer(&mut message, |header| {
            // SAFETY: the header has room for one descriptor, and its pointers are valid for the call.
            unsafe {
                let control: *mut libc::cmsghdr = libc::CMSG_FIRSTHDR(header);
                ((*control).cmsg_level, (*control).cmsg_type) =
                    (libc::SOL_SOCKET, libc::SCM_RIGHTS);
                (*control).cmsg_len = libc::CMSG_LEN(size_of::<i32>() as u32) as _;
                match file {
                    Some(file) => libc::CMSG_DATA(control)
                        .cast::<i32>()
                        .write(file.as_raw_fd()),
                    None => header.msg_controllen = 0,
                }
                libc::sendmsg(self.0.as_raw_fd(), header, libc::MSG_NOSIGNAL)
            }
        })
    }

    pub(crate) fn receive(&self) -> io::Result<(Message, Option<OwnedFd>)> {
        let (mut message, mut file): (Message, Option<OwnedFd>) = Default::default();
        transfer(&mut message, |header| {
            // SAFETY: the header's pointers are valid for the call. A descriptor that the kernel
            // leaves there is new, and has no other owner.
            unsafe {
                let length = libc::recvmsg(self.0.as_raw_fd(), header, libc::MSG_CMSG_CLOEXEC);
                let control: *mut libc::cmsghdr = libc::CMSG_FIRSTHDR(header);
                if length > 0
                    && control
                        .as_ref()
                        .is_some_and(|it| it.cmsg_type == libc::SCM_RIGHTS)
                {
                    file = Some(OwnedFd::from_raw_fd(
                        libc::CMSG_DATA(control).cast::<i32>().read(),
                    ));
                }
                length
            }
        })?;
        Ok((message, file))
    }
}

/// Has `call` send or receive the whole of `message`, with room beside it for one descriptor.
fn transfer(
    message: &mut Message,
    mut call: impl FnMut(&mut libc::msghdr) -> isize,
) -> io::Result<()> {
    loop {
        let mut control: [u64; 3] = [0; 3];
        let mut data = libc::iovec {
            iov_base: message.as_mut_ptr().cast(),
            iov_len: size_of::<Message>(),
        };
        // SAFETY: the header holds only integers and pointers, which may be null.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = (&raw mut data, 1);
        header.msg_control = control.as_mut_ptr().cast();
        header.msg_controllen = size_of_val(&control) as _;
        return match usize::try_from(call(&mut header)) {
            Ok(length) if length == size_of::<Message>() => Ok(()),
            Ok(_) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(_) => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => continue,
                error => Err(error),
            },
        };
    }
}
