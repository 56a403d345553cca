//! The software group: CPU time, page faults, context switches and migrations.
//!
//! Its leader's mapped page tells when any of them can have changed. The page's `lock` grows
//! whenever the thread is scheduled back in, and the head of its ring at each page fault. While
//! both stand still so do faults, switches and migrations, and CPU time advances with the clock.

use super::readings::{GroupReadings, Total};
use super::{Interval, ThreadChange};
use crate::counters::amounts::Amounts;
use crate::counters::availability::ReadFailure;
use crate::counters::group::{OpenGroup, word};
use crate::counters::thread::ThreadCounters;
use crate::plan::slot;
use crate::sys::page::{EMPTY_SAMPLE_BYTES, PageView};

/// A mapped page, and what it showed just before the last reading.
#[derive(Debug)]
#[repr(C)]
struct WatchedPage {
    page: PageView,
    head: u64,
    lock: u32,
}

impl WatchedPage {
    fn start(page: PageView) -> WatchedPage {
        WatchedPage {
            page,
            lock: page.lock(),
            head: page.head(),
        }
    }

    /// Sends every edge to the kernel.
    fn always_moved() -> WatchedPage {
        WatchedPage {
            page: PageView::blank(),
            lock: 1,
            head: 1,
        }
    }
}

#[derive(Debug)]
#[repr(C)]
pub(in crate::counters) struct SoftwareSource {
    watch: WatchedPage,
    /// Of the group that follows the thread, and of each CPU's own.
    readings: GroupReadings,
    /// The lock of each CPU's page, if that is mapped. It moves as the thread is scheduled there.
    cpu_locks: Vec<Total<u32>>,
    /// Whether no fault came between the look at the ring's head and the last `read()`. If one
    /// did, the head cannot tell which faults that reading has counted already.
    head_matches_reading: bool,
    /// Whether the events were rescheduled while the CPUs were read. One that was read early may
    /// then have counted more, which the next reading of the origin alone would not show.
    cpus_are_torn: bool,
}

impl SoftwareSource {
    pub(in crate::counters) fn new(counters: &ThreadCounters) -> SoftwareSource {
        SoftwareSource {
            watch: WatchedPage::always_moved(),
            readings: GroupReadings::new(counters),
            cpu_locks: vec![Total::default(); counters.per_cpu.len()],
            head_matches_reading: false,
            cpus_are_torn: false,
        }
    }

    /// Whether the thread may have faulted or been switched out since the last reading.
    #[inline(always)]
    pub(in crate::counters) fn may_have_changed(&self) -> bool {
        let WatchedPage { page, head, lock } = self.watch;
        u64::from(page.lock() ^ lock) | (page.head() ^ head) != 0
    }

    /// Half of [`SoftwareSource::may_have_changed`], for a caller that can see switches itself.
    #[inline(always)]
    pub(in crate::counters) fn may_have_faulted(&self) -> bool {
        self.watch.page.head() != self.watch.head
    }

    /// Makes the next edge ask the kernel.
    pub(in crate::counters) fn require_reading(&mut self) {
        self.watch = WatchedPage::always_moved();
    }

    /// For a thread with no software group, whose other sources decide when to ask the kernel.
    pub(in crate::counters) fn stand_aside(&mut self) {
        self.watch = WatchedPage::start(PageView::blank());
    }

    /// Reads `group`, which follows the thread, and each CPU's own if need be. Where the ring shows
    /// all that has happened, it only sets the interval's `change`.
    pub(in crate::counters) fn read(
        &mut self,
        group: &OpenGroup,
        interval: &mut Interval,
    ) -> Result<(), ReadFailure> {
        // SAFETY: the meter holds the group that owns the page, never leaves its thread, and is
        // abandoned in a forked child.
        let page: Option<PageView> = group.pages.first().map(|page| unsafe { page.view() });
        let watched = page.filter(|_| !interval.needs_exact_clocks && interval.remote.is_none());
        let watch: WatchedPage = watched.map_or_else(WatchedPage::always_moved, WatchedPage::start);
        let earlier: WatchedPage = std::mem::replace(&mut self.watch, watch);
        if watched == Some(earlier.page)
            && self.head_matches_reading
            && self.watch.lock == earlier.lock
        {
            let faults: u64 = self.watch.head.wrapping_sub(earlier.head) / EMPTY_SAMPLE_BYTES;
            if faults == 0 || interval.plan.software.leader_counts_all_faults {
                interval.change = ThreadChange::OnlyFaults(faults);
                return Ok(());
            }
        }

        let mut succeeded: bool = self.readings.read(group, interval.remote);
        if !interval.counters.per_cpu.is_empty() {
            let lock: Option<u32> = page.map(PageView::lock);
            succeeded &= self.read_each_cpu(interval);
            self.cpus_are_torn = page.map(PageView::lock) != lock;
        }
        self.head_matches_reading = !self.may_have_faulted();
        if !succeeded {
            return Err(interval.counters.why_unreadable());
        }
        (!self.has_stopped(group, interval))
            .then_some(())
            .ok_or(ReadFailure::Disabled)
    }

