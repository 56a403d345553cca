//! A span's fields, as the label of its call and in the name of its region.

use std::fmt::{self, Write};

use perfscope_record::record::Label;
use tracing_core::field::{Field, Visit};
use tracing_core::span::Attributes;

/// Appends each field as `name=value`.
pub(super) struct SpanFields<'a>(pub(super) &'a mut Label);

impl Visit for SpanFields<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let gap: &str = if self.0.as_str().is_empty() { "" } else { " " };
        _ = write!(self.0, "{gap}{field}={value:?}");
    }
}

/// The values that a new span has for these fields, each after a space. `None` if it has none.
pub(super) fn values_of(names: &[String], attributes: &Attributes) -> Option<Label> {
    let mut text: Option<Label> = None;
    for field in names
        .iter()
        .filter_map(|name| attributes.fields().field(name))
    {
        attributes.record(&mut FieldValue {
            field,
            text: &mut text,
        });
    }
    text
}

/// Appends the value of one field.
struct FieldValue<'a> {
    field: Field,
    text: &'a mut Option<Label>,
}

impl Visit for FieldValue<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if *field == self.field {
            _ = write!(self.text.get_or_insert(Label::EMPTY), " {value:?}");
        }
    }

    /// Without the quotes.
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }
}
