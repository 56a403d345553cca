//! What a program and the `perfscope run` above it say to each other. Each connection has one request.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use perfscope_events::reason::Reason;
use perfscope_os::seccomp::{self, RiskyCall};
use perfscope_profile::profile::Aggregate;

use super::board::{self, BoardReader, BoardWriter};
use super::thread::Heads;
use crate::sys::sampling::link::Link;
use crate::sys::sampling::ring::{self, Ring};
use crate::sys::sampling::shared::memory_file;

const COUNTS_ITSELF: u32 = 1;
const WANTS_BOARD: u32 = 2;

pub enum Request {
    /// The program has marks. It waits until the link is dropped, by when the command's own counters
    /// must be out of its way.
    CountsItself,
    /// If the link is just dropped, the program samples itself.
    WantsBoard(BoardRequest),
}

pub struct BoardRequest {
    pub(super) process: u32,
    pub(super) mode: Aggregate,
}

fn ask(directory: &Path, request: u32, mode: usize) -> Option<Link> {
    seccomp::is_survivable(RiskyCall::Socket).then_some(())?;
    let link: Link = Link::connect(directory).ok()?;
    (link
        .send([request, std::process::id(), mode as u32], None)
        .ok())
    .map(|()| link)
}

/// Says that this process counts for itself, and waits for the command to make way.
pub(crate) fn announce(directory: &Path) {
    let _ = ask(directory, COUNTS_ITSELF, 0).map(|link| link.receive());
}

/// `None` if the command does not sample this process.
pub(super) fn join(
    directory: &Path,
    mode: Aggregate,
) -> Option<Result<(BoardWriter, Heads), Reason>> {
    let link: Link = ask(
        directory,
        WANTS_BOARD,
        Aggregate::ALL.iter().position(|&it| it == mode)?,
    )?;
    let ([notes_per_slot, ring_count, _], file) = link.receive().ok()?;
    let next_ring = |_| {
        let ([cpu, bytes, _], event) = link.receive()?;
        Ok((
            cpu,
            ring::map(
                event.ok_or(io::ErrorKind::InvalidData)?.as_fd(),
                bytes.into(),
            )?,
        ))
    };
    let map = || {
        let file = file.ok_or(io::ErrorKind::InvalidData)?;
        let board = BoardWriter::map(Some(file.as_fd()), notes_per_slot as usize)?;
        Ok(match ring_count {
            0 => (board, Heads::Timers),
            _ => (
                board,
                Heads::Rings((0..ring_count).map(next_ring).collect::<io::Result<_>>()?),
            ),
        })
    };
    Some(map().map_err(no_room))
}

pub(super) fn no_room(error: io::Error) -> Reason {
    Reason::unsupported(format!(
        "there is no room to note the regions of samples: {error}"
    ))
    .with_remedy("raise `ulimit -v`")
}

impl Request {
    pub fn read(link: &Link) -> Option<Request> {
        match link.receive().ok()?.0 {
            [COUNTS_ITSELF, ..] => Some(Request::CountsItself),
            // In another namespace its threads have other ids than their samples do.
            [WANTS_BOARD, process, mode] if link.peer() == Some(process) => {
                let mode: Aggregate = *Aggregate::ALL.get(mode as usize)?;
                Some(Request::WantsBoard(BoardRequest { process, mode }))
            }
            _ => None,
        }
    }
}

/// Makes a board, has `attach` take its reader, and then sends it with the rings.
pub(super) fn give_board(
    link: &Link,
    notes_per_slot: usize,
    rings: &[Ring],
    attach: impl FnOnce(BoardReader),
) -> io::Result<()> {
    let file = memory_file(board::words_for(notes_per_slot))?;
    attach(BoardReader::map(file.as_fd(), notes_per_slot)?);
    link.send(
        [notes_per_slot as u32, rings.len() as u32, 0],
        Some(file.as_fd()),
    )?;
    (rings.iter())
        .try_for_each(|ring| link.send([ring.cpu, ring.bytes as u32, 0], Some(ring.owner.borrow())))
}
