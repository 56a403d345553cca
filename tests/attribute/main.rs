//! `#[counted]`: what it counts, what it names it, and that it changes nothing else.

mod counts;
mod drop_order;
mod footprint;
mod modules;
mod names;
mod neighbours;
mod returned_futures;
mod shapes;
#[path = "../support/mod.rs"]
mod support;
mod warnings;

use support::executor;

/// The calls of the region with this name, in every call path.
fn calls(name: &str) -> u64 {
    let profile = perfscope::snapshot();
    let rows = profile.rows().filter(|row| row.name() == name);
    rows.map(|row| row.calls()).sum()
}
