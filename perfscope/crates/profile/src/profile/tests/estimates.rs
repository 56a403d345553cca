//! Errors on their way through sums, differences and reports, and the cost of measuring.

use super::*;
use crate::report::Format;

fn overhead(budget: Option<BudgetUse>) -> Option<Overhead> {
    Some(Overhead {
        region_ns: 50.0,
        inside_ns: 10.0,
        budget,
        ..Overhead::default()
    })
}

const BUDGET: BudgetUse = BudgetUse {
    share: 0.05,
    clock_only_ns: 20.0,
    clockless_ns: 2.0,
    jiffy_ns: MS as f64,
};

/// A leaf of clockless calls. Wall time and each count are given with their errors.
fn estimated(path: &str, calls: u64, wall: (u64, u64), counts: [(u64, u64); 2]) -> Row {
    let mut row: Row = row(path, Place::Global, wall.0, &counts.map(|it| Some(it.0)));
    (row.calls, row.untimed_calls, row.estimated.clockless) = (calls, calls, calls);
    row.estimated.wall_error_ns = leaf(wall.1);
    for (count, (_, error)) in row.counts.iter_mut().flatten().zip(counts) {
        (count.total.error, count.own.error) = (error, error);
    }
    row
}

fn budgeted(rows: Vec<Row>) -> Profile {
    let mut profile: Profile = recorded(&["cycles", "instructions"], rows);
    (profile.metrics, profile.overhead) = (ipc(), overhead(Some(BUDGET)));
    profile.regroup(Aggregate::Global).unwrap()
}

