//! `perfscope run`

mod comparing;
mod program;
mod repeating;
mod sampling;
mod secrets;
mod signals;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod simulating;

use std::fs;

use perfscope::Profile;
use program::playing;

use super::*;

const COMMAND: &str = env!("CARGO_BIN_EXE_perfscope");

/// A working directory, and another for temporary files.
struct Place {
    dir: TempDir,
    temporary: TempDir,
}

impl Place {
    fn new() -> Place {
        Place {
            dir: TempDir::new().unwrap(),
            temporary: TempDir::new().unwrap(),
        }
    }

    /// Runs a shell script, and saves to `out.json`.
    fn command(&self, options: &[&str], script: &str) -> Command {
        let arguments = [
            &["run", "-o", "out.json"],
            options,
            &["--", "sh", "-c", script],
        ];
        let mut command = command(self.dir.path(), &arguments.concat());
        command.env("TMPDIR", self.temporary.path());
        command
    }

    fn run(&self, options: &[&str], script: &str) -> Outcome {
        run(self.command(options, script))
    }

    /// The saved profile, once it is clear that nothing was left behind.
    fn profile(&self) -> Profile {
        assert_eq!(fs::read_dir(&self.temporary).unwrap().count(), 0);
        Profile::load(self.dir.path().join("out.json")).unwrap()
    }

    fn calls(&self) -> u64 {
        self.profile().row(&["work"]).unwrap().calls()
    }

    fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.dir).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }
}

fn tables(stderr: &str) -> usize {
    stderr.matches("self share").count()
}

#[test]
fn streams_arguments_and_status_are_the_programs() {
    let place = Place::new();
    fs::write(place.dir.path().join("input"), "in\n").unwrap();
    let script = r#"cat; printf '[%s]' "$@"; echo err >&2; exit 7"#;
    // Cargo gives its runner the program's arguments with no `--` before them.
    let mut command = command(
        place.dir.path(),
        &[
            "run", "sh", "-c", script, "sh", "-e", "--", "--help", "", "a b",
        ],
    );
    command.stdin(fs::File::open(place.dir.path().join("input")).unwrap());
    let outcome = run(command);
    assert!(
        outcome.stderr.starts_with("err\nperfscope: sh\n"),
        "{}",
        outcome.stderr
    );
    assert_eq!(outcome.exits(7), "in\n[-e][--][--help][][a b]");
}

#[test]
fn every_process_is_added_up_in_one_report() {
    let place = Place::new();
    let [a, b, forks, late] = ["work:100", "work:1000", "fork", "linger:10000"].map(playing);
    // The last one outlives the shell.
    let script = format!("cd /; {a} & {b} & {forks}; wait; ({late} &) | grep -q ready");
    let outcome = place.run(&["-o", "out.md"], &script);
    assert_eq!(
        (outcome.status, tables(&outcome.stderr)),
        (0, 1),
        "{}",
        outcome.stderr
    );
    assert_eq!(line(&outcome.stderr, "11111")[0], "work");
    assert_eq!(place.calls(), 11_111);
    assert!(!outcome.stderr.contains("left out"), "{}", outcome.stderr);
    assert_eq!(place.files(), ["out.json", "out.md"]);
}

#[test]
fn a_process_id_that_comes_round_again_loses_nothing() {
    let place = Place::new();
    // An earlier profile is put under the id of the shell, which the second program takes over.
    let script = format!(
        r#"PERFSCOPE_OUTPUT="${{PERFSCOPE_OUTPUT%/*}}/$$.perfscope-run.json" {}; exec {}"#,
        playing("work:1"),
        playing("work:10")
    );
    place.run(&[], &script).exits(0);
    assert_eq!(place.calls(), 11);
}

#[test]
fn two_copies_of_the_library_in_one_process_are_added_up() {
    let place = Place::new();
    let outcome = place.run(&[], &playing("two-copies"));
    assert!(
        !outcome.stderr.contains("another copy"),
        "{}",
        outcome.stderr
    );
    assert_eq!(place.calls(), 11);
}

