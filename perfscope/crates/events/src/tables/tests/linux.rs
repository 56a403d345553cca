//! Linux's own tables, which `PERFSCOPE_TEST_PMU_EVENTS` points to. They are not in this repository.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use super::*;
use crate::machine::fake::FakeMachine;
use crate::machine::{CpuId, Machine};

/// Each model directory in the copy, with the id of a CPU that it describes.
pub(super) fn models(root: &Path) -> Vec<(PathBuf, String)> {
    let mut models = Vec::new();
    let mut seen = BTreeSet::new();
    for arch in ["x86", "arm64"].map(|arch| root.join(arch)) {
        let mapfile = fs::read_to_string(arch.join("mapfile.csv")).unwrap_or_default();
        let mut earlier = Vec::new();
        for line in mapfile.lines().filter(|line| !line.starts_with(['#', 'F'])) {
            let [pattern, _, model, _] = line.split(',').collect::<Vec<_>>()[..] else {
                continue;
            };
            if arch.join(model).is_dir() && seen.insert(arch.join(model)) {
                models.push((arch.join(model), example_id(pattern, &earlier)));
            }
            earlier.push(pattern);
        }
    }
    assert!(!models.is_empty(), "no tables in {}", root.display());
    models
}

/// An id that a row's pattern matches, and that no earlier row takes.
fn example_id(pattern: &str, earlier: &[&str]) -> String {
    if pattern.starts_with("0x") {
        return pattern.to_owned();
    }
    let whole = |pattern: &str| regex_lite::Regex::new(&format!("^(?:{pattern})(-.)?$")).unwrap();
    let (own, earlier): (_, Vec<_>) =
        (whole(pattern), earlier.iter().map(|it| whole(it)).collect());
    let vendor = pattern.split('-').next().unwrap();
    let families = [6, 18, 19, 23, 24, 25, 26, 27].into_iter();
    let models = families.flat_map(|family| (0..256).map(move |model| (family, model)));
    let mut ids = models.flat_map(|(family, model)| {
        [0, 7].map(|stepping| format!("{vendor}-{family}-{model:X}-{stepping}"))
    });
    let found = ids.find(|id| own.is_match(id) && !earlier.iter().any(|it| it.is_match(id)));
    found.expect(pattern)
}

/// A machine whose core PMUs have the formats of this CPU's family. Intel's are the widest that
/// any model has.
pub(super) fn machine_for(id: &str, model: &Path) -> Machine {
    let is_hybrid = || {
        let pipeline = fs::read_to_string(model.join("pipeline.json")).unwrap_or_default();
        pipeline.contains("\"cpu_atom\"")
    };
    let widen = |fake: FakeMachine, pmu: &str| {
        fake.pmu_files(pmu, &[("format/umask", "config:8-15,40-47")])
    };
    let fake = match id.parse().unwrap() {
        CpuId::Arm { midr } => fake::arm(midr, 0),
        CpuId::X86 { vendor, .. } if vendor != "GenuineIntel" => fake::zen4(),
        CpuId::X86 { .. } if is_hybrid() => {
            let fake = fake::alder_lake().intel_core("cpu_lowpower", 11);
            let fake = fake.pmu_files("cpu_lowpower", &[("cpus", "8-9")]);
            ["cpu_core", "cpu_atom"].into_iter().fold(fake, widen)
        }
        CpuId::X86 { .. } => widen(fake::skylake(), "cpu"),
    };
    fake.machine_with_cpu_id(Some(id))
}

#[test]
fn every_core_event_of_every_cpu_encodes() {
    let Some(root) = linux_tables() else { return };
    let models = models(&root);
    let (mut total, mut failures) = (0, Vec::new());
    for (model, id) in &models {
        let resolver = Resolver::new(&machine_for(id, model), Some(&root));
        let files = resolver.vendor_files();
        failures.extend(resolver.take_warnings());
        assert!(files[0].path.starts_with(model), "{id} is not {model:?}");
        let before = total;
        for entry in files.iter().flat_map(|file| &file.entries) {
            let unit = entry.text("Unit").unwrap_or("cpu");
            if let Some(name) = entry.text("EventName").filter(|_| unit.starts_with("cpu")) {
                total += 1;
                let result = resolver
                    .event(&format!("{unit}/{name}/"))
                    .and(resolver.event(name));
                failures.extend(
                    result
                        .err()
                        .map(|error| format!("{model:?}: {name}: {error}")),
                );
            }
        }
        assert!(total > before, "{model:?} has no core events");
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    eprintln!("{total} core events of {} CPUs", models.len());
}

#[test]
fn well_known_events_have_the_manuals_codes() {
    let Some(root) = linux_tables() else { return };
    let check = |fake: FakeMachine, expected: &[(&str, u64)]| {
        let resolver = Resolver::new(&fake.machine(), Some(&root));
        for &(name, config) in expected {
            assert_eq!(codes(&resolver, name)[0].1, config, "{name}");
        }
    };
    #[rustfmt::skip]
    check(fake::neoverse_n1(), &[
        ("STALL_FRONTEND", 0x23), ("stall_backend", 0x24), ("br_mis_pred", 0x10), ("l1d_cache_refill", 0x03),
    ]);
    #[rustfmt::skip]
    check(fake::skylake(), &[
        ("inst_retired.any", 0xc0), ("cpu_clk_unhalted.thread_any", 0x20_003c),
        ("idq_uops_not_delivered.core", 0x19c), ("int_misc.recovery_cycles_any", 0x20_010d),
    ]);
    check(
        fake::icelake(),
        &[
            ("topdown.slots", 0x400),
            ("int_misc.clears_count", 0x104_010d),
        ],
    );
    check(
        fake::alder_lake(),
        &[
            ("cpu_core/int_misc.uop_dropping/", 0x10ad),
            ("cpu_atom/topdown_fe_bound.all/", 0x71),
        ],
    );
    check(
        fake::sapphire_rapids(),
        &[
            ("unc_m_cas_count.rd", 0xcf05),
            ("unc_cha_tor_inserts.ia_miss_drd", 0x00c8_17fe_0000_0135),
        ],
    );
    check(
        fake::zen4(),
        &[
            ("de_no_dispatch_per_slot.backend_stalls", 0x1_0000_1ea0),
            ("de_src_op_disp.all", 0x7aa),
        ],
    );
}

#[test]
#[ignore = "a measurement: run it in release, with --nocapture"]
fn time_to_load_each_cpus_tables() {
    let Some(root) = linux_tables() else { return };
    for (model, id) in models(&root) {
        let machine = machine_for(&id, &model);
        let mut times = [(); 11].map(|()| {
            let start = Instant::now();
            let resolver = Resolver::new(&machine, Some(&root));
            assert!(!resolver.vendor_files().is_empty());
            start.elapsed()
        });
        times.sort();
        eprintln!(
            "median {:.1?}, slowest {:.1?}: {}",
            times[5],
            times[10],
            model.display()
        );
    }
}
