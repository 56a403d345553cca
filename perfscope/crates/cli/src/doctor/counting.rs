//! What this user can count on this machine. Each finding comes from trying it.

use perfscope_events::event::{Vendor, generic_events, kind};
use perfscope_record::plan::{self, Plan, refusal};
use perfscope_record::survey::{Standing, Survey, TOP_DOWN, metric_standings, try_on_cpu};
use perfscope_record::sys::perf::{Attributes, Descriptor, Target};

use super::{Diagnosis, advice, by_standing, plural};
use crate::valgrind::Valgrind;

pub(super) fn findings(survey: &Survey, plan: &Plan) -> Vec<Diagnosis> {
    let mut findings = Vec::new();
    let software = generic(survey, "software events", kind::SOFTWARE);
    let has_pmu = !survey.machine.core_pmus().is_empty();
    if let Some(refusal) = &plan.refusal {
        // If no event opens at all, every other check would fail for this same reason.
        let subject = "perf_event, and so every event that is not listed as ok";
        findings.push(Diagnosis::missing(subject, refusal.clone()));
        findings.extend(software.into_iter().filter(|it| it.reason.is_none()));
        if !has_pmu {
            findings.push(Diagnosis::missing("hardware events", refusal::no_pmu()));
        }
        return findings;
    }
    findings.extend(software);
    let in_kernel = survey.try_name("page-faults:k");
    findings.push(Diagnosis::of("the kernel's share of each count", in_kernel));
    // A kernel may count without showing its PMU, as in a container with no sysfs.
    if has_pmu || survey.try_name("cycles") == Standing::Counted {
        findings.extend(generic(survey, "hardware events", kind::HARDWARE));
        findings.extend(cache_events(survey));
        findings.extend(top_down(survey));
        findings.extend(watchdog(survey));
        findings.push(vendor_names(survey));
    } else {
        let subject = "hardware, cache and vendor events, and metrics such as IPC and TopdownL1";
        findings.push(Diagnosis::missing(subject, refusal::no_pmu()));
    }
    findings.extend([
        Diagnosis::of("tracepoints", survey.try_tracepoints()),
        Diagnosis::of("breakpoints", breakpoint(survey)),
        Diagnosis::of("process_scope", process_scope()),
        Diagnosis::of("system_scope", system_scope(survey, plan)),
    ]);
    findings.extend(energy(survey));
    findings
}

pub(super) fn simulator() -> Diagnosis {
    let subject = "instructions, branches and cache events by `perfscope run --simulate`";
    match Valgrind::find() {
        Ok(valgrind) => Diagnosis::works(format!("{subject}, with {}", valgrind.version)),
        Err(reason) => Diagnosis::missing(subject, reason),
    }
}

fn generic_names(wanted: u32) -> Vec<String> {
    let events = generic_events().into_iter();
    let events = events.filter(|&(_, kind, _)| kind == wanted);
    events.map(|(name, ..)| name).collect()
}

fn generic(survey: &Survey, subject: &str, kind: u32) -> Vec<Diagnosis> {
    let names = generic_names(kind);
    let names = || names.iter().map(String::as_str);
    by_standing(subject, names().zip(survey.try_names(names())))
}

/// No processor has all of them, so only their number is worth showing.
fn cache_events(survey: &Survey) -> Option<Diagnosis> {
    let names = generic_names(kind::HW_CACHE);
    let standings = survey.try_names(names.iter().map(String::as_str));
    let counted = standings.iter().filter(|it| **it == Standing::Counted);
    Some(match counted.count() {
        0 => Diagnosis::of("cache events", standings.into_iter().next()?),
        count => Diagnosis::works(format!(
            "cache events: {count} of {}; see `perfscope list cache`",
            names.len()
        )),
    })
}

fn top_down(survey: &Survey) -> Vec<Diagnosis> {
    by_standing(TOP_DOWN, metric_standings(&survey.plan_top_down()))
}

fn watchdog(survey: &Survey) -> Option<Diagnosis> {
    let reason = advice(
        "the NMI watchdog is on, and usually holds one",
        "run `sysctl kernel.nmi_watchdog=0`",
    );
    (survey.machine.nmi_watchdog()).then(|| Diagnosis::limited("hardware counters", reason))
}

fn vendor_names(Survey { resolver, .. }: &Survey) -> Diagnosis {
    match resolver.absence() {
        None => Diagnosis::works(format!(
            "the vendor's tables: {}; see `perfscope list vendor`",
            plural(resolver.names().len(), "event")
        )),
        Some(absence) => Diagnosis::missing(
            "the vendor's events and metrics",
            advice(
                absence,
                "set PERFSCOPE_PMU_EVENTS to a copy of tools/perf/pmu-events/arch from a Linux \
                 that knows this CPU",
            ),
        ),
    }
}

fn breakpoint(survey: &Survey) -> Standing {
    let watched = 0u64;
    survey.try_name(&format!("mem:{:p}/8:w", &watched))
}

fn process_scope() -> Standing {
    let attributes = Attributes {
        inherit: perfscope_record::sys::perf::Inherit::Threads,
        ..plan::dummy()
    };
    match Descriptor::open(&attributes, Target::ThisThread { cpu: None }, None) {
        Ok(_) => Standing::Counted,
        Err(error) => Standing::Missing(refusal::of_process(&error)),
    }
}

fn system_scope(survey: &Survey, plan: &Plan) -> Standing {
    let Some(&cpu) = survey.machine.online_cpus().first() else {
        let reason = advice(
            "sysfs lists no CPUs",
            "as root, run `mount -t sysfs sysfs /sys`",
        );
        return Standing::Missing(reason);
    };
    try_on_cpu(plan, &plan::dummy(), cpu).map_or_else(Standing::Missing, |_| Standing::Counted)
}

fn energy(survey: &Survey) -> Vec<Diagnosis> {
    let subject = "energy";
    let events = survey.resolver.energy_events();
    if events.is_empty() {
        let reason = advice(
            "the kernel shows no `power` PMU, which only x86 has, and seldom in a virtual machine",
            "on bare metal, run `modprobe rapl`",
        );
        return vec![Diagnosis::missing(subject, reason)];
    }
    let standings = survey.try_events(events.iter().cloned().map(Ok).collect());
    let names = events.iter().map(|event| event.name.as_str());
    by_standing(subject, names.zip(standings))
}
