//! The one row of a program with no marks, which `perfscope run` counts from outside.

use std::time::Duration;

use perfscope_events::machine::Topology;
use perfscope_events::reason::Reason;
use perfscope_profile::error::Error;
use perfscope_profile::profile::{Profile, WHOLE_PROGRAM};

use super::scope::OpenScope;
use crate::counters::{Extent, WideCounters};
use crate::record::Setup;
use crate::record::moment::Moment;
use crate::sys::usage::Usage;

pub struct WholeProgram {
    setup: &'static Setup,
    scope: OpenScope,
    began: Moment,
}

impl WholeProgram {
    /// Counts the programs that the calling thread goes on to start, with all their children.
    pub fn open(setup: &'static Setup) -> WholeProgram {
        let counters = WideCounters::of_children(&setup.plan, &setup.machine, setup.aggregate);
        let mut scope = OpenScope::new(
            Extent::Process,
            WHOLE_PROGRAM.into(),
            counters,
            Vec::new(),
            setup,
        );
        scope.calls = 1;
        WholeProgram {
            setup,
            scope,
            began: Moment::now(setup.clock),
        }
    }

    /// `usage` is the children's, with their CPU time.
    pub fn finish(mut self, elapsed: Duration, usage: (Usage, u64)) -> Result<Profile, Error> {
        let Setup {
            plan,
            aggregate,
            clock,
            ..
        } = self.setup;
        self.scope.counters.final_usage = Some(usage);
        let problems = self.scope.counters.problems.iter();
        let mut profile = Profile {
            aggregate: *aggregate,
            topology: aggregate
                .is_by_cpu()
                .then(Topology::read)
                .unwrap_or_default(),
            events: plan.events.iter().map(|event| event.info.clone()).collect(),
            metrics: plan.metrics.clone(),
            rows: (self.scope).rows_after(elapsed.as_nanos() as u64, self.setup, plan.events.len()),
            unavailable: plan.unavailable.clone(),
            warnings: (plan.warnings.iter().cloned())
                .chain(problems.map(|problem| problem.describe("the program")))
                .collect(),
            period: Some(self.began.period_until_now(*clock)),
            ..Profile::default()
        };
        if self.scope.counters.has_fallen_back() {
            plan.note_usage_fallback(&mut profile.events);
        }
        profile
            .warnings
            .extend(plan.warning_of_doubtful_zeros(&profile.rows));
        for (index, event) in profile.events.iter().enumerate() {
            if profile.rows.iter().all(|row| row.count(index).is_none()) {
                let reason = || {
                    Reason::unsupported("it cannot be counted from outside a program")
                        .with_remedy("mark `main` with #[perfscope::counted]")
                };
                profile
                    .unavailable
                    .entry(event.key.clone())
                    .or_insert_with(reason);
            }
        }
        profile.regroup(*aggregate)
    }
}
