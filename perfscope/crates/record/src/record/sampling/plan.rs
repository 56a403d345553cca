//! What to sample and how often, or why it cannot be done.

#![cfg_attr(
    not(all(target_os = "linux", target_pointer_width = "64", not(miri))),
    allow(dead_code)
)]

use std::io;

use perfscope_events::event::{Class, Encoding, Event, EventError, generic_code};
use perfscope_events::machine::sysfs::KernelDir;
use perfscope_events::machine::{Machine, parse_number};
use perfscope_events::reason::{Cause, Reason};
use perfscope_events::tables::Resolver;
use perfscope_os::seccomp::{self, RiskyCall};

use crate::config::Config;
use crate::plan::{self, Plan, refusal};
use crate::record::Setup;
use crate::sys::kernel;
use crate::sys::perf::{Attributes, Descriptor, Inherit, Rate, StackSampling, Target};

/// Just off 1 kHz, so that samples do not keep step with the kernel's tick or the program's timers.
const HERTZ: u64 = 999;

/// The kernel's timer goes no faster, whatever it is asked for.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;

/// Those whose registers are known to the unwinder and to the timers' handler.
const IS_KNOWN_CPU: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// The first Linux whose CPU timers raise their signals only on the way back to user space.
const FIRST_SAFE_TIMERS: [u32; 2] = if cfg!(target_arch = "aarch64") {
    [5, 16]
} else {
    [5, 10]
};

/// What start-up decided about `PERFSCOPE_SAMPLE`.
pub struct SamplePlan {
    /// As it was spelled, less its period.
    pub name: String,
    pub(super) method: Result<SampleMethod, Reason>,
}

/// A way to sample that the kernel has accepted.
#[derive(Clone)]
pub(super) struct SampleMethod {
    /// Each CPU that has the event, and its form there. There are none if timers take the samples.
    pub(super) events: Vec<(u32, Attributes)>,
    pub(super) rate: Rate,
    pub(super) has_given_period: bool,
    /// What this kernel offers for reaching a process's new threads.
    pub(super) inherit: Inherit,
    /// Whether call chains come from the unwind tables, and not from frame pointers.
    pub(super) unwinds: bool,
    /// Whether it is all of a thread's CPU time, which a timer can sample too.
    suits_timer: bool,
    pub(super) is_clock: bool,
    pub(super) is_hardware: bool,
    /// Whether nothing keeps samples from coming much faster than [`HERTZ`].
    pub(super) may_burst: bool,
}

/// The setting, before the kernel is asked.
struct SampleRequest {
    name: String,
    period: Option<u64>,
    event: Result<Event, Reason>,
}

impl SamplePlan {
    /// `None` if nothing is to be sampled. An error is a mistake in the setting.
    pub fn new(
        config: &Config,
        machine: &Machine,
        plan: &Plan,
    ) -> Result<Option<SamplePlan>, String> {
        let Some(text) = &config.sample else {
            return Ok(None);
        };
        let SampleRequest {
            name,
            period,
            event,
        } = SampleRequest::parse(text, config, machine)?;
        let unwinds: bool = cfg!(feature = "unwind") && IS_KNOWN_CPU && !config.frame_pointers;
        let method = event.and_then(|it| SampleMethod::find(&it, period, unwinds, machine, plan));
        Ok(Some(SamplePlan { name, method }))
    }

    /// For sampling that is asked for while the program runs.
    pub(super) fn for_window(event: &str, setup: &Setup) -> Result<SamplePlan, String> {
        let config: Config = setup.config.clone().sample(event);
        SamplePlan::new(&config, &setup.machine, &setup.plan)?
            .ok_or_else(|| "give an event to sample, such as task-clock".to_owned())
    }

    /// Whether timers will take the samples, and not perf_event.
    pub fn is_by_timer(&self) -> bool {
        self.method.as_ref().is_ok_and(SampleMethod::is_by_timer)
    }

    /// Why nothing will be sampled, if so.
    pub fn obstacle(&self) -> Option<&Reason> {
        self.method.as_ref().err()
    }

    /// Finds a mistake in the setting, with no call to the kernel.
    pub fn check(config: &Config) -> Result<(), String> {
        config.sample.as_ref().map_or(Ok(()), |text| {
            let machine = Machine::read_with_cpu_id(config.cpu_id.as_deref());
            SampleRequest::parse(text, config, &machine).map(drop)
        })
    }
}

