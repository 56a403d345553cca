//! The tests.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use libc::{SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::process::{Place, send, wait_until};
use crate::require;
use crate::support::measured;

macro_rules! named {
    ($($test:ident),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}

pub const ALL: &[(&str, fn())] = named![
    an_exit_gives_one_whole_report,
    a_signal_gives_the_report_and_the_same_end,
    a_signal_gives_the_report_whatever_it_interrupts,
    a_signal_that_is_sent_twice_at_once_is_one,
    a_handler_that_is_saved_and_put_back_still_reports,
    a_program_that_signals_itself_runs_no_further,
    a_child_with_no_region_exits_without_the_allocator,
    turned_off_nothing_is_installed,
    the_programs_own_handler_wins,
    a_shutdown_that_hangs_leaves_the_files_as_they_stood,
    a_handler_that_ends_the_process_itself_leaves_them_too,
    the_first_process_of_a_container_reports_and_goes_on,
    a_panic_that_aborts_leaves_the_report,
    a_killed_programs_last_interval_is_a_part,
    a_daemon_keeps_its_own_report,
    processes_that_run_at_once_keep_a_file_each,
    a_running_process_whose_file_is_taken_moves_on,
    a_full_timeline_is_written_in_little_more_than_its_own_memory,
    a_timeline_leaves_the_program_its_memory,
];

const ON: (&str, &str) = ("PERFSCOPE_SIGNALS", "on");
const USERS: [&str; 3] = ["plain", "ordinary", "refused"];
const LIBRARIES: [&str; 4] = ["tokio", "signal-hook", "ctrlc", "sigaction"];
const WHOLE: bool = false;
const PART: bool = true;

fn tables(stderr: &str) -> usize {
    stderr.matches("self share").count()
}

fn status_field(process: u32, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name));
    value.unwrap().trim().to_owned()
}

fn an_exit_gives_one_whole_report() {
    for (ending, code, open) in [
        ("plain", 4, 0),
        ("exit", 3, 1),
        ("exit-on-a-thread", 5, 1),
        ("panic", 101, 0),
    ] {
        let place = Place::new();
        let mut process = place.start(&format!("open work {ending}"), &[]);
        assert_eq!(process.line(), "");
        let (status, stderr) = process.end();
        let messages = stderr.matches("perfscope: ").count();
        assert_eq!((status.code(), messages), (Some(code), 1), "{stderr}");
        assert!(!stderr.contains("a part"), "{stderr}");
        assert_eq!(place.work("out.json"), (3, WHOLE));
        assert_eq!(
            place.profile("out.json").row(&["main"]).unwrap().open(),
            open
        );
    }
}

fn a_signal_gives_the_report_and_the_same_end() {
    for (user, signal) in USERS
        .into_iter()
        .flat_map(|it| [(it, SIGINT), (it, SIGTERM), (it, SIGHUP)])
    {
        let place = Place::new();
        let process = place
            .start(&format!("{user} open work ready sleep"), &[])
            .ready();
        assert_eq!(status_field(process.id(), "Threads:"), "1");
        process.signal(signal);
        let (status, stderr) = process.end();
        assert_eq!(
            (status.signal(), tables(&stderr)),
            (Some(signal), 1),
            "{user}: {stderr}"
        );
        assert_eq!(place.work("out.json"), (3, WHOLE));
    }
}

fn a_signal_gives_the_report_whatever_it_interrupts() {
    let chores = [
        ("await-line", 2),
        ("spin", 2),
        ("copy", 2),
        ("regions", 10),
        ("malloc", 30),
    ];
    for (chore, times) in chores {
        for _ in 0..times {
            let place = Place::new();
            let process = place
                .start(&format!("open work ready {chore}"), &[])
                .ready();
            std::thread::sleep(Duration::from_millis(20));
            process.signal(SIGINT);
            let (status, stderr) = process.end();
            assert_eq!(
                (status.signal(), tables(&stderr)),
                (Some(SIGINT), 1),
                "{chore}: {stderr}"
            );
            let open_ns = place.profile("out.json").row(&["main"]).unwrap().wall_ns();
            // Where calls are estimated, an open region's time is only a lower bound.
            assert!(
                open_ns >= 19_000_000 || chore == "regions",
                "{chore}: {stderr}"
            );
            assert_eq!(place.work("out.json"), (3, WHOLE));
        }
    }
    for (variables, then) in [(&[][..], "sleep"), (&[], "exit"), (&[ON], "sleep")] {
        let place = Place::new();
        let (status, stderr) = place
            .start(&format!("work raise-in-allocator {then}"), variables)
            .end();
        assert_eq!(
            (status.signal(), tables(&stderr)),
            (Some(SIGTERM), 1),
            "{stderr}"
        );
        assert_eq!(place.work("out.json"), (3, WHOLE));
    }
}

