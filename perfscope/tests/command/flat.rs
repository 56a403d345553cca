//! `perfscope report --flat`

use perfscope::Profile;

use super::*;

/// `hash` has two callers, and `walk` is below itself, as in a profile that another program wrote.
fn report(options: &[&str]) -> Outcome {
    let mut tree = profile(&[
        ("main", 1, 0),
        ("main/load", 2, 0),
        ("main/load/hash", 30, 300),
        ("main/walk", 4, 0),
        ("main/walk/hash", 5, 50),
        ("main/walk/walk", 6, 60),
    ]);
    tree["rows"][3]["counts"]["page-faults"] = json!({"total": 117, "self": 7, "coverage": 1.0});
    perfscope(
        &saved(&tree, &tree),
        &[&["report", "old.json"], options].concat(),
    )
}

#[test]
fn each_name_is_one_row_and_recursion_counts_once() {
    let flat = Profile::from_json(&report(&["--flat", "-f", "json"]).exits(0)).unwrap();
    let figures = |name| {
        let row = flat.row(&[name]).unwrap();
        (
            row.calls(),
            row.count("page-faults"),
            row.self_count("page-faults"),
        )
    };
    assert_eq!(flat.rows().count(), 4);
    assert_eq!(figures("hash"), (35, Some(350), Some(350)));
    assert_eq!(figures("walk"), (10, Some(117), Some(67)));

    let table = report(&["--flat"]).exits(0);
    let position = |name| table.find(name).unwrap();
    assert!(
        ["hash", "walk", "load", "main"].map(position).is_sorted(),
        "{table}"
    );
    let stacks = report(&["--flat", "-f", "folded", "-e", "page-faults"]).exits(0);
    assert!(stacks.lines().any(|line| line == "hash 350"), "{stacks}");
}

#[test]
fn a_names_callers_stand_below_it() {
    let table = report(&["--flat", "--callers", "--filter", "HASH"]).exits(0);
    assert_eq!(line(&table, "hash")[..2], ["hash", "35"]);
    assert_eq!(line(&table, "load")[1..4], ["from", "load", "30"]);
    assert_eq!(line(&table, "walk")[1..4], ["from", "walk", "5"]);
    assert!(!table.contains("main"), "{table}");
}

#[test]
fn formats_that_need_paths_are_refused() {
    report(&["--flat", "-f", "html"]).is_refused("a flat view of its own");
    report(&["--flat", "-f", "trace"]).is_refused("need their call paths");
    report(&["--flat", "--samples"]).is_refused("need their call paths");
    report(&["--callers", "-f", "folded"]).is_refused("leave out --callers");
    report(&["-f", "trace"]).is_refused("has no timeline");
}

#[test]
fn a_saved_flat_view_is_not_taken_for_a_tree() {
    let flat = report(&["--flat", "--callers", "-f", "json"]).exits(0);
    let flat: Value = serde_json::from_str(&flat).unwrap();
    let dir = saved(&flat, &profile(&[("main", 1, 0)]));
    let again = |options: &[&str]| perfscope(&dir, &[&["report", "old.json"], options].concat());
    for options in [
        &["--flat", "-f", "csv"][..],
        &["--flat", "--callers", "-f", "csv"],
    ] {
        assert_eq!(again(options).exits(0), report(options).exits(0));
    }
    assert!(!again(&["-f", "folded"]).exits(0).contains("from "));
    again(&["new.json"]).is_refused("cannot add up flat views and call trees");
    perfscope(&dir, &["diff", "old.json", "new.json"]).is_refused("cannot compare flat views");
}
