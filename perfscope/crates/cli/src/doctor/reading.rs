//! How a region's counters are read here, and what that costs.
//!
//! It drives a recorder itself, because guards do nothing without the `enabled` feature.

use std::time::{Duration, Instant};

use perfscope_events::event::kind;
use perfscope_events::machine::{Machine, RegisterSwitch};
use perfscope_events::reason::Reason;
use perfscope_profile::report::units;
use perfscope_record::config::Config;
use perfscope_record::plan::refusal;
use perfscope_record::record::{OwnedRecorder, Recording, Setup, Site, this_thread};
use perfscope_record::regions::edges::{close, open};
use perfscope_record::sys::perf::Attributes;
use perfscope_record::sys::{descriptors, register};

use super::{Diagnosis, advice, plural};

const CALLS_PER_BATCH: u32 = 200;
/// The fastest of this many batches is safe from interrupts and from other programs.
const BATCHES: usize = 50;

/// As many threads as a large server has CPUs.
const ENOUGH_THREADS: u64 = 256;

pub(super) fn no_mapping() -> Reason {
    advice(
        "the counters' page could not be mapped",
        "raise `ulimit -l` or `sysctl kernel.perf_event_mlock_kb`",
    )
}

fn no_cpu_clock() -> Reason {
    advice(
        "the kernel offers neither `tsc` nor `arch_sys_counter` as a clock source",
        "on x86, see `dmesg | grep -i tsc`, and give a virtual machine an invariant TSC",
    )
}

pub(super) fn findings(setup: &'static Setup, config: &Config) -> Vec<Diagnosis> {
    let recording: &'static Recording = Box::leak(Box::new(Recording::new(setup)));
    let allowance = descriptors::remaining();
    let recorder = OwnedRecorder::new(recording);
    let descriptors = allowance.saturating_sub(descriptors::remaining());
    let read_path = recorder.meter().read_path();
    let shortfall = recorder.meter().counters().shortfall.as_ref();
    let shortfall = shortfall.map(refusal::of_resources);
    let way = recorder.meter().read_cost_rank();
    // The bits of `Meter::read_cost_rank`.
    let (lacks_signal, reads_groups) = (way & 2 != 0, way & 1 != 0);
    this_thread::install(|| Some(recorder));

    let subject = format!("read path: {read_path}");
    let mut findings = vec![match (&setup.plan.refusal, &shortfall) {
        (Some(reason), _) | (_, Some(reason)) => Diagnosis::limited(subject, reason.clone()),
        _ if lacks_signal => Diagnosis::limited(subject, no_mapping()),
        _ => Diagnosis::works(subject),
    }];
    if let Some(trouble) = &setup.plan.register_trouble {
        findings.push(Diagnosis::limited(
            "reading hardware counters",
            trouble.clone(),
        ));
    } else if reads_groups && shortfall.is_none() {
        let reason = match without_register(setup) {
            Some(key) => advice(
                &format!("`{key}` has no register to read"),
                "leave it out if speed matters",
            ),
            None => why_not_registers(&setup.machine, config),
        };
        findings.push(Diagnosis::limited("each region makes system calls", reason));
    }
    if !setup.clock.is_cpu_counter() {
        findings.push(Diagnosis::limited(
            "the clock is the slower one",
            no_cpu_clock(),
        ));
    }
    findings.push(cost());
    findings.extend(threads(descriptors).filter(|_| shortfall.is_none()));
    findings
}

/// The key of an event that forces every group to be read with `read()`.
fn without_register(Setup { plan, machine, .. }: &Setup) -> Option<&str> {
    let members = plan.groups.iter().flat_map(|group| &group.members);
    let mut others = members.filter(|member| !has_register(&member.attributes, machine));
    let slot = others.next()?.slot;
    let mut events = plan.events.iter();
    let event = events.find(|event| event.parts.iter().any(|part| part.slot == slot))?;
    Some(&event.info.key)
}

