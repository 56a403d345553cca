//! Allocations as events. `.ci/allocators` runs the same tests over other allocators.

#![cfg(target_os = "linux")]

#[path = "../sampling/stacks.rs"]
mod stacks;
#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod budgets;
mod counts;
mod heap;
mod holders;
mod peaks;
mod spans;

use std::alloc::System;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);
