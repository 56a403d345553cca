//! State that takes no room without the `enabled` feature, and has the same auto traits either way.

#[cfg(feature = "enabled")]
#[derive(Clone, Debug)]
pub(super) struct Switched<T>(T);

#[cfg(feature = "enabled")]
impl<T> Switched<T> {
    #[inline(always)]
    pub(super) fn new(value: T) -> Self {
        Switched(value)
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<&T> {
        Some(&self.0)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self) -> Option<&mut T> {
        Some(&mut self.0)
    }
}

#[cfg(not(feature = "enabled"))]
#[derive(Clone, Debug)]
pub(super) struct Switched<T>(std::marker::PhantomData<T>);

#[cfg(not(feature = "enabled"))]
impl<T> Switched<T> {
    #[inline(always)]
    pub(super) fn new(value: T) -> Self {
        // It is new and owns nothing yet. Dropping it would leave its destructor in the program.
        std::mem::forget(value);
        Switched(std::marker::PhantomData)
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<&T> {
        None
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self) -> Option<&mut T> {
        None
    }
}
