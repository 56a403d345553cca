//! Hardware counters, on the machine's own PMU or the guest's emulated one. See docs/testing.md.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod cost;
mod doctor;
mod exactness;
mod metrics;
mod multiplexing;
mod sampling;
#[path = "../sampling/stacks.rs"]
mod stacks;

const INSTRUCTIONS: &str = "instructions:u";

/// Returns from the test unless the machine can count a loop of known length.
#[macro_export]
macro_rules! require_pmu {
    () => {
        $crate::require!(
            $crate::support::has_pmu(),
            "this machine has no PMU; tests/guest/run emulates one"
        );
    };
}

/// The emulated PMU is exact. A real one also counts a few instructions at each interrupt.
fn tolerance(in_guest: u64, instructions: u64) -> u64 {
    match support::guest() {
        Some(_) => in_guest,
        None => in_guest + 50 + instructions / 10_000,
    }
}

/// Without optimisation, a call site runs more instructions than a test can allow for.
#[macro_export]
macro_rules! require_optimised {
    () => {
        $crate::require!(
            !cfg!(debug_assertions),
            "it needs `cargo test --release --test hardware`"
        );
    };
}
