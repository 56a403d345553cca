//! The kernel's side of sampling: rings and timers, their records, and the files that addresses lie in.

pub mod loaded;
pub(crate) mod own_thread;

where_sampling_works! {
    pub(crate) mod elf;
    pub mod link;
    pub mod record;
    pub(crate) mod ring;
    pub mod shared;
    pub mod timer;
}
