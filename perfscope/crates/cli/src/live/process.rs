//! Finds a process's listeners, and asks them.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfscope_profile::error::Error;
use perfscope_profile::profile::Profile;
use perfscope_profile::report::json;
use perfscope_record::lifecycle::listener::protocol::{self, ANSWERED, Query, REFUSED};
use perfscope_record::sys::socket::peer_of;
use socket2::{Domain, SockAddr, Socket, Type};

use super::namespaces;

/// The timeout of each connect, write and read.
const PATIENCE: Duration = Duration::from_secs(20);

/// The process stops sampling by itself this long after a window should have ended, in case the
/// command is stopped.
const OVERRUN: Duration = Duration::from_secs(10);

/// A process that listens.
pub(super) struct Process {
    pub(super) pid: u32,
    /// One for each copy of the library in it, as from a plug-in.
    sockets: Vec<String>,
    /// The process's user, if it is in another user namespace and root has to connect as that user.
    owner: Option<u32>,
}

/// The totals of each copy of the library.
pub(super) struct Totals(Vec<Profile>);

/// A stretch of the process's time that has begun. Any sampling ends when this is dropped.
pub(super) struct Window {
    before: Totals,
    _sampling: Vec<BufReader<UnixStream>>,
}

impl Process {
    /// Call before any thread is started, since it may change namespaces. The id of any of the
    /// process's threads will do.
    pub(super) fn find(id: u32) -> Result<Process, Error> {
        let pid: u32 = (status_numbers(id, "Tgid").first().copied())
            .ok_or_else(|| Error::new(format!("there is no process {id}")))?;
        let (thread, sockets) = sockets_of(pid).ok_or_else(|| does_not_listen(pid))?;
        namespaces::enter_network_of(&thread).map_err(|cause| out_of_reach(pid, cause))?;
        let is_hidden: bool = namespaces::is_root() && namespaces::differs(&thread, "user");
        let mut process = Process {
            pid,
            sockets: Vec::new(),
            owner: (status_numbers(pid, "Uid").get(1).copied()).filter(|_| is_hidden),
        };
        // Containers that share a network may each have a process with the same id.
        let mut failure: Option<io::Error> = None;
        for name in sockets {
            match process.connect(&name).and_then(|socket| peer_of(&socket)) {
                Ok(peer) if peer.pid.cast_unsigned() == pid => process.sockets.push(name),
                Ok(_) => {}
                Err(cause) => failure = Some(cause),
            }
        }
        match (process.sockets.is_empty(), failure) {
            (false, _) => Ok(process),
            (true, Some(cause)) => Err(out_of_reach(pid, cause)),
            (true, None) => Err(does_not_listen(pid)),
        }
    }

    pub(super) fn totals(&self, most_in_flight: usize) -> Result<Totals, Error> {
        let read = |name: &String| {
            let mut answer = self.ask(name, &Query::Profile { most_in_flight })?;
            let mut text: Vec<u8> = Vec::new();
            (answer.read_to_end(&mut text)).map_err(|cause| self.failure(cause))?;
            json::parse(&text).map_err(|cause| self.error(format!("sent a bad profile: {cause}")))
        };
        (self.sockets.iter().map(read).collect::<Result<_, _>>()).map(Totals)
    }

    pub(super) fn begin_window(
        &self,
        length: Duration,
        event: Option<&str>,
    ) -> Result<Window, Error> {
        let query: Option<Query> = event.map(|event| Query::Sample {
            limit: length.saturating_add(OVERRUN),
            event: event.trim().to_owned(),
        });
        // Only the first copy of the library is asked, since each would sample every thread.
        let asked = query
            .iter()
            .zip(&self.sockets)
            .map(|(query, name)| self.ask(name, query));
        Ok(Window {
            _sampling: asked.collect::<Result<_, _>>()?,
            before: self.totals(0)?,
        })
    }

    pub(super) fn end_window(&self, window: Window) -> Result<Profile, Error> {
        self.totals(usize::MAX)?.since(&window.before)
    }

    /// Names samples from the files as the process has them: in a container, or replaced since.
    pub(super) fn name_samples(&self, profile: &mut Profile, given: &[PathBuf]) {
        let directory = PathBuf::from(format!("/proc/{}", self.pid));
        let modules = profile.sample_sets().flat_map(|samples| &samples.modules);
        let mut files: BTreeSet<PathBuf> = modules
            .filter(|_| namespaces::differs(&directory, "mnt"))
            .map(|module| {
                directory
                    .join("root")
                    .join(module.path.trim_start_matches('/'))
            })
            .collect();
        files.insert(directory.join("exe"));
        if profile.sample_sets().next().is_some() {
            let files: Vec<PathBuf> = given.iter().cloned().chain(files).collect();
            perfscope_symbols::name_with_open_files(profile, &files);
        }
    }

