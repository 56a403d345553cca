mod directory;
mod linux;
mod linux_metrics;
#[cfg(unix)]
mod perf;

use std::fs;
use std::path::Path;

use super::test_support::{linux_tables, skip};
use super::*;
use crate::event::EventError;
use crate::machine::fake;

/// Each encoding's type, config and config1.
#[track_caller]
fn codes(resolver: &Resolver, text: &str) -> Vec<(u32, u64, u64)> {
    let encodings = resolver.event(text).expect(text).encodings;
    encodings
        .iter()
        .map(|it| (it.kind, it.config, it.config1))
        .collect()
}

#[track_caller]
fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}

#[track_caller]
fn error(resolver: &Resolver, text: &str) -> String {
    resolver.event(text).expect_err(text).to_string()
}

fn write(root: &Path, path: &str, text: &str) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn metrics(resolver: &Resolver) -> impl Iterator<Item = &TableEntry> {
    let entries = resolver
        .vendor_files()
        .iter()
        .flat_map(|file| &file.entries);
    entries.filter(|entry| entry.text("MetricName").is_some())
}

#[test]
fn a_resolver_can_be_shared_between_threads() {
    let resolver = Resolver::new(&fake::no_pmu().machine(), None);
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| resolver.event("cs")).join());
    assert_eq!(elsewhere.unwrap(), resolver.event("cs"));
}

#[test]
fn nothing_is_loaded_without_a_vendor_name() {
    let resolver = Resolver::new(&fake::skylake().machine(), Some(Path::new("absent")));
    let list = "task-clock,{cycles,instructions}:u,LLC-loads,r1a8,cpu/event=1,edge/,mem-loads,\
                msr/tsc/,msr/aperf/,cstate_pkg/c6-residency/,slots,mem:0x10,sched:sched_switch";
    assert_eq!(resolver.list(list).len(), 12);
    assert!(resolver.tables.get().is_none());
    assert!(resolver.take_warnings().is_empty());

    assert_mentions(&error(&resolver, "widgets.any"), "PERFSCOPE_PMU_EVENTS");
    assert!(resolver.tables.get().is_some());
    assert_eq!(resolver.take_warnings().len(), 1);
    assert!(resolver.take_warnings().is_empty());
}

#[test]
fn energy_events_carry_their_scale_and_unit() {
    let [event] = Resolver::new(&fake::sapphire_rapids().machine(), None)
        .energy_events()
        .try_into()
        .unwrap();
    assert_eq!(
        (&*event.name, &*event.unit),
        ("power/energy-pkg/", "Joules")
    );
    assert_eq!(event.scale, 0.5f64.powi(32));
    assert_eq!(event.encodings[0].cpus, Some([0, 4].into()));
    assert!(
        Resolver::new(&fake::no_pmu().machine(), None)
            .energy_events()
            .is_empty()
    );
}

#[test]
fn a_bad_cpu_id_is_reported() {
    let machine = fake::skylake().machine_with_cpu_id(Some("skylake"));
    let warnings = Resolver::new(&machine, None).take_warnings();
    assert_mentions(&warnings.concat(), "PERF_CPUID: `skylake` is not a CPU id");
}
