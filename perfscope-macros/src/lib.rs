//! The `#[counted]` attribute. Use it through the `perfscope` crate.
