//! A thread's part in sampling: it keeps its slot on the board up to date.
//!
//! An edge takes no lock and allocates nothing. It says which path is current, and first writes a
//! note if a sample may have been taken. That shows in the head of the ring of the CPU that the thread
//! was last seen on, unless the thread has been switched out since, and so may have been on others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::board::{BoardWriter, NO_REGION, OWN_WORK, Slot};
use crate::record::Path;
use crate::sys::page::{Page, PageView};
use crate::sys::perf::{Descriptor, Target};
use crate::sys::sampling::timer;
use crate::sys::{kernel, threads};

/// What shows that a sample has been taken.
#[derive(Clone)]
pub(super) enum Heads {
    /// The ring of each CPU.
    Rings(Arc<[(u32, Arc<Page>)]>),
    /// The header whose head the timers' signal handler moves. Under a tracer it never moves, and
    /// no notes are needed: the thread is stopped while its slot is read.
    Timers,
}

/// One thread's sampling. It is dropped as the thread ends, or once sampling has.
pub(crate) struct Sampler {
    current: &'static AtomicU64,
    /// A ring's header, and the page whose lock shows a switch, with what each showed at the last look.
    ring: (PageView, u64),
    switches: (PageView, u32),
    /// The sum of all the heads at the last note.
    noted: u64,
    slot: Slot<'static>,
    heads: Heads,
    switches_page: Option<Page>,
    board: &'static BoardWriter,
}

pub(super) fn number_of(path: Option<&Path>) -> u32 {
    path.map_or(NO_REGION, |path| path.number)
}

impl Sampler {
    /// For the calling thread.
    pub(super) fn new(board: &'static BoardWriter, heads: Heads) -> Option<Sampler> {
        let switches_page: Option<Page> = matches!(heads, Heads::Rings(_))
            .then(|| {
                let this_thread = Target::ThisThread { cpu: None };
                // The mapping keeps the event open.
                Descriptor::open(&crate::plan::dummy(), this_thread, None)?.map(false)
            })
            .and_then(Result::ok);
        let slot: Slot = board.slot_of(threads::thread_id(), OWN_WORK)?;
        let mut sampler = Sampler {
            current: slot.current(),
            ring: (PageView::blank(), 0),
            switches: (PageView::blank(), 0),
            noted: u64::MAX,
            slot,
            heads,
            switches_page,
            board,
        };
        sampler.set_aside();
        Some(sampler)
    }

    /// Samples from here on belong to `path`, or with none to no region.
    #[inline(always)]
    pub(crate) fn move_to(&mut self, path: Option<&'static Path>) {
        self.move_to_number(number_of(path).into());
    }

    #[inline(always)]
    fn move_to_number(&mut self, number: u64) {
        let ((ring, head), (switches, lock)) = (self.ring, self.switches);
        if ring.head() != head || switches.lock() != lock {
            self.note_samples();
        }
        self.current.store(number, Ordering::Release);
    }

    /// Gives any new samples to the path that is current, and looks where the next will show.
    #[cold]
    #[inline(never)]
    fn note_samples(&mut self) {
        // SAFETY: this sampler keeps the pages mapped, and a forked child abandons it.
        let view = |page: &Page| unsafe { page.view() };
        let all_heads: u64 = match &self.heads {
            Heads::Timers => {
                self.ring = (timer::HEADER.view(), timer::HEADER.view().head());
                self.ring.1
            }
            Heads::Rings(rings) => {
                // With no page, a lock that never matches brings every edge here.
                self.switches = (self.switches_page.as_ref().map(view))
                    .map_or((PageView::blank(), 1), |page| (page, page.lock()));
                let cpu: Option<u32> = kernel::current_cpu();
                rings.iter().fold(0, |sum, (its_cpu, page)| {
                    let head: u64 = view(page).head();
                    if Some(*its_cpu) == cpu {
                        self.ring = (view(page), head);
                    }
                    head.wrapping_add(sum)
                })
            }
        };
        if std::mem::replace(&mut self.noted, all_heads) != all_heads {
            self.slot.write_note();
        }
    }

    /// Samples from here to the next [`Sampler::move_to`] are of the library's own work.
    pub(crate) fn set_aside(&mut self) {
        self.note_samples();
        self.move_to_number(OWN_WORK.into());
    }

    /// Runs some of the library's own work, whose samples are left out.
    pub(crate) fn apart_from_regions<T>(
        sampler: Option<&mut Sampler>,
        work: impl FnOnce() -> T,
    ) -> T {
        let held = sampler.map(|sampler| {
            let number: u64 = sampler.current.load(Ordering::Relaxed);
            sampler.move_to_number(OWN_WORK.into());
            (sampler, number)
        });
        let result: T = work();
        if let Some((sampler, number)) = held {
            sampler.move_to_number(number);
        }
        result
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.set_aside();
        self.board.vacate(threads::thread_id());
    }
}