impl SampleRequest {
    fn parse(text: &str, config: &Config, machine: &Machine) -> Result<SampleRequest, String> {
        let resolver = Resolver::new(machine, config.pmu_events.as_deref());
        let mut members = (resolver.list(text).into_iter()).flat_map(|group| group.members);
        let (Some((name, event)), None) = (members.next(), members.next()) else {
            return Err(format!("`{text}`: give one event, such as task-clock"));
        };
        if let Err(EventError::Invalid(mistake)) = event {
            return Err(mistake.message);
        }
        let period: Option<u64> = period_in(text)?;
        for encoding in event.iter().flat_map(|event| &event.encodings) {
            if !matches!(
                encoding.class,
                Class::Software | Class::Core | Class::Tracepoint | Class::Breakpoint
            ) {
                return Err(format!(
                    "`{name}` can be counted, but not sampled; try task-clock or page-faults"
                ));
            }
            if is_clock(encoding) && period.is_some_and(|it| it < SHORTEST_CLOCK_PERIOD) {
                return Err(format!(
                    "`{text}`: a clock's period is in nanoseconds, from {SHORTEST_CLOCK_PERIOD}"
                ));
            }
        }
        Ok(SampleRequest {
            name: without_period(&name),
            period,
            event: event.map_err(Reason::from),
        })
    }
}

/// The value of a `period` term.
fn period_value(term: &str) -> Option<&str> {
    let (key, value) = term.split_once('=')?;
    (key.trim().eq_ignore_ascii_case("period")).then_some(value.trim())
}

fn period_in(text: &str) -> Result<Option<u64>, String> {
    let parse = |value: &str| {
        (parse_number(value).filter(|period| (1..1 << 63).contains(period)))
            .ok_or_else(|| format!("`{text}`: the period must be a whole number above 0"))
    };
    let value: Option<&str> = text.rsplit(['/', ',']).find_map(period_value);
    value.map(parse).transpose()
}

/// `page-faults` for `page-faults/period=9/`, which is the name of the event that is counted.
fn without_period(name: &str) -> String {
    match name.splitn(3, '/').collect::<Vec<&str>>()[..] {
        [event, term, modifiers] if !term.contains(',') && period_value(term).is_some() => {
            let colon: &str = if modifiers.is_empty() { "" } else { ":" };
            [event, colon, modifiers.trim_start_matches(':')].concat()
        }
        [pmu, terms, modifiers] => {
            let others = terms.split(',').filter(|term| period_value(term).is_none());
            [pmu, &Vec::from_iter(others).join(","), modifiers].join("/")
        }
        _ => name.to_owned(),
    }
}

fn is_one_of(names: &[&str], encoding: &Encoding) -> bool {
    (names.iter()).any(|name| generic_code(name) == Some((encoding.kind, encoding.config)))
}

fn is_clock(encoding: &Encoding) -> bool {
    is_one_of(&["task-clock", "cpu-clock"], encoding)
}

/// With the kernel excluded, such an event would open and never be sampled.
fn happens_in_kernel(encoding: &Encoding) -> bool {
    let switches: [&str; 3] = ["context-switches", "cpu-migrations", "cgroup-switches"];
    encoding.class == Class::Tracepoint || is_one_of(&switches, encoding)
}

impl SampleMethod {
    fn find(
        event: &Event,
        period: Option<u64>,
        unwinds: bool,
        machine: &Machine,
        plan: &Plan,
    ) -> Result<SampleMethod, Reason> {
        let is_hardware: bool = event.encodings.iter().any(|it| it.class == Class::Core);
        let is_clock: bool = event.encodings.iter().any(is_clock);
        let mut method = SampleMethod {
            events: Vec::new(),
            rate: match period {
                Some(period) => Rate::Period(period),
                None if is_clock => Rate::Period(1_000_000_000 / HERTZ),
                None if is_hardware => Rate::Frequency(HERTZ),
                // Faults come in bursts, which a period that adapts would follow too late.
                None => Rate::Period(1),
            },
            has_given_period: period.is_some(),
            inherit: Inherit::Threads,
            unwinds,
            suits_timer: is_clock && event.encodings.iter().all(|it| !it.levels_given),
            is_clock,
            is_hardware,
            may_burst: !is_clock && (period.is_some() || !is_hardware),
        };
        let distrust = (plan.unavailable.values())
            .find(|reason| is_hardware && *reason.cause() == Cause::Untrustworthy);
        if let Some(reason) = plan.refusal.as_ref().or(distrust) {
            return method.by_timer().ok_or_else(|| reason.clone());
        }
        let sampling: StackSampling = method.sampling_into(kernel::page_size() as u64);
        // A core PMU whose CPUs are all offline stays in sysfs, but opens nothing.
        for encoding in (event.encodings.iter()).filter(|it| it.cpus != Some(Vec::new())) {
            let attributes: Attributes = negotiate(encoding, sampling, machine)?;
            let mut cpus: Vec<u32> =
                (encoding.cpus.clone()).unwrap_or_else(|| machine.present_cpus());
            cpus.retain(|cpu| method.events.iter().all(|(taken, _)| taken != cpu));
            method
                .events
                .extend(cpus.into_iter().map(|cpu| (cpu, attributes.clone())));
        }
        if method.events.is_empty() {
            return (method.by_timer())
                .ok_or_else(|| Reason::unsupported("sysfs lists no CPU that has it"));
        }
        let for_threads = Attributes {
            inherit: Inherit::Threads,
            ..plan::dummy()
        };
        if Descriptor::open(&for_threads, Target::ThisThread { cpu: None }, None).is_err() {
            method.inherit = Inherit::Children;
        }
        Ok(method)
    }

