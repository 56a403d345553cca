//! Opens everything that the plan asks of one thread, or as much of it as there is room for.

use std::io;
use std::sync::Arc;

use super::availability::{Availability, ReadFailure};
use super::checkpoint::Checkpoint;
use super::group::OpenGroup;
use crate::plan::{self, Plan, UsageEvent, UsageField};
use crate::sys::clock::Clock;
use crate::sys::descriptors;
use crate::sys::schedstat::Schedstat;
use crate::sys::threads;
use crate::sys::usage::{self, Usage};

/// The groups that count on one CPU, or on all.
#[derive(Debug, Default)]
pub(super) struct CounterSet {
    pub(super) cpu: Option<u32>,
    pub(super) software: Option<OpenGroup>,
    /// Each with its index in [`Plan::groups`].
    pub(super) groups: Vec<(usize, OpenGroup)>,
}

/// One thread's descriptors. They are shared so that a reset or a snapshot can read them from another thread.
#[derive(Debug)]
pub struct ThreadCounters {
    pub(crate) thread_id: u32,
    /// Has the software group with the page that is watched, and the planned groups unless those are opened for each CPU.
    pub(super) anywhere: CounterSet,
    /// In per-CPU mode, all the counters again for each CPU. On a hybrid otherwise, perhaps only a
    /// clock for each, to tell how long the thread spent on each kind of core.
    pub(super) per_cpu: Vec<CounterSet>,
    /// The length of all the groups' readings together.
    pub(super) word_count: usize,
    /// Whether a reading after a switch looks at the thread's resource usage too.
    pub(super) needs_usage: bool,
    /// Whether [`Plan::unseen_faults`] apply, so that every reading looks at it.
    pub(super) has_unseen_faults: bool,
    pub(super) schedstat: Option<Schedstat>,
    pub(crate) checkpoint: Checkpoint,
    pub availability: Arc<Availability>,
    /// Why this thread has less than was planned.
    pub shortfall: Option<io::Error>,
}

/// Every reading of one thread, taken by another at a reset or a snapshot.
#[derive(Clone, Debug)]
pub(crate) struct RemoteReading {
    /// In continuous ticks.
    pub(super) began: u64,
    pub(super) ended: u64,
    /// Of all its groups, each at its offset.
    pub(super) words: Vec<u64>,
    pub(super) usage: Option<Usage>,
    pub(super) cpu_ns: Option<u64>,
    pub(super) run_queue_ns: Option<u64>,
    /// Whether the thread may have been in the middle of a wait. False for a reading that is
    /// rebuilt from the thread's own checkpoint.
    pub(super) may_be_waiting: bool,
}

impl CounterSet {
    /// Whether this set's copy of the plan's `group`th group counts while the thread is on `cpu`.
    pub(super) fn counts_on(&self, plan: &Plan, group: usize, cpu: Option<u32>) -> bool {
        let core_kind: Option<usize> = plan.groups.get(group).and_then(|group| group.core_kind);
        match (self.cpu, core_kind) {
            (Some(_), _) => self.cpu == cpu,
            (None, None) => true,
            (None, Some(kind)) => {
                (cpu.and_then(|cpu| plan.core_kind_of(cpu))).is_none_or(|here| here == kind)
            }
        }
    }
}

impl ThreadCounters {
    /// `cpus` are the machine's CPUs, online or not: a thread's event opens on either.
    pub fn open(plan: &Plan, cpus: &[u32], per_cpu: bool) -> ThreadCounters {
        let mut counters = ThreadCounters {
            thread_id: threads::thread_id(),
            anywhere: CounterSet::default(),
            per_cpu: Vec::new(),
            word_count: 0,
            needs_usage: false,
            has_unseen_faults: false,
            schedstat: None,
            checkpoint: Checkpoint::new(0),
            availability: Arc::default(),
            shortfall: None,
        };
        let mut availability = Availability::default();
        if plan.refusal.is_none() {
            let outcome = counters.open_all(plan, cpus, per_cpu, &mut availability);
            counters.shortfall = outcome.err().or(counters.shortfall);
        }
        if (plan.usage_events.iter()).any(|event| event.field.needs_schedstat()) {
            match Schedstat::of_this_thread() {
                Ok(schedstat) => counters.schedstat = Some(schedstat),
                Err(error) => _ = counters.shortfall.get_or_insert(error),
            }
            availability.has_schedstat = counters.schedstat.is_some();
        }
        counters.has_unseen_faults = availability.has_software && !plan.unseen_faults.is_empty();
        counters.needs_usage =
            per_cpu || counters.has_unseen_faults || counters.usage_events(plan).count() > 0;
        counters.checkpoint = Checkpoint::new(counters.word_count);
        counters.availability = Arc::new(availability);
        counters
    }

    fn open_all(
        &mut self,
        plan: &Plan,
        cpus: &[u32],
        per_cpu: bool,
        availability: &mut Availability,
    ) -> io::Result<()> {
        let mut software = self.start(&plan.software.members, false, None)?;
        let leader = plan.software.members.first();
        software.map_leader(leader.is_some_and(|leader| leader.attributes.sample_each));
        self.anywhere.software = Some(software);
        availability.has_software = true;

        if per_cpu {
            match self.open_per_cpu(plan, cpus) {
                Ok(sets) => {
                    self.per_cpu = sets;
                    availability.has_groups = true;
                    availability.own_counters_on = Some(cpus.to_vec());
                    return Ok(());
                }
                Err(error) => self.shortfall = Some(error),
            }
        }
        self.anywhere.groups = self.open_groups(plan, None)?;
        if plan.needs_residency_clocks {
            let clock = [plan::PlannedCounter::uncounted()];
            self.per_cpu = self.open_on_each(cpus, &clock, false, |_, _| Ok(Vec::new()))?;
        }
        // Without the clocks, time on another kind of core would be taken for multiplexing.
        availability.has_groups = true;
        Ok(())
    }

