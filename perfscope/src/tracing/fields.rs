//! A span's fields, as the label of its call.

use std::fmt::{self, Write};

use perfscope_record::record::Label;
use tracing_core::field::{Field, Visit};

/// Appends each field as `name=value`.
pub(super) struct SpanFields<'a>(pub(super) &'a mut Label);

impl Visit for SpanFields<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let gap: &str = if self.0.as_str().is_empty() { "" } else { " " };
        _ = write!(self.0, "{gap}{field}={value:?}");
    }
}
