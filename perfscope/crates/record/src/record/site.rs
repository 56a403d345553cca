//! The places in a program's source at which regions are entered.

use std::borrow::Cow;
use std::sync::atomic::{AtomicI16, AtomicU8, Ordering::Relaxed};

use super::function_name::region_name;

/// A place in the source at which a region is entered.
///
/// Every entry reads it, so it shares its cache line with nothing that the program writes.
#[derive(Debug)]
#[repr(align(64))]
pub struct Site {
    /// A [`Mark`].
    mark: AtomicI16,
    naming: Naming,
    /// The span that `#[tracing::instrument]` makes for the same function.
    pub(super) span: Option<SpanSource>,
}

/// What the program's own code does at an entry. An enum would be decoded there, at twice the size.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark(i16);

impl Mark {
    /// It calls the library.
    pub(crate) const NONE: Mark = Mark(0);
    /// It does nothing, since the region is skipped or counting is off.
    pub(crate) const LEFT_OUT: Mark = Mark(-1);

    #[inline(always)]
    pub(crate) fn is_left_out(self) -> bool {
        self.0 < 0
    }

    /// With any other mark, it looks for a shortcut with this number.
    #[inline(always)]
    pub fn number(self) -> u8 {
        self.0 as u8
    }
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
            mark: AtomicI16::new(0),
            naming: Naming::Given(name),
            span: None,
        }
    }

    /// A site named after its function. `marker` gives the type name of an item declared there.
    pub const fn function(module: &'static str, marker: fn() -> &'static str) -> Site {
        Site {
            mark: AtomicI16::new(0),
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
    #[doc(hidden)]
    pub fn mark(&self) -> Mark {
        Mark(self.mark.load(Relaxed))
    }

    pub(crate) fn leave_out(&self) {
        self.mark.store(Mark::LEFT_OUT.0, Relaxed);
    }

    /// The site's number, which it gets now if it has none. The first 255 sites to ask get one.
    pub(super) fn take_number(&self) -> Option<u8> {
        static TAKEN: AtomicU8 = AtomicU8::new(0);
        if self.mark() == Mark::NONE {
            let taken: u8 = TAKEN
                .fetch_update(Relaxed, Relaxed, |it| it.checked_add(1))
                .ok()?;
            _ = (self.mark).compare_exchange(0, i16::from(taken) + 1, Relaxed, Relaxed);
        }
        u8::try_from(self.mark().0).ok()
    }

    pub(super) fn name(&self) -> Cow<'static, str> {
        match self.naming {
            Naming::Given(name) => name.into(),
            Naming::Function { module, marker } => region_name(module, marker()).into(),
        }
    }
}
