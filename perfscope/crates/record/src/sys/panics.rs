//! Keeps the library's panics from the program, and learns of the program's where they abort.

use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};

/// Keeps a fault in the library's slow paths from unwinding into the program.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// In a program built with `panic = "abort"`, runs `work` at a panic, before the program's own hook.
pub(crate) fn before_abort(work: fn()) {
    /// A program that sets a hook later drops this one, which then goes in front of that.
    struct Hook(fn());

    impl Hook {
        fn run(&self) {
            self.0();
        }
    }

    impl Drop for Hook {
        fn drop(&mut self) {
            before_abort(self.0);
        }
    }

    // Hooks cannot be changed during a panic.
    if cfg!(panic = "abort") && !std::thread::panicking() {
        let (ours, theirs) = (Hook(work), take_hook());
        set_hook(Box::new(move |panic| {
            ours.run();
            theirs(panic);
        }));
    }
}
