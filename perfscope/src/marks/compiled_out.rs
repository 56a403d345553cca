//! What stands behind the marks without the `enabled` feature: the recorder's names, with no
//! state and no code.

use core::alloc::{GlobalAlloc, Layout};
use core::fmt::Display;
use core::marker::PhantomData;
use core::task::{Context, Poll};

/// A place in the source at which a region would be entered.
#[derive(Debug)]
pub struct Site;

impl Site {
    /// A site whose region has this name.
    pub const fn named(_name: &'static str) -> Site {
        Site
    }

    /// A site named after its function.
    pub const fn function(_module: &'static str, _marker: fn() -> &'static str) -> Site {
        Site
    }

    /// The same site, which stands for a span too.
    pub const fn with_span(self, _module: &'static str, _line: u32) -> Site {
        Site
    }
}

/// A place in the source that would add to an event.
#[derive(Debug)]
pub struct CountSite;

impl CountSite {
    /// A site whose event has this name.
    pub const fn named(_name: &'static str) -> CountSite {
        CountSite
    }
}

#[inline(always)]
pub(super) fn add_to_count(_site: &CountSite, _amount: u64) {}

/// It is not `Send`, so that code which compiles without counting also compiles with it.
#[derive(Debug)]
pub(super) struct OpenRegion(PhantomData<*const ()>);

impl OpenRegion {
    #[inline(always)]
    pub(super) fn at(_site: &'static Site) -> OpenRegion {
        OpenRegion(PhantomData)
    }

    #[inline(always)]
    pub(super) fn named(_name: &str) -> OpenRegion {
        OpenRegion(PhantomData)
    }

    #[inline(always)]
    pub(super) fn over_process(_name: &str) -> OpenRegion {
        OpenRegion(PhantomData)
    }

    #[inline(always)]
    pub(super) fn over_system(_name: &str) -> OpenRegion {
        OpenRegion(PhantomData)
    }

    #[inline(always)]
    pub(super) fn under(_path: CarriedPath) -> OpenRegion {
        OpenRegion(PhantomData)
    }

    #[inline(always)]
    pub(super) fn add_items(&mut self, _items: u64) {}

    #[inline(always)]
    pub(super) fn label(&mut self, _label: &dyn Display) {}
}

/// A guard has a destructor in every build, so that clippy finds no fault with `drop(guard)`.
impl Drop for OpenRegion {
    #[inline(always)]
    fn drop(&mut self) {}
}

#[inline(always)]
pub(super) fn label_innermost(_label: &dyn Display) {}

#[derive(Clone, Copy, Debug)]
pub(super) struct CarriedPath;

impl CarriedPath {
    #[inline(always)]
    pub(super) fn current() -> CarriedPath {
        CarriedPath
    }

    #[inline(always)]
    pub(super) fn into_task(self) -> Task {
        Task
    }
}

#[derive(Debug, Default)]
pub(crate) struct Task;

impl Task {
    #[inline(always)]
    pub(super) fn call(_site: &'static Site) -> Task {
        Task
    }

    #[inline(always)]
    pub(super) fn is_in_progress(&self) -> bool {
        false
    }
}

#[inline(always)]
pub(crate) fn call_named(_name: &str) -> Task {
    Task
}

#[inline(always)]
pub(super) fn poll_task<T>(
    _task: &mut Task,
    context: &mut Context<'_>,
    _prepare: impl FnOnce(&mut Polling),
    poll: impl FnOnce(&mut Context<'_>) -> (Poll<T>, bool),
) -> Poll<T> {
    poll(context).0
}

pub(crate) struct Polling<'a>(PhantomData<&'a mut Task>);

impl Polling<'_> {
    #[inline(always)]
    pub(crate) fn begin(_task: &mut Task) -> Polling<'_> {
        Polling(PhantomData)
    }

    #[inline(always)]
    pub(super) fn cancel(_task: &mut Task) -> Polling<'_> {
        Polling(PhantomData)
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, _is_over: bool) {}

    #[cfg(feature = "tower")]
    #[inline(always)]
    pub(crate) fn label(&mut self, _label: &str) {}
}

#[inline(always)]
#[expect(clippy::extra_unused_type_parameters, reason = "the recorder's has it")]
pub(super) fn note_if_granted<A>(block: *mut u8, _bytes: usize) -> *mut u8 {
    block
}

/// # Safety
/// As for [`GlobalAlloc::realloc`].
#[inline(always)]
pub(super) unsafe fn resize_and_note(
    block: *mut u8,
    layout: Layout,
    bytes: usize,
    inner: &impl GlobalAlloc,
) -> *mut u8 {
    // SAFETY: the caller's promises are passed on.
    unsafe { inner.realloc(block, layout, bytes) }
}

/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[inline(always)]
pub(super) unsafe fn note_and_free(block: *mut u8, layout: Layout, inner: &impl GlobalAlloc) {
    // SAFETY: the caller's promises are passed on.
    unsafe { inner.dealloc(block, layout) }
}
