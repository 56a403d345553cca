//! Sends each edge of a guard's region down the cheapest path that its thread has.
//!
//! Nothing here is inlined into the program, so that a marked function stays small and the
//! library's share of every region is the same. [`open`] and [`close`] only choose, and each
//! function after them leaves all but its common case to another, so none saves registers that it
//! does not need.

use super::thread::{start_if_new, with_recorder};
use crate::lifecycle;
use crate::record::this_thread::{self, ALLOCATED, Hot, OBSERVED, SAMPLED, SELECTIVE, SOFTWARE};
use crate::record::{Site, Token};
use crate::sys::callgrind::Pause;
use crate::sys::panics;

/// Tail-calls the first of these functions whose [`Hot`] path the thread is on.
macro_rules! try_hot_paths {
    ($argument:expr; $($path:expr),+ $(,)?) => {$(
        if let Some(hot) = Hot::claim() {
            return $path($argument, hot);
        }
    )+};
}
pub(super) use try_hot_paths;

// Two registers are cycles and instructions, and four are the default events.

#[inline(never)]
pub fn open(site: &'static Site) -> Token {
    try_hot_paths!(site; open_software, open_selectively, open_by_registers::<2>);
    open_otherwise(site)
}

#[inline(never)]
pub fn close(token: Token) {
    try_hot_paths!(token; close_software, close_selectively, close_by_registers::<2>);
    close_otherwise(token);
}

#[inline(never)]
fn open_otherwise(site: &'static Site) -> Token {
    try_hot_paths!(site;
        open_after_allocating, open_by_registers::<4>, open_observed, open_sampled,
        open_unmeasured,
    );
    open_rarely(site)
}

#[inline(never)]
fn close_otherwise(token: Token) {
    try_hot_paths!(token;
        close_after_allocating, close_by_registers::<4>, close_observed, close_sampled,
        close_unmeasured,
    );
    close_rarely(token);
}

#[inline(never)]
fn open_rarely(site: &'static Site) -> Token {
    try_hot_paths!(site;
        open_by_registers::<1>, open_by_registers::<3>, open_by_registers::<5>, open_by_registers::<6>,
    );
    // Trying again lets a thread's first region begin with the same instructions as any other.
    match this_thread::charge_allocations() || start_if_new() {
        true => open(site),
        false => open_generally(site),
    }
}

#[inline(never)]
fn close_rarely(token: Token) {
    try_hot_paths!(token;
        close_by_registers::<1>, close_by_registers::<3>, close_by_registers::<5>, close_by_registers::<6>,
    );
    match this_thread::charge_allocations() {
        true => close(token),
        false => close_generally(token),
    }
}

