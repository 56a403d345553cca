//! Finds the regions of recent spans by their ids, with no lock and no write.
//!
//! A span's extensions hold the same, but reaching them takes four atomic writes, which on each
//! entry would cost half as much again as measuring it.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering, fence};

use perfscope_record::record::{Path, SpanRegion};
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
#[repr(align(32))]
struct Slot {
    id: AtomicU64,
    path: AtomicPtr<Path>,
    is_call: AtomicBool,
}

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
    pub(super) fn put(&self, id: u64, region: Option<SpanRegion>) {
        let make =
            || allocations::uncounted(|| (0..1 << SLOT_BITS).map(|_| Slot::default()).collect());
        let slot: &Slot = &self.0.get_or_init(make)[position(id)];
        // If another span is taking the slot, it wipes out the earlier one just as well.
        if slot.id.swap(BEING_WRITTEN, Ordering::Acquire) == BEING_WRITTEN {
            return;
        }
        fence(Ordering::Release);
        if let Some(SpanRegion { path, is_call }) = region {
            let path: *const Path = path.map_or(ptr::null(), ptr::from_ref);
            slot.path.store(path.cast_mut(), Ordering::Relaxed);
            slot.is_call.store(is_call, Ordering::Relaxed);
        }
        let id: u64 = region
            .filter(|_| id != BEING_WRITTEN)
            .map_or(VACANT, |_| id);
        slot.id.store(id, Ordering::Release);
    }

    /// The span must be alive. Its id then cannot leave the slot and come back, so finding it there
    /// before and after proves that the slot was whole.
    #[inline(always)]
    pub(super) fn get(&self, id: u64) -> Option<SpanRegion> {
        let slot: &Slot = self.0.get()?.get(position(id))?;
        let id_before: u64 = slot.id.load(Ordering::Acquire);
        let (path, is_call) = (
            slot.path.load(Ordering::Relaxed),
            slot.is_call.load(Ordering::Relaxed),
        );
        fence(Ordering::Acquire);
        let is_whole: bool =
            id_before == id && slot.id.load(Ordering::Relaxed) == id && id != BEING_WRITTEN;
        is_whole.then_some(SpanRegion {
            // SAFETY: `put` stores only null and references that live for ever.
            path: unsafe { path.as_ref() },
            is_call,
        })
    }
}
