//! Sends each edge of a guard's region down the cheapest path that its thread has.
//!
//! Nothing here is inlined into the program, so that a marked function stays small and the
//! library's share of every region is the same. Each function leaves all but its common case to
//! another, and so has few registers to save.

use super::thread::with_recorder;
use crate::lifecycle;
use crate::record::this_thread::{self, Hot};
use crate::record::{Site, Token};

// Two registers are cycles and instructions, and four are the default events.

#[inline(never)]
pub(crate) fn open(site: &'static Site) -> Token {
    if let Some(hot) = Hot::<0>::get() {
        return hot
            .lend(|recorder| recorder.enter_quickly(site))
            .unwrap_or_else(|| open_generally(site));
    }
    (Hot::<2>::get().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<4>::get().map(|hot| open_by_registers(site, hot)))
        .unwrap_or_else(|| open_otherwise(site))
}

#[inline(never)]
pub(crate) fn close(token: Token) {
    if let Some(hot) = Hot::<0>::get() {
        return hot
            .lend(|recorder| recorder.exit_quickly(token))
            .unwrap_or_else(|| close_generally(token));
    }
    (Hot::<2>::get().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<4>::get().map(|hot| close_by_registers(token, hot)))
        .unwrap_or_else(|| close_otherwise(token));
}

#[inline(never)]
fn open_otherwise(site: &'static Site) -> Token {
    (Hot::<1>::get().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<3>::get().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<5>::get().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<6>::get().map(|hot| open_by_registers(site, hot)))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_otherwise(token: Token) {
    (Hot::<1>::get().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<3>::get().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<5>::get().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<6>::get().map(|hot| close_by_registers(token, hot)))
        .unwrap_or_else(|| close_generally(token));
}

#[inline(never)]
fn open_by_registers<const N: usize>(site: &'static Site, hot: Hot<N>) -> Token {
    hot.lend(|recorder| recorder.enter_by_registers::<N>(site))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_by_registers<const N: usize>(token: Token, hot: Hot<N>) {
    hot.lend(|recorder| recorder.exit_by_registers::<N>(token))
        .unwrap_or_else(|| close_late(token));
}

#[inline(never)]
fn open_generally(site: &'static Site) -> Token {
    // Where a hot path with registers has failed, it is tried again once its way is clear, so that
    // the region begins with the same instructions as ever.
    let token: Option<Option<Token>> =
        with_recorder(|recorder| (!recorder.clear_the_way(site)).then(|| recorder.enter(site)));
    match token {
        Some(Some(token)) => token,
        Some(None) => open(site),
        None => Token::NONE,
    }
}

#[cold]
#[inline(never)]
fn close_late(token: Token) {
    this_thread::with(|recorder| recorder.exit_late(token));
    if token.is_wide() {
        close_wide(token);
    }
}

#[inline(never)]
fn close_generally(token: Token) {
    if token.is_wide() {
        return close_wide(token);
    }
    this_thread::with(|recorder| recorder.exit(token));
}

#[cold]
#[inline(never)]
fn close_wide(token: Token) {
    if let Some(session) = lifecycle::session() {
        this_thread::unbilled(|| lifecycle::contain(|| session.recording.close_wide(token)));
    }
}
