//! Sends each edge of a guard's region down the cheapest path that its thread has.
//!
//! Nothing here is inlined into the program, so that a marked function stays small and the
//! library's share of every region is the same. Each function leaves all but its common case to
//! another, and so has few registers to save.

use super::thread::with_recorder;
use crate::counters::Sample;
use crate::lifecycle;
use crate::record::this_thread::{self, Ready};
use crate::record::{Site, Token};

/// A function that is unrolled for each size of group.
macro_rules! by_group_size {
    ($ready:ident, $function:ident($argument:ident)) => {
        match $ready.group_size() {
            2 => $function::<2>($argument, $ready),
            4 => $function::<4>($argument, $ready),
            1 => $function::<1>($argument, $ready),
            3 => $function::<3>($argument, $ready),
            5 => $function::<5>($argument, $ready),
            _ => $function::<6>($argument, $ready),
        }
    };
}

#[inline(never)]
pub(crate) fn open(site: &'static Site) -> Token {
    if let Some(ready) = this_thread::ready_for_software() {
        let token: Option<Token> = ready.lend(|recorder| recorder.enter_quickly(site));
        return token.unwrap_or_else(|| open_generally(site));
    }
    match this_thread::ready_for_registers() {
        Some(ready) => by_group_size!(ready, open_by_registers(site)),
        None => open_generally(site),
    }
}

#[inline(never)]
pub(crate) fn close(token: Token) {
    if let Some(ready) = this_thread::ready_for_software() {
        let exit: Option<()> = ready.lend(|recorder| recorder.exit_quickly(token));
        return exit.unwrap_or_else(|| close_generally(token));
    }
    match this_thread::ready_for_registers() {
        Some(ready) => by_group_size!(ready, close_by_registers(token)),
        None => close_generally(token),
    }
}

#[inline(never)]
fn open_by_registers<const N: usize>(site: &'static Site, ready: Ready) -> Token {
    ready
        .lend(|recorder| recorder.enter_by_registers::<N>(site))
        .unwrap_or_else(|| open_generally(site))
}

#[inline(never)]
fn close_by_registers<const N: usize>(token: Token, ready: Ready) {
    match ready.lend(|recorder| recorder.exit_by_registers::<N>(token)) {
        Ok(()) => {}
        Err(Some(sample)) if !token.is_wide() => close_at(token, sample),
        Err(_) => close_generally(token),
    }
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
fn close_at<const N: usize>(token: Token, sample: Sample<N>) {
    this_thread::with(|recorder| recorder.exit_at(token, sample.tick, &sample.glimpses));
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