    /// The same samples by timers, if those can take them without harm.
    pub(super) fn by_timer(&self) -> Option<SampleMethod> {
        let release: String = KernelDir::new("/proc/sys/kernel").read("osrelease")?;
        let version = release
            .split(|c: char| !c.is_ascii_digit())
            .flat_map(str::parse::<u32>);
        let calls: [RiskyCall; 2] = [RiskyCall::TimerCreate, RiskyCall::ProcessVmReadv];
        (self.suits_timer
            && IS_KNOWN_CPU
            && version.take(2).ge(FIRST_SAFE_TIMERS)
            && calls.into_iter().all(seccomp::is_survivable))
        .then(|| SampleMethod {
            events: Vec::new(),
            ..self.clone()
        })
    }

    pub(super) fn is_by_timer(&self) -> bool {
        self.events.is_empty()
    }

    /// Of a clock.
    pub(super) fn period_ns(&self) -> u64 {
        match self.rate {
            Rate::Period(period) => period,
            Rate::Frequency(hertz) => 1_000_000_000 / hertz,
        }
    }

    pub(super) fn is_user_only(&self) -> bool {
        self.events.iter().any(|(_, event)| event.exclude_kernel)
    }

    /// Enough for a note on each sample that a thread may have in the rings at once.
    pub(super) fn notes_per_slot(&self) -> usize {
        if self.may_burst { 4096 } else { 1024 }
    }

    /// The kernel reserves room for the whole copy of the stack, however shallow that is. So a small
    /// ring, or one that fills quickly, gets less of it.
    pub(super) fn sampling_into(&self, ring_bytes: u64) -> StackSampling {
        const LEAST: u64 = 8 << 10;
        let stack_bytes: u64 = match (self.unwinds, self.may_burst) {
            // A function that has made no frame keeps its return address in the top two words.
            (false, _) => 16,
            (true, true) => LEAST,
            (true, false) => (ring_bytes / 32).clamp(LEAST, 32 << 10),
        };
        StackSampling {
            rate: self.rate,
            // Any other software event would sample every occurrence, whatever its period, if its
            // samples included `PERF_SAMPLE_PERIOD`.
            has_period: self.is_clock || matches!(self.rate, Rate::Frequency(_)),
            has_chain: !self.unwinds,
            stack_bytes: stack_bytes.min(ring_bytes / 8) as u32,
            ring_bytes,
        }
    }
}

/// Attributes that the kernel accepts. They include samples in the kernel if those are permitted.
fn negotiate(
    encoding: &Encoding,
    sampling: StackSampling,
    machine: &Machine,
) -> Result<Attributes, Reason> {
    if happens_in_kernel(encoding) && encoding.exclude_kernel {
        let explanation: &str = "this event happens only in the kernel, which `:u` leaves out";
        return Err(Reason::unsupported(explanation));
    }
    let opens = |event: &Attributes| {
        let stopped = Attributes {
            disabled: true,
            ..event.clone()
        };
        Descriptor::open(&stopped, Target::ThisThread { cpu: None }, None).map(drop)
    };
    let wanted = Attributes {
        sample_stacks: Some(sampling),
        ..plan::attributes(encoding)
    };
    let explain = |error: io::Error| {
        let counted = Attributes {
            exclude_kernel: true,
            exclude_hv: true,
            ..plan::attributes(encoding)
        };
        match error.raw_os_error() {
            Some(libc::EOPNOTSUPP | libc::EINVAL) if opens(&counted).is_ok() => {
                Reason::unsupported("this machine counts the event, but will not sample it")
                    .with_remedy(
                        "sample task-clock, or check that kernel.perf_event_max_sample_rate is \
                         at least 1000",
                    )
            }
            // The usual remedy offers a simulator, which cannot sample.
            Some(_) if encoding.class == Class::Core && machine.core_pmus().is_empty() => {
                Reason::unsupported("this machine exposes no hardware counters (virtual machine?)")
                    .with_remedy("sample task-clock, or use bare metal or a virtual PMU")
            }
            _ => refusal::of_event(&error, encoding.class, machine),
        }
    };
    let may_leave_out_kernel: bool = !encoding.levels_given && !happens_in_kernel(encoding);
    plan::first_accepted_form(wanted, may_leave_out_kernel, machine, opens).map_err(explain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_no_part_of_the_events_name() {
        for (text, name, period) in [
            ("page-faults", "page-faults", None),
            ("page-faults/period=7/", "page-faults", Some(7)),
            ("cycles/Period = 0x10/u", "cycles:u", Some(16)),
            ("cpu/event=1,period=9/", "cpu/event=1/", Some(9)),
        ] {
            assert_eq!(
                (&*without_period(text), period_in(text)),
                (name, Ok(period))
            );
        }
        assert!(period_in("cycles/period=0/").is_err());
    }
}
