//! The result of `measure`.

use std::fmt;

use perfscope_events::event::position_of_key;
use perfscope_events::metric::{CALLS, Count, Inputs};
use perfscope_events::reason::Reason;
use perfscope_profile::profile::{EventInfo, Tally};

use crate::plan::{Plan, PlannedEvent, refusal};
use crate::sys::allocations::{self, UncountedVec};

const NO_COUNTER: &str = "the event had no counter, or shared one and ran for under 1 ms";

/// What one call of [`measure`](super::measure()) cost.
///
/// Events are named as they were spelled in the settings, or by an alias, with repeats as `name#2`,
/// `name#3`.
///
/// ```
/// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
/// println!("{counts:?}");
/// # Ok::<(), perfscope::Error>(())
/// ```
#[derive(Clone)]
pub struct Counts {
    plan: Option<&'static Plan>,
    /// Parallel to the plan's events.
    tallies: UncountedVec<Option<Tally>>,
    wall_ns: u64,
}

/// One event's count with the details behind it, from [`Counts::reading`].
///
/// ```
/// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
/// if let Some(reading) = counts.reading("task-clock") {
///     assert_eq!(reading.unit, "ns");
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// As [`Counts::get`] gives it: scaled, and without the library's own instructions.
    pub value: Option<u64>,
    /// What the counter itself saw.
    pub raw: u64,
    /// The nanoseconds for which the event was wanted.
    pub enabled: u64,
    /// The nanoseconds for which it had a counter. If less than `enabled`, it was multiplexed.
    pub running: u64,
    /// What a count is multiplied by to give `unit`. It is 1 for all but a few events of PMUs.
    pub scale: f64,
    /// `ns` for clocks, and empty for plain counts.
    pub unit: &'static str,
    /// Whether the kernel's share is left out, by `:u` or for want of permission.
    pub user_only: bool,
    /// Whether this is a 0 from an event that may not work here: a hypervisor may filter it, or an
    /// Arm core lack it, and a trial at start-up did not raise it.
    pub is_doubtful: bool,
}

impl Counts {
    pub(super) fn new(plan: &'static Plan, tallies: Vec<Option<Tally>>, wall_ns: u64) -> Counts {
        Counts {
            plan: Some(plan),
            tallies: UncountedVec(tallies),
            wall_ns,
        }
    }

    #[inline(always)]
    pub(super) fn none() -> Counts {
        Counts {
            plan: None,
            tallies: UncountedVec::default(),
            wall_ns: 0,
        }
    }

    /// The event's count, scaled if it was multiplexed. Clocks are in nanoseconds.
    ///
    /// `None` if it was not counted; [`Counts::unavailable`] says why.
    ///
    /// ```
    /// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
    /// if let Some(faults) = counts.get("page-faults") {
    ///     println!("{faults} faults");
    /// }
    /// ```
    pub fn get(&self, event: &str) -> Option<u64> {
        self.find(event)?.1.value()
    }

    /// The event's count with its raw value and times. `None` if it could not be opened.
    ///
    /// ```
    /// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
    /// let was_scaled = counts.reading("cycles").is_some_and(|it| it.running < it.enabled);
    /// ```
    pub fn reading(&self, event: &str) -> Option<Reading> {
        let (planned, tally) = self.find(event)?;
        let info: &EventInfo = &planned.info;
        Some(Reading {
            value: tally.value(),
            raw: tally.raw,
            enabled: tally.enabled,
            running: tally.running,
            scale: info.scale,
            unit: &info.unit,
            user_only: info.user_only,
            is_doubtful: planned.may_be_silent && tally.raw == 0,
        })
    }

