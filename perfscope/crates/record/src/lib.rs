//! All that runs inside a counted program.
//!
//! Each module uses only those before it in this order: [`sys`], [`config`], [`plan`],
//! [`counters`], [`survey`], [`record`], [`lifecycle`], [`regions`].

// WebAssembly with no system has no C library, so `libc::EPERM` and the like come from there.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
extern crate perfscope_os as libc;

/// Compiles the items only for a system on which samples can be taken.
macro_rules! where_sampling_works {
    ($($item:item)*) => {
        $(#[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))] $item)*
    };
}

pub mod config;
pub mod counters;
pub mod lifecycle;
pub mod plan;
pub mod record;
pub mod regions;
pub mod survey;
pub mod sys;
