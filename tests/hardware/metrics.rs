//! Metrics and vendors' names, over hardware counters.

use perfscope::{Config, measure, scope};

use crate::support::*;
use crate::{require, require_pmu};

#[test]
fn the_default_events_give_ipc() {
    require_pmu!();
    child().check(|_| {
        let guard = scope!("loop");
        let (_, counts) = measure(|| run_instructions(1_000_000));
        drop(guard);
        // The emulated processor takes a cycle for each instruction.
        let expected = if guest().is_some() {
            0.9999..1.0001
        } else {
            0.2..8.0
        };
        for ipc in [
            counts.metric("IPC").unwrap(),
            row(&totals(), &["loop"]).metric("IPC").unwrap(),
        ] {
            assert!(expected.contains(&ipc), "{ipc}");
        }
    });
}

#[test]
fn neoverse_n1_names_resolve_from_the_tables() {
    require!(guest().is_some(), "it needs the guest's Neoverse N1");
    require!(
        std::env::var_os("PERFSCOPE_TEST_PMU_EVENTS").is_some(),
        "PERFSCOPE_TEST_PMU_EVENTS is not set"
    );
    child().check(|_| {
        let tables = std::env::var_os("PERFSCOPE_TEST_PMU_EVENTS").unwrap();
        // Sysfs has no name for the last, which the emulator accepts and never counts.
        Config::new()
            .pmu_events(tables)
            .events("INST_RETIRED:u,CPU_CYCLES:u,l1d_cache_refill_inner:u")
            .install()
            .unwrap();
        let (_, counts) = measure(|| run_instructions(1_000_000));
        assert_near(counts.get("INST_RETIRED:u").unwrap(), 1_000_000, 10);
        assert_near(counts.get("CPU_CYCLES:u").unwrap(), 1_000_000, 1000);
        assert!(counts.reading("l1d_cache_refill_inner:u").is_some());
    });
}

#[test]
fn smt_on_is_false_with_one_thread_a_core() {
    require!(
        guest().as_deref() == Some("1cpu"),
        "it needs the guest with one CPU"
    );
    child().check(|_| assert_eq!(event_chosen_by_smt(), "instructions"));
}
