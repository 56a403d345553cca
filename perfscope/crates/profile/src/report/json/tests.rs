use serde_json::{Value, json};

use super::render;
use crate::profile::tests::{HOSTILE_NAMES, MS, random, recorded, row, showcase, thread};
use crate::profile::{Aggregate, Profile};

/// Only the fields that every profile has.
const MINIMAL: &str = r#"{
  "format": 1,
  "aggregate": "cpu",
  "rows": [
    {
      "path": ["app::main", "load"],
      "group": "CPU1",
      "calls": 3,
      "open": 0,
      "items": null,
      "wall_ns": { "total": 2100000, "self": 900000 },
      "counts": { "page-faults": { "total": 1000, "self": 400, "coverage": 1.0 }, "cycles": null },
      "metrics": { "IPC": null }
    }
  ],
  "unavailable": { "cycles": "this machine exposes no hardware counters (virtual machine?)" },
  "warnings": []
}"#;

fn refusal(text: &str) -> String {
    Profile::from_json(text).unwrap_err().to_string()
}

/// Whether `written` has everything that `expected` has.
fn holds(written: &Value, expected: &Value) -> bool {
    match (written, expected) {
        (Value::Object(written), Value::Object(expected)) => expected
            .iter()
            .all(|(key, value)| written.get(key).is_some_and(|found| holds(found, value))),
        (Value::Array(written), Value::Array(expected)) => {
            written.len() == expected.len()
                && written
                    .iter()
                    .zip(expected)
                    .all(|(found, value)| holds(found, value))
        }
        _ => written == expected,
    }
}

#[test]
fn a_minimal_file_opens_and_is_written_with_the_same_spelling() {
    let profile =
        Profile::from_json(&format!("\u{feff}{}\r\n", MINIMAL.replace('\n', "\r\n"))).unwrap();
    let load = profile.row(&["app::main", "load"]).unwrap();
    assert_eq!(
        (
            load.count("page-faults"),
            load.self_count("page-faults"),
            load.count("cycles")
        ),
        (Some(1000), Some(400), None)
    );
    let written = render(&profile);
    assert!(
        holds(
            &serde_json::from_str(&written).unwrap(),
            &serde_json::from_str(MINIMAL).unwrap()
        ),
        "{written}"
    );
}

#[test]
fn a_minimal_files_estimate_keeps_its_value_and_coverage() {
    let profile = Profile::from_json(&MINIMAL.replace("1.0", "0.25")).unwrap();
    let load = profile.rows().next().unwrap();
    assert_eq!(
        (load.count("page-faults"), load.coverage("page-faults")),
        (Some(1000), Some(0.25))
    );
}

#[test]
fn a_round_trip_loses_nothing() {
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..20 {
        for mode in Aggregate::ALL {
            let profile = random(&mut rng, mode == Aggregate::Thread)
                .regroup(mode)
                .unwrap();
            let loaded = Profile::from_json(&render(&profile)).unwrap();
            assert_eq!(format!("{loaded:?}"), format!("{profile:?}"));
        }
    }
    let profile = showcase().regroup(Aggregate::Cpu).unwrap();
    assert_eq!(
        format!("{:?}", Profile::from_json(&render(&profile)).unwrap()),
        format!("{profile:?}")
    );
}

#[test]
fn a_value_that_was_edited_wins_over_the_raw_counts() {
    let mut file: Value =
        serde_json::from_str(&render(&showcase().regroup(Aggregate::Global).unwrap())).unwrap();
    file["rows"][0]["counts"]["branches"]["total"] = json!(7);
    file["rows"][0]["counts"]["cycles"] = Value::Null;
    let profile = Profile::from_json(&file.to_string()).unwrap();
    let first = profile.rows().next().unwrap();
    assert_eq!(
        (
            first.count("branches"),
            first.count("cycles"),
            first.metric("IPC")
        ),
        (Some(7), None, None)
    );
}

