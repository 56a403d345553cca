//! What is recorded, against the real kernel. None of it needs a PMU.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod bracket;
mod budget;
mod cancelling;
mod contexts;
mod estimates;
mod events;
mod faults;
mod futures;
mod groups;
mod ordering;
mod refusal;
mod resets;
mod seccomp;
mod settings;
mod skipping;
mod slowest;
mod snapshots;
mod spans;
mod split;
mod switches;
mod timeline;
mod tree;
mod unfinished;
mod waits;
mod warnings;
mod wide;