    /// Sends the query, checks the first line of the answer, and returns a reader of the rest.
    fn ask(&self, name: &str, query: &Query) -> Result<BufReader<UnixStream>, Error> {
        let mut socket: UnixStream = self.connect(name).map_err(|cause| self.failure(cause))?;
        // A listener that refuses this user has said so and hung up already.
        _ = socket.write_all(format!("{query}\n").as_bytes());
        let (mut answer, mut line) = (BufReader::new(socket), String::new());
        ((&mut answer).take(4096).read_line(&mut line)).map_err(|cause| self.failure(cause))?;
        match line.strip_prefix(REFUSED) {
            Some(reason) => Err(self.error(format!("refused: {}", reason.trim_end()))),
            None if line == ANSWERED => Ok(answer),
            None if line.is_empty() => Err(self.failure(ErrorKind::UnexpectedEof.into())),
            None => {
                Err(self.error("answered as a later version of perfscope; upgrade the command"))
            }
        }
    }

    fn connect(&self, name: &str) -> io::Result<UnixStream> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        // It also limits the wait to connect.
        socket.set_write_timeout(Some(PATIENCE))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let connect = || socket.connect(&SockAddr::unix(format!("\0{name}"))?);
        match self.owner {
            Some(owner) => namespaces::as_user(owner, connect)?,
            None => connect()?,
        }
        Ok(socket.into())
    }

    fn failure(&self, cause: io::Error) -> Error {
        self.error(match cause.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => format!(
                "has not answered for {PATIENCE:?}; it may be stopped, or out of descriptors"
            ),
            ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::UnexpectedEof => "has ended, or no longer listens".to_owned(),
            _ => format!("cannot be asked: {cause}"),
        })
    }

    fn error(&self, predicate: impl Display) -> Error {
        Error::new(format!("process {} {predicate}", self.pid))
    }
}

impl Totals {
    pub(super) fn sum(&self) -> Result<Profile, Error> {
        Profile::merge(self.0.iter().cloned())
    }

    pub(super) fn since(&self, earlier: &Totals) -> Result<Profile, Error> {
        let periods = self.0.iter().zip(&earlier.0).map(|(now, before)| {
            match now.started() == before.started() {
                true => now.since(before),
                false => Err(Error::new("the process called reset() during the window")),
            }
        });
        Profile::merge(periods.collect::<Result<Vec<Profile>, Error>>()?)
    }
}

/// The numbers in one field of a process's `status`.
fn status_numbers(pid: u32, field: &str) -> Vec<u32> {
    let status: String = read_lossy(Path::new(&format!("/proc/{pid}/status")));
    let value = (status.lines()).find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    (value
        .unwrap_or_default()
        .split_whitespace()
        .flat_map(str::parse))
    .collect()
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn threads_of(pid: u32) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter();
    entries.flatten().flatten().map(|entry| entry.path())
}

/// The procfs directory of one of the process's threads, and the abstract socket names in that
/// thread's network namespace that may be the process's listeners.
fn sockets_of(pid: u32) -> Option<(PathBuf, Vec<String>)> {
    let own_pid: u32 = status_numbers(pid, "NSpid").pop().unwrap_or(pid);
    let prefix: String = protocol::name_prefix(own_pid);
    // The listener stays in its namespace if the main thread leaves it, or ends.
    let of_library = threads_of(pid).filter(|it| read_lossy(&it.join("comm")) == "perfscope\n");
    let main_thread = PathBuf::from(format!("/proc/{pid}"));
    of_library.chain([main_thread]).find_map(|thread| {
        let table: String = read_lossy(&thread.join("net/unix"));
        let names = table
            .lines()
            .filter_map(|line| Some(line.split_once(" @")?.1));
        let mut names =
            Vec::from_iter(names.filter(|it| it.starts_with(&prefix)).map(String::from));
        // Each connection is listed under its listener's name.
        names.sort();
        names.dedup();
        (!names.is_empty()).then_some((thread, names))
    })
}

/// Those that listen among a process's descendants. It may be `cargo`, a shell or a container's init.
fn listeners_below(pid: u32) -> Vec<u32> {
    let children: String = threads_of(pid)
        .map(|it| read_lossy(&it.join("children")))
        .collect();
    let below = |child: u32| match sockets_of(child) {
        Some(_) => vec![child],
        None => listeners_below(child),
    };
    (children
        .split_whitespace()
        .flat_map(str::parse)
        .flat_map(below)
        .take(8))
    .collect()
}

fn does_not_listen(pid: u32) -> Error {
    let below: Vec<String> = listeners_below(pid).iter().map(u32::to_string).collect();
    let advice: String = match below.is_empty() {
        true => "it listens only once it has entered a region. Otherwise start it with \
             PERFSCOPE_LISTEN=on, or under `perfscope run`; it needs perfscope 0.2 or later"
            .to_owned(),
        false => format!(
            "of those that it started, these have PERFSCOPE_LISTEN on: {}",
            below.join(", ")
        ),
    };
    Error::new(format!("process {pid} is not listening; {advice}"))
}

fn out_of_reach(pid: u32, cause: io::Error) -> Error {
    Error::new(format!(
        "cannot reach the listener of process {pid}: {cause}; if it is in a container, run the \
         command as root on the host, or inside the container"
    ))
}