fn has_register(attributes: &Attributes, machine: &Machine) -> bool {
    let is_on_core = |kind| machine.core_pmus().iter().any(|pmu| pmu.kind == kind);
    // Intel's `slots`, which leads any top-down events.
    let is_top_down = cfg!(target_arch = "x86_64") && attributes.config[0] == 0x400;
    match attributes.kind {
        kind::HARDWARE | kind::HW_CACHE => true,
        other => (other == kind::RAW || is_on_core(other)) && !is_top_down,
    }
}

pub(super) fn why_not_registers(machine: &Machine, config: &Config) -> Reason {
    if !config.registers {
        return advice("PERFSCOPE_REGISTERS turns register reads off", "unset it");
    }
    if !register::CAN_READ {
        return Reason::unsupported("registers are read only on x86-64 and arm64");
    }
    const TRAPPED: &str = "slower than read() here, as under a hypervisor that traps them";
    match machine.register_switch() {
        None => advice(
            "this kernel offers no register reads",
            "on arm64, use Linux 5.17 or later",
        ),
        Some(RegisterSwitch { is_on, turn_on }) => match is_on {
            Some(false) => refusal::registers_off(&turn_on),
            Some(true) => advice(&format!("register reads are {TRAPPED}"), "use bare metal"),
            None => advice(
                &format!("register reads are turned off, or {TRAPPED}"),
                &format!("`{turn_on}`, as root, turns them on"),
            ),
        },
    }
}

fn cost() -> Diagnosis {
    static EMPTY: Site = Site::named("empty");
    let batch = |_| {
        let start = Instant::now();
        (0..CALLS_PER_BATCH).for_each(|_| close(open(&EMPTY)));
        start.elapsed()
    };
    let fastest: Duration = (0..BATCHES).map(batch).min().unwrap_or_default();
    let ns = fastest.as_nanos() as f64 / f64::from(CALLS_PER_BATCH);
    let subject = format!("an empty region costs {}", units::duration(ns));
    if cfg!(debug_assertions) {
        let reason = advice("this command is a debug build", "build it with `--release`");
        return Diagnosis::limited(subject, reason);
    }
    Diagnosis::works(subject)
}

fn threads(descriptors_each: u64) -> Option<Diagnosis> {
    let threads = descriptors::allowed().checked_div(descriptors_each)?;
    let subject = format!(
        "{} at once can have counters, at {} each",
        plural(threads as usize, "thread"),
        plural(descriptors_each as usize, "descriptor"),
    );
    if threads >= ENOUGH_THREADS {
        return Some(Diagnosis::works(subject));
    }
    let limit: u64 = ENOUGH_THREADS * descriptors_each * descriptors::SHARE;
    let reason = advice(
        &format!(
            "perfscope keeps to 1/{} of the descriptor limit",
            descriptors::SHARE
        ),
        &format!("for {ENOUGH_THREADS} threads, run `ulimit -n {limit}`"),
    );
    Some(Diagnosis::limited(subject, reason))
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use perfscope_events::machine::fake;

    use super::*;

    #[test]
    fn each_cause_of_slow_reads_has_its_own_remedy() {
        let arm = |value| fake::neoverse_n1().file("proc/sys/kernel/perf_user_access", value);
        let x86 = |value| fake::zen4().pmu_files("cpu", &[("rdpmc", value)]);
        for (fake, remedy) in [
            (arm("0"), "run `sysctl kernel.perf_user_access=1`"),
            (arm("1"), "; use bare metal"),
            (fake::neoverse_n1(), "Linux 5.17 or later"),
            (
                x86("0"),
                "run `echo 1 > /sys/bus/event_source/devices/cpu/rdpmc`",
            ),
            (x86("2"), "; use bare metal"),
            (x86("unreadable"), "as root, turns them on"),
        ] {
            let reason = why_not_registers(&fake.machine(), &Config::new());
            assert!(reason.as_str().ends_with(remedy), "{reason}");
        }
        let reason = why_not_registers(&x86("1").machine(), &Config::new().registers(false));
        assert!(
            reason.as_str().starts_with("PERFSCOPE_REGISTERS"),
            "{reason}"
        );
    }
}
