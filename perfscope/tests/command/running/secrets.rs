//! What a run keeps to itself.

use super::*;

const FILES: [&str; 7] = [
    "out.json",
    "a.html",
    "a.md",
    "a.txt",
    "a.csv",
    "a.folded",
    "a.trace.json",
];

/// Standard error and the files that name the argument.
fn revealing(options: &[&str]) -> Vec<&'static str> {
    let (place, files) = (Place::new(), FILES.join(","));
    let mut command = place.command(&[options, &["-o", &files]].concat(), &playing("work:1"));
    command.arg("--token=SECRET");
    let outcome = run(command);
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    let texts = FILES.map(|name| {
        (
            name,
            fs::read_to_string(place.dir.path().join(name)).unwrap(),
        )
    });
    let all = texts.into_iter().chain([("stderr", outcome.stderr)]);
    Vec::from_iter(
        all.filter(|(_, text)| text.contains("SECRET"))
            .map(|(name, _)| name),
    )
}

#[test]
fn arguments_are_in_no_report_unless_asked_for() {
    assert_eq!(revealing(&[]), [""; 0]);
    assert_eq!(
        revealing(&["--arguments"]),
        [
            "out.json",
            "a.html",
            "a.md",
            "a.txt",
            "a.trace.json",
            "stderr"
        ]
    );
}

#[test]
fn runs_with_other_arguments_are_not_one_series() {
    let place = Place::new();
    for (file, part) in [
        ("a.json", "work:1"),
        ("b.json", "work:1"),
        ("c.json", "work:2"),
    ] {
        place.run(&["-r", "1", "-o", file], &playing(part)).exits(0);
    }
    let sum = |other| perfscope(&place.dir, &["report", "a.json", other]).exits(0);
    assert!(sum("b.json").contains("sum of 2 runs"));
    assert!(sum("c.json").contains("the spread between runs is not kept"));
}

#[test]
fn only_its_owner_can_enter_the_directory_of_a_run() {
    let place = Place::new();
    let script =
        format!(r#"umask 022; '{COMMAND}' run sh -c 'stat -c %a "${{PERFSCOPE_OUTPUT%/*}}"'"#);
    assert_eq!(place.run(&[], &script).exits(0), "700\n");
}
