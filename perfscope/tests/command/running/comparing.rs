//! `perfscope compare`

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Compares two shell scripts.
fn compare(old: &str, new: &str, options: &[&str]) -> (TempDir, Outcome) {
    let dir = TempDir::new().unwrap();
    for (name, script) in [("old", old), ("newer", new)] {
        // Through another process, so that no thread's fork inherits it open for writing.
        let file = dir.path().join(name);
        let mut write = Command::new("sh");
        write.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#]);
        assert!(write.arg(&file).arg(script).status().unwrap().success());
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let outcome = perfscope(&dir, &[&["compare", "old", "newer"], options].concat());
    (dir, outcome)
}

#[test]
fn it_stops_as_soon_as_it_can_judge() {
    let logged = |name: &str, part: &str| format!("echo {name} $1 >>log; {}", playing(part));
    let options = ["--fail-over", "calls=10%", "--save", "runs", "--", "word"];
    let (dir, outcome) = compare(
        &logged("old", "work:10"),
        &logged("new", "work:20"),
        &options,
    );
    assert!(
        outcome.stderr.contains("stopped after 10 turns"),
        "{}",
        outcome.stderr
    );
    let table = outcome.exits(1);
    assert!(
        table.contains("over budget: work: calls 10 → 20"),
        "{table}"
    );
    assert!(!table.contains("running 1 test"), "{table}");

    // One more turn warms the machine up.
    let log = fs::read_to_string(dir.path().join("log")).unwrap();
    let lines = Vec::from_iter(log.lines());
    assert_eq!(lines.len(), 22);
    assert!(
        lines
            .chunks(2)
            .all(|it| it.contains(&"old word") && it.contains(&"new word"))
    );
    perfscope(
        &dir,
        &[
            "diff",
            "runs/old.json",
            "runs/new.json",
            "--fail-over=calls=100%",
        ],
    )
    .exits(0);
}

#[test]
fn with_no_budget_it_says_which_is_faster() {
    let options = ["-f", "json", "--max-turns", "40"];
    let (_, outcome) = compare(&playing("sleep:150"), &playing("sleep:1"), &options);
    let result: Value = serde_json::from_str(&outcome.exits(0)).unwrap();
    let answer = &result["answers"][0];
    assert_eq!(answer["answer"], "faster", "{answer}");
    assert!(answer["noise_percent"].as_f64() > Some(0.0), "{answer}");
}

#[test]
fn a_limit_ends_it_with_status_3() {
    // The new program makes 5 and 15 calls in turn.
    let uneven = format!(
        "if [ -e odd ]; then rm odd; {}; else : >odd; {}; fi",
        playing("work:5"),
        playing("work:15")
    );
    for (limit, turns) in [("--max-turns=4", 4), ("--max-time=1ms", 2)] {
        let (_, outcome) = compare(
            &playing("work:10"),
            &uneven,
            &["--fail-over=calls=1%", limit],
        );
        let stop = format!("stopped after {turns} turns");
        assert!(outcome.stderr.contains(&stop), "{}", outcome.stderr);
        assert!(outcome.exits(3).contains("too noisy to judge: work"));
    }
}

#[test]
fn a_program_that_fails_or_a_wrong_budget_is_refused() {
    let good = playing("work:1");
    let (_, outcome) = compare(&good, "echo no such input >&2; exit 1", &[]);
    outcome.is_refused("no such input");
    outcome.is_refused("newer` failed");
    compare(&good, &good, &["--fail-over", "cals=1%"])
        .1
        .is_refused("did you mean `calls`?");
}