#[test]
fn a_process_that_leaves_no_profile_is_missed() {
    let place = Place::new();
    // With the setting off, it has no thread to write a part.
    let script = format!(
        "PERFSCOPE_SIGNALS=off {}; {}",
        playing("killed"),
        playing("work:2")
    );
    place.run(&[], &script).exits(0);
    assert_eq!((place.calls(), place.profile().is_part()), (2, true));
    let warnings = place.profile().warnings().join("\n");
    assert!(
        warnings.contains("entered regions but ended with no final report"),
        "{warnings}"
    );
}

#[test]
fn a_process_that_is_killed_leaves_a_recent_part() {
    for (interval, is_killed) in [("", true), ("100ms", true), ("100ms", false)] {
        let place = Place::new();
        let program = playing(&format!("killed-later:{}", u8::from(is_killed)));
        let mut command = place.command(&[], &format!("{program}; {}", playing("work:2")));
        command.env("PERFSCOPE_INTERVAL", interval);
        let stderr = run(command).stderr;
        assert_eq!(
            (place.calls(), place.profile().is_part()),
            (1002, is_killed)
        );
        for sign in [", a part that covers ", "counted only up to the last part"] {
            assert_eq!(stderr.contains(sign), is_killed, "{stderr}");
        }
    }
}

