//! The places in a program's source at which regions are entered.

use std::borrow::Cow;

use crate::function_name::region_name;

/// A place in the source at which a region is entered.
#[derive(Debug)]
pub struct Site {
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
            naming: Naming::Given(name),
            span: None,
        }
    }

    /// A site named after its function. `marker` gives the type name of an item declared there.
    pub const fn function(module: &'static str, marker: fn() -> &'static str) -> Site {
        Site {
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

    pub(super) fn name(&self) -> Cow<'static, str> {
        match self.naming {
            Naming::Given(name) => name.into(),
            Naming::Function { module, marker } => region_name(module, marker()).into(),
        }
    }
}
