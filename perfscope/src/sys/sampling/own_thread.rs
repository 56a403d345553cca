//! The threads that the library starts for itself.

use std::io;

use crate::sys::{allocations, process, signal};

const NAME: &str = "perfscope";

/// Rust's default, which the environment could otherwise change.
const STACK_BYTES: usize = 2 << 20;

/// The thread takes none of the program's signals, and its allocations are not counted. It must
/// return once [`is_program_gone`], or it would keep the process alive.
pub(crate) fn start(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = (std::thread::Builder::new().name(NAME.to_owned())).stack_size(STACK_BYTES);
    signal::with_signals_blocked(|| thread.spawn(|| allocations::uncounted(work))).map(drop)
}

/// Whether all of the program's own threads have ended.
pub(crate) fn is_program_gone() -> bool {
    process::has_only_threads_named(NAME)
}
