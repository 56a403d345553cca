//! Recorded data as plain values, and every format in which it is written or read.
//!
//! Each module uses only those before it in this order: [`error`], [`profile`], [`evaluate`],
//! [`report`], [`output`]. The `perfscope` crate exports some of these types. Their fields and
//! methods that are only for the other crates are `#[doc(hidden)]`.

pub mod error;
pub mod evaluate;
pub mod output;
pub mod profile;
pub mod report;