#[test]
fn a_run_beneath_another_hands_its_profile_up() {
    let place = Place::new();
    let [a, b] = ["work:1", "work:10"].map(playing);
    let script =
        format!("'{COMMAND}' run -o in.json -- {a}; '{COMMAND}' run {b}; '{COMMAND}' run true");
    let outcome = place.run(&[], &script);
    assert_eq!(tables(&outcome.stderr), 1, "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("no region"), "{}", outcome.stderr);
    assert_eq!(place.calls(), 11);
    let inner = Profile::load(place.dir.path().join("in.json")).unwrap();
    assert_eq!(inner.row(&["work"]).unwrap().calls(), 1);
}

#[test]
fn an_earlier_file_does_not_pass_for_a_run_with_no_regions() {
    let place = Place::new();
    place.run(&[], &playing("work:1")).exits(0);
    let outcome = place.run(&[], "true");
    assert!(
        outcome.stderr.contains("the program has no marks"),
        "{}",
        outcome.stderr
    );
    assert!(outcome.status == 0 && place.profile().row(&["work"]).is_none());
    assert!(
        !outcome.stderr.contains("was recorded"),
        "{}",
        outcome.stderr
    );

    let mut off = place.command(&[], &playing("work:1"));
    off.env("PERFSCOPE", "off");
    assert!(run(off).stderr.contains("PERFSCOPE turns counting off"));
}

#[test]
fn options_become_settings_and_win_over_variables() {
    let place = Place::new();
    let options = [
        "-e",
        "page-faults",
        "-e",
        "task-clock",
        "-a",
        "Thread",
        "-o",
        "none",
    ];
    let mut command = place.command(&options, &playing("work:1"));
    command
        .env("PERFSCOPE_EVENTS", "nonsense")
        .env("PERFSCOPE_OUTPUT", "other.json");
    assert_eq!(tables(&run(command).stderr), 0);
    let profile = place.profile();
    assert_eq!(
        Vec::from_iter(profile.events()),
        ["page-faults", "task-clock"]
    );
    assert_eq!(profile.aggregation(), perfscope::Aggregate::Thread);
    assert_eq!(place.files(), ["out.json"]);

    assert_eq!(
        place
            .run(&["--budget", "5%"], "echo $PERFSCOPE_BUDGET")
            .exits(0),
        "5%\n"
    );
}

#[test]
fn outputs_are_taken_as_people_type_them() {
    let place = Place::new();
    place
        .run(&["-o", "a.csv, b.md", "-o", "c,d.txt"], &playing("work:1"))
        .exits(0);
    let mut command = command(place.dir.path(), &["run", "sh", "-c", &playing("work:1")]);
    let awkward = place.temporary.path().join("a,%p");
    fs::create_dir(&awkward).unwrap();
    command
        .env("PERFSCOPE_OUTPUT", "e.html")
        .env("TMPDIR", awkward);
    assert_eq!(tables(&run(command).stderr), 1);
    assert_eq!(
        place.files(),
        ["a.csv", "b.md", "c,d.txt", "e.html", "out.json"]
    );
}

#[test]
fn mistakes_are_refused_before_the_program_is_run() {
    let place = Place::new();
    let folded = ["-e", "task-clock", "-o", "run.page-faults.folded"];
    for (options, cause) in [
        (&["-e", "page-fault"][..], "did you mean `page-faults`?"),
        (&["-e", "{task-clock"], "--events: "),
        (&["-e", " "], "--events: the value is empty"),
        (&["-M", "IPX"], "--metrics: "),
        (&["--budget", "much"], "--budget: "),
        (&["-a", "threed"], "did you mean `thread`?"),
        (&["-o", "run.jsn"], "did you mean `.json`?"),
        (&["-o", "absent/run.json"], "there is no directory"),
        (&["-o", "run.%q.json"], "unknown `%q`"),
        (&["-o", "run.%q.pb.gz"], "unknown `%q`"),
        (&["-o", "/"], "is a directory"),
        (&folded, "`page-faults` was not recorded"),
    ] {
        place.run(options, "touch ran").is_refused(cause);
    }
    for (name, value) in [
        ("PERFSCOPE_AGGREGATE", "threed"),
        ("PERFSCOPE_SKIP", "[a"),
        ("PERFSCOPE_PMU_EVENTS", "absent"),
        ("PERF_CPUID", "skylake"),
    ] {
        let mut command = place.command(&[], "touch ran");
        command.env(name, value);
        run(command).is_refused(&format!("{name}: "));
    }
    assert_eq!(place.files(), [""; 0]);
}

#[test]
fn a_program_that_cannot_be_run_gets_a_shells_status() {
    let place = Place::new();
    fs::write(place.dir.path().join("app"), "").unwrap();
    for (program, status, cause) in [
        ("app", 127, "did you mean `./app`?"),
        ("./app", 126, "cannot run `./app`: Permission denied"),
    ] {
        let mut command = command(place.dir.path(), &["run", "-o", "out.json", program]);
        // A directory in PATH that may not be searched would turn the one error into the other.
        command.env("PATH", place.temporary.path());
        let outcome = run(command);
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
        outcome.exits(status);
    }
    assert_eq!(place.files(), ["app"]);
}

#[test]
fn a_file_that_fails_after_all_leaves_the_table_and_a_failure() {
    for (own, status) in [(0, 2), (9, 9)] {
        let place = Place::new();
        let script = format!("{}; mkdir out.json; exit {own}", playing("work:1"));
        let outcome = place.run(&["-o", "none"], &script);
        assert!(
            outcome.stderr.contains("cannot write out.json"),
            "{}",
            outcome.stderr
        );
        assert_eq!((outcome.status, tables(&outcome.stderr)), (status, 1));
    }
}

#[test]
fn a_recursion_that_has_grown_is_over_budget() {
    let place = Place::new();
    for (file, part) in [("old.json", "fib:15"), ("new.json", "fib:21")] {
        place.run(&["-o", file], &playing(part)).exits(0);
    }
    let result = perfscope(&place.dir, &["diff", "old.json", "new.json", "-f", "json"]).exits(0);
    let counts = &serde_json::from_str::<Value>(&result).unwrap()["rows"][0]["counts"];
    assert_eq!(counts["calls"]["new"], 35_421.0);
    // Each run made one outermost call, which therefore has all of the time.
    let whole = place.profile().row(&["fib"]).unwrap().wall_ns();
    assert_eq!(counts["wall"]["new"], whole as f64);
}

#[test]
fn a_cancelled_future_is_a_call_and_a_recursive_one_is_not() {
    for cancelled in [0, 7, 10] {
        let place = Place::new();
        place
            .run(&[], &playing(&format!("cancel:{cancelled}")))
            .exits(0);
        let result =
            perfscope(&place.dir, &["diff", "out.json", "out.json", "-f", "json"]).exits(0);
        let counts = &serde_json::from_str::<Value>(&result).unwrap()["rows"][0]["counts"];
        assert_eq!(counts["calls"]["new"], 30.0);
        let whole = place.profile().row(&["descend"]).unwrap().wall_ns();
        assert_eq!(
            (counts["wall"]["new"].as_f64().unwrap() * 10.0).round(),
            whole as f64
        );
    }
}

#[test]
fn a_recursive_row_says_that_its_times_are_of_outermost_calls() {
    let report = |part| Place::new().run(&["--all"], &playing(part)).stderr;
    let (recursive, plain) = (report("fib:5"), report("fib:1"));
    assert!(recursive.contains("an outermost call"), "{recursive}");
    assert!(!plain.contains("recursive"), "{plain}");
}

#[test]
fn the_slowest_calls_of_several_processes_are_kept() {
    let place = Place::new();
    let script = format!("{0}; {0}", playing("work:10"));
    let outcome = place.run(&["--slowest", "3"], &script);
    assert!(outcome.stderr.contains("slowest"), "{}", outcome.stderr);
    let saved = place.profile().render(perfscope::Format::Json);
    let saved: Value = serde_json::from_str(&saved).unwrap();
    assert_eq!(saved["rows"][0]["slowest"].as_array().unwrap().len(), 3);
    assert_eq!(place.calls(), 20);
}

#[track_caller]
fn assert_lost(place: &Place, outcome: Outcome, cause: &str) {
    let warnings = place.profile().warnings().join("\n");
    assert!(warnings.contains(cause), "{warnings}");
    for false_cause in ["no region was entered", "as after a crash"] {
        assert!(!outcome.stderr.contains(false_cause), "{}", outcome.stderr);
    }
    outcome.exits(2);
}

#[test]
fn a_profile_that_finds_no_room_fails_the_run_with_the_cause() {
    let place = Place::new();
    let outcome = place.run(&[], &format!("ulimit -f 0; {}", playing("work:1")));
    assert_lost(&place, outcome, "cannot write its profile: File too large");
}

#[test]
fn a_program_that_changes_its_user_fails_the_run_with_the_cause() {
    // SAFETY: the call has no preconditions.
    if unsafe { libc::geteuid() } != 0 {
        return skip("only root can change its user");
    }
    for part in ["setuid:0", "setuid:1"] {
        let place = Place::new();
        let like_tmp = std::os::unix::fs::PermissionsExt::from_mode(0o1777);
        fs::set_permissions(&place.temporary, like_tmp).unwrap();
        let outcome = place.run(&[], &playing(part));
        assert_lost(
            &place,
            outcome,
            "cannot write its profile: Permission denied",
        );
    }
}

#[test]
fn a_profile_that_cannot_be_loaded_fails_the_run_and_leaves_the_others() {
    let damage =
        r#"echo '{"format": 1, "rows": [' > "${PERFSCOPE_OUTPUT%/*}/1.perfscope-run.json""#;
    let work: &str = &playing("work:3");
    for (steps, is_damaged, has_regions) in [
        (&[work][..], false, true),
        (&[work, damage], true, true),
        (&[damage], true, false),
    ] {
        let place = Place::new();
        let outcome = place.run(&[], &steps.join("; "));
        let names_the_file = |warning: &String| {
            warning.starts_with("a process is left out: ")
                && warning.contains("/1.perfscope-run.json: ")
        };
        let (profile, stderr) = (place.profile(), &outcome.stderr);
        assert_eq!(
            profile.warnings().iter().any(names_the_file),
            is_damaged,
            "{stderr}"
        );
        assert_eq!(
            profile.row(&["work"]).map(|row| row.calls()),
            has_regions.then_some(3)
        );
        // The warning has given a cause, so there is no advice on how to mark code.
        assert_eq!(
            stderr.contains("no region of `sh` was recorded"),
            !has_regions,
            "{stderr}"
        );
        assert!(!stderr.contains("no region was entered"), "{stderr}");
        outcome.exits(if is_damaged { 2 } else { 0 });
    }
}

#[test]
fn a_temporary_directory_that_cannot_be_used_is_named_before_the_program_is_run() {
    let place = Place::new();
    let parent = place.temporary.path().join("absent");
    let attempt = || {
        let mut command = place.command(&[], "touch ran");
        command.env("TMPDIR", &parent);
        run(command)
    };
    attempt().is_refused(&format!(
        "cannot make a directory in {}: ",
        parent.display()
    ));
    assert_eq!(place.files(), [""; 0]);

    fs::create_dir(&parent).unwrap();
    let outcome = attempt();
    assert!(
        !outcome.stderr.contains("cannot make"),
        "{}",
        outcome.stderr
    );
    outcome.exits(0);
    assert_eq!(place.files(), ["out.json", "ran"]);
}