fn hot_and_rare() -> Profile {
    budgeted(vec![
        estimated("hot", 1000, (100 * MS, 4 * MS), [(1000, 0), (2000, 300)]),
        estimated("rare", 10, (0, 3 * MS), [(50, 10), (0, 40)]),
    ])
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn errors_are_saved_only_where_there_are_any() {
    let profile: Profile = hot_and_rare();
    let json: String = profile.render(Format::Json);
    assert_eq!(Profile::from_json(&json).unwrap().rows, profile.rows);
    assert!(
        json.contains(r#""count_errors":{"instructions":{"total":300,"self":300}}"#),
        "{json}"
    );
    assert!(
        json.contains(r#""stopped_ns":2.0"#),
        "earlier releases require it"
    );
    let exact: Profile = budgeted(vec![row("a", Place::Global, MS, &[Some(1), None])]);
    assert!(!exact.render(Format::Json).contains("estimated"));
}

#[test]
fn errors_add_in_quadrature() {
    let part = |path, error| estimated(path, 1, (MS, error), [(9, error), (9, 0)]);
    let merged = Profile::merge([3, 4].map(|it| budgeted(vec![part("a", it)]))).unwrap();
    let mut flat: Profile = budgeted(vec![part("x/a", 3), part("y/a", 4)]);
    flat.flatten(false);
    for profile in [merged, flat] {
        let sum = profile.row(&["a"]).unwrap();
        assert_eq!((sum.wall_error_ns(), sum.self_wall_error_ns()), (5, 5));
        assert_eq!(
            (
                sum.count_error("cycles"),
                sum.self_count_error("instructions")
            ),
            (Some(5), Some(0))
        );
        assert!(sum.is_estimated());
    }
}

#[test]
fn a_period_has_the_error_that_it_added_and_never_an_exact_zero() {
    let snapshot = |calls, wall_ms: u64, error_ms: u64| {
        budgeted(vec![estimated(
            "a",
            calls,
            (wall_ms * MS, error_ms * MS),
            [(wall_ms * 10, error_ms * 10), (0, 0)],
        )])
    };
    let earlier: Profile = snapshot(10, 100, 6);
    for (later, expected) in [
        (snapshot(20, 200, 10), (100, 8)),
        (snapshot(20, 100, 6), (0, 3)),
        (snapshot(20, 101, 2), (1, 2)),
        (snapshot(20, 99, 5), (0, 3)),
        (snapshot(10, 95, 0), (0, 5)),
    ] {
        let period: Profile = later.since(&earlier).unwrap();
        let row = period.row(&["a"]).unwrap();
        assert_eq!(
            (row.wall_ns(), row.wall_error_ns()),
            (expected.0 * MS, expected.1 * MS)
        );
        assert!(row.count_error("cycles") >= Some(expected.1 * 10));
        assert_eq!(row.count_error("instructions"), Some(0));
    }
    assert_eq!(earlier.since(&earlier).unwrap().rows().len(), 0);
}

#[test]
fn every_format_marks_estimates_and_bounds() {
    let profile: Profile = hot_and_rare();
    for (format, expected) in [
        (Format::Table, "hot 1000 ~100 ms ~100 ms ~100%"),
        (Format::Table, "rare 10 <3.00 ms <3.00 ms <3%"),
        (Format::Table, "~2.00"),
        (Format::Table, "<0.80"),
        (
            Format::Table,
            "wall time ±4.00%, cycles ±20.0%, instructions ±15.0% at worst",
        ),
        (Format::Table, "PERFSCOPE_BUDGET=off measures every call"),
        (Format::Markdown, r"| \~100 ms ±4.00% |"),
        (Format::Markdown, r"| \<3.00 ms |"),
        (
            Format::Csv,
            ",estimated,clock_only,clockless,wall_ns.error,wall_ns.self.error,cycles.error,",
        ),
        (Format::Csv, ",true,0,10,3000000,3000000,10,10,40,40,0.8"),
        (
            Format::PerfCsv,
            "rare,thread,10,0,estimated,3000000.000000,",
        ),
        (
            Format::PerfJson,
            r#""estimated" : true, "counter-error" : "300.000000""#,
        ),
        (
            Format::Folded,
            "hot 100000000 # hot is ~100000000 ±4000000 (estimated) # rare is <3000000 (estimated)",
        ),
        (Format::Html, r#""errors":{"metrics":{"0":0.8}"#),
    ] {
        let text: String = profile.render(format);
        assert!(words(&text).contains(expected), "no {expected} in\n{text}");
    }
}

/// `main` has 20 ms of its own work and sleeps. The edges of a million calls of `tiny` take 50 ms.
fn slowed(sleep_ns: u64) -> Profile {
    let mut main: Row = row("main", Place::Global, 70 * MS + sleep_ns, &[Some(70 * MS)]);
    main.wall_ns.own = 41 * MS + sleep_ns;
    main.counts[0].as_mut().unwrap().own = Tally::scale(41 * MS, 1, 1);
    let mut tiny: Row = row("main/tiny", Place::Global, 29 * MS, &[Some(29 * MS)]);
    tiny.calls = 1_000_000;
    let mut profile: Profile = recorded(&["task-clock"], vec![main, tiny]);
    profile.overhead = overhead(None);
    profile.regroup(Aggregate::Global).unwrap()
}

#[test]
fn the_cost_of_measuring_is_a_share_of_cpu_time() {
    for sleep_ns in [0, 5000 * MS] {
        let table: String = words(&slowed(sleep_ns).to_string());
        assert!(
            table.starts_with("perfscope: about 71% of the time on a CPU"),
            "{table}"
        );
    }
}

#[test]
fn under_a_budget_each_call_is_taken_at_its_own_cost() {
    let of = |wall_ns| {
        budgeted(vec![estimated(
            "tiny",
            1_000_000,
            (wall_ns, 0),
            [(0, 0); 2],
        )])
    };
    let (fair, hopeless): (Profile, Profile) = (of(30 * MS), of(3 * MS));
    assert!(fair.distortion().is_none() && !fair.is_too_short(&fair.rows[0]));
    assert!(hopeless.is_too_short(&hopeless.rows[0]));
    assert!(words(&hopeless.to_string()).contains("use #[counted(skip)] or PERFSCOPE_SKIP"));
}

#[test]
fn a_parent_is_not_blamed_for_its_childrens_edges() {
    let mut profile: Profile = slowed(0);
    assert!(profile.to_string().contains("main (overhead)"));
    profile.flatten(false);
    let profile = Profile::from_json(&profile.render(Format::Json)).unwrap();
    let work: Vec<_> = profile
        .rows
        .iter()
        .map(|row| profile.own_work(row))
        .collect();
    assert_eq!(work, [Some(MS), Some(29 * MS)]);
}

#[test]
fn a_period_that_began_with_no_rows_has_only_its_own_cpu_time() {
    let snapshot = |ns: u64| Profile {
        period: Some(RecordedPeriod {
            started_us: 7,
            duration_ns: ns,
        }),
        process_cpu: Some(ProcessCpu {
            total_ns: ns,
            outside_ns: ns,
        }),
        ..Profile::default()
    };
    let period: Profile = snapshot(30).since(&snapshot(20)).unwrap();
    assert_eq!(period.process_cpu.map(|it| it.total_ns), Some(10));
}
