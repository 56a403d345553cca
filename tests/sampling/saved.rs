//! Reports from a saved profile whose samples are known.

use perfscope::{Format, Profile};
use serde_json::{Value, json};

use crate::stacks::*;
use crate::support::*;

/// A real profile's rows, with made-up samples of files that do not exist.
fn profile_with(regions: usize, function: &str) -> Value {
    let names: Vec<String> = (0..regions).map(|index| format!("r{index}")).collect();
    names.iter().for_each(|it| drop(perfscope::scope_named(it)));
    let mut profile: Value = serde_json::from_str(&totals().render(Format::Json)).unwrap();
    let location = |index: usize| {
        let frame = json!({"function": format!("{function}{index}"), "file": "a.rs", "line": 7});
        json!({"module": 0, "address": index, "source": {"frames": [frame]}})
    };
    let stack = |region: usize, function: usize| {
        let count: usize = (region + 1) * (function + 1);
        json!({
            "group": null, "path": [names[region]], "kind": "user", "locations": [function],
            "count": count, "weight": count * 10,
        })
    };
    let stacks = (0..regions).flat_map(|region| (0..20).map(move |it| stack(region, it)));
    profile["samples"] = json!({
        "event": "cycles", "is_clock": false, "user_only": false, "threads": 1,
        "is_partial": false, "is_looked_up": true,
        "modules": [{"path": "/gone/app", "build_id": "abcd"}],
        "locations": Vec::from_iter((0..20).map(location)),
        "stacks": Vec::from_iter(stacks),
    });
    profile
}

fn load(profile: &Value) -> Result<Profile, perfscope::Error> {
    std::fs::write("made.json", profile.to_string()).unwrap();
    Profile::load("made.json")
}

#[test]
fn a_profile_with_names_needs_no_binary_and_is_filtered_with_its_rows() {
    child().check(|_| {
        let profile: Profile = load(&profile_with(3, "f")).unwrap();
        let table: String = prose(&report(&profile, &[]));
        assert!(
            table.contains("r2 630 f19 60 10% ") && !table.contains("warning"),
            "{table}"
        );
        assert_eq!(Stacks::of(&profile).weight(&["r1", "f4"]), 100);

        let stacks = Stacks::parse(&report(&profile, &["--samples", "--filter", "r1"]));
        assert_eq!([stacks.weight(&["r1"]), stacks.weight(&[])], [4200; 2]);
        let json: String = report(&profile, &["-f", "json", "--filter", "r1"]);
        assert!(json.contains("r1") && !json.contains("\"r2\""));
    });
}

#[test]
fn a_stopped_regions_samples_go_to_its_caller() {
    child().check(|_| {
        drop((perfscope::scope!("r0"), perfscope::scope!("inner")));
        let mut profile: Value = profile_with(1, "f");
        profile["samples"]["stacks"][3]["path"] = json!(["r0", "inner"]);
        let weights = |profile: &Value| {
            let stacks = Stacks::of(&load(profile).unwrap());
            [stacks.weight(&["inner"]), stacks.weight(&["r0"])]
        };
        assert_eq!(weights(&profile), [40, 2100]);
        profile["rows"][1]["stopped"] = json!(true);
        assert_eq!(weights(&profile), [0, 2100]);
    });
}

#[test]
fn a_functions_name_stays_text() {
    child().check(|_| {
        let profile: Profile = load(&profile_with(1, "a;b\n\x1b[2J ")).unwrap();
        let (table, folded) = (report(&profile, &[]), report(&profile, &["--samples"]));
        assert!(table.contains(r"a;b\n\u{1b}[2J") && !table.contains('\x1b'));
        let stacks = Stacks::parse(&folded);
        assert!(stacks.0.len() == 20 && stacks.0.iter().all(|(it, _)| it.len() == 2));
    });
}

#[test]
fn damaged_samples_are_refused_by_name_and_huge_ones_saturate() {
    child().check(|_| {
        let sound: Value = profile_with(1, "f");
        for (field, value, words) in [
            ("/samples/locations/0/module", json!(1), "no module 1"),
            ("/samples/stacks/0/locations", json!([20]), "no location 20"),
            ("/samples/stacks/0/group", json!("x"), "`x` is no group"),
        ] {
            let mut profile: Value = sound.clone();
            *profile.pointer_mut(field).unwrap() = value;
            let error: String = load(&profile).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
        let mut huge: Value = sound;
        huge["samples"]["stacks"][0]["weight"] = json!(u64::MAX);
        let twice: Profile = Profile::merge([0; 2].map(|_| load(&huge).unwrap())).unwrap();
        assert!(report(&twice, &["--samples"]).contains(&format!("r0;f0 {}", u64::MAX)));
        assert!(prose(&report(&twice, &[])).contains(" f0 2 100% "));
    });
}

#[test]
fn samples_of_different_events_are_not_added_up() {
    child().check(|_| {
        let mut saved: Value = profile_with(1, "f");
        let cycles: Profile = load(&saved).unwrap();
        saved["samples"]["event"] = json!("branches");
        let mixed: Profile = Profile::merge([cycles.clone(), load(&saved).unwrap()]).unwrap();
        assert!(
            mixed
                .warnings()
                .concat()
                .contains("sampled cycles, and others branches")
        );
        assert!(!mixed.to_string().contains("top functions"));

        let partial: Profile = Profile::merge([cycles, totals()]).unwrap();
        assert!(
            partial
                .warnings()
                .concat()
                .contains("1 of 2 profiles have none")
        );
        assert_eq!(Stacks::of(&partial).weight(&[]), 2100);
    });
}
