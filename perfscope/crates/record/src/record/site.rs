//! The places in a program's source at which regions are entered.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};

use super::function_name::region_name;

/// So many entries make a table of one page.
pub(super) const SITE_NUMBERS: usize = 512;

static LAST_NUMBER: AtomicU16 = AtomicU16::new(0);

/// A place in the source at which a region is entered.
///
/// Every entry reads it, so it shares its cache line with nothing that the program writes.
#[derive(Debug)]
#[repr(align(64))]
pub struct Site {
    /// Set if its entries need not call the library at all: counting is off, or it is skipped and
    /// no label needs to know.
    is_left_out: AtomicBool,
    is_skipped: AtomicBool,
    /// Its index in a node's table of frameless calls, or 0 if it has none.
    number: AtomicU16,
    naming: Naming,
    /// The span that `#[tracing::instrument]` makes for the same function.
    pub(super) span: Option<SpanSource>,
}

/// A span's module path and line, as its metadata gives them.
pub(crate) type SpanSource = (&'static str, u32);

#[derive(Debug)]
enum Naming {
    Given(&'static str),
    Function {
        module: &'static str,
        marker: fn() -> &'static str,
    },
}

impl Site {
    /// A site whose region has this name.
    pub const fn named(name: &'static str) -> Site {
        Site {
            is_left_out: AtomicBool::new(false),
            is_skipped: AtomicBool::new(false),
            number: AtomicU16::new(0),
            naming: Naming::Given(name),
            span: None,
        }
    }

    /// A site at which nothing is recorded.
    pub(crate) const fn left_out() -> Site {
        Site {
            is_left_out: AtomicBool::new(true),
            ..Site::named("")
        }
    }

    /// A site named after its function. `marker` gives the type name of an item declared there.
    pub const fn function(module: &'static str, marker: fn() -> &'static str) -> Site {
        Site {
            is_left_out: AtomicBool::new(false),
            is_skipped: AtomicBool::new(false),
            number: AtomicU16::new(0),
            naming: Naming::Function { module, marker },
            span: None,
        }
    }

    /// The same site, which stands for the span that is made at this line too.
    pub const fn with_span(self, module: &'static str, line: u32) -> Site {
        Site {
            span: Some((module, line)),
            ..self
        }
    }

    #[inline(always)]
    pub(crate) fn is_left_out(&self) -> bool {
        self.is_left_out.load(Relaxed)
    }

    pub(crate) fn leave_out(&self) {
        self.is_left_out.store(true, Relaxed);
    }

    #[inline(always)]
    pub(super) fn is_skipped(&self) -> bool {
        self.is_skipped.load(Relaxed)
    }

    /// Where labels are kept, its entries still have to be noted: see [`super::skipped`].
    pub(super) fn skip(&self, keeps_labels: bool) {
        self.is_skipped.store(true, Relaxed);
        self.is_left_out.store(!keeps_labels, Relaxed);
    }

    #[inline(always)]
    pub(super) fn number(&self) -> usize {
        usize::from(self.number.load(Relaxed)) % SITE_NUMBERS
    }

    pub(super) fn can_have_number(&self) -> bool {
        self.number() > 0 || usize::from(LAST_NUMBER.load(Relaxed)) + 1 < SITE_NUMBERS
    }

    /// Its number, which it gets now if it has none and some are left.
    pub(super) fn take_number(&self) -> Option<usize> {
        if self.number() == 0 {
            let next = |last: u16| Some(last + 1).filter(|&next| usize::from(next) < SITE_NUMBERS);
            let number: u16 = LAST_NUMBER.fetch_update(Relaxed, Relaxed, next).ok()? + 1;
            _ = (self.number).compare_exchange(0, number, Relaxed, Relaxed);
        }
        Some(self.number())
    }

    pub(super) fn name(&self) -> Cow<'static, str> {
        match self.naming {
            Naming::Given(name) => name.into(),
            Naming::Function { module, marker } => region_name(module, marker()).into(),
        }
    }
}
