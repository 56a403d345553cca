//! Looking inside a service: its routes, its calls in flight and its listener. See docs/services.md.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod in_flight;
mod listener;
mod naming;
mod queue_time;
mod routes;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<std::alloc::System> =
    perfscope::Allocator::new(std::alloc::System);

const MS: u64 = 1_000_000;

fn sleep_ms(ms: u64) {
    std::thread::sleep(std::time::Duration::from_millis(ms));
}

fn paths() -> Vec<String> {
    (support::totals().rows().map(|row| row.path().join(" > "))).collect()
}

fn listening() -> support::Child {
    support::child().env("PERFSCOPE_LISTEN", "on")
}

/// Waits for what another thread or process is sure to bring about.
#[track_caller]
fn eventually(is_so: impl Fn() -> bool) {
    assert!((0..6000).any(|_| is_so() || (sleep_ms(10), false).1));
}
