//! Running the installed perf from inside someone else's program.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use perfscope_os::process;

use super::file::TableFile;
use super::perf_list;
use crate::machine::Machine;

/// perf answers in a fraction of a second, unless something is wrong.
const TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Perf {
    pub(super) program: PathBuf,
    pub(super) time_limit: Duration,
}

impl Perf {
    /// The `perf` on the search path.
    pub(super) fn installed() -> Self {
        Self {
            program: PathBuf::from("perf"),
            time_limit: TIME_LIMIT,
        }
    }

    pub(super) fn list(&self, machine: &Machine) -> Result<TableFile, String> {
        // Whoever starts a setuid program chooses its `PATH`, and much else that steers perf.
        if process::is_privileged() {
            return Err("a privileged program does not run perf".to_owned());
        }
        let deadline = Instant::now() + self.time_limit;
        perf_list::load(|arguments| {
            let output = child::output(self.command(arguments, machine), deadline);
            output.map_err(|error| match error.kind() {
                std::io::ErrorKind::NotFound => "perf is not installed".to_owned(),
                _ => format!("`perf list` failed: {error}"),
            })
        })
    }

    fn command(&self, arguments: &[&str], machine: &Machine) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(arguments)
            // Run by root, perf mounts tracefs unless it is told where to look.
            .env("TRACEFS_PATH", "/dev/null")
            .env("DEBUGFS_PATH", "/dev/null")
            // It wraps lines to the terminal's size, which it takes only if both are set.
            .env("COLUMNS", "30000")
            .env("LINES", "100")
            .env("LC_ALL", "C")
            // What was preloaded into the host program was not meant for perf. Neither clear the
            // environment nor set `PATH`: std would then fork the host, in place of `posix_spawn`.
            .env_remove("LD_PRELOAD")
            .env_remove("PERF_CPUID");
        if let Some(Ok(id)) = machine.cpu_id_override() {
            // perf insists on a stepping.
            let stepping = if id.lacks_stepping() { "-0" } else { "" };
            command.env("PERF_CPUID", format!("{id}{stepping}"));
        }
        command
    }
}

#[cfg(unix)]
mod child {
    use std::io::{self, ErrorKind, Read};
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    use std::process::{Child, Command, Stdio};
    use std::time::{Duration, Instant};

    /// Several times what perf prints on the largest servers.
    const LARGEST_OUTPUT: usize = 128 << 20;

    const POLL_INTERVAL: Duration = Duration::from_millis(1);

    /// How long a killed child gets to disappear.
    const KILL_WAIT: Duration = Duration::from_millis(500);

    /// What the command printed, or `None` if it reported failure. It shares none of the host's
    /// standard streams, and is killed at the deadline.
    pub(super) fn output(mut command: Command, deadline: Instant) -> io::Result<Option<String>> {
        // Unlike a pipe, a socket can be read with a time limit and no second thread.
        let (ours, theirs) = UnixStream::pair()?;
        command.stdin(Stdio::null()).stderr(Stdio::null());
        let mut child = command.stdout(OwnedFd::from(theirs)).spawn()?;
        // The command holds the writing end, which would keep the end of file from arriving.
        drop(command);
        let result = read_all(&ours, deadline).and_then(|bytes| {
            let succeeded = wait(&mut child, deadline)?;
            Ok(succeeded.then(|| String::from_utf8_lossy(&bytes).into_owned()))
        });
        // Only a child that is known to be running still owns its process id.
        if matches!(child.try_wait(), Ok(None)) && child.kill().is_ok() {
            let _ = wait(&mut child, Instant::now() + KILL_WAIT);
        }
        result
    }

    fn read_all(mut stream: &UnixStream, deadline: Instant) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut buffer = vec![0; 64 << 10];
        while bytes.len() <= LARGEST_OUTPUT {
            stream.set_read_timeout(Some(time_left(deadline)?))?;
            match stream.read(&mut buffer) {
                Ok(0) => return Ok(bytes),
                Ok(length) => bytes.extend_from_slice(buffer.get(..length).unwrap_or_default()),
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted | ErrorKind::WouldBlock | ErrorKind::TimedOut => {}
                    _ => return Err(error),
                },
            }
        }
        Err(io::Error::other("it printed too much"))
    }

    /// Whether the child succeeded.
    fn wait(child: &mut Child, deadline: Instant) -> io::Result<bool> {
        loop {
            match child.try_wait() {
                Ok(Some(status)) => return Ok(status.success()),
                Ok(None) => std::thread::sleep(POLL_INTERVAL.min(time_left(deadline)?)),
                // The host ignores SIGCHLD or reaps every child, so the exit status is lost. A
                // failure then shows only as output that does not parse.
                Err(_) => return Ok(true),
            }
        }
    }

    fn time_left(deadline: Instant) -> io::Result<Duration> {
        Some(deadline.saturating_duration_since(Instant::now()))
            .filter(|left| !left.is_zero())
            .ok_or_else(|| io::Error::new(ErrorKind::TimedOut, "it did not finish in time"))
    }
}

#[cfg(not(unix))]
mod child {
    use std::io;
    use std::process::Command;
    use std::time::Instant;

    pub(super) fn output(_: Command, _: Instant) -> io::Result<Option<String>> {
        Err(io::ErrorKind::NotFound.into())
    }
}
