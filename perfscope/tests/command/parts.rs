//! Profiles that are only a part of their runs, and the periods that profiles cover.

use super::*;

/// Saves `whole.json`, and `part.json`, which began a second later. Each covers two seconds.
fn whole_and_part() -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, started_us, is_part) in [
        ("whole.json", 5_000_000, false),
        ("part.json", 6_000_000, true),
    ] {
        let mut saved: Value = profile(&[("work", 10, 50)]);
        saved["period"] = json!({"started_us": started_us, "duration_ns": 2_000_000_000});
        saved["part"] = json!(is_part);
        saved["timelines"] = json!([{"pid": 1, "started_us": 0, "events": [], "names": [], "dropped": 0, "tracks": []}]);
        std::fs::write(dir.path().join(name), saved.to_string()).unwrap();
    }
    dir
}

#[test]
fn every_format_says_that_a_profile_is_a_part() {
    let dir = whole_and_part();
    for (format, sign) in [
        ("table", ", a part that covers 2.00 s"),
        ("markdown", ", a part that covers 2.00 s"),
        ("html", "only a part of a run"),
        ("json", "\"part\": true"),
        ("csv", ",part\n"),
        ("folded", "# this is only a part of a run"),
        ("perf-csv", ",part\n"),
        ("perf-json", "\"part\" : true"),
        ("trace", "\"part\":true"),
    ] {
        for file in ["whole.json", "part.json"] {
            let report = perfscope(&dir, &["report", file, "-f", format]).exits(0);
            assert_eq!(report.contains(sign), file == "part.json", "{report}");
        }
    }
    let pprof = perfscope(&dir, &["report", "part.json", "-o", "part.pb.gz"]);
    assert!(
        pprof.stderr.contains("only a part of a run"),
        "{}",
        pprof.stderr
    );
}

#[test]
fn a_sum_spans_its_profiles_and_is_a_part_if_any_is() {
    let dir = whole_and_part();
    let sum = |first: &str| -> Value {
        let saved = perfscope(&dir, &["report", first, "whole.json", "-f", "json"]).exits(0);
        serde_json::from_str(&saved).unwrap()
    };
    let (with_part, with_old) = (sum("part.json"), sum(FIXTURE));
    assert_eq!(
        with_part["period"],
        json!({"started_us": 5_000_000, "duration_ns": 3_000_000_000_u64})
    );
    assert_eq!(with_part["part"], true);
    assert!(with_old.get("period").is_none() && with_old.get("part").is_none());
}

#[test]
fn a_part_is_compared_by_the_call_and_never_in_total() {
    let dir = whole_and_part();
    let diff = |new: &str, options: &[&str]| {
        perfscope(&dir, &[&["diff", "whole.json", new], options].concat())
    };
    for file in ["whole.json", "part.json"] {
        let is_part = file == "part.json";
        let table = diff(file, &["--fail-over", "wall=1%"]).exits(0);
        assert_eq!(
            table.contains("in the new run: this is only a part"),
            is_part,
            "{table}"
        );
        let saved: Value = serde_json::from_str(&diff(file, &["-f", "json"]).exits(0)).unwrap();
        assert_eq!(saved["part"], is_part);
    }
    for options in [
        &["--fail-over", "calls=1%"][..],
        &["--fail-over", "wall=1%", "--per", "total"],
    ] {
        diff("whole.json", options).exits(0);
        diff("part.json", options).is_refused("the new profile is only a part of its run");
    }
}
