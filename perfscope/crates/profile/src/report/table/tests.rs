use perfscope_events::metric::MetricSet;

use super::render;
use crate::profile::tests::{
    HOSTILE_NAMES, MS, ipc, leaf, random, recorded, row, showcase, thread,
};
use crate::profile::{Aggregate, Place, Profile, Tally};
use crate::report::text::width;
use crate::report::{Options, SortKey};

fn table(recorded: Profile, mode: Aggregate) -> String {
    recorded.regroup(mode).unwrap().to_string()
}

/// The words of the first line that has `start` among them.
fn words<'a>(table: &'a str, start: &str) -> Vec<&'a str> {
    let mut lines = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines
        .find(|words| words.contains(&start))
        .unwrap_or_else(|| panic!("no {start} in\n{table}"))
}

#[test]
fn the_whole_table_reads_as_intended() {
    let found = table(showcase(), Aggregate::Global);
    assert!(
        found == include_str!("showcase.txt"),
        "showcase.txt differs from:\n{found}"
    );
}

#[test]
fn any_names_depth_and_number_of_events_fit_the_width() {
    let keys: Vec<String> = (0..40)
        .map(|n| format!("cpu/event={n},name={}/", "long".repeat(n)))
        .collect();
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let name = "some_crate::storage::<日本語 as Iterator>::next";
    let rows = (1..120).flat_map(|depth| {
        [1, 2].map(|id| {
            let mut row = row(
                &vec![name; depth].join("/"),
                thread(&name.repeat(3), id),
                u64::MAX >> 2,
                &[],
            );
            row.counts = vec![Some(leaf(Tally::scale(1 << 50, 9 * MS, MS))); keys.len()];
            (row.calls, row.open, row.items) = (9_999_999, 1, Some(3));
            row.call_time.record(123_456, 2);
            row
        })
    });
    let mut profile = recorded(&keys, rows.collect())
        .regroup(Aggregate::Thread)
        .unwrap();
    profile.metrics =
        MetricSet::for_test(&[(&"m".repeat(150), "1e200", "1", 1.0, &"unit ".repeat(30))]);
    profile.host.command = vec!["argument".to_owned(); 50];
    profile.warnings.push("word ".repeat(100));
    for (asked, columns) in [
        (None, 100),
        (Some(60), 60),
        (Some(80), 80),
        (Some(200), 200),
    ] {
        let table = render(
            &profile,
            &Options {
                width: asked,
                ..Options::default()
            },
        );
        assert_eq!(
            table.lines().find(|line| width(line) > columns),
            None,
            "in {columns} columns"
        );
    }
}

#[test]
fn hostile_names_stay_text() {
    for name in HOSTILE_NAMES {
        let rows = [1, 2].map(|id| {
            let mut row = row("", thread(name, id), MS, &[Some(1)]);
            (row.path, row.items) = ([name.into()].into(), Some(1));
            row
        });
        let mut profile = recorded(&[name], rows.to_vec());
        profile.events[0].unit = name.into();
        profile.metrics = MetricSet::for_test(&[(name, "1", "1", 1.0, name)]);
        profile.host.command = vec![name.into()];
        profile.warnings = vec![name.into()];
        profile.unavailable.insert(
            format!("{name}!"),
            perfscope_events::reason::Reason::unsupported(name),
        );
        let table = table(profile, Aggregate::Thread);
        assert!(
            !table.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{table:?}"
        );
        assert!(
            !table.lines().any(|line| line.starts_with("lines")),
            "{table}"
        );
        assert!(table.lines().all(|line| width(line) <= 100), "{table}");
    }
}

#[test]
fn colour_changes_nothing_else() {
    let profile = random(&mut fastrand::Rng::with_seed(1), true)
        .regroup(Aggregate::Thread)
        .unwrap();
    let coloured = render(
        &profile,
        &Options {
            colour: true,
            ..Options::default()
        },
    );
    let stripped = regex_lite::Regex::new("\x1b\\[[0-9;]*m")
        .unwrap()
        .replace_all(&coloured, "");
    assert_ne!(stripped, coloured);
    assert!(
        stripped
            .lines()
            .map(str::trim_end)
            .eq(profile.to_string().lines())
    );
}

