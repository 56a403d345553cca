//! A region is charged for its own work, even if the processor has not finished that work when it
//! reaches the region's end. Each time is compared with that of the same work unmarked.

use perfscope::{Profile, counted, scope};

use crate::require;
use crate::support::latency::Workload;
use crate::support::*;

const CALLS: u64 = 200;
/// The best of these is one that nothing disturbed.
const ROUNDS: usize = 25;

type Work = fn(&mut Workload);

#[counted(name = "region")]
async fn polled(work: Work, workload: &mut Workload) {
    work(workload);
}

/// The time of one call, and what its caller was charged for it.
fn marked(marker: &str, work: Work, workload: &mut Workload) -> (u64, u64) {
    let before: Profile = totals();
    let mut measured = 0;
    let parent = scope!("parent");
    for _ in 0..CALLS {
        match marker {
            "guard" => {
                let _guard = scope!("region");
                work(workload);
            }
            "poll" => block_on(polled(work, workload)),
            _ => measured += perfscope::measure(|| work(workload)).1.wall_ns().unwrap(),
        }
    }
    drop(parent);
    let period = totals().since(&before).unwrap();
    let inside = (period.row(&["parent", "region"])).map_or(measured, |row| row.wall_ns());
    let outside = row(&period, &["parent"]).wall_ns().saturating_sub(inside);
    (inside / CALLS, outside / CALLS)
}

fn measuring_every_call(events: &str) -> Child {
    (child().env("PERFSCOPE_BUDGET", "off")).env("PERFSCOPE_EVENTS", events)
}

fn check_every_workload(_: &str) {
    let mut workload = Workload::new();
    let works: [(&str, Work); 3] = [
        ("loads", Workload::dependent_loads),
        ("arithmetic", Workload::arithmetic_chain),
        ("stores", |workload| workload.scattered_stores(500)),
    ];
    for (name, work) in works {
        for marker in ["guard", "poll", "measure"] {
            let mut best = [u64::MAX; 5];
            for _ in 0..ROUNDS {
                let start = cpu_time();
                (0..CALLS).for_each(|_| work(&mut workload));
                let unmarked = (cpu_time() - start).as_nanos() as u64 / CALLS;
                let (inside, outside) = marked(marker, work, &mut workload);
                let empty = marked(marker, |_| (), &mut workload);
                let round = [unmarked, inside, outside, empty.0, empty.1];
                best = std::array::from_fn(|at| best[at].min(round[at]));
            }
            let [unmarked, inside, outside, _, empty_outside] = best;
            let figures = format!(
                "{name}, {marker}: unmarked, inside, outside, and both when empty: {best:?}"
            );
            // With an unordered clock the two change places.
            assert!(inside >= unmarked * 2 / 3, "{figures}");
            assert!(
                outside.saturating_sub(empty_outside) < inside / 2,
                "{figures}"
            );
        }
    }
}

#[test]
fn unfinished_work_is_charged_to_its_region_with_software_events() {
    require!(guest().is_none(), "an emulator runs everything in order");
    measuring_every_call("task-clock,page-faults").check(check_every_workload);
}

#[test]
fn unfinished_work_is_charged_to_its_region_with_registers() {
    require!(
        guest().is_none() && has_pmu() && may_read_registers(),
        "it needs a physical PMU whose registers may be read"
    );
    measuring_every_call("task-clock,cycles,instructions").check(check_every_workload);
}