/// As by `timeout`, which signals its child and then the whole group.
fn a_signal_that_is_sent_twice_at_once_is_one() {
    for gap_us in [0, 50, 200, 1000] {
        let place = Place::new();
        let process = place.start("work ready sleep", &[]).ready();
        process.signal(SIGTERM);
        std::thread::sleep(Duration::from_micros(gap_us));
        process.signal(SIGTERM);
        assert_eq!(process.end().0.signal(), Some(SIGTERM));
        assert_eq!(place.work("out.json"), (3, WHOLE));
    }
}

fn a_handler_that_is_saved_and_put_back_still_reports() {
    let place = Place::new();
    let (status, stderr) = place.start("work raise-with-handler-put-back", &[]).end();
    assert_eq!(status.signal(), Some(SIGTERM), "{stderr}");
    assert_eq!(place.work("out.json"), (3, WHOLE));
}

fn a_program_that_signals_itself_runs_no_further() {
    let place = Place::new();
    let (status, stderr) = place.start("work kill-itself", &[]).end();
    assert_eq!(status.signal(), Some(SIGTERM), "{stderr}");
    assert_eq!(place.work("out.json"), (3, WHOLE));
}

fn a_child_with_no_region_exits_without_the_allocator() {
    let place = Place::new();
    let (status, stderr) = place
        .start("work fork-with-the-allocator-locked", &[])
        .end();
    assert_eq!(status.code(), Some(4), "{stderr}");
}

fn turned_off_nothing_is_installed() {
    for setting in [("PERFSCOPE_SIGNALS", "off"), ("PERFSCOPE_OUTPUT", "none")] {
        let place = Place::new();
        let mut process = place
            .start("ready await-line work ready sleep", &[setting])
            .ready();
        let state = |id| ["Threads:", "SigCgt:"].map(|name| status_field(id, name));
        let before = state(process.id());
        process.send_line();
        let process = process.ready();
        assert_eq!(state(process.id()), before);
        process.signal(SIGTERM);
        let (status, stderr) = process.end();
        assert_eq!((status.signal(), &*stderr), (Some(SIGTERM), ""));
        assert_eq!(place.files(), [""; 0]);
    }
}

/// Each library's handler, installed before the first region and after it.
fn with_own_handler() -> impl Iterator<Item = String> {
    (LIBRARIES.into_iter()).flat_map(|it| [format!("{it} work"), format!("work {it}")])
}

fn the_programs_own_handler_wins() {
    for start in with_own_handler() {
        for variables in [&[][..], &[ON]] {
            let place = Place::new();
            let process = place
                .start(&format!("{start} ready await-signal work"), variables)
                .ready();
            process.signal(SIGTERM);
            let (status, stderr) = process.end();
            assert_eq!(
                (status.code(), tables(&stderr)),
                (Some(4), 1),
                "{start}: {stderr}"
            );
            assert_eq!(place.work("out.json"), (6, WHOLE));
            assert_eq!(place.files(), ["out.json"]);
        }
    }
}

fn a_shutdown_that_hangs_leaves_the_files_as_they_stood() {
    for (start, user) in with_own_handler().zip(USERS.into_iter().cycle()) {
        let place = Place::new();
        let process = place
            .start(
                &format!("{user} {start} ready await-signal ready sleep"),
                &[ON],
            )
            .ready();
        // A handler that does not call the one before it has to be noticed first.
        if ["work ctrlc", "work sigaction"].contains(&&*start) {
            std::thread::sleep(Duration::from_secs(1));
        }
        assert_eq!(place.files(), [""; 0]);
        process.signal(SIGTERM);
        let process = process.ready();
        place.await_file("out.json");
        process.signal(SIGKILL);
        let (status, stderr) = process.end();
        assert_eq!((status.signal(), &*stderr), (Some(SIGKILL), ""), "{start}");
        assert_eq!(place.work("out.json"), (3, PART), "{start}");
    }
}

