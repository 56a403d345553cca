//! The plan under the simulator, where no counter is opened.

use perfscope_events::event::{Class, Encoding, Event, generic_code};
use perfscope_events::reason::{Cause, Reason};

use super::fit::Fitter;
use super::planned::{Part, Plan, Source};
use super::wanted::Wanted;
use crate::sys::callgrind::{COLUMNS, StatusLayout};

/// Each event as the sum of some of Callgrind's columns.
const EVENTS: [(&str, &[&str]); 17] = [
    ("instructions", &["Ir"]),
    ("branches", &["Bc", "Bi"]),
    ("branch-misses", &["Bcm", "Bim"]),
    ("branch-loads", &["Bc", "Bi"]),
    ("branch-load-misses", &["Bcm", "Bim"]),
    ("L1-icache-loads", &["Ir"]),
    ("L1-icache-load-misses", &["I1mr"]),
    ("L1-dcache-loads", &["Dr"]),
    ("L1-dcache-load-misses", &["D1mr"]),
    ("L1-dcache-stores", &["Dw"]),
    ("L1-dcache-store-misses", &["D1mw"]),
    ("LLC-loads", &["D1mr"]),
    ("LLC-load-misses", &["DLmr"]),
    ("LLC-stores", &["D1mw"]),
    ("LLC-store-misses", &["DLmw"]),
    ("cache-references", &["I1mr", "D1mr", "D1mw"]),
    ("cache-misses", &["ILmr", "DLmr", "DLmw"]),
];

/// The columns that do not depend on what the caches and the predictor have seen before.
const REPEATABLE: [&str; 5] = ["Ir", "Bc", "Bi", "Dr", "Dw"];

/// Why no counter is opened, and why most events have no value.
pub(super) fn not_simulated() -> Reason {
    Reason::unsupported(
        "the simulator counts only instructions, branches and cache events, in user space; \
         its times, faults and switches are not the program's",
    )
    .with_remedy("run without --simulate")
}

pub fn failed_check() -> Reason {
    let explanation = "the simulator failed its self-check: \
        Valgrind's log could not be read, or did not show a loop of known length";
    Reason::new(Cause::Untrustworthy, explanation).with_remedy(
        "use Debian's or conda-forge's Valgrind, and let the program read TMPDIR and /proc",
    )
}

/// The names of Callgrind's columns that add up to `event`.
fn columns_of(event: &Event) -> Option<&'static [&'static str]> {
    let encoding: &Encoding = event.encodings.first().filter(|it| !it.exclude_user)?;
    // On a hybrid the upper half names the PMU.
    let code: (u32, u64) = (encoding.kind, encoding.config & 0xffff_ffff);
    let found = EVENTS
        .iter()
        .find(|(name, _)| generic_code(name) == Some(code));
    found.map(|&(_, columns)| columns)
}

/// Whether the simulator has to model the caches for `event`, which makes it twice as slow.
pub fn needs_caches(event: &Event) -> bool {
    let is_of_a_cache = |name: &&str| *name != "Ir" && !name.starts_with('B');
    columns_of(event).is_some_and(|names| names.iter().any(is_of_a_cache))
}

impl Fitter<'_> {
    pub(super) fn finish_simulated(mut self, wanted: &Wanted) -> Plan {
        self.plan.simulator_slots = Some(self.plan.slot_count);
        self.plan.slot_count += COLUMNS.len();
        let layout: Option<&'static StatusLayout> = self.probe.check_simulator();
        for (index, wanted) in wanted.events.iter().enumerate() {
            if let Ok(event) = &wanted.event
                && let Err(reason) = self.add_simulated(index, event, layout)
            {
                self.refuse(index, reason);
            }
        }
        self.plan
    }

    /// `layout` is `None` if the simulator failed its check.
    fn add_simulated(
        &mut self,
        index: usize,
        event: &Event,
        layout: Option<&StatusLayout>,
    ) -> Result<(), Reason> {
        if let [encoding] = &event.encodings[..]
            && encoding.class == Class::Allocation
        {
            return self.add_allocation(index, encoding);
        }
        let names: &[&str] = columns_of(event).ok_or_else(not_simulated)?;
        let planned = &mut self.plan.events[index];
        (planned.info.simulated, planned.info.user_only) = (true, true);
        planned.is_repeatable = names.iter().all(|name| REPEATABLE.contains(name));

        let layout: &StatusLayout = layout.ok_or_else(failed_check)?;
        let columns = (0..COLUMNS.len()).filter(|&at| names.contains(&COLUMNS[at]));
        if !columns.clone().all(|at| layout.has(at)) {
            return Err(Reason::unsupported("the caches were not simulated")
                .with_remedy("name this event to `perfscope run --simulate`, with -e"));
        }
        let first: usize = self.plan.simulator_slots.unwrap_or_default();
        for slot in columns.map(|at| first + at) {
            let source = Source::Simulator;
            self.add_part(index, Part { slot, source });
        }
        Ok(())
    }
}
