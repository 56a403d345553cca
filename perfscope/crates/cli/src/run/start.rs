//! Starts a program, and gets its id, start time and usage between its `fork` and its `exec`.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use super::spent::Totals;

pub(super) struct Started {
    pub(super) id: u32,
    /// Just before its `exec`, by [`now`].
    pub(super) time: Duration,
    /// What the process used as a copy of the command, which is no part of the program.
    pub(super) before_exec: Totals,
    /// Keeps the spawning thread alive, since `PR_SET_PDEATHSIG` kills the program when that ends.
    _parent: Option<Sender<()>>,
}

/// The monotonic clock. Unlike an `Instant`, it can be sent from one process to another.
pub(super) fn now() -> Duration {
    // SAFETY: the structure holds only integers, and the pointer is valid for the call.
    let time: libc::timespec = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// `first` is called with the child's id, and the child waits for it to return before its `exec`.
pub(super) fn start(mut command: Command, first: Option<impl FnOnce(u32)>) -> io::Result<Started> {
    let ((mut ours, theirs), waits) = (UnixStream::pair()?, first.is_some());
    let report = move || {
        (&theirs).write_all(&std::process::id().to_ne_bytes())?;
        if waits {
            (&theirs).read_exact(&mut [0])?;
        }
        let [a, b, c, d, e] = Totals::now(false).0;
        (&theirs).write_all(
            [a, b, c, d, e, now().as_nanos() as u64]
                .map(u64::to_ne_bytes)
                .as_flattened(),
        )
    };
    // SAFETY: `report` allocates nothing, and makes only calls that are allowed between `fork` and `exec`.
    unsafe { command.pre_exec(report) };
    let mut id: [u8; 4] = [0; 4];
    let parent: Option<Sender<()>> = match first {
        None => {
            command.spawn()?;
            ours.read_exact(&mut id).map(|()| None)?
        }
        // `spawn` returns only after the `exec`, so another thread has to call it.
        Some(first) => {
            let ((tell, outcome), (parent, released)) = (mpsc::channel(), mpsc::channel::<()>());
            std::thread::Builder::new().spawn(move || {
                let _ = tell.send(command.spawn().map(drop));
                drop(command);
                released.recv()
            })?;
            if ours.read_exact(&mut id).is_ok() {
                first(u32::from_ne_bytes(id));
                ours.write_all(&[0])?;
            }
            outcome.recv().map_err(io::Error::other)??;
            Some(parent)
        }
    };
    let mut totals: [[u8; 8]; 6] = Default::default();
    ours.read_exact(totals.as_flattened_mut())?;
    let [totals @ .., time] = totals.map(u64::from_ne_bytes);
    Ok(Started {
        id: u32::from_ne_bytes(id),
        time: Duration::from_nanos(time),
        before_exec: Totals(totals),
        _parent: parent,
    })
}
