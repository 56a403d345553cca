//! The kernel's side of sampling.
