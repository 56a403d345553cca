//! The events that a program counts for itself, with `count!`.
//!
//! Each place that counts is listed as the program is loaded. So the names are known before anything
//! is counted, and settings, formulas and budgets can use them as they use any event's.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub use inventory::submit as list_count_site;

use super::totals::field;

/// Stands before each name in the program's file, where `perfscope run` looks for them.
pub const MARKER: [u8; 16] = *b"perfscope:count!";

const LONGEST_NAME: usize = 100;

/// A place in the source that adds to an event.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct CountSite {
    marker: [u8; MARKER.len()],
    /// The name again, in place, and then a zero.
    spelling: [u8; LONGEST_NAME + 1],
    /// Its event's total. It is past the last of them until a plan is made, or if there is no room.
    field: AtomicU8,
    name: &'static str,
}

/// An entry in the list of sites.
#[derive(Debug)]
pub struct ListedCountSite(pub &'static CountSite);

inventory::collect!(ListedCountSite);

impl CountSite {
    /// # Panics
    /// At compile time, if the name is empty or too long.
    pub const fn named(name: &'static str) -> CountSite {
        assert!(
            !name.is_empty() && name.len() <= LONGEST_NAME,
            "the name of a count has from 1 to 100 bytes"
        );
        let mut spelling: [u8; LONGEST_NAME + 1] = [0; LONGEST_NAME + 1];
        (spelling.split_at_mut(name.len()).0).copy_from_slice(name.as_bytes());
        CountSite {
            marker: MARKER,
            spelling,
            field: AtomicU8::new(u8::MAX),
            name,
        }
    }

    #[inline(always)]
    pub(crate) fn field(&self) -> Option<usize> {
        Some(usize::from(self.field.load(Relaxed))).filter(|&field| field < field::PROGRAM.end)
    }
}

/// The total of the event with this position among [`names`], unless there are too many.
pub(crate) fn field_of(position: usize) -> Option<usize> {
    field::PROGRAM.clone().nth(position)
}

/// The names of the program's events, in order. Its sites count from now on.
pub(crate) fn names() -> Vec<&'static str> {
    let sites = || inventory::iter::<ListedCountSite>().map(|listed| listed.0);
    let mut names: Vec<&str> = sites().map(|site| site.name).collect();
    names.sort_unstable();
    names.dedup();
    for site in sites() {
        if let Some(field) = names.binary_search(&site.name).ok().and_then(field_of) {
            site.field.store(field as u8, Relaxed);
        }
    }
    names
}
