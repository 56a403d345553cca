//! Sends each edge of a guard's region down the cheapest path that its thread has.
//!
//! Nothing here is inlined into the program, so that a marked function stays small and the
//! library's share of every region is the same. Each function leaves all but its common case to
//! another, and so has few registers to save.

use super::thread::with_recorder;
use crate::lifecycle;
use crate::record::this_thread::{self, Hot, SELECTIVE};
use crate::record::{Site, Token};

// Two registers are cycles and instructions, and four are the default events.

#[inline(never)]
pub(crate) fn open(site: &'static Site) -> Token {
    if let Some(hot) = Hot::<0>::claim() {
        return hot
            .lend(|recorder| recorder.enter_quickly(site))
            .unwrap_or_else(|| open_generally(site));
    }
    (Hot::<2>::claim().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<4>::claim().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<SELECTIVE>::claim().map(|hot| open_unmeasured(site, hot)))
        .unwrap_or_else(|| open_otherwise(site))
}

#[inline(never)]
pub(crate) fn close(token: Token) {
    if let Some(hot) = Hot::<0>::claim() {
        return hot
            .lend(|recorder| recorder.exit_quickly(token))
            .unwrap_or_else(|| close_generally(token));
    }
    (Hot::<2>::claim().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<4>::claim().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<SELECTIVE>::claim().map(|hot| close_unmeasured(token, hot)))
        .unwrap_or_else(|| close_otherwise(token));
}

#[inline(never)]
pub(super) fn open_named(name: &str) -> Token {
    let quickly =
        |hot: Hot<0>| hot.lend(|recorder| recorder.enter_quickly(recorder.find_site(name)?));
    (Hot::claim().and_then(quickly)).unwrap_or_else(|| open_named_generally(name))
}

#[inline(never)]
fn open_named_generally(name: &str) -> Token {
    let site = with_recorder(|recorder| {
        recorder
            .find_site(name)
            .unwrap_or_else(|| recorder.make_site(name))
    });
    site.map_or(Token::NONE, open)
}

#[inline(never)]
fn open_otherwise(site: &'static Site) -> Token {
    if this_thread::charge_allocations() {
        return open(site);
    }
    (Hot::<1>::claim().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<3>::claim().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<5>::claim().map(|hot| open_by_registers(site, hot)))
        .or_else(|| Hot::<6>::claim().map(|hot| open_by_registers(site, hot)))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_otherwise(token: Token) {
    if this_thread::charge_allocations() {
        return close(token);
    }
    (Hot::<1>::claim().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<3>::claim().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<5>::claim().map(|hot| close_by_registers(token, hot)))
        .or_else(|| Hot::<6>::claim().map(|hot| close_by_registers(token, hot)))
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
        .unwrap_or_else(|| close_generally(token));
}

#[inline(never)]
fn open_unmeasured(site: &'static Site, hot: Hot<SELECTIVE>) -> Token {
    hot.lend(|recorder| recorder.enter_unmeasured(site))
        .unwrap_or_else(|| open_measured(site))
}

#[inline(never)]
fn close_unmeasured(token: Token, hot: Hot<SELECTIVE>) {
    hot.lend(|recorder| recorder.exit_unmeasured(token))
        .unwrap_or_else(|| close_measured(token));
}

#[inline(never)]
fn open_measured(site: &'static Site) -> Token {
    let quickly = |hot: Hot<SELECTIVE>| hot.lend(|recorder| recorder.enter_measured(site));
    (Hot::claim().and_then(quickly)).unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_measured(token: Token) {
    let quickly = |hot: Hot<SELECTIVE>| hot.lend(|recorder| recorder.exit_measured(token));
    (Hot::claim().and_then(quickly)).unwrap_or_else(|| close_generally(token));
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
        this_thread::uncharged(|| lifecycle::contain(|| session.recording.close_wide(token)));
    }
}
