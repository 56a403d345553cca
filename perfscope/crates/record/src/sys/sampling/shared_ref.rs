//! A reference that one thread changes and another reads.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// An atomic `Option<&'static T>`. Whoever gets a value also sees what was written before it was set.
pub(crate) struct SharedRef<T: Sync + 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T: Sync> Default for SharedRef<T> {
    fn default() -> Self {
        SharedRef(AtomicPtr::default(), PhantomData)
    }
}

impl<T: Sync> SharedRef<T> {
    #[inline(always)]
    pub fn set(&self, value: Option<&'static T>) {
        let pointer: *const T = value.map_or(ptr::null(), ptr::from_ref);
        self.0.store(pointer.cast_mut(), Ordering::Release);
    }

    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or was made from a `&'static T`, and `T` is `Sync`.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }
}
