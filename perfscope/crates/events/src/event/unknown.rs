//! What to say about a name that does not resolve.
//!
//! A name that works on other machines is unsupported. Any other is the user's mistake.

use super::vendor::Vendor;
use super::{EventError, generic};
use crate::machine::{Machine, Pmu};
use crate::reason::Reason;
use crate::suggest::did_you_mean;

/// How the names of common PMUs begin.
const USUAL_PMUS: [&str; 10] = [
    "cpu_core",
    "cpu_atom",
    "cpu_lowpower",
    "armv",
    "arm_",
    "amd_",
    "uncore_",
    "cstate_",
    "ibs_",
    "intel_",
];

/// Events that the kernel lists in sysfs wherever they work, so that no table need be asked.
const KERNEL_ALIASES: [&str; 13] = [
    "slots",
    "topdown-retiring",
    "topdown-bad-spec",
    "topdown-fe-bound",
    "topdown-be-bound",
    "topdown-heavy-ops",
    "topdown-br-mispredict",
    "topdown-fetch-lat",
    "topdown-mem-bound",
    "cycles-t",
    "cycles-ct",
    "tx-start",
    "el-start",
];

pub(super) fn is_usual_pmu(name: &str) -> bool {
    let name = name.to_lowercase();
    matches!(
        &*name,
        "cpu" | "default_core" | "msr" | "power" | "software"
    ) || USUAL_PMUS.iter().any(|prefix| name.starts_with(prefix))
}

/// Refuses the names that perf lists as events, although no counter stands behind them.
pub(super) fn refuse_non_counter(name: &str) -> Result<(), EventError> {
    let message = match &*name.to_lowercase() {
        "dummy" | "bpf-output" => "is for sampling, and counts nothing",
        "duration_time" => "is for formulas; every row already has its wall time",
        "user_time" | "system_time" => {
            let explanation = "user and system time are not kept apart for each region";
            let reason = Reason::unsupported(explanation).with_remedy("`task-clock` is their sum");
            return Err(EventError::Unsupported(reason));
        }
        _ => return Ok(()),
    };
    Err(EventError::in_name(name, format!("`{name}` {message}"), ""))
}

/// Refuses the names that would be in sysfs if this machine had them.
pub(super) fn refuse_missing_alias(name: &str, within: Option<&[&Pmu]>) -> Result<(), EventError> {
    if KERNEL_ALIASES
        .iter()
        .any(|alias| alias.eq_ignore_ascii_case(name))
    {
        let message = format!("the kernel does not offer `{name}` on this CPU");
        return Err(EventError::unsupported(message));
    }
    match within {
        Some([pmu]) if is_kernel_defined(&pmu.name) => Err(missing_alias(pmu, name)),
        _ => Ok(()),
    }
}

/// PMUs for which no vendor's table defines events.
fn is_kernel_defined(pmu: &str) -> bool {
    matches!(pmu, "msr" | "power" | "power_core") || pmu.starts_with("cstate_")
}

/// Lists the PMU's events and suggests none. They vary by machine and their names are much
/// alike: someone who asks for `c6-residency` does not mean `c2-residency`.
fn missing_alias(pmu: &Pmu, name: &str) -> EventError {
    let offered = pmu.alias_names().join(", ");
    EventError::unsupported(format!(
        "the PMU `{}` has no event `{name}` here, only: {offered}",
        pmu.name
    ))
}

pub(super) fn no_core_pmu() -> EventError {
    let message = "this machine exposes no hardware counters (virtual machine?)";
    EventError::unsupported(message.to_owned())
}

pub(super) fn pmu(machine: &Machine, name: &str) -> EventError {
    let present = machine.pmus().map(|pmu| &*pmu.name);
    let hint = did_you_mean(name, present);
    if hint.is_empty() || is_usual_pmu(name) {
        return elsewhere(machine, name);
    }
    EventError::in_name(name, format!("unknown PMU `{name}`"), &hint)
}

/// For an event of a PMU that is absent, or that is not the one the user named.
pub(super) fn elsewhere(machine: &Machine, pmu: &str) -> EventError {
    let is_core = pmu == "default_core" || pmu.starts_with("cpu") || pmu.starts_with("armv");
    if is_core && machine.core_pmus().is_empty() {
        no_core_pmu()
    } else if machine.pmus().any(|present| present.answers_to(pmu)) {
        EventError::unsupported(format!("only the PMU `{pmu}` has this event"))
    } else {
        EventError::unsupported(format!("this machine has no PMU `{pmu}`"))
    }
}

/// For two words between the slashes, where one may be a misspelled flag.
pub(super) fn second_name(pmus: &[&Pmu], first: &str, second: &str) -> EventError {
    let formats = pmus.iter().flat_map(|pmu| pmu.formats().keys());
    let hint = did_you_mean(second, formats.map(String::as_str));
    let message = format!("`{second}` is not a term, and `{first}` is the event");
    EventError::in_name(second, message, &hint)
}

pub(super) fn event(
    vendor: &dyn Vendor,
    program_counts: &[String],
    name: &str,
    pmus: &[&Pmu],
) -> EventError {
    let generic = generic::all();
    let chosen_pmu = match pmus {
        [first, ..] if pmus.iter().all(|pmu| pmu.is_like(first)) => Some(first),
        _ => None,
    };
    let terms = chosen_pmu.iter().flat_map(|pmu| pmu.formats().keys());
    let in_sysfs = pmus.iter().flat_map(|pmu| pmu.alias_names()).chain(terms);
    let mut known: Vec<&str> = generic.iter().map(|(name, ..)| name.as_str()).collect();
    known.extend(generic::aliases().map(|alias| -> &str { alias }));
    known.extend(in_sysfs.chain(program_counts).map(String::as_str));
    known.extend(vendor.names());
    let hint = did_you_mean(name, known);
    let message = match vendor.absence() {
        Some(absence) if hint.is_empty() => format!("unknown event `{name}`; {absence}"),
        _ => format!("unknown event `{name}`"),
    };
    EventError::in_name(name, message, &hint)
}
