//! Keeps the library's own allocations apart from the program's.

use std::hint::black_box;
use std::ops::{Deref, DerefMut};

pub use super::totals::uncounted;

/// Whether the global allocator is, or goes through, a `perfscope::Allocator`.
pub(crate) fn are_counted() -> bool {
    super::totals::is_added_to_by(|| drop(black_box(Box::new(0_u8))))
}

/// A vector that the library fills and the program may clone or drop, none of which is counted.
#[derive(Debug)]
pub(crate) struct UncountedVec<T>(pub Vec<T>);

impl<T> Default for UncountedVec<T> {
    #[inline(always)]
    fn default() -> Self {
        UncountedVec(Vec::new())
    }
}

impl<T: Clone> Clone for UncountedVec<T> {
    fn clone(&self) -> Self {
        UncountedVec(uncounted(|| self.0.clone()))
    }
}

impl<T> Drop for UncountedVec<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn free<T>(items: &mut Vec<T>) {
            uncounted(|| *items = Vec::new());
        }
        if self.0.capacity() > 0 {
            free(&mut self.0);
        }
    }
}

impl<T> Deref for UncountedVec<T> {
    type Target = Vec<T>;

    #[inline(always)]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for UncountedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
