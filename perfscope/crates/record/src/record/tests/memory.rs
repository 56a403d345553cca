//! The limits on the nodes and the tables of call times that all threads hold together.

use super::*;
use crate::record::store::Quota;

fn limited(nodes: usize, tables: usize, eager_tables: usize) -> Process {
    let memory = Memory {
        nodes: Quota::new(nodes),
        tables: Quota::new(tables),
        eager_tables,
    };
    Process::with(Config::new(), memory)
}

/// Calls whose times are in so many buckets that only a table holds them all.
fn call_variously(thread: &mut Thread, name: &str) {
    (0..20).for_each(|power| thread.call(name, |kernel| kernel.work(100 << power)));
}

fn calls_and_faults(profile: &Profile, path: &[&str]) -> Option<(u64, u64)> {
    let row = profile.row(path)?;
    Some((row.calls(), row.count("page-faults")?))
}

#[test]
fn paths_past_the_limit_on_nodes_share_an_overflow_row_and_lose_nothing() {
    let process = limited(11, 100, 100);
    let mut thread = process.thread();
    for _ in 0..2 {
        (0..100).for_each(|name| thread.call(&name.to_string(), |kernel| kernel.fault(2)));
    }

    // The thread's root is a node too, and the overflow row is allowed beyond the limit.
    assert_eq!(process.recording.memory.nodes.used(), 12);
    let profile = process.profile();
    assert_eq!(profile.rows().len(), 11);
    assert_eq!(calls_and_faults(&profile, &["9"]), Some((2, 4)));
    assert_eq!(
        calls_and_faults(&profile, &["(overflow)"]),
        Some((180, 360))
    );
    assert_warns_once(&profile, "11 over all running threads");
}

#[test]
fn the_limit_on_nodes_is_over_all_threads_and_an_ended_thread_gives_its_share_back() {
    let process = limited(11, 100, 100);
    let (mut first, mut second) = (process.thread(), process.thread());
    (0..9).for_each(|name| first.call(&name.to_string(), |_| ()));
    second.call("late", |_| ());
    assert!(process.profile().row(&["late"]).is_none());

    drop(first);
    second.call("late", |kernel| kernel.fault(1));
    drop(second);
    let Memory { nodes, tables, .. } = &process.recording.memory;
    assert_eq!((nodes.used(), tables.used()), (0, 0));
    let profile = process.profile();
    assert_eq!(calls_and_faults(&profile, &["late"]), Some((1, 1)));
    assert_eq!(calls_and_faults(&profile, &["(overflow)"]), Some((1, 0)));
    assert_eq!(calls_and_faults(&profile, &["8"]), Some((1, 0)));
}

#[test]
fn only_the_first_paths_get_a_table_before_they_need_one() {
    let process = limited(100, 100, 3);
    let mut thread = process.thread();
    (0..10).for_each(|name| thread.call(&name.to_string(), |kernel| kernel.work(US)));
    assert_eq!(process.recording.memory.tables.used(), 3);

    call_variously(&mut thread, "varied");
    assert_eq!(process.recording.memory.tables.used(), 4);
    let profile = process.profile();
    let row = profile.row(&["varied"]).unwrap();
    // One from before it had a table, and one from after.
    assert_near(row.call_time_ns(0.24), 100 << 4, 7 << 4);
    assert_near(row.call_time_ns(0.89), 100 << 17, 7 << 17);
    assert!(!profile.warnings().concat().contains("percentiles"));
}

#[test]
fn past_the_limit_on_tables_only_percentiles_suffer_and_the_report_says_whose() {
    let process = limited(100, 2, 1);
    let mut thread = process.thread();
    for name in ["first", "second", "third"] {
        call_variously(&mut thread, name);
    }

    assert_eq!(process.recording.memory.tables.used(), 2);
    let profile = process.profile();
    assert_warns_once(&profile, "in third, percentiles are of only some calls");
    let row = profile.row(&["third"]).unwrap();
    assert_eq!((row.calls(), row.wall_ns()), (20, (100 << 20) - 100));
    assert_eq!(row.call_time_ns(1.0), Some(100 << 19));
}