#[test]
fn unavailable_events_have_no_column_and_one_notice_for_each_cause() {
    let keys = [
        "page-faults",
        "cycles",
        "instructions",
        "sched:sched_switch",
    ];
    let mut profile = recorded(
        &keys,
        vec![row("work", Place::Global, MS, &[Some(5), None, None, None])],
    );
    profile.metrics = ipc();
    profile.events[0].user_only = true;
    for (key, cause) in [
        ("cycles", "no PMU"),
        ("instructions", "no PMU"),
        ("sched:sched_switch", "no tracefs"),
    ] {
        profile.unavailable.insert(
            key.into(),
            perfscope_events::reason::Reason::unsupported(cause),
        );
    }
    let table = table(profile, Aggregate::Global);
    let (columns, notes) = table.rsplit_once("\n\n").unwrap();
    assert!(
        ["cycles", "instructions", "sched", "IPC"]
            .iter()
            .all(|name| !columns.contains(name)),
        "{table}"
    );
    assert_eq!(
        notes.lines().collect::<Vec<_>>(),
        [
            "note: cycles, instructions, IPC not counted: no PMU",
            "note: sched:sched_switch not counted: no tracefs",
            "note: counted in user space only, without the kernel: page-faults; for its share too, set",
            "      kernel.perf_event_paranoid=1, and give no `:u`",
        ]
    );
}

#[test]
fn a_row_that_was_not_counted_shows_a_dash() {
    let rows = vec![
        row("counted", Place::Global, MS, &[Some(0)]),
        row("missed", Place::Global, MS, &[None]),
    ];
    let table = table(recorded(&["cycles"], rows), Aggregate::Global);
    assert!(words(&table, "counted").ends_with(&["0", "0"]), "{table}");
    assert!(words(&table, "missed").ends_with(&["-", "-"]), "{table}");
    assert!(table.contains("\n- not counted here"), "{table}");
}

#[test]
fn imbalance_names_the_busiest_thread() {
    let rows = [(1, 10), (2, 70), (3, 10)]
        .map(|(id, ms)| row("work", thread("pool", id), 0, &[Some(ms * MS)]));
    let table = table(recorded(&["task-clock"], rows.to_vec()), Aggregate::Thread);
    assert_eq!(
        words(&table, "pool-2"),
        [
            "work", "3", "10.0", "ms", "30.0", "ms", "70.0", "ms", "2.33", "pool-2"
        ]
    );
}

#[test]
fn call_times_list_repeated_regions_by_as_much_path_as_tells_them_apart() {
    let paths = ["a", "a/x", "a/x/get", "a/y", "a/y/get", "a/y/put", "get"];
    let rows = paths.map(|path| {
        let mut row = row(path, Place::Global, MS, &[]);
        row.calls = if path.ends_with('t') { 2 } else { 1 };
        row.call_time = Default::default();
        row.call_time.record(MS, row.calls);
        row
    });
    let table = table(recorded(&[], rows.to_vec()), Aggregate::Global);
    let section = table
        .split("\n\n")
        .find(|section| section.contains("time of one call"));
    let lines = section.unwrap().lines().skip(3);
    let labels: Vec<&str> = lines.map(|line| line.split("  ").next().unwrap()).collect();
    assert_eq!(labels, ["x > get", "y > get", "put", "get"]);
}

#[test]
fn work_for_another_threads_region_has_no_wall_time_and_says_why() {
    let mut helping = row("build", thread("pool", 2), 0, &[Some(7)]);
    helping.calls = 0;
    let rows = vec![
        row("build", thread("main", 1), MS, &[Some(1)]),
        helping,
        row("build/chunk", thread("pool", 2), 2 * MS, &[Some(7)]),
    ];
    let table = table(recorded(&["faults"], rows), Aggregate::Thread);
    let (_, of_pool) = table.split_once("[pool-2]").unwrap();
    assert_eq!(words(of_pool, "build"), ["build", "0", "-", "-", "7", "7"]);
    assert!(
        table.contains("a call that began on another thread"),
        "{table}"
    );
    assert!(table.contains("wall time adds up over threads"), "{table}");
}

