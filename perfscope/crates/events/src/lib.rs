//! perf's language: what can be counted on a machine, and what is computed from it.
//!
//! Nothing here opens a counter. Each module uses only those before it in this order: [`reason`]
//! and [`suggest`], [`machine`], [`event`], [`metric`], [`tables`].

// WebAssembly with no system has no C library, so `libc::EPERM` and the like come from there.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
extern crate perfscope_os as libc;

pub mod event;
pub mod machine;
pub mod metric;
pub mod reason;
pub mod suggest;
pub mod tables;
