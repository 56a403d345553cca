//! The notes of `diff`, each in a comparison that must have it and in a close one that must not.

use super::diff::{BUDGET, diff};
use super::estimates::estimate;
use super::repeated::{runs, runs_from};
use super::*;

/// The comparison under the usual budget, with its line breaks undone.
#[track_caller]
fn compared(old: &Value, new: &Value, status: i32) -> String {
    let table = diff(old, new, &BUDGET).exits(status);
    Vec::from_iter(table.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_says(text: &str, note: &str, is_expected: bool) {
    assert_eq!(text.contains(note), is_expected, "`{note}` in: {text}");
}

#[test]
fn stopped_rows_are_put_down_to_an_earlier_release() {
    let stopped: Value = serde_json::from_str(include_str!("stopped.json")).unwrap();
    let measured = profile(&[("main", 1, 100), ("main/hot", 5, 10)]);
    let note = "note: 1 region(s) were stopped by PERFSCOPE_BUDGET in an earlier release";
    assert_says(&compared(&stopped, &measured, 0), note, true);
    assert_says(&compared(&measured, &stopped, 0), note, true);
    for (old, new) in [
        (&measured, &measured),
        (&estimate(1000, 30), &estimate(1000, 30)),
        // A region that only one run has is not judged at all.
        (&stopped, &profile(&[("main", 1, 100)])),
    ] {
        assert_says(&compared(old, new, 0), "stopped by", false);
    }
}

#[test]
fn estimates_are_explained_if_either_run_has_one() {
    let (exact, estimated) = (profile(&[("hot", 1, 1000)]), estimate(1000, 30));
    for (old, new, has_estimates) in [
        (&estimated, &exact, true),
        (&exact, &estimated, true),
        (&exact, &exact, false),
    ] {
        let text = compared(old, new, 0);
        assert_says(&text, "note: some figures are estimates", has_estimates);
        assert_says(&text, "~1000", has_estimates);
    }
}

#[test]
fn findings_past_the_twentieth_are_counted_and_still_marked() {
    let run = |regions: usize, faults: u64, error: u64| {
        let names = Vec::from_iter((0..regions).map(|index| format!("region{index}")));
        let mut run = profile(&Vec::from_iter(names.iter().map(|it| (&**it, 1, faults))));
        for row in run["rows"].as_array_mut().unwrap() {
            row["estimated"] = estimate(faults, error)["rows"][0]["estimated"].take();
        }
        run
    };
    for (error, status, lead, mark) in [
        (0, 1, "over budget:", "! +20.0%"),
        (200, 3, "too noisy to judge:", "? +20.0%"),
    ] {
        for (regions, more) in [(20, 0), (21, 1), (23, 3)] {
            let text = compared(&run(regions, 1000, 0), &run(regions, 1200, error), status);
            let note = format!("{lead} {more} more, which are marked in the table");
            assert_says(&text, &note, more > 0);
            let count = |part: &str| text.matches(part).count();
            let spelt_out = count(&format!("{lead} region"));
            assert_eq!((spelt_out, count(mark)), (20, regions), "{text}");
        }
    }
}

#[test]
fn the_advice_on_a_region_that_cannot_be_judged_fits_the_cause() {
    let (steady, noisy) = (runs(&[1000; 3]), runs(&[1100, 1300, 1200]));
    let with_error = |mut run: Value, error: u64| {
        run["rows"][0]["estimated"] = estimate(0, error)["rows"][0]["estimated"].take();
        run
    };
    for (old, new, status, blames_noise, blames_error) in [
        (&steady, &noisy, 3, true, false),
        (&estimate(1000, 30), &estimate(1140, 40), 3, false, true),
        // Where a region has both, the greater is the cause.
        (&steady, &with_error(noisy.clone(), 30), 3, true, false),
        (&steady, &with_error(noisy.clone(), 3000), 3, false, true),
        (&steady, &runs(&[999, 1001, 1000]), 0, false, false),
        (&steady, &runs(&[1999, 2001, 2000]), 1, false, false),
        (&estimate(1000, 30), &estimate(1040, 40), 0, false, false),
        (&estimate(1000, 30), &estimate(1160, 40), 1, false, false),
    ] {
        let text = compared(old, new, status);
        assert_says(&text, "note: to judge those regions, choose", blames_noise);
        assert_says(&text, "note: the estimates are too rough", blames_error);
    }
}

#[test]
fn a_typical_turn_is_given_for_many_turns_that_vary() {
    // One turn in five has a jump, which moves the mean to +70% and leaves the rest at +50%.
    let jumping = [1500, 1500, 2500, 1500, 1500];
    for (faults, rounds, start, note, is_expected) in [
        (jumping, 4, 1, ", in a typical turn +50.0%", true),
        (jumping, 3, 1, "typical", false),
        // These begin when the old runs are over.
        (jumping, 4, 1000, "typical", false),
        ([1500; 5], 4, 1, "typical", false),
    ] {
        let old = runs_from(0, 2, &[1000; 5].repeat(rounds));
        let new = runs_from(start, 2, &faults.repeat(rounds));
        assert_says(&compared(&old, &new, 1), note, is_expected);
    }
}

#[test]
fn overhead_that_only_one_run_subtracted_is_left_in_both() {
    let whole = profile(&[("work", 1, 1000)]);
    let mut subtracted = whole.clone();
    subtracted["events"] = json!([{
        "key": "page-faults", "unit": "", "scale": 1, "user_only": false,
        "compensation": {"per_call": 400, "per_child": 0},
    }]);
    // What was counted, the times enabled and running, its scaled sum, time unseen, and the overhead.
    let tally = [1000, 1000, 1000, 1000, 0, 400];
    subtracted["rows"][0]["counts"]["page-faults"] =
        json!({"total": 600, "self": 600, "coverage": 1.0, "raw": [tally, tally]});
    for (old, new, is_one_sided, faults) in [
        (&subtracted, &whole, true, 1000.0),
        (&whole, &subtracted, true, 1000.0),
        (&subtracted, &subtracted, false, 600.0),
        (&whole, &whole, false, 1000.0),
    ] {
        let warning = "warning: only one run subtracted perfscope's own page-faults";
        assert_says(&compared(old, new, 0), warning, is_one_sided);
        let result: Value =
            serde_json::from_str(&diff(old, new, &["-f", "json"]).exits(0)).unwrap();
        assert_eq!(
            result["rows"][0]["counts"]["page-faults"],
            json!({"old": faults, "new": faults, "change_percent": 0.0})
        );
    }
}

#[test]
fn the_run_with_open_regions_is_named() {
    let run = |is_open: bool| {
        let mut run = profile(&[("work", 1, 10)]);
        run["rows"][0]["open"] = json!(u8::from(is_open));
        run
    };
    for (old, new) in [(false, false), (true, false), (false, true), (true, true)] {
        let text = compared(&run(old), &run(new), 0);
        for (side, is_open) in [("old", old), ("new", new)] {
            let warning = format!("warning: the {side} run has regions that were still open");
            assert_says(&text, &warning, is_open);
        }
    }
}
