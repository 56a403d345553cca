//! Samples of every thread, inside regions and outside them.
//!
//! A source, the kernel's rings or timers, gives records to one collection. That learns each sample's
//! region from the process's board, and adds it to one table. The collection is in the program, or in
//! the `perfscope run` above it. Only addresses are kept: names are given later.

mod plan;

pub use plan::SamplePlan;

where_sampling_works! {
    mod address_space;
    mod board;
    mod chain;
    mod collection;
    mod files;
    mod from_outside;
    mod gaps;
    mod handshake;
    mod own;
    mod pace;
    mod processes;
    mod rings;
    mod table;
    mod thread;
    mod timers;

    pub use address_space::read_mappings;
    pub use from_outside::OutsideSampler;
    pub use handshake::Request;
    pub(crate) use handshake::announce;
    pub(crate) use own::Sampling;
    pub use own::SamplingWindow;
    pub(crate) use thread::Sampler;
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", not(miri))))]
mod absent;
#[cfg(not(all(target_os = "linux", target_pointer_width = "64", not(miri))))]
pub use absent::*;
