//! Counts criterion's benchmarks. Nothing here depends on criterion's version: `crate::criterion` has that part.

mod choice;
mod formatter;
mod padding;
mod peak;
mod run;
mod saved;
mod source;
mod table;

use std::io::{IsTerminal, stderr};

pub(crate) use choice::{CounterRequest, Threads};
pub(crate) use formatter::Formatter;
use perfscope_os::files::Stream;
pub(crate) use run::BenchmarkRun;
pub use source::Sample;

fn notice(message: &str) {
    // On a terminal, criterion leaves its line of progress open.
    if stderr().is_terminal() {
        let _ = Stream::Err.write(b"\n");
    }
    perfscope_profile::output::notice(message);
}

pub(crate) fn fail(cause: &str) -> ! {
    notice(cause);
    std::process::exit(1)
}
