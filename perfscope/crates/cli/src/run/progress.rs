//! Shows that a long simulation is getting on.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use perfscope_profile::output::notice;
use perfscope_profile::report::units;

use crate::valgrind;

const FIRST_WAIT: Duration = Duration::from_secs(10);

/// The waits grow to this, so that a job's log stays short.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Runs `simulation`, whose logs are in `directory`.
pub(super) fn while_showing<T>(directory: &Path, simulation: impl FnOnce() -> T) -> T {
    while_telling(notice, FIRST_WAIT, directory, simulation)
}

fn while_telling<T>(
    tell: impl Fn(&str) + Send,
    first_wait: Duration,
    directory: &Path,
    simulation: impl FnOnce() -> T,
) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut wait) = (Instant::now(), first_wait);
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let done: String = match valgrind::instructions_so_far(directory) {
                    0 => "no region has been entered yet".to_owned(),
                    count => format!("at least {} instructions", units::count(count as f64)),
                };
                tell(&format!(
                    "simulating for {} s: {done}",
                    start.elapsed().as_secs()
                ));
                wait = LONGEST_WAIT.min(wait * 2);
            }
        });
        let result: T = simulation();
        drop(running);
        result
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn a_long_simulation_says_how_far_it_has_got() {
        let two_threads = "\nevents: Ir Bc\nthreads: 1 2\nevents-1: 300 7\nevents-2: 45 1\n";
        for (log, progress) in [
            ("", "no region has been entered yet"),
            (two_threads, "at least 345 instructions"),
        ] {
            let directory = tempfile::tempdir().unwrap();
            std::fs::write(directory.path().join("1.log"), log).unwrap();
            let (sender, lines) = mpsc::channel::<String>();
            let tell = |line: &str| sender.send(line.to_owned()).unwrap();
            let until_told = || lines.recv_timeout(PATIENCE).unwrap();
            let start = Instant::now();
            let line = while_telling(tell, Duration::from_millis(1), directory.path(), until_told);
            let says = |seconds: u64| line == format!("simulating for {seconds} s: {progress}");
            assert!((0..=start.elapsed().as_secs()).any(says), "{line}");
        }
    }

    #[test]
    fn a_short_simulation_says_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let (sender, lines) = mpsc::channel::<String>();
        let tell = |line: &str| sender.send(line.to_owned()).unwrap();
        let simulation = || std::thread::sleep(Duration::from_millis(20));
        while_telling(tell, PATIENCE, directory.path(), simulation);
        assert_eq!(lines.try_recv().ok(), None);
    }
}
