//! The thread that answers `perfscope attach` and `perfscope top`.
//!
//! Whatever its clients do, it holds a bounded number of connections and of answers, and the
//! program's threads never wait for a client.

mod client;
pub mod protocol;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::time::Duration;

use client::{Client, Stage};
use perfscope_os::seccomp;
use perfscope_profile::output::notice;
use perfscope_profile::profile::Profile;
use perfscope_profile::report::json;
use protocol::{ANSWERED, Query};

use super::{Generation, Session};
use crate::record::sampling::SamplingWindow;
use crate::record::this_thread;
use crate::sys::sampling::own_thread;
use crate::sys::socket::{self, Awaited, Readiness, ServerSocket};
use crate::sys::{panics, rehearsal};

/// How often it looks whether the program's threads have all ended, or it has closed the socket.
const PAUSE: Duration = Duration::from_millis(500);

const MOST_CLIENTS: usize = 32;

/// Each holds a whole profile until its client has read it.
const MOST_ANSWERS: usize = 2;

/// After this, a client that is still reading makes way for one that waits.
const TURN: Duration = Duration::from_secs(2);

struct Listener {
    /// It has a random part, so that no other user can take it first, and no two copies of the
    /// library share it.
    name: String,
    socket: ServerSocket,
    /// The oldest first.
    clients: Vec<Client>,
    /// With its event. The clients that are sampling share it.
    window: Option<(String, SamplingWindow)>,
}

/// The socket is there once this returns.
pub(super) fn begin() {
    let started = Listener::new().and_then(|it| own_thread::start_listener(move || it.run()));
    if let Err(error) = started {
        notice(&format!("PERFSCOPE_LISTEN: cannot listen: {error}"));
    }
}

impl Listener {
    fn new() -> io::Result<Listener> {
        if seccomp::kills_on_socket() {
            return Err(io::Error::other("a seccomp filter forbids sockets"));
        }
        let prefix: String = protocol::name_prefix(std::process::id());
        let name: String = format!("{prefix}{:016x}", RandomState::new().hash_one(()));
        Ok(Listener {
            socket: ServerSocket::bind(&name)?,
            name,
            clients: Vec::new(),
            window: None,
        })
    }

    fn run(mut self) {
        this_thread::install(|| None);
        let Some(session) = Generation::current().session.wait() else {
            return;
        };
        while !own_thread::is_program_gone() {
            self.wait_and_proceed();
            self.let_go();
            self.answer_one(session);
            self.let_go();
            own_thread::note_own_usage();
        }
    }

    fn wait_and_proceed(&mut self) {
        let mut awaited: Vec<Awaited> = self.clients.iter().map(Client::awaited).collect();
        if self.socket.is_open() {
            awaited.push(self.socket.awaiting(Readiness::Readable));
        } else if let Ok(socket) = ServerSocket::bind(&self.name) {
            return self.socket = socket;
        }
        let has_work: bool = self.next_to_answer().is_some() && self.has_room_for_answer();
        socket::wait(&mut awaited, if has_work { Duration::ZERO } else { PAUSE });
        let has_caller: bool = awaited
            .get(self.clients.len())
            .is_some_and(Awaited::is_ready);
        let clients = self.clients.iter_mut().zip(awaited);
        (clients.filter(|(_, it)| it.is_ready())).for_each(|(client, _)| client.proceed());
        if has_caller {
            self.accept();
        }
    }

    fn accept(&mut self) {
        match self.socket.accept() {
            Ok(socket) => self.clients.push(Client::new(socket)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Out of descriptors, the caller stays in the queue and the socket stays ready.
            Err(_) => std::thread::sleep(PAUSE),
        }
        self.let_go();
        if self.clients.len() > MOST_CLIENTS {
            let is_silent = |client: &Client| matches!(client.stage, Stage::Asking(_));
            let leaves =
                (self.clients[..MOST_CLIENTS].iter().position(is_silent)).or(self.first_waiting());
            self.clients
                .remove(leaves.unwrap_or(0))
                .refuse("it has too many clients");
        }
    }

    /// Drops the clients that are done, and turns sampling off once none of the rest wants it.
    fn let_go(&mut self) {
        self.clients.retain(|client| !client.is_done());
        if !(self.clients.iter()).any(|client| matches!(client.stage, Stage::Sampling(_))) {
            self.window = None;
        }
    }

    fn first_waiting(&self) -> Option<usize> {
        (self.clients.iter()).position(|client| matches!(client.stage, Stage::Waiting(_)))
    }

    /// The newest, so that a queue of clients that never read does not keep a live one waiting.
    fn next_to_answer(&self) -> Option<usize> {
        (self.clients.iter()).rposition(|client| matches!(client.stage, Stage::Waiting(_)))
    }

    fn has_room_for_answer(&self) -> bool {
        let is_reading = |client: &&Client| matches!(client.stage, Stage::Reading { .. });
        self.clients.iter().filter(is_reading).count() < MOST_ANSWERS
    }

    fn answer_one(&mut self, session: &'static Session) {
        let Some(next) = self.next_to_answer() else {
            return;
        };
        let is_slow = |client: &Client| {
            matches!(client.stage, Stage::Reading { .. }) && client.since.elapsed() > TURN
        };
        if !self.has_room_for_answer() {
            match self.clients.iter().position(is_slow) {
                Some(slow) => self.clients[slow].begin(Stage::Gone),
                None => return,
            }
        }
        let Stage::Waiting(query) = &self.clients[next].stage else {
            return;
        };
        let outcome: Result<(), String> = match query.clone() {
            Query::Profile { most_in_flight } => {
                (session.answer_with(most_in_flight)).map(|it| self.clients[next].answer(it))
            }
            Query::Sample { limit, event } => {
                (self.sample(session, event)).map(|()| self.clients[next].keep_sampling(limit))
            }
        };
        if let Err(reason) = outcome {
            self.clients[next].refuse(&reason);
        }
    }

    fn sample(&mut self, session: &'static Session, event: String) -> Result<(), String> {
        match &self.window {
            Some((sampled, _)) if *sampled == event => {}
            Some((sampled, _)) => return Err(format!("another client is sampling {sampled}")),
            None => {
                let window = panics::contain(|| session.recording.sample_for_window(&event));
                self.window = Some((event, window.ok_or("it could not start sampling")??));
            }
        }
        Ok(())
    }
}

impl Session {
    fn answer_with(&self, most_in_flight: usize) -> Result<Vec<u8>, String> {
        // An allocation that fails would abort the program.
        if rehearsal::is_memory_short() {
            return Err(
                "a profile might not fit in its memory; raise `ulimit -v` or `ulimit -d`".into(),
            );
        }
        let render = || {
            let mut profile: Profile = self.profile();
            (profile.in_flight.iter_mut()).for_each(|calls| calls.truncate(most_in_flight));
            let mut answer: Vec<u8> = ANSWERED.into();
            json::write(&profile, &mut answer).ok().map(|()| answer)
        };
        (panics::contain(render).flatten()).ok_or_else(|| "it could not make a profile".into())
    }
}
