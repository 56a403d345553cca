//! Finds what is kept of recent spans by their ids, with no lock and no write.
//!
//! A span's extensions hold the same, but reaching them takes four atomic writes, which on each
//! entry would cost half as much again as measuring it.

use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering, fence};

use perfscope_record::record::RecordedSpan;
use perfscope_record::sys::allocations;

const SLOT_BITS: u32 = 11;

/// No span has the id 0.
const VACANT: u64 = 0;
/// A span with this id is never cached.
const BEING_WRITTEN: u64 = u64::MAX;

/// Each id has one slot, which the newest span takes.
#[derive(Default)]
pub(super) struct Cache(OnceLock<Box<[Slot]>>);

#[derive(Default)]
#[repr(align(16))]
struct Slot {
    id: AtomicU64,
    span: AtomicPtr<RecordedSpan>,
}

// A panic cannot leave a slot half written, and the spans belong to the registry.
impl std::panic::UnwindSafe for Cache {}
impl std::panic::RefUnwindSafe for Cache {}

impl std::fmt::Debug for Cache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Cache")
    }
}

#[inline(always)]
fn position(id: u64) -> usize {
    (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
}

impl Cache {
    /// Call once for every new span, so that nothing is left of an earlier one with its id.
    pub(super) fn put(&self, id: u64, span: Option<NonNull<RecordedSpan>>) {
        let make =
            || allocations::uncounted(|| (0..1 << SLOT_BITS).map(|_| Slot::default()).collect());
        let slot: &Slot = &self.0.get_or_init(make)[position(id)];
        // If another span is taking the slot, it wipes out the earlier one just as well.
        if slot.id.swap(BEING_WRITTEN, Ordering::Acquire) == BEING_WRITTEN {
            return;
        }
        fence(Ordering::Release);
        (slot.span).store(
            span.map_or(ptr::null_mut(), NonNull::as_ptr),
            Ordering::Relaxed,
        );
        let id: u64 = span.filter(|_| id != BEING_WRITTEN).map_or(VACANT, |_| id);
        slot.id.store(id, Ordering::Release);
    }

    /// Call as the span is closed. Some versions of the registry close a span before its last exit.
    pub(super) fn remove(&self, id: u64) {
        if let Some(slots) = self.0.get().filter(|_| id != BEING_WRITTEN) {
            let slot: &Slot = &slots[position(id)];
            _ = (slot.id).compare_exchange(id, VACANT, Ordering::Relaxed, Ordering::Relaxed);
        }
    }

    /// The span must be alive. Its id then cannot leave the slot and come back, so finding it there
    /// before and after proves that the slot was whole.
    #[inline(always)]
    pub(super) fn get(&self, id: u64) -> Option<NonNull<RecordedSpan>> {
        let slot: &Slot = self.0.get()?.get(position(id))?;
        let id_before: u64 = slot.id.load(Ordering::Acquire);
        let span: *mut RecordedSpan = slot.span.load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        let is_whole: bool = id_before == id && slot.id.load(Ordering::Relaxed) == id;
        NonNull::new(span).filter(|_| is_whole && id != BEING_WRITTEN)
    }
}
