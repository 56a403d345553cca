//! More events than counters.

use perf_event::events::Hardware;
use perf_event::{Builder, Group};
use perfscope::{Config, measure, scope};

use crate::support::*;
use crate::{INSTRUCTIONS, require_pmu};

/// How many counters can count instructions at once.
fn counters() -> usize {
    let runs_together = |size: &usize| {
        let mut group = Group::builder().enabled(true).build_group().unwrap();
        let members: Result<Vec<_>, _> = (0..*size)
            .map(|_| group.add(Builder::new(Hardware::INSTRUCTIONS).enabled(true)))
            .collect();
        std::thread::sleep(std::time::Duration::from_millis(1));
        let before = group.read().unwrap().time_running();
        spin(std::time::Duration::from_millis(1));
        members.is_ok() && group.read().unwrap().time_running() > before
    };
    if guest().is_some() {
        6
    } else {
        (1..64).take_while(runs_together).count()
    }
}

fn copies(event: &str, count: usize) -> Vec<String> {
    (1..=count)
        .map(|copy| {
            if copy == 1 {
                event.to_owned()
            } else {
                format!("{event}#{copy}")
            }
        })
        .collect()
}

#[test]
fn software_members_stop_with_their_group() {
    require_pmu!();
    child().check(|_| {
        pin_to(allowed_cpus()[0]);
        let counters = counters();
        let groups = counters + 4;
        Config::new()
            .events("task-clock".to_owned() + &",{instructions,task-clock}".repeat(groups))
            .install()
            .unwrap();
        let (_, counts) = measure(|| run_instructions(400_000_000));

        let clocks = Vec::from_iter(
            copies("task-clock", groups + 1)
                .iter()
                .map(|key| counts.reading(key).unwrap()),
        );
        let ratio =
            clocks[1..].iter().map(|clock| clock.raw).sum::<u64>() as f64 / clocks[0].raw as f64;
        measured(&format!(
            "on {counters} counters, the groups' clocks add up to {ratio:.5} times the lone one"
        ));
        assert!((0.98 * counters as f64..=counters as f64 + 0.0001).contains(&ratio));
        assert_eq!(clocks[0].enabled, clocks[0].running);
        for key in copies("instructions", groups) {
            assert_near(counts.get(&key).unwrap(), 400_000_000, 4_000_000);
        }

        let (_, short) = measure(|| run_instructions(100_000));
        let readings = copies("instructions", groups)
            .into_iter()
            .map(|key| short.reading(&key).unwrap());
        let (idle, ran): (Vec<_>, Vec<_>) = readings.partition(|reading| reading.running == 0);
        // One rotation may fall inside the region.
        assert!(
            idle.len() >= 3 && idle.iter().all(|reading| reading.value.is_none()),
            "{idle:?}"
        );
        assert!(
            ran.iter()
                .all(|reading| reading.value.is_none() || reading.raw >= 100_000),
            "{ran:?}"
        );
    });
}

#[test]
fn too_many_events_are_split_and_scaled() {
    require_pmu!();
    for list in ["EVENTS,page-faults", "{EVENTS},page-faults"] {
        child().case(list).check(|list| {
            pin_to(allowed_cpus()[0]);
            let events = counters() + 1;
            Config::new()
                .events(list.replace("EVENTS", &vec![INSTRUCTIONS; events].join(",")))
                .install()
                .unwrap();
            let outer = scope!("outer");
            for _ in 0..1000 {
                let _inner = scope!("inner");
                run_instructions(200_000);
            }
            touch_pages(10);
            drop(outer);

            // Lone events take turns to wait, and so do the two pieces of a group.
            let coverage = if list.starts_with('{') {
                0.5
            } else {
                1.0 - 1.0 / events as f64
            };
            let profile = totals();
            for path in [&["outer"][..], &["outer", "inner"]] {
                let row = row(&profile, path);
                for key in copies(INSTRUCTIONS, events) {
                    assert_near(row.count(&key).unwrap(), 200_000_000, 2_000_000);
                    assert!(
                        (row.coverage(&key).unwrap() - coverage).abs() < 0.1,
                        "{profile}"
                    );
                }
                assert_eq!(row.coverage(FAULTS), Some(1.0));
            }
            assert_calls_and_faults(&profile, &["outer"], (1, 10));
            assert_eq!(
                profile
                    .warnings()
                    .iter()
                    .any(|warning| warning.contains("split")),
                list.starts_with('{')
            );
        });
    }
}
