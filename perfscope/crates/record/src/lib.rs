//! All that runs inside a counted program.
//!
//! Each module uses only those before it in this order: [`sys`], [`config`], [`plan`],
//! [`counters`], [`survey`], [`record`], [`lifecycle`], [`regions`].

// WebAssembly with no system has no C library, so `libc::EPERM` and the like come from there.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
extern crate perfscope_os as libc;

pub mod config;
pub mod counters;
pub mod lifecycle;
pub mod plan;
pub mod record;
pub mod regions;
pub mod survey;
pub mod sys;
