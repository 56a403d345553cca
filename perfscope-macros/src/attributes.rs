//! What can be told about an item's other attributes from their names.

use syn::{Attribute, Meta};

pub(crate) const LINT_LEVELS: &[&str] = &["allow", "expect", "warn", "deny", "forbid"];

/// The compiler's own attributes for functions, and the tools whose attributes it ignores.
const INERT: &[&str] = &[
    "cfg",
    "clippy",
    "cold",
    "deprecated",
    "doc",
    "export_name",
    "ignore",
    "inline",
    "link_section",
    "must_use",
    "no_mangle",
    "rustfmt",
    "should_panic",
    "target_feature",
    "track_caller",
    "unsafe",
];

/// Whether the attribute's path begins with one of these names.
pub(crate) fn is_any_of(attribute: &Attribute, names: &[&str]) -> bool {
    let first = attribute.path().segments.first();
    first.is_some_and(|segment| names.iter().any(|name| segment.ident == name))
}

pub(crate) fn may_be_macro(attribute: &Attribute) -> bool {
    !is_any_of(attribute, INERT) && !is_any_of(attribute, LINT_LEVELS)
}

pub(crate) fn is_counted(attribute: &Attribute) -> bool {
    let segments = attribute.path().segments.iter();
    let path: Vec<String> = segments.map(|segment| segment.ident.to_string()).collect();
    path == ["counted"] || path == ["perfscope", "counted"]
}

/// `#[tracing::instrument]`, by any path.
pub(crate) fn is_instrument(attribute: &Attribute) -> bool {
    let last = attribute.path().segments.last();
    last.is_some_and(|segment| segment.ident == "instrument")
}

/// `#[unsafe(naked)]`, which allows nothing in the body but assembly.
pub(crate) fn is_naked(attribute: &Attribute) -> bool {
    is_any_of(attribute, &["unsafe"])
        && matches!(&attribute.meta, Meta::List(list) if list.tokens.to_string() == "naked")
}
