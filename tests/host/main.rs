//! The library never harms the program that it is in.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod allocator;
mod closed;
mod concurrency;
mod descriptors;
mod exit;
mod filters;
mod fork;
mod harness;
mod interleaving;
mod interruptions;
mod limits;
mod plugins;
mod privileged;
mod signals;
mod soak;
mod steady;
mod streams;
