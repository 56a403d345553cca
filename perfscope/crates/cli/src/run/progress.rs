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
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut wait) = (Instant::now(), FIRST_WAIT);
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let done: String = match valgrind::instructions_so_far(directory) {
                    0 => "no region has been entered yet".to_owned(),
                    count => format!("at least {} instructions", units::count(count as f64)),
                };
                notice(&format!(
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