#[test]
fn children_follow_their_parent_in_the_chosen_order() {
    let rows = [
        ("a", 5, 1),
        ("b", 9, 0),
        ("b/x", 1, 7),
        ("b/y", 2, 3),
        ("gone/z", 7, 9),
    ]
    .map(|(path, ms, faults)| row(path, Place::Global, ms * MS, &[Some(faults)]));
    let profile = recorded(&["faults"], rows.to_vec())
        .regroup(Aggregate::Global)
        .unwrap();
    let order = |sort| {
        let table = render(
            &profile,
            &Options {
                sort,
                ..Options::default()
            },
        );
        table
            .lines()
            .skip(5)
            .take_while(|line| !line.is_empty())
            .map(|line| line.split("  ").next().unwrap())
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(order(SortKey::Wall), "b, ├─ y, └─ x, gone > z, a");
    assert_eq!(order(SortKey::Event(0)), "gone > z, a, b, ├─ x, └─ y");
    assert_eq!(order(SortKey::Name), "a, b, ├─ x, └─ y, gone > z");
}

#[test]
fn an_empty_profile_says_so() {
    assert_eq!(
        Profile::default().to_string(),
        "perfscope\nnote: no regions were recorded\n"
    );
}

#[test]
fn a_long_tree_gives_way_to_its_costliest_paths_and_a_flat_list() {
    let one = |path: &str, ms| row(path, thread("main", 1), ms * MS, &[]);
    let mut rows = vec![one("spawn", 1), one("spawn/work", 59), one("spawn/idle", 0)];
    rows.extend((0..40).flat_map(|n| [one(&format!("c{n}"), 0), one(&format!("c{n}/spread"), 1)]));
    let profile = recorded(&[], rows).regroup(Aggregate::Global).unwrap();
    let options = Options {
        is_brief: true,
        ..Options::default()
    };
    let table = render(&profile, &options);
    assert_eq!(words(&table, "spawn")[0], "spawn");
    assert!(table.contains("└─ work"), "{table}");
    assert!(words(&table, "work").contains(&"59%"), "{table}");
    assert!(words(&table, "spread").contains(&"40%"), "{table}");
    assert!(
        table.contains(" more rows, ") && !table.contains("idle") && table.lines().count() <= 40,
        "{table}"
    );
    assert!(table.find("hottest").unwrap() < table.find("spawn").unwrap());
    assert!(!profile.to_string().contains("more rows"));
}

#[test]
fn a_percentile_orders_regions_by_that_call() {
    let with_calls = |name, usual_ms: u64, rare_ms: u64| {
        let mut row = row(
            name,
            Place::Global,
            (995 * usual_ms + 5 * rare_ms) * MS,
            &[],
        );
        (row.calls, row.call_time) = (1000, Default::default());
        row.call_time.record(usual_ms * MS, 995);
        row.call_time.record(rare_ms * MS, 5);
        row
    };
    let rows = vec![with_calls("spiky", 1, 90), with_calls("steady", 10, 10)];
    let profile = recorded(&[], rows).regroup(Aggregate::Global).unwrap();
    let is_spiky_first = |share| {
        let options = Options {
            sort: SortKey::Quantile(share),
            ..Options::default()
        };
        let table = render(&profile, &options);
        table.find("spiky").unwrap() < table.find("steady").unwrap()
    };
    assert_eq!([0.5, 0.99, 0.999].map(is_spiky_first), [false, false, true]);
}

#[test]
fn call_times_mark_the_regions_that_are_recursive() {
    let rows = [("flat", 2), ("deep", 9)].map(|(name, calls)| {
        let mut row = row(name, Place::Global, 2 * MS, &[]);
        (row.calls, row.call_time) = (calls, Default::default());
        row.call_time.record(MS, 2);
        row
    });
    let table = table(recorded(&[], rows.to_vec()), Aggregate::Global);
    assert_eq!(words(&table, "(outermost")[0], "deep");
    assert_eq!(table.matches("(outermost calls)").count(), 1);
}