    /// One of the selected metrics, over these counts. The name's case does not matter.
    ///
    /// ```
    /// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
    /// println!("IPC: {:?}", counts.metric("IPC"));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn metric(&self, name: &str) -> Option<f64> {
        let index: usize = self.metric_index(name)?;
        allocations::uncounted(|| {
            Some(
                self.plan?
                    .metrics
                    .evaluate(self)
                    .get(index)?
                    .as_ref()?
                    .value,
            )
        })
    }

    /// The wall time in nanoseconds, unless counting is off or the counts are simulated.
    ///
    /// ```
    /// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
    /// assert!(counts.wall_ns().is_some());
    /// ```
    pub fn wall_ns(&self) -> Option<u64> {
        (!self.plan?.is_simulated()).then_some(self.wall_ns)
    }

    /// The events that were asked for.
    ///
    /// ```
    /// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
    /// assert!(counts.events().any(|event| event == "page-faults"));
    /// ```
    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.plan
            .iter()
            .flat_map(|plan| &plan.events)
            .map(|event| event.info.key.as_str())
    }

    /// Why an event or a metric has no value; `None` if it has one.
    ///
    /// ```
    /// let (_, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
    /// assert_eq!(counts.unavailable("cycles").is_some(), counts.get("cycles").is_none());
    /// ```
    pub fn unavailable(&self, name: &str) -> Option<&str> {
        let Some(plan) = self.plan else {
            return Some("counting is off");
        };
        let of_event = |key: &str| match plan.unavailable.get(key) {
            Some(reason) => reason.as_str(),
            None if (plan.heap_events.iter()).any(|it| Some(it.0) == self.event_index(key)) => {
                refusal::HEAP_OF_REGIONS_ONLY
            }
            None => NO_COUNTER,
        };
        let metric: Option<usize> = self.metric_index(name);
        let key: Option<&str> = self.event_index(name).and_then(|at| self.events().nth(at));
        if let Some(key) = key.filter(|&key| key == name || metric.is_none()) {
            return self.get(key).is_none().then(|| of_event(key));
        }
        let Some(index) = metric else {
            return Some("no such event or metric was asked for");
        };
        let missing = plan
            .metrics
            .keys(index)
            .iter()
            .find(|key| self.get(key).is_none());
        let stated = || {
            plan.metrics
                .shown()
                .get(index)?
                .unavailable
                .as_ref()
                .map(Reason::as_str)
        };
        let reason: Option<&str> = missing.map(|key| of_event(key)).or_else(stated);
        self.metric(name)
            .is_none()
            .then(|| reason.unwrap_or("it divides by zero, or overflows"))
    }

    pub(super) fn tallies(&self) -> &[Option<Tally>] {
        &self.tallies
    }

    fn find(&self, key: &str) -> Option<(&'static PlannedEvent, Tally)> {
        let index: usize = self.event_index(key)?;
        Some((self.plan?.events.get(index)?, (*self.tallies.get(index)?)?))
    }

    fn event_index(&self, name: &str) -> Option<usize> {
        position_of_key(
            self.plan?.events.iter().map(|it| it.info.key.as_str()),
            name,
        )
    }

    fn metric_index(&self, name: &str) -> Option<usize> {
        self.plan?
            .metrics
            .shown()
            .iter()
            .position(|metric| metric.name.eq_ignore_ascii_case(name))
    }
}

#[doc(hidden)]
impl Inputs for Counts {
    fn count(&self, key: &str) -> Option<Count> {
        if key == CALLS && self.event_index(key).is_none() {
            return Some(Count::without_overhead(1.0));
        }
        let (PlannedEvent { info, .. }, tally) = self.find(key)?;
        Some(Count {
            value: tally.value()? as f64 * info.scale,
            uncompensated: tally.uncompensated()? as f64 * info.scale,
            compensated: tally.overhead > 0 || info.has_no_overhead(),
        })
    }

    fn duration_ns(&self) -> Option<f64> {
        Some(self.wall_ns()? as f64)
    }

    fn aggregated(&self) -> u32 {
        1
    }
}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.events().map(|event| (event, self.get(event))))
            .finish()
    }
}