#[inline(never)]
fn open_software(site: &'static Site, hot: Hot<SOFTWARE>) -> Token {
    hot.lend(|recorder| recorder.enter_quickly(site))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_software(token: Token, hot: Hot<SOFTWARE>) {
    hot.lend(|recorder| recorder.exit_quickly(token))
        .unwrap_or_else(|| close_generally(token));
}

#[inline(never)]
fn open_observed(site: &'static Site, hot: Hot<OBSERVED>) -> Token {
    hot.lend(|recorder| recorder.enter_observed(site))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_observed(token: Token, hot: Hot<OBSERVED>) {
    hot.lend(|recorder| recorder.exit_observed(token))
        .unwrap_or_else(|| close_generally(token));
}

#[inline(never)]
fn open_sampled(site: &'static Site, hot: Hot<SAMPLED>) -> Token {
    hot.lend(|recorder| recorder.cross_sampled(|it| it.enter_quickly(site)))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_sampled(token: Token, hot: Hot<SAMPLED>) {
    hot.lend(|recorder| recorder.cross_sampled(|it| it.exit_quickly(token)))
        .unwrap_or_else(|| close_generally(token));
}

#[inline(never)]
fn open_after_allocating(site: &'static Site, hot: Hot<{ SOFTWARE | ALLOCATED }>) -> Token {
    (hot.charge_allocations()).map_or_else(|| open_generally(site), |hot| open_software(site, hot))
}

#[inline(never)]
fn close_after_allocating(token: Token, hot: Hot<{ SOFTWARE | ALLOCATED }>) {
    (hot.charge_allocations())
        .map_or_else(|| close_generally(token), |hot| close_software(token, hot));
}

#[inline(never)]
fn open_by_registers<const N: usize>(site: &'static Site, hot: Hot<N>) -> Token {
    hot.lend(|recorder| recorder.enter_by_registers::<N>(site))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_by_registers<const N: usize>(token: Token, hot: Hot<N>) {
    hot.lend(|recorder| recorder.exit_by_registers::<N>(token))
        .unwrap_or_else(|| close_generally(token));
}

#[inline(never)]
fn open_selectively(site: &'static Site, hot: Hot<SELECTIVE>) -> Token {
    let _pause: Option<Pause> = Pause::begin();
    hot.lend(|recorder| recorder.enter_selectively(site))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_selectively(token: Token, hot: Hot<SELECTIVE>) {
    let _pause: Option<Pause> = Pause::begin();
    hot.lend(|recorder| recorder.exit_selectively(token))
        .unwrap_or_else(|| close_generally(token));
}

/// The same region is charged after an edge that is not measured as before, so allocations can wait.
#[inline(never)]
fn open_unmeasured(site: &'static Site, hot: Hot<{ SELECTIVE | ALLOCATED }>) -> Token {
    let _pause: Option<Pause> = Pause::begin();
    hot.lend(|recorder| recorder.enter_unmeasured(site))
        .unwrap_or_else(|| {
            this_thread::charge_allocations();
            try_hot_paths!(site; open_selectively);
            open_generally(site)
        })
}

#[inline(never)]
fn close_unmeasured(token: Token, hot: Hot<{ SELECTIVE | ALLOCATED }>) {
    let _pause: Option<Pause> = Pause::begin();
    hot.lend(|recorder| recorder.exit_unmeasured(token))
        .unwrap_or_else(|| {
            this_thread::charge_allocations();
            try_hot_paths!(token; close_selectively);
            close_generally(token);
        });
}

#[inline(never)]
pub(super) fn open_named(name: &str) -> Token {
    let site: Option<&Site> = this_thread::peek(|recorder| recorder.find_site(name)).flatten();
    site.map_or_else(|| open_new_name(name), open)
}

#[cold]
#[inline(never)]
fn open_new_name(name: &str) -> Token {
    with_recorder(|recorder| recorder.make_site(name)).map_or(Token::NONE, open)
}

/// Where a hot path with registers has failed, it is tried again once its way is clear, so that the
/// region begins with the same instructions as ever. That has to be a tail call, or this function's
/// return would be counted in the region. So the rest of the work is in another.
#[inline(never)]
fn open_generally(site: &'static Site) -> Token {
    match enter_or_clear_the_way(site) {
        Some(token) => token,
        None => open(site),
    }
}

#[inline(never)]
fn enter_or_clear_the_way(site: &'static Site) -> Option<Token> {
    with_recorder(|recorder| (!recorder.prepare_hot_entry(site)).then(|| recorder.enter(site)))
        .unwrap_or_else(|| {
            if lifecycle::is_off() {
                site.leave_out();
            }
            Some(Token::NONE)
        })
}

#[inline(never)]
fn close_generally(token: Token) {
    // First in any case, since the hot path may have left the end of an interval for this to take.
    this_thread::with(|recorder| recorder.exit(token));
    if token.is_wide() {
        close_wide(token);
    }
}

#[cold]
#[inline(never)]
fn close_wide(token: Token) {
    if let Some(session) = lifecycle::session() {
        this_thread::uncharged(|| panics::contain(|| session.recording.close_wide(token)));
    }
}