fn a_handler_that_ends_the_process_itself_leaves_them_too() {
    let place = Place::new();
    let process = place
        .start("signal-hook work ready await-signal die-by-default", &[ON])
        .ready();
    process.signal(SIGTERM);
    assert_eq!(process.end().0.signal(), Some(SIGTERM));
    assert_eq!(place.work("out.json"), (3, PART));
}

/// The kernel drops a signal that such a process has no handler for.
fn the_first_process_of_a_container_reports_and_goes_on() {
    let unshare = |program: &Path| {
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--pid", "--kill-child", "--mount-proc"])
            .arg(program);
        command
    };
    let works = unshare(Path::new("true"))
        .output()
        .is_ok_and(|it| it.status.success());
    require!(
        works,
        "`unshare` cannot make a namespace of process ids here"
    );
    for variables in [&[][..], &[ON]] {
        let place = Place::new();
        let command = unshare(&std::env::current_exe().unwrap());
        let steps = "work ready await-line work ready await-line work";
        let mut process = place.start_with(command, steps, variables);
        for calls in [3, 6] {
            process = process.ready();
            let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", process.id()));
            let first: u32 = children.unwrap().trim().parse().unwrap();
            // One that comes while the last is still being answered gets no report of its own.
            wait_until(|| {
                send(first, SIGTERM);
                std::thread::sleep(Duration::from_millis(200));
                place.path().join("out.json").exists() && place.work("out.json") == (calls, PART)
            });
            process.send_line();
        }
        let (status, stderr) = process.end();
        assert_eq!(status.code(), Some(4), "{stderr}");
        assert!(stderr.contains(", a part that covers "), "{stderr}");
        assert_eq!(place.work("out.json"), (9, WHOLE));
    }
}

fn a_panic_that_aborts_leaves_the_report() {
    let (root, project) = (
        env!("CARGO_MANIFEST_DIR"),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("aborting"),
    );
    let manifest = format!(
        "package = {{ name = 'aborting', edition = '2024' }}\n\
         bin = [{{ name = 'aborting', path = '{root}/tests/endings/aborting.rs' }}]\n\
         dependencies.perfscope.path = '{root}/perfscope'\n\
         profile.dev = {{ panic = 'abort', debug = false }}\n\
         [workspace]\n"
    );
    fs::create_dir_all(&project).unwrap();
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    fs::copy(
        Path::new(root).join("Cargo.lock"),
        project.join("Cargo.lock"),
    )
    .unwrap();
    let mut build = Command::new(env!("CARGO"));
    let built = build
        .args(["build", "--offline", "--target-dir", "target"])
        .current_dir(&project)
        .output()
        .unwrap();
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );

    let run = |steps: &str, variables: &[(&str, &str)]| {
        let (place, command) = (
            Place::new(),
            Command::new(project.join("target/debug/aborting")),
        );
        let (status, stderr) = place.start_with(command, steps, variables).end();
        assert_eq!(status.signal(), Some(SIGABRT), "{stderr}");
        assert_eq!(stderr.matches("on purpose").count(), 1, "{stderr}");
        assert_eq!(stderr.contains("own hook"), steps != "plain", "{stderr}");
        (place, stderr)
    };
    for steps in ["plain", "hook-before", "hook-after"] {
        let (place, stderr) = run(steps, &[]);
        assert!(
            tables(&stderr) == 1 && stderr.contains("aborted at a panic"),
            "{stderr}"
        );
        assert_eq!(place.work("out.json"), (3, PART));
    }
    assert_eq!(
        run("plain", &[("PERFSCOPE_SIGNALS", "off")]).0.files(),
        [""; 0]
    );
}

const EVERY_MOMENT: [(&str, &str); 2] = [
    ("PERFSCOPE_INTERVAL", "100ms"),
    ("PERFSCOPE_OUTPUT", "out.json"),
];

fn a_killed_programs_last_interval_is_a_part() {
    let (place, launched) = (Place::new(), std::time::SystemTime::now());
    let process = place.start("work ready sleep", &EVERY_MOMENT).ready();
    wait_until(|| place.path().join("out.json").exists() && place.work("out.json").0 == 3);
    process.signal(SIGKILL);
    process.end();
    let profile = place.profile("out.json");
    let (started, covered) = (profile.started().unwrap(), profile.duration().unwrap());
    assert!(profile.is_part() && covered >= Duration::from_millis(100));
    assert!(launched < started && started + covered < std::time::SystemTime::now());

    // Whatever the killed process was writing, the next has the name.
    place.start("work work", &[]).end();
    assert_eq!(place.work("out.json"), (6, WHOLE));
}

