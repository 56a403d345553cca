//! Sampling, against the real kernel. See docs/sampling.md.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;
#[path = "../formats/tools.rs"]
mod tools;

mod attribution;
mod command;
mod everywhere;
mod fleet;
mod host;
mod names;
mod saved;
mod stacks;

/// Returns from the test unless software events can be sampled.
#[macro_export]
macro_rules! require_sampling {
    () => {
        $crate::require!(
            $crate::support::has_perf_event(),
            "perf_event_open is refused here"
        );
    };
}
