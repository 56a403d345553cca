//! The layouts of `perf stat -x,` and `-j`, read as scripts for perf read them.

use perfscope::{Aggregate, Format, Profile};
use serde_json::{Value, json};

use crate::samples::{self, AWKWARD_NAMES};

fn objects(profile: &Profile) -> Vec<Value> {
    let text = profile.render(Format::PerfJson);
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Checks that splitting at commas and a strict CSV parser agree.
fn records(profile: &Profile) -> Vec<Vec<String>> {
    let text = profile.render(Format::PerfCsv);
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes());
    let parsed: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
    let split: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(parsed, split);
    parsed
}

#[test]
fn fields_are_where_perf_puts_them() {
    let text = samples::app().render(Format::PerfCsv);
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!(
        lines[..6],
        [
            "5.00,msec,task-clock,10000000,100.00,,,main,thread,1,0",
            "10000,,page-faults,10000000,100.00,,,main,thread,1,0",
            "30000,,instructions,5000000,50.00,3.000000,per_fault,main,thread,1,0",
            ",,,,,0.006000,insn  per_ns,main,thread,1,0",
            "<not supported>,,cycles,0,100.00,,,main,thread,1,0",
            "10000000,ns,duration_time,10000000,100.00,,,main,thread,1,0",
        ]
    );
    assert!(lines.contains(&"<not counted>,,instructions,0,100.00,,,main > load,thread,2,0"));
}

#[test]
fn keys_and_types_are_those_of_perf() {
    let objects = objects(&samples::app());
    assert_eq!(
        objects[2],
        json!({
            "counter-value": "30000.000000", "unit": "", "event": "instructions",
            "event-runtime": 5_000_000, "pcnt-running": 50.0,
            "metric-value": "3.000000", "metric-unit": "per_fault", "metric-threshold": "bad",
            "region": "main", "scope": "thread", "calls": 1, "open": 0,
        })
    );
    assert_eq!(objects[4]["counter-value"], "<not supported>");
}

#[test]
fn every_mode_has_the_label_and_cpu_count_of_perf() {
    for (profile, groups) in samples::app_in_every_mode() {
        let (record, object) = (&records(&profile)[0], &objects(&profile)[0]);
        let mode = profile.aggregation();
        let (leading, label, cpus) = match mode {
            Aggregate::Global => (vec![], Value::Null, Value::Null),
            Aggregate::Thread => (vec![groups[0]], json!(groups[0]), Value::Null),
            Aggregate::Cpu => (vec!["CPU0"], json!("0"), Value::Null),
            _ => (vec![groups[0], "2"], json!(groups[0]), json!(2)),
        };
        assert_eq!(record[..leading.len()], leading);
        assert_eq!(record[leading.len() + 2], "task-clock");
        assert_eq!(
            (&object[mode.to_string()], &object["counters"]),
            (&label, &cpus)
        );
    }
}

#[test]
fn a_short_time_is_not_rounded_away_and_user_only_events_say_so() {
    let mut document = samples::app_document("global", &[None]);
    document["rows"][0]["counts"]["task-clock"]["total"] = json!(1234);
    document["events"][1]["user_only"] = json!(true);
    let records = records(&samples::load(&document));
    assert_eq!(
        (&*records[0][0], &*records[1][2]),
        ("0.001234", "page-faults:u")
    );
}

#[test]
fn awkward_names_stay_text() {
    let profile = samples::awkward();
    let objects = objects(&profile);
    let regions = objects
        .iter()
        .filter(|object| object["event"] == "page-faults");
    let regions: Vec<&str> = regions
        .map(|object| object["region"].as_str().unwrap())
        .collect();
    assert_eq!(regions, AWKWARD_NAMES.map(|(name, _)| name));

    let mut records = records(&profile);
    for field in records.iter().flatten() {
        assert!(
            !field.starts_with(['=', '+', '-', '@']) && !field.contains(char::is_control),
            "{field:?}"
        );
    }
    records.retain(|record| record[3] == "page-faults");
    let readable = |field: &str| {
        field
            .trim_start_matches('\'')
            .replace(r"\u{2c}", ",")
            .replace(r"\u{22}", "\"")
    };
    let regions: Vec<String> = records.iter().map(|record| readable(&record[8])).collect();
    assert_eq!(regions, AWKWARD_NAMES.map(|(_, shown)| shown));
}
