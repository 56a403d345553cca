//! Directories of profiles, and the JSON that keeps their history.

use super::diff::BUDGET;
use super::*;

fn suites(files: &[(&str, Value)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, profile) in files {
        let file = dir.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, profile.to_string()).unwrap();
    }
    dir
}

#[test]
fn each_file_is_compared_with_its_namesake() {
    let run = |faults| profile(&[("main", 1, faults)]);
    let dir = suites(&[
        ("old/small.json", run(10)),
        ("old/sub/large.json", run(10_000)),
        ("old/gone.json", run(1)),
        ("new/small.json", run(20)),
        ("new/sub/large.json", run(9_000)),
    ]);
    let compare = |old, new| perfscope(&dir, &[&["diff", old, new], &BUDGET[..]].concat());
    let table = compare("old", "new/").exits(1);
    assert_eq!(table.matches("over budget:").count(), 1, "{table}");
    assert!(
        table.contains("over budget: small > main: page-faults 10 → 20"),
        "{table}"
    );
    assert!(table.contains("not judged: 1 region"), "{table}");
    compare("old", "old").exits(0);

    compare("old", "new/small.json").is_refused("only old is a directory");
    compare("old", "absent").is_refused("absent");
    std::fs::create_dir(dir.path().join("empty")).unwrap();
    compare("old", "empty").is_refused("empty has no profiles");
    std::fs::write(dir.path().join("new/small.json"), "{").unwrap();
    compare("old", "new").is_refused("small.json");
}

#[test]
fn history_has_the_figures_of_one_call() {
    let run = profile(&[("main", 1, 50), ("main/a", 4, 10)]);
    let dir = saved(&profile(&[("main", 1, 1)]), &run);
    for command in [
        &["report", "new.json"][..],
        &["diff", "old.json", "new.json"],
    ] {
        let read = |format: &str| {
            let text = perfscope(&dir, &[command, &["-f", format]].concat()).exits(0);
            serde_json::from_str::<Value>(&text).unwrap()
        };
        assert_eq!(
            read("bencher")["main > a"],
            json!({"latency": {"value": 1000.0}, "page-faults": {"value": 2.5}})
        );
        assert_eq!(
            read("github-action-benchmark")[3],
            json!({"name": "main > a: page-faults", "unit": "page-faults", "value": 2.5})
        );
    }
}

#[test]
fn history_does_not_divide_what_is_held_among_the_calls() {
    let mut run = profile(&[("a", 4, 10)]);
    run["events"] = json!([{"key": "live-bytes", "unit": "bytes", "scale": 1.0, "user_only": false, "accumulation": "level"}]);
    run["rows"][0]["counts"] = json!({"live-bytes": {"total": 100, "self": 100, "coverage": 1.0}});
    let text = perfscope(&saved(&run, &run), &["report", "new.json", "-f", "bencher"]).exits(0);
    let history: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(history["a"]["live-bytes"]["value"], 100.0);
}
