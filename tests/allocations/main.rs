//! Allocations as events. `.ci/allocators` runs the same tests over other allocators.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod budgets;
mod counts;
mod peaks;
mod spans;

use std::alloc::System;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);
