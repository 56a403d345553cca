//! Prints a line now and then during a long simulation, so that it does not
//! look hung.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use perfscope_profile::output::notice;

const FIRST_WAIT: Duration = Duration::from_secs(10);

/// The waits grow to this, so that a job's log stays short.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) fn while_showing<T>(simulation: impl FnOnce() -> T) -> T {
    while_telling(notice, FIRST_WAIT, simulation)
}

fn while_telling<T>(
    tell: impl Fn(&str) + Send,
    first_wait: Duration,
    simulation: impl FnOnce() -> T,
) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut wait) = (Instant::now(), first_wait);
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                tell(&format!(
                    "simulating for {} s; code runs 15 to 50 times slower than natively",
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
    fn a_long_simulation_says_that_it_is_running() {
        let (sender, lines) = mpsc::channel::<String>();
        let tell = |line: &str| sender.send(line.to_owned()).unwrap();
        let until_told = || lines.recv_timeout(PATIENCE).unwrap();
        let line = while_telling(tell, Duration::from_millis(1), until_told);
        assert!(line.starts_with("simulating for "), "{line}");
    }

    #[test]
    fn a_short_simulation_says_nothing() {
        let (sender, lines) = mpsc::channel::<String>();
        let tell = |line: &str| sender.send(line.to_owned()).unwrap();
        let simulation = || std::thread::sleep(Duration::from_millis(20));
        while_telling(tell, PATIENCE, simulation);
        assert_eq!(lines.try_recv().ok(), None);
    }
}