    fn open_per_cpu(&mut self, plan: &Plan, cpus: &[u32]) -> io::Result<Vec<CounterSet>> {
        let descriptors_on = |&cpu: &u32| {
            let groups = plan
                .groups
                .iter()
                .filter(|group| group.counts_on(plan.core_kind_of(cpu)));
            plan.software.members.len() + groups.map(|group| group.members.len()).sum::<usize>()
        };
        // Opening hundreds of descriptors only to close them again would be slow.
        if cpus.iter().map(descriptors_on).sum::<usize>() as u64 > descriptors::remaining() {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        // Switches that come from the resource usage do not say where they were. A CPU's page does.
        let counts_arrivals: bool = (plan.usage_events.iter())
            .any(|event| event.is_only_source && event.field == UsageField::ContextSwitches);
        self.open_on_each(
            cpus,
            &plan.software.members,
            counts_arrivals,
            |counters, cpu| counters.open_groups(plan, Some(cpu)),
        )
    }

    fn open_on_each(
        &mut self,
        cpus: &[u32],
        software: &[plan::PlannedCounter],
        counts_arrivals: bool,
        groups: impl Fn(&mut Self, u32) -> io::Result<Vec<(usize, OpenGroup)>>,
    ) -> io::Result<Vec<CounterSet>> {
        if cpus.is_empty() {
            return Err(io::Error::other("sysfs lists no CPUs"));
        }
        let open = |&cpu: &u32| {
            let mut software: OpenGroup = self.start(software, false, Some(cpu))?;
            if counts_arrivals {
                software.map_leader(false);
            }
            Ok(CounterSet {
                cpu: Some(cpu),
                software: Some(software),
                groups: groups(self, cpu)?,
            })
        };
        cpus.iter().map(open).collect()
    }

    fn open_groups(
        &mut self,
        plan: &Plan,
        cpu: Option<u32>,
    ) -> io::Result<Vec<(usize, OpenGroup)>> {
        (plan.groups.iter().enumerate())
            .filter(|(_, group)| cpu.is_none_or(|cpu| group.counts_on(plan.core_kind_of(cpu))))
            .map(|(index, group)| Ok((index, self.start(&group.members, group.by_register, cpu)?)))
            .collect()
    }

    fn start(
        &mut self,
        members: &[plan::PlannedCounter],
        by_register: bool,
        cpu: Option<u32>,
    ) -> io::Result<OpenGroup> {
        let group = OpenGroup::start(members, by_register, cpu, self.word_count)?;
        self.word_count = group.words().end;
        Ok(group)
    }

    /// Whether each CPU has a full set of counters.
    pub(super) fn is_per_cpu(&self) -> bool {
        self.availability.own_counters_on.is_some()
    }

    /// The set that follows the thread, and then each CPU's.
    pub(super) fn sets(&self) -> impl Iterator<Item = &CounterSet> {
        std::iter::once(&self.anywhere).chain(&self.per_cpu)
    }

    fn all_groups(&self) -> impl Iterator<Item = &OpenGroup> {
        self.sets().flat_map(|set| {
            set.software
                .iter()
                .chain(set.groups.iter().map(|(_, group)| group))
        })
    }

    /// Whether any of the planned groups is open.
    pub(super) fn has_groups(&self) -> bool {
        self.sets().any(|set| !set.groups.is_empty())
    }

    /// Whether a mapped page shows when the software events may have changed.
    pub(super) fn has_software_page(&self) -> bool {
        (self.anywhere.software.as_ref()).is_some_and(|group| !group.pages.is_empty())
    }

    /// The events that this thread takes from its resource usage.
    pub(super) fn usage_events<'a>(&self, plan: &'a Plan) -> impl Iterator<Item = &'a UsageEvent> {
        let has_software: bool = self.anywhere.software.is_some();
        (plan.usage_events.iter()).filter(move |event| event.is_only_source || !has_software)
    }

    /// Why a software group gave no reading.
    #[cold]
    pub(super) fn why_unreadable(&self) -> ReadFailure {
        self.check_open().err().unwrap_or(ReadFailure::ReadRefused)
    }

    fn check_open(&self) -> Result<(), ReadFailure> {
        self.all_groups()
            .all(OpenGroup::is_open)
            .then_some(())
            .ok_or(ReadFailure::Closed)
    }

    /// Finds out, from any thread, whether the program has closed a descriptor. The thread itself
    /// may not notice, since its mapped page lives on, and a member that is closed just stops.
    pub(crate) fn check_descriptors(&self) {
        self.availability.note(self.check_open());
    }

    /// Reads everything, from any thread.
    pub(crate) fn read_remotely(&self, clock: Clock) -> RemoteReading {
        let mut words: Vec<u64> = vec![0; self.word_count];
        let began: u64 = clock.continuous_now();
        let usage: Option<Usage> = self
            .needs_usage
            .then(|| usage::of_thread(self.thread_id))
            .flatten();
        self.all_groups().for_each(|group| group.read(&mut words));
        RemoteReading {
            began,
            words,
            usage,
            cpu_ns: usage::thread_cpu_ns(self.thread_id),
            run_queue_ns: self.schedstat.as_ref().and_then(Schedstat::run_queue_ns),
            may_be_waiting: true,
            ended: clock.continuous_now(),
        }
    }
}