    /// Reads the origin, and the other CPUs too unless they cannot have counted anything.
    fn read_each_cpu(&mut self, interval: &mut Interval) -> bool {
        let stayed: bool = (interval.origin_set())
            .and_then(|set| set.software.as_ref())
            .filter(|_| !self.cpus_are_torn)
            .is_some_and(|group| {
                self.readings.read(group, interval.remote) && self.time_stopped(group) == 0
            });
        interval.reads_every_cpu = !stayed;
        let sets = interval.counters.per_cpu.iter();
        let mut groups = sets.filter_map(|set| set.software.as_ref());
        stayed || groups.all(|group| self.readings.read(group, interval.remote))
    }

    /// Notes how often the thread has been scheduled on each CPU that has a page.
    pub(in crate::counters) fn read_arrivals(&mut self, interval: &Interval) {
        for (set, lock) in interval.counters.per_cpu.iter().zip(&mut self.cpu_locks) {
            let page = set.software.as_ref().and_then(|group| group.pages.first());
            if let Some(page) = page.filter(|_| interval.remote.is_none()) {
                // SAFETY: the view ends here, on the thread that the event counts.
                lock.read = unsafe { page.view() }.lock();
            }
        }
    }

    /// For each of [`ThreadCounters::per_cpu`], how often the thread was scheduled there.
    pub(in crate::counters) fn arrivals(&self) -> impl Iterator<Item = u64> {
        // The kernel moves the lock before and after it writes the page.
        let arrivals = |lock: &Total<u32>| u64::from(lock.read.wrapping_sub(lock.charged) / 2);
        self.cpu_locks.iter().map(arrivals)
    }

    /// Whether the kernel has seen much less CPU time than earlier intervals were charged from the
    /// CPU's clock. `prctl(PR_TASK_PERF_EVENTS_DISABLE)` stops the events, and moves no page.
    fn has_stopped(&self, group: &OpenGroup, interval: &Interval) -> bool {
        const SLACK_NS: u64 = 1_000_000;
        let earlier_ns: u64 = interval.clock.to_ns(interval.earlier_ticks);
        interval.remote.is_none()
            && interval.earlier_are_certain
            && self.time_running(group) + SLACK_NS < earlier_ns / 10 * 9
    }

    /// The group's running time since it was last charged.
    pub(in crate::counters) fn time_running(&self, group: &OpenGroup) -> u64 {
        self.readings.pending(group, word::RUNNING)
    }

    /// A group that is bound to a CPU stays enabled elsewhere but runs only there, so this is the
    /// thread's CPU time on the other CPUs.
    pub(in crate::counters) fn time_stopped(&self, group: &OpenGroup) -> u64 {
        self.readings.time_stopped(group)
    }

    /// `None` if they are not counted.
    pub(in crate::counters) fn migrations(&self, interval: &Interval) -> Option<u64> {
        let software = &interval.plan.software;
        let slot: usize = software.migrations?;
        let index: usize = (software.members.iter()).position(|member| member.slot == slot)?;
        let group: &OpenGroup = interval.counters.anywhere.software.as_ref()?;
        Some(self.readings.pending(group, word::VALUES + index))
    }

    /// Charges faults that only the ring has shown.
    pub(in crate::counters) fn charge_faults(
        &mut self,
        faults: u64,
        interval: &Interval,
        amounts: &mut Amounts,
    ) {
        if let Some(leader) = interval.plan.software.members.first() {
            amounts.add_to(leader.slot, faults);
        }
        let sets = [Some(&interval.counters.anywhere), interval.origin_set()];
        for group in sets.into_iter().filter_map(|set| set?.software.as_ref()) {
            (self.readings).note_charged(group.offset + word::VALUES, faults);
        }
    }

    /// Charges one group's reading, and returns the CPU time in it.
    pub(in crate::counters) fn charge(
        &self,
        group: &OpenGroup,
        counts_on_origin: bool,
        interval: &Interval,
        amounts: &mut Amounts,
    ) -> u64 {
        for (index, member) in interval.plan.software.members.iter().enumerate() {
            let mut amount: u64 = self.readings.pending(group, word::VALUES + index);
            if member.is_clock {
                amount = interval.own_share(amount, counts_on_origin);
            }
            amounts.add_to(member.slot, amount);
        }
        let cpu_ns: u64 = interval.own_share(self.time_running(group), counts_on_origin);
        amounts.add_to(slot::CPU_TIME, cpu_ns);
        cpu_ns
    }

    pub(in crate::counters) fn save(&self, counters: &ThreadCounters) {
        for group in counters.sets().filter_map(|set| set.software.as_ref()) {
            self.readings.save_to(group, &counters.checkpoint);
        }
    }

    /// Takes every reading as charged. The hardware groups are scaled by them until then.
    pub(in crate::counters) fn clear_pending(&mut self, counters: &ThreadCounters) {
        for group in counters.sets().filter_map(|set| set.software.as_ref()) {
            self.readings.clear_pending(group);
        }
        for lock in &mut self.cpu_locks {
            lock.charged = lock.read;
        }
    }
}