#[test]
fn hostile_names_come_back_as_they_were() {
    for name in HOSTILE_NAMES {
        let mut only = row("", thread(name, 7), MS, &[Some(1)]);
        only.path = Vec::from([name.into()]);
        let file: Value = serde_json::from_str(&render(
            &recorded(&[name], vec![only])
                .regroup(Aggregate::Thread)
                .unwrap(),
        ))
        .unwrap();
        let expected =
            json!({"path": [name], "group": format!("{name}-7"), "counts": {name: {"total": 1}}});
        assert!(holds(&file["rows"][0], &expected), "{file}");
    }
}

#[test]
fn every_truncation_is_called_that() {
    let mut profile = showcase().regroup(Aggregate::Cpu).unwrap();
    profile.rows.truncate(1);
    profile.warnings.push(HOSTILE_NAMES.concat());
    let whole = render(&profile);
    for length in 1..whole.trim_end().len() {
        let message = super::parse(&whole.as_bytes()[..length])
            .unwrap_err()
            .to_string();
        assert!(message.contains("truncated"), "at {length}: {message}");
    }
}

#[test]
fn foreign_newer_and_damaged_files_are_refused_with_their_cause() {
    let edited = |from, to| MINIMAL.replace(from, to);
    for (text, cause) in [
        (" \n".to_owned(), "is empty"),
        ("PERFILE2".to_owned(), "not a perfscope profile"),
        ("[1, \"cpu\"]".to_owned(), "not a perfscope profile"),
        (r#"{"traceEvents": []}"#.to_owned(), "no `format` number"),
        (
            "{\"event\": 1}\n{\"event\": 2}".to_owned(),
            "no `format` number",
        ),
        (r#"{"format": 1, "pages": []}"#.to_owned(), "no `rows`"),
        (
            r#"{"rows": {}, "format": 2}"#.to_owned(),
            "format 2, which is newer",
        ),
        (
            edited("\"format\": 1", "\"format\": 2"),
            "format 2, which is newer",
        ),
        (MINIMAL.repeat(2), "trailing characters"),
        (edited("\"cpu\"", "\"cups\""), "unknown aggregation mode"),
        (edited("CPU1", "S0"), "row 1: `S0` is not a group"),
        (edited("\"calls\": 3,", ""), "row 1: missing field `calls`"),
        (edited("400", "-1"), "row 1: invalid value"),
        (edited("1.0", "1.5"), "coverage is 1.5"),
        (edited("\"app::main\", \"load\"", ""), "path is empty"),
    ] {
        assert!(
            refusal(&text).contains(cause),
            "{cause}: {}",
            refusal(&text)
        );
    }
}

#[test]
fn no_damage_causes_a_panic() {
    let whole = render(&showcase().regroup(Aggregate::Cpu).unwrap());
    let digits: Vec<usize> = whole
        .match_indices(|c: char| c.is_ascii_digit())
        .map(|(at, _)| at)
        .collect();
    let mut rng = fastrand::Rng::with_seed(9);
    let mut opened = 0;
    for _ in 0..300 {
        let mut text = whole.clone();
        let at = digits[rng.usize(..digits.len())];
        let end = at + text[at..].find(|c: char| !c.is_ascii_digit()).unwrap();
        text.replace_range(
            at..end,
            ["0", "18446744073709551615", "1e308", "1e-320", "-1"][rng.usize(..5)],
        );
        if let Ok(profile) = Profile::from_json(&text) {
            opened += 1;
            let merged = Profile::merge([profile.clone(), profile]).unwrap();
            for format in crate::report::FORMATS.iter().map(|entry| entry.format) {
                merged.render(format);
            }
        }
    }
    assert!(opened > 50, "only {opened} reached the renderers");
}

#[test]
fn our_own_files_take_one_pass_and_fields_after_the_rows_still_count() {
    let written = render(&showcase().regroup(Aggregate::Cpu).unwrap());
    let quick = super::one_pass::read(written.as_bytes()).unwrap();
    assert_eq!(render(&quick), written);

    let unclosed = written.trim_end().strip_suffix('}').unwrap();
    let (start, rest) = unclosed.split_once("\"events\": ").unwrap();
    let (events, rest) = rest.split_once(",\n").unwrap();
    let reordered = format!("{start}{rest}, \"events\": {events}}}");
    assert!(super::one_pass::read(reordered.as_bytes()).is_none());
    assert_eq!(render(&Profile::from_json(&reordered).unwrap()), written);
}
