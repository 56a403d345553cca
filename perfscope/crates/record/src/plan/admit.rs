//! Finds the form in which the kernel accepts one event, on each PMU that has it.

use perfscope_events::event::{Class, Encoding, Event, wait};
use perfscope_events::reason::{Cause, Reason};
use perfscope_profile::profile::CountSource;

use super::fit::{Fitter, Member, attributes};
use super::forms::first_accepted_form;
use super::planned::{Part, Uncore};
use super::refusal;
use super::software::{self, Driver};
use super::totals::needs_no_kernel;
use crate::sys::perf::Attributes;

impl Fitter<'_> {
    /// The members that count `event`. There are none if it is counted some other way.
    pub(super) fn admit<'e>(
        &mut self,
        index: usize,
        event: &'e Event,
        earlier: &[Member],
    ) -> Result<Vec<Member<'e>>, Reason> {
        // A core PMU whose CPUs are all offline stays in sysfs, but x86 opens nothing on it.
        let is_online = |encoding: &&Encoding| encoding.cpus.as_ref() != Some(&Vec::new());
        if !event.encodings.iter().any(|encoding| is_online(&encoding)) {
            return Err(refusal::offline());
        }
        let mut members: Vec<Member> = Vec::new();
        let mut absence: Option<Reason> = None;
        let mut is_believed: bool = false;
        for encoding in event.encodings.iter().filter(is_online) {
            if needs_no_kernel(encoding) {
                self.add_total(index, encoding)?;
                continue;
            }
            if (encoding.class, encoding.config) == (Class::Scheduler, wait::EXECUTOR_QUEUE_CONFIG)
            {
                self.add_queue_time(index)?;
                continue;
            }
            if encoding.class == Class::Scheduler {
                let field = software::usage_field(encoding).filter(|&it| self.probe.has_usage(it));
                let field = field.ok_or_else(refusal::no_scheduler_figures)?;
                let part: Part = software::add(&mut self.plan, None, Some(field), Driver::Switches);
                self.add_part(index, part);
                continue;
            }
            if encoding.class == Class::Uncore {
                self.plan.uncore.push(Uncore::new(index, encoding));
                self.refuse(index, refusal::system_only());
                if let Some(planned) = self.plan.events.get_mut(index) {
                    planned.info.source = Some(CountSource::PerfEvent);
                }
                continue;
            }
            match self.negotiate(encoding, earlier) {
                Ok(attributes) => {
                    is_believed |= encoding.class != Class::Core
                        || self.try_counting(encoding, &attributes)?;
                    members.push(Member {
                        event: index,
                        encoding,
                        attributes,
                    });
                }
                Err(_)
                    if software::usage_field(encoding)
                        .is_some_and(|it| self.probe.has_usage(it)) =>
                {
                    self.add_software(index, encoding, None);
                }
                // x86's `set_ext_hw_attr` gives either of the first two for an event that a core lacks.
                Err(reason)
                    if self.core_kind(encoding).is_some()
                        && matches!(
                            *reason.cause(),
                            Cause::Errno(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP)
                        ) =>
                {
                    absence.get_or_insert(reason);
                }
                Err(reason) => return Err(reason),
            }
        }
        match absence {
            Some(reason) if members.is_empty() => return Err(reason),
            Some(_) => self.on_some_cores.push(index),
            None => {}
        }
        let is_clock = |member: &Member| software::driver(member.encoding) == Some(Driver::Clock);
        if let Some(planned) = self.plan.events.get_mut(index) {
            // A clock runs on in the kernel whatever is excluded.
            let mut in_user_space =
                (members.iter()).filter(|it| it.attributes.exclude_kernel && !is_clock(it));
            planned.info.user_only = in_user_space.clone().next().is_some();
            planned.is_denied_kernel = in_user_space.any(|it| !it.encoding.exclude_kernel);
            planned.may_be_silent = !members.is_empty() && !is_believed;
            planned.is_repeatable &= !self.on_some_cores.contains(&index);
        }
        self.warn_if_on_some_cores(index, &members);
        self.warn_if_modifiers_are_ignored(event);
        Ok(members)
    }

    /// Attributes that the kernel accepts: with the kernel's share if it may be had.
    fn negotiate(&mut self, encoding: &Encoding, earlier: &[Member]) -> Result<Attributes, Reason> {
        if let Some(refusal) = &self.plan.refusal {
            return Err(refusal.clone());
        }
        let only_in_kernel: bool = software::driver(encoding) == Some(Driver::Switches);
        if only_in_kernel && encoding.exclude_kernel {
            return Err(refusal::only_in_kernel());
        }
        // The topdown events open only behind `slots`.
        let slots = earlier.iter().find(|member| {
            encoding.class == Class::Topdown
                && member.encoding.is_slots()
                && member.encoding.pmu == encoding.pmu
        });
        let opens = |attributes: &Attributes| {
            let leader = slots
                .filter(|_| !encoding.is_slots())
                .map(|slots| &slots.attributes);
            let rivals = (self.breakpoints.iter()).filter(|_| encoding.class == Class::Breakpoint);
            let others = leader.into_iter().chain(rivals);
            let group: Vec<Attributes> = others.chain([attributes]).cloned().collect();
            self.probe.opens(&group)
        };
        // A tracepoint fires in the kernel too, and would read 0 without it.
        let may_leave_out_kernel: bool = !encoding.levels_given
            && !only_in_kernel
            && !matches!(encoding.class, Class::Tracepoint | Class::Other);
        let attributes: Attributes = first_accepted_form(
            attributes(encoding),
            may_leave_out_kernel,
            self.machine,
            opens,
        )
        .map_err(|error| refusal::of_event(&error, encoding.class, self.machine))?;

        if matches!(encoding.class, Class::Core | Class::Topdown)
            && !*(self.pmu_is_trustworthy).get_or_insert_with(|| self.probe.counts_a_known_loop())
        {
            return Err(refusal::untrustworthy_pmu());
        }
        if encoding.class == Class::Breakpoint {
            self.breakpoints.push(Attributes {
                pinned: false,
                exclusive: false,
                ..attributes.clone()
            });
        }
        Ok(attributes)
    }

    /// A name that does not say so may still be of an event that only some cores have.
    fn warn_if_on_some_cores(&mut self, event: usize, members: &[Member]) {
        let pmus: Vec<&str> = (members.iter())
            .filter(|member| self.core_kind(member.encoding).is_some())
            .filter_map(|member| member.encoding.pmu.as_deref())
            .collect();
        let online_kinds = self.plan.core_kinds.iter().filter(|cpus| !cpus.is_empty());
        if let Some(key) = self.plan.events.get(event).map(|event| &event.info.key)
            && (1..online_kinds.count()).contains(&pmus.len())
            && (!key.contains('/') || self.on_some_cores.contains(&event))
        {
            let pmus: String = pmus.join(" and ");
            let warning =
                format!("{key} exists only on {pmus}, so it leaves out work on other cores");
            self.plan.warnings.push(warning);
        }
    }

    /// A clock ignores privilege modifiers, so one that has its own is refused. One that only
    /// inherits its group's is kept, since its name promises no such filter.
    fn warn_if_modifiers_are_ignored(&mut self, event: &Event) {
        let is_misled = |encoding: &Encoding| {
            software::driver(encoding) == Some(Driver::Clock)
                && (encoding.exclude_user || encoding.exclude_kernel)
        };
        let warning = || {
            format!(
                "{} counts user and kernel time alike: the kernel ignores its group's modifiers",
                event.name
            )
        };
        if event.encodings.iter().any(is_misled) && !self.plan.warnings.contains(&warning()) {
            self.plan.warnings.push(warning());
        }
    }

    /// A ratio needs both counts from the same cores: misses on one kind of core, divided by loads
    /// on all kinds, would mean nothing.
    pub(super) fn withhold_lopsided_metrics(&mut self) {
        for metric in 0..self.plan.metrics.shown().len() {
            let index_of =
                |key: &String| self.plan.events.iter().position(|it| it.info.key == *key);
            let events = self.plan.metrics.keys(metric).iter().filter_map(index_of);
            let (partial, whole): (Vec<usize>, Vec<usize>) =
                events.partition(|event| self.on_some_cores.contains(event));
            if let Some(event) = partial
                .first()
                .and_then(|&event| self.plan.events.get(event))
                && !whole.is_empty()
            {
                let explanation = format!(
                    "only some cores count {}, and its other events cover them all",
                    event.info.key
                );
                self.plan
                    .metrics
                    .withhold(metric, Reason::new(Cause::Incomplete, explanation));
            }
        }
    }
}
