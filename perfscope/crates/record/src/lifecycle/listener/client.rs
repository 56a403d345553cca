//! One connection to the listener. None of its steps waits for the peer.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::protocol::{ANSWERED, LONGEST_REQUEST, Query, REFUSED};
use crate::sys::socket::{Awaited, ClientSocket, Readiness};

/// How long a client may take over any one stage.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Client {
    socket: ClientSocket,
    pub(super) stage: Stage,
    /// When the stage began.
    pub(super) since: Instant,
}

pub(super) enum Stage {
    /// With as much of its line as has come.
    Asking(Vec<u8>),
    Waiting(Query),
    Reading {
        answer: Vec<u8>,
        sent: usize,
    },
    /// It keeps sampling on until it hangs up, but for no longer than this.
    Sampling(Duration),
    Gone,
}

impl Client {
    pub(super) fn new(socket: ClientSocket) -> Client {
        let mut client = Client {
            socket,
            stage: Stage::Asking(Vec::new()),
            since: Instant::now(),
        };
        match client.socket.is_trusted() {
            true => client.proceed(),
            false => client.refuse("it answers only its own user and root"),
        }
        client
    }

    pub(super) fn is_done(&self) -> bool {
        match self.stage {
            Stage::Gone => true,
            Stage::Sampling(limit) => self.since.elapsed() > limit,
            _ => self.since.elapsed() > PATIENCE,
        }
    }

    pub(super) fn awaited(&self) -> Awaited {
        self.socket.awaiting(match self.stage {
            Stage::Asking(_) => Readiness::Readable,
            Stage::Reading { .. } => Readiness::Writable,
            Stage::Waiting(_) | Stage::Sampling(_) | Stage::Gone => Readiness::Closed,
        })
    }

    /// Call when what it [awaited](Client::awaited) has come.
    pub(super) fn proceed(&mut self) {
        let mut bytes = [0_u8; LONGEST_REQUEST];
        let moved = match &mut self.stage {
            Stage::Asking(line) => (self.socket.read(&mut bytes[line.len()..]))
                .inspect(|&count| line.extend(&bytes[line.len()..][..count])),
            Stage::Reading { answer, sent } => {
                (self.socket.write(&answer[*sent..])).inspect(|count| *sent += count)
            }
            Stage::Waiting(_) | Stage::Sampling(_) | Stage::Gone => Ok(0),
        };
        match (moved, &self.stage) {
            (Err(error), _) if error.kind() == ErrorKind::WouldBlock => {}
            (Ok(1..), Stage::Asking(line))
                if line.contains(&b'\n') || line.len() == bytes.len() =>
            {
                match String::from_utf8_lossy(line).parse() {
                    Ok(query) => self.begin(Stage::Waiting(query)),
                    Err(reason) => self.refuse(&reason),
                }
            }
            (Ok(1..), Stage::Asking(_)) => {}
            (Ok(1..), Stage::Reading { answer, sent }) if *sent < answer.len() => {}
            _ => self.begin(Stage::Gone),
        }
    }

    pub(super) fn answer(&mut self, answer: Vec<u8>) {
        self.begin(Stage::Reading { answer, sent: 0 });
        self.proceed();
    }

    pub(super) fn keep_sampling(&mut self, limit: Duration) {
        _ = self.socket.write(ANSWERED.as_bytes());
        self.begin(Stage::Sampling(limit));
    }

    /// One line always fits in the socket's buffer.
    pub(super) fn refuse(&mut self, reason: &str) {
        _ = self.socket.write(format!("{REFUSED}{reason}\n").as_bytes());
        self.begin(Stage::Gone);
    }

    pub(super) fn begin(&mut self, stage: Stage) {
        (self.stage, self.since) = (stage, Instant::now());
    }
}
