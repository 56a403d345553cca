use super::*;

/// A script whose `$n` is the number of the run.
fn numbered(script: &str) -> String {
    format!("echo >> count; n=$(wc -l < count); {script}")
}

fn calls_by_run(place: &Place) -> Vec<u64> {
    let text = fs::read_to_string(place.dir.path().join("out.json")).unwrap();
    let saved: Value = serde_json::from_str(&text).unwrap();
    let runs = saved["runs"].as_array().unwrap().iter();
    runs.map(|run| run["rows"][0]["calls"].as_u64().unwrap_or(0))
        .collect()
}

/// The warning that says why fewer runs were made than were asked for.
fn why_stopped(place: &Place) -> Option<String> {
    let profile = place.profile();
    (profile.warnings().iter().find(|it| it.starts_with("run "))).cloned()
}

#[test]
fn each_run_keeps_the_totals_of_all_its_processes() {
    for mode in ["global", "thread"] {
        let place = Place::new();
        let script = numbered(&format!("{}; {}", playing("work:$n"), playing("work:8")));
        let outcome = place.run(&["--repeat", "3", "-a", mode], &script);
        assert_eq!(
            (outcome.status, tables(&outcome.stderr)),
            (0, 1),
            "{}",
            outcome.stderr
        );
        assert_eq!(calls_by_run(&place), [9, 10, 11]);
        assert_eq!(why_stopped(&place), None);
        let (_, spread) = outcome.stderr.split_once("one run").unwrap();
        assert_eq!(line(spread, "work")[..3], ["work", "10", "±10.0%"]);
    }
}

#[test]
fn the_first_failure_ends_the_runs_and_is_left_out() {
    for (failing, kept, warning) in [
        (
            3,
            &[1, 2][..],
            "run 3 of 5 failed (exit status: 4), so only those before it are kept",
        ),
        (
            1,
            &[1],
            "run 1 of 5 failed (exit status: 4), and is the only one",
        ),
    ] {
        let place = Place::new();
        let script = format!("{}; [ $n != {failing} ] || exit 4", playing("work:$n"));
        place.run(&["-r", "5"], &numbered(&script)).exits(4);
        assert_eq!(calls_by_run(&place), kept);
        assert_eq!(place.profile().warnings().last().unwrap(), warning);
    }
}

#[test]
fn an_interruption_ends_the_runs_even_if_the_program_takes_it_well() {
    let place = Place::new();
    let interrupt = "trap 'exit 0' TERM; kill $PPID; while :; do sleep 0.01; done";
    let script = format!("{}; [ $n != 2 ] || {{ {interrupt}; }}", playing("work:$n"));
    let output = place
        .command(&["-r", "5"], &numbered(&script))
        .output()
        .unwrap();
    let signal = std::os::unix::process::ExitStatusExt::signal(&output.status);
    assert_eq!(
        (signal, calls_by_run(&place)),
        (Some(libc::SIGTERM), vec![1])
    );
    assert_eq!(
        why_stopped(&place).unwrap(),
        "run 2 of 5 was interrupted, so only those before it are kept"
    );
}

#[test]
fn a_program_that_can_no_longer_be_started_ends_the_runs() {
    let place = Place::new();
    std::os::unix::fs::symlink("/bin/sh", place.dir.path().join("sh")).unwrap();
    let script = format!("rm sh; {}", playing("work:1"));
    let arguments = ["run", "-r", "3", "-o", "out.json", "./sh", "-c", &script];
    let outcome = perfscope(&place.dir, &arguments);
    assert!(
        outcome.stderr.contains("cannot run `./sh`"),
        "{}",
        outcome.stderr
    );
    outcome.exits(127);
    let cause = std::io::Error::from_raw_os_error(libc::ENOENT);
    assert_eq!(calls_by_run(&place), [1]);
    assert_eq!(
        why_stopped(&place).unwrap(),
        format!("run 2 of 3 could not be made ({cause}), so only those before it are kept")
    );
}

#[test]
fn every_run_reads_a_file_on_standard_input_from_its_start() {
    let place = Place::new();
    fs::write(place.dir.path().join("input"), "line\n").unwrap();
    let mut command = place.command(&["--repeat", "3"], "cat");
    command.stdin(fs::File::open(place.dir.path().join("input")).unwrap());
    assert_eq!(run(command).exits(0), "line\nline\nline\n");
    place
        .run(&["--repeat", "0"], "echo ran")
        .is_refused("--repeat");
}

#[test]
fn programs_that_take_turns_are_compared_turn_by_turn() {
    let place = Place::new();
    let mut merges = [vec!["report".to_owned()], vec!["report".to_owned()]];
    for turn in 0..5 {
        for (side, part) in ["work:10", "work:11"].into_iter().enumerate() {
            let file = format!("{side}-{turn}.json");
            place
                .run(&["--repeat", "1", "-o", &file], &playing(part))
                .exits(0);
            merges[side].push(file);
        }
    }
    for (merge, file) in merges.iter().zip(["old.json", "new.json"]) {
        let arguments = Vec::from_iter(merge.iter().map(String::as_str).chain(["-o", file]));
        perfscope(&place.dir, &arguments).exits(0);
    }
    let table = perfscope(
        &place.dir,
        &["diff", "old.json", "new.json", "--fail-over", "calls=0%"],
    )
    .exits(1);
    assert!(
        table.contains("5 old and 5 new runs, which took turns"),
        "{table}"
    );
    assert!(
        table.contains("work: calls 10 → 11 (+10.0%, budget 0%)"),
        "{table}"
    );
}

#[test]
fn a_daemon_of_one_run_does_not_cost_later_runs_their_late_children() {
    let place = Place::new();
    // The daemon lasts until the test closes its input. The late child starts once its shell is gone.
    let script = format!(
        "exec 3<&0 >/dev/null 2>&1; [ $n != 1 ] || {{ cat <&3 & exit; }}; \
         (while kill -0 $$; do sleep 0.01; done; exec {}) &",
        playing("work:1")
    );
    let (input, _open) = std::io::pipe().unwrap();
    let mut command = place.command(&["-r", "3"], &numbered(&script));
    command.stdin(input);
    let start = std::time::Instant::now();
    let outcome = run(command);
    let warning = "the program has left processes running";
    assert_eq!(
        outcome.stderr.matches(warning).count(),
        1,
        "{}",
        outcome.stderr
    );
    assert!(place.profile().warnings().join("\n").contains(warning));
    // The first run waits a second. A child may be missed only if its run has waited one too.
    let missed = calls_by_run(&place)[1..]
        .iter()
        .filter(|&&calls| calls != 1)
        .count();
    assert!(start.elapsed().as_secs() > missed as u64, "{missed} missed");
}

#[test]
fn a_long_series_keeps_every_run_in_order() {
    let place = Place::new();
    place
        .run(&["-r", "20"], &numbered(&playing("work:$n")))
        .exits(0);
    assert_eq!(calls_by_run(&place), Vec::from_iter(1..=20));
    assert_eq!(place.calls(), 210);
}

#[test]
fn the_cause_outlasts_a_run_that_is_left_out() {
    let place = Place::new();
    let script = format!("[ $n = 1 ] || ulimit -f 0; {}", playing("work:1"));
    let outcome = place.run(&["-r", "3"], &numbered(&script));
    assert_lost(&place, outcome, "File too large");
    assert_eq!(calls_by_run(&place), [1]);
    let warning = why_stopped(&place).unwrap();
    assert!(
        warning.starts_with("run 2 of 3 could not be counted (a process is left out: "),
        "{warning}"
    );
}
