//! CSV, read by the `csv` crate, which refuses records of unequal length.

use std::collections::HashMap;

use perfscope::{Format, Profile};
use serde_json::json;

use crate::samples::{self, AWKWARD_NAMES};

fn records(profile: &Profile) -> Vec<HashMap<String, String>> {
    let text = profile.render(Format::Csv);
    csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_record_holds_every_figure_and_leaves_the_uncounted_empty() {
    let records = records(&samples::app());
    let paths: Vec<&str> = records.iter().map(|record| &*record["path"]).collect();
    assert_eq!(
        paths,
        ["main", "main > parse", "main > parse > lex", "main > load"]
    );

    let (parse, load) = (&records[1], &records[3]);
    for (column, value) in [
        ("region", "parse"),
        ("scope", "thread"),
        ("calls", "4"),
        ("wall_ns", "6000000"),
        ("wall_ns.self", "2000000"),
        ("p50_ns", "1500000"),
        ("task-clock", "3000000"),
        ("page-faults.self", "2000"),
        ("instructions", "18000"),
        ("instructions.coverage", "0.5"),
        ("per_fault", "3"),
    ] {
        assert_eq!(parse[column], value, "{column}");
    }
    for column in [
        "instructions",
        "instructions.self",
        "cycles",
        "per_fault",
        "IPC",
        "items",
    ] {
        assert_eq!(load[column], "", "{column}");
    }
}

#[test]
fn every_mode_has_a_record_for_each_path_and_group() {
    for (profile, groups) in samples::app_in_every_mode() {
        let mut records = records(&profile);
        records.retain(|record| record["path"] == "main");
        let found: Vec<&str> = records.iter().map(|record| &*record["group"]).collect();
        assert_eq!(found, if groups.is_empty() { vec![""] } else { groups });
        let faults = records
            .iter()
            .map(|record| record["page-faults"].parse::<u64>().unwrap());
        assert_eq!(faults.sum::<u64>(), 40_000);
    }
}

#[test]
fn counts_keep_every_digit_and_scaled_events_are_in_their_unit() {
    let mut document = samples::app_document("global", &[None]);
    document["rows"][0]["counts"]["page-faults"]["total"] = json!(u64::MAX);
    document["events"][2]["scale"] = json!(0.25);
    let main = &records(&samples::load(&document))[0];
    assert_eq!(
        (&*main["page-faults"], &*main["instructions"]),
        ("18446744073709551615", "7500")
    );
}

#[test]
fn awkward_names_stay_text() {
    let records = records(&samples::awkward());
    assert_eq!(records.len(), AWKWARD_NAMES.len());
    for (record, (_, shown)) in records.iter().zip(AWKWARD_NAMES) {
        let region = &record["region"];
        assert_eq!(
            region.strip_prefix('\'').unwrap_or(region),
            shown.replace(r"\n", "\n")
        );
        for cell in record.keys().chain(record.values()) {
            assert!(
                !cell.starts_with(['=', '+', '-', '@']),
                "{cell:?} is a formula"
            );
            assert!(
                !cell.contains(|c: char| c.is_control() && c != '\n'),
                "{cell:?}"
            );
        }
    }
}