fn a_daemon_keeps_its_own_report() {
    for user in USERS {
        // The C library's `daemon` ends the parent with no report, and so leaves the name free.
        for (fork, files) in [
            ("daemon", &["out.json"][..]),
            ("fork-and-exit", &["out-2.json", "out.json"]),
        ] {
            let place = Place::new();
            place.start(&format!("{user} work"), &[]).end();
            let (_, stderr) = place
                .start(&format!("{user} work {fork} await-line work work"), &[])
                .end();
            assert_eq!(tables(&stderr), files.len(), "{stderr}");
            assert_eq!(stderr.matches("the forked process").count(), 1, "{stderr}");
            assert_eq!(stderr.contains("writes"), files.len() == 2, "{stderr}");
            assert_eq!(place.files(), files);
            let calls = Vec::from_iter(files.iter().map(|file| place.work(file)));
            assert_eq!(calls, [(6, WHOLE), (3, WHOLE)][..files.len()]);
        }
    }
}

fn processes_that_run_at_once_keep_a_file_each() {
    let place = Place::new();
    // The second time, the first time's files are replaced.
    for _ in 0..2 {
        let start = |times| {
            place
                .start(
                    &format!("ordinary {}ready await-line", "work ".repeat(times)),
                    &[],
                )
                .ready()
        };
        let mut processes = [1, 2, 3, 4].map(start);
        processes.iter_mut().for_each(|it| it.send_line());
        let notices = processes.map(|it| it.end().1.matches("is another process's").count());
        assert_eq!(notices.iter().sum::<usize>(), 3);
        let files = place.files();
        assert_eq!(
            files,
            ["out-2.json", "out-3.json", "out-4.json", "out.json"]
        );
        let mut calls = Vec::from_iter(files.iter().map(|file| place.work(file).0));
        calls.sort();
        assert_eq!(calls, [3, 6, 9, 12]);
    }
}

fn a_running_process_whose_file_is_taken_moves_on() {
    let place = Place::new();
    let mut first = place.start("work ready await-line", &EVERY_MOMENT).ready();
    place.await_file("out.json");
    first.signal(libc::SIGSTOP);
    wait_until(|| status_field(first.id(), "State:").starts_with('T'));
    place.start("work work", &[]).end();
    first.signal(libc::SIGCONT);
    first.send_line();
    first.end();
    let mut kept = Vec::from_iter(place.files().iter().map(|file| place.work(file)));
    kept.sort();
    assert_eq!(kept, [(3, WHOLE), (6, WHOLE)]);
}

const TIMELINE: (&str, &str) = ("PERFSCOPE_OUTPUT", "out.trace.json,out.json");

fn a_full_timeline_is_written_in_little_more_than_its_own_memory() {
    let place = Place::new();
    let process = place
        .start("sigaction calls ready sleep", &[TIMELINE, ON])
        .ready();
    let peak_kb = || -> u64 {
        status_field(process.id(), "VmHWM:")
            .trim_end_matches(" kB")
            .parse()
            .unwrap()
    };
    let recorded_kb: u64 = peak_kb();
    // That has the files written while the process can still be asked.
    process.signal(SIGTERM);
    place.await_file("out.json");
    let grown_kb: u64 = peak_kb() - recorded_kb;
    measured(&format!(
        "writing a full timeline took {grown_kb} KiB beyond {recorded_kb} KiB"
    ));
    assert!(grown_kb < 12 << 10, "{grown_kb} KiB");
    assert!(
        place
            .path()
            .join("out.trace.json")
            .metadata()
            .unwrap()
            .len()
            > 15 << 20
    );
}

fn a_timeline_leaves_the_program_its_memory() {
    let place = Place::new();
    let (status, stderr) = place
        .start("work limit-memory calls allocate", &[TIMELINE])
        .end();
    assert_eq!(status.code(), Some(4), "{stderr}");
    assert_eq!(place.work("out.json"), (300_003, WHOLE));
    let trace = fs::read_to_string(place.path().join("out.trace.json")).unwrap();
    let trace: serde_json::Value = serde_json::from_str(&trace).unwrap();
    let kept = (trace["traceEvents"].as_array().unwrap().iter())
        .filter(|it| it["ph"] == "X")
        .count() as u64;
    assert!(kept > 2000, "{kept}");
    assert_eq!(
        kept + trace["otherData"]["dropped"].as_u64().unwrap(),
        300_003
    );
}
