//! `perfscope run --simulate`

use std::os::unix::fs::PermissionsExt;

use perfscope::{Format, scope, scope_future};

use super::*;

const LOOP: u64 = 200_000;

const NOT_SIMULATED: &str = "left out: a process that was not simulated";

/// Runs `count` instructions, half of them branches.
#[inline(always)]
fn run_instructions(count: u64) {
    // SAFETY: the loop touches only its own register and the flags.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("2: subs {0}, {0}, 2", "b.ne 2b", inout(reg) count => _, options(nostack));
    }
    // SAFETY: the loop touches only its own register and the flags.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("2: sub {0}, 2", "jnz 2b", inout(reg) count => _, options(nostack));
    }
}

fn known_loop(count: u64) {
    let _guard = scope!("loop");
    run_instructions(count);
}

/// The parts that these tests' program plays.
pub fn play(part: &str, number: u64) {
    match part {
        "tree" => {
            let _guard = scope!("parent");
            run_instructions(LOOP);
            known_loop(LOOP);
            known_loop(LOOP);
        }
        "everywhere" => everywhere(),
        "hot" => {
            let _guard = scope!("parent");
            (0..2_000).for_each(|_| known_loop(number));
        }
        "keys" => keys(),
        "threads" => {
            let barrier = std::sync::Barrier::new(number as usize);
            std::thread::scope(|threads| {
                for _ in 0..number {
                    let thread = std::thread::Builder::new().stack_size(256 << 10);
                    let work = || (barrier.wait(), known_loop(2000));
                    thread.spawn_scoped(threads, work).unwrap();
                }
            });
        }
        "unmarked" => unmarked_loop(number),
        "unknown-call" => {
            // SAFETY: no kernel has a call of this number.
            unsafe { libc::syscall(9999) };
            known_loop(LOOP);
        }
        "stream" => {
            let lines = vec![[1_u8; 64]; 1 << 18];
            let _guard = scope!("stream");
            let mut at = 0;
            while at < lines.len() {
                std::hint::black_box(lines[at][0]);
                at += 1;
            }
        }
        "handler" => {
            extern "C" fn handler(_: i32) {
                let _guard = scope!("handler");
            }
            known_loop(LOOP);
            // SAFETY: the handler runs at once, when no lock is held.
            unsafe {
                libc::signal(libc::SIGUSR1, handler as extern "C" fn(_) as usize);
                libc::raise(libc::SIGUSR1);
            }
        }
        _ => panic!("no such part"),
    }
}

#[inline(never)]
fn unmarked_loop(count: u64) {
    run_instructions(count);
}

/// Work that depends on the hash seeds, and on where the heap's blocks lie.
fn keys() {
    let _guard = scope!("keys");
    let map = std::collections::HashMap::<_, _>::from_iter((0..200).map(|it| (it.to_string(), it)));
    let mut keys = Vec::from_iter(map.keys().map(|key| key.repeat(key.len() * 9)));
    keys.sort();
    let mut earnest: u64 = 0;
    // SAFETY: the buffer has that length.
    unsafe { libc::getrandom((&raw mut earnest).cast(), 8, 0) };
    drop(_guard);
    println!("random {earnest}");
}

fn everywhere() {
    let ((), counts) = perfscope::measure(|| run_instructions(LOOP));
    assert!(
        counts.get("instructions").unwrap().abs_diff(LOOP) <= 20,
        "{counts:?}"
    );
    assert_eq!(counts.wall_ns(), None);
    let within = |limit| {
        let check =
            || perfscope::assert_budget(&[("instructions", limit)], || run_instructions(LOOP));
        std::panic::catch_unwind(check).is_ok()
    };
    assert_eq!((within(LOOP + 100), within(LOOP - 100)), (true, false));

    let all = perfscope::process_scope("all");
    let parent = (scope!("threads"), perfscope::context());
    let context = &parent.1;
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| {
                let _in = context.enter();
                (0..5).for_each(|_| known_loop(LOOP));
            });
        }
    });
    drop((parent, all));

    let mut future = std::pin::pin!(scope_future!(
        "future",
        std::future::poll_fn(|_| {
            run_instructions(LOOP);
            std::task::Poll::<()>::Pending
        })
    ));
    for _ in 0..2 {
        let _ =
            (future.as_mut()).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
        run_instructions(LOOP);
    }

    // SAFETY: the harness's other thread only waits, and holds no lock.
    if unsafe { libc::fork() } == 0 {
        known_loop(LOOP);
        std::process::exit(0);
    }
    // SAFETY: a null status is allowed.
    unsafe { libc::wait(std::ptr::null_mut()) };
}

fn simulate(options: &[&str], part: &str) -> Option<(Place, Outcome)> {
    simulate_to_status(options, part, 0)
}

/// `None`, with a word of why, if there is no Valgrind.
fn simulate_to_status(options: &[&str], part: &str, status: i32) -> Option<(Place, Outcome)> {
    if Command::new("valgrind").arg("--version").output().is_err() {
        let is_required = std::env::var("PERFSCOPE_TEST_REQUIRE_TOOLS").is_ok_and(|it| it == "1");
        assert!(!is_required, "valgrind is not on PATH");
        skip("valgrind is not on PATH");
        return None;
    }
    let place = Place::new();
    let script = format!("exec {}", playing(&format!("simulated-{part}")));
    let outcome = place.run(&[&["--simulate"], options].concat(), &script);
    assert_eq!(outcome.status, status, "{}", outcome.stderr);
    Some((place, outcome))
}

#[track_caller]
fn assert_near(count: Option<u64>, expected: u64, tolerance: u64) {
    assert!(
        count.unwrap().abs_diff(expected) <= tolerance,
        "{count:?} is not {expected}"
    );
}

#[test]
fn known_loops_are_counted_and_nothing_else_is_invented() {
    let events = [
        "-e",
        "instructions,branches,cycles,task-clock,page-faults,instructions:k",
    ];
    let Some((place, outcome)) = simulate(&events, "tree") else {
        return;
    };
    let profile = place.profile();
    let (parent, child) = (
        profile.row(&["parent"]).unwrap(),
        profile.row(&["parent", "loop"]).unwrap(),
    );
    assert_near(child.count("instructions"), 2 * LOOP, 2 * 20);
    assert_near(child.count("branches"), LOOP, 2 * 20);
    assert_near(parent.self_count("instructions"), LOOP, 3 * 20);
    for event in ["cycles", "task-clock", "page-faults", "instructions:k"] {
        assert_eq!(parent.count(event), None);
        assert!(profile.unavailable(event).unwrap().contains("simulator"));
    }
    assert_eq!(child.call_time_ns(0.5), None);
    assert!(profile.is_simulated() && !outcome.stderr.contains("wall time"));
    assert!(
        !outcome.stderr.contains(NOT_SIMULATED),
        "{}",
        outcome.stderr
    );

    let saved: Value = serde_json::from_str(&profile.render(Format::Json)).unwrap();
    assert_eq!(saved["events"][0]["simulated"], true);
    assert_eq!(saved["rows"][0]["wall_ns"], Value::Null);
    use Format::*;
    for format in [Table, Csv, Markdown, PerfCsv, PerfJson, Folded] {
        assert!(profile.render(format).contains("simulated"), "{format:?}");
    }
}

#[test]
fn threads_futures_forks_and_measurements_are_simulated() {
    let Some((place, _)) = simulate(&[], "everywhere") else {
        return;
    };
    let profile = place.profile();
    let count = |path: &[&str]| profile.row(path).unwrap().count("instructions");
    assert_near(count(&["threads", "loop"]), 15 * LOOP, 15 * 20);
    assert_near(count(&["loop"]), LOOP, 20);
    // An unoptimised poll runs more of the program's own code.
    assert_near(count(&["future"]), 2 * LOOP, LOOP / 100);
    assert!(count(&["all"]) > count(&["threads"]));
}

#[test]
fn streaming_misses_each_line_once() {
    let Some((place, _)) = simulate(&["-e", "L1-dcache-load-misses,LLC-load-misses"], "stream")
    else {
        return;
    };
    let profile = place.profile();
    let row = profile.row(&["stream"]).unwrap();
    assert_near(row.count("L1-dcache-load-misses"), 1 << 18, 100);
    assert_near(row.count("LLC-load-misses"), 1 << 18, 100);
    assert!(row.count("instructions").is_some());
}

#[test]
fn hot_regions_are_exact_and_named_as_the_cause() {
    let runs = ["hot:200", "hot:200", "hot:202"].map(|part| simulate(&[], part));
    let [Some((old, _)), Some((same, _)), Some((grown, _))] = runs else {
        return;
    };
    let profile = old.profile();
    let hot = profile.row(&["parent", "loop"]).unwrap();
    assert_eq!((hot.is_estimated(), hot.calls()), (false, 2_000));
    assert_near(hot.count("instructions"), 2_000 * 200, 2_000 * 10);
    let total = |place: &Place| {
        place
            .profile()
            .row(&["parent"])
            .unwrap()
            .count("instructions")
            .unwrap()
    };
    assert_eq!(total(&old), total(&same));
    assert_eq!(total(&grown) - total(&old), 2_000 * 2);

    let diff = |new: &Place, options: &[&str]| {
        let new = new.dir.path().join("out.json");
        let files = ["diff", "out.json", new.to_str().unwrap()];
        perfscope(&old.dir, &[&files[..], options].concat())
    };
    let budget = ["--fail-over", "instructions=0.5%"];
    assert!(diff(&same, &budget).exits(0).contains("simulated"));
    let table = diff(&grown, &budget).exits(1);
    assert_eq!(table.matches("over budget:").count(), 1, "{table}");
    assert!(table.contains("over budget: parent > loop:"), "{table}");
    assert!(
        line(&table, "grew:")[3].ends_with("::known_loop"),
        "{table}"
    );
    diff(&grown, &[&budget[..], &["--only", "loop"]].concat()).exits(1);
    diff(&same, &["--fail-over", "wall=5%"]).is_refused("have no times");

    perfscope(&old.dir, &["diff", "out.json", FIXTURE]).is_refused("simulated and measured");
    perfscope(&old.dir, &["report", "out.json", FIXTURE]).is_refused("simulated and measured");
}

#[test]
fn the_same_work_gives_the_same_count_wherever_it_runs() {
    let Some((first, outcome)) = simulate(&[], "keys") else {
        return;
    };
    let second = Place::new();
    let longer = second
        .dir
        .path()
        .join("a directory with a much longer name");
    fs::create_dir(&longer).unwrap();
    let words = ["run", "--simulate", "-o", "../out.json", "--", "sh", "-c"];
    let mut command = command(
        &longer,
        &[
            &words[..],
            &[&format!("exec {}", playing("simulated-keys"))],
        ]
        .concat(),
    );
    command.env("TMPDIR", &longer);
    command.envs((1..40).map(|it| (format!("UNRELATED_{it}"), "x".repeat(7 * it))));
    let stdout = run(command).exits(0);

    let count = |place: &Place| {
        place
            .profile()
            .row(&["keys"])
            .unwrap()
            .count("instructions")
    };
    assert_eq!(count(&first).unwrap(), count(&second).unwrap());
    assert_ne!(line(&outcome.stdout, "random"), line(&stdout, "random"));
}

#[test]
fn a_program_with_no_marks_is_gated_and_its_function_is_named() {
    let runs = ["unmarked:2000000", "unmarked:3000000"].map(|part| simulate(&[], part));
    let [Some((old, outcome)), Some((new, _))] = runs else {
        return;
    };
    assert!(!outcome.stderr.contains("no region"), "{}", outcome.stderr);
    let new = new.dir.path().join("out.json");
    let words = [
        "diff",
        "out.json",
        new.to_str().unwrap(),
        "--fail-over",
        "instructions=1%",
    ];
    let table = perfscope(&old.dir, &words).exits(1);
    let words = line(&table, "grew:");
    assert!(words[3].ends_with("::unmarked_loop"), "{table}");
    assert_eq!(words[4], "+1.00M", "{table}");
    assert!(table.contains("instructions, simulated"), "{table}");
}

#[test]
fn more_threads_than_valgrinds_default_are_counted() {
    if let Some((place, _)) = simulate(&[], "threads:520") {
        let profile = place.profile();
        let row = profile.row(&["loop"]).unwrap();
        assert_eq!(row.calls(), 520);
        assert_near(row.count("instructions"), 520 * 2000, 520 * 20);
    }
}

#[test]
fn a_system_call_that_valgrind_does_not_know_is_named() {
    if let Some((place, _)) = simulate(&[], "unknown-call") {
        let warnings = place.profile().warnings().concat();
        assert!(
            warnings.contains("does not know system call 9999"),
            "{warnings}"
        );
    }
}

#[test]
fn a_signal_handlers_region_is_not_shown_as_free() {
    let Some((place, _)) = simulate(&[], "handler") else {
        return;
    };
    let profile = place.profile();
    assert_eq!(
        profile.row(&["handler"]).unwrap().count("instructions"),
        None
    );
    let warning = "in handler, events are not counted: Callgrind does not show";
    assert!(profile.warnings().concat().contains(warning), "{profile}");
    assert_near(
        profile.row(&["loop"]).unwrap().count("instructions"),
        LOOP,
        20,
    );
}

/// Runs the command with a shell script in Valgrind's place, or with nothing there.
fn with_valgrind(script: Option<&str>, arguments: &[&str]) -> Outcome {
    let dir = TempDir::new().unwrap();
    if let Some(script) = script {
        // Through another process, so that no thread's fork inherits it open for writing.
        let file = dir.path().join("valgrind");
        let mut write = Command::new("sh");
        write
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#])
            .arg(&file)
            .arg(script);
        assert!(write.status().unwrap().success());
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = command(dir.path(), arguments);
    command.env("PATH", dir.path());
    run(command)
}

#[test]
fn a_missing_or_unknown_valgrind_is_explained() {
    let arguments = ["run", "--simulate", "--", "/bin/true"];
    with_valgrind(None, &arguments).is_refused("apt install valgrind");
    with_valgrind(Some("echo valgrind-3.17.0"), &arguments).is_refused("`valgrind-3.17.0`");
    let later = with_valgrind(Some("echo valgrind-3.28.0.GIT"), &["doctor"]);
    assert!(
        later.stdout.contains("valgrind-3.28.0.GIT\n"),
        "{}",
        later.stdout
    );
    assert!(
        with_valgrind(None, &["doctor"])
            .stdout
            .contains("apt install valgrind")
    );
    let by_cpu = ["run", "--simulate", "-a", "cpu", "--", "/bin/true"];
    with_valgrind(None, &by_cpu).is_refused("--aggregate: the simulator has no CPUs");
}

#[test]
fn a_simulator_that_counts_wrongly_or_not_at_all_fails_the_run() {
    let path = std::env::var("PATH").unwrap();
    let program = playing("simulated-tree");
    let arguments = ["run", "--simulate", "--", "sh", "-c", &program];
    let script = |start: &str| {
        format!(
            "PATH='{path}'; [ \"$2\" = --version ] && exec echo valgrind-3.19.0
             while [ \"$1\" != -- ]; do options=\"$options $1\"; shift; done; shift; set -f; exec {start} \"$@\""
        )
    };
    let native = with_valgrind(Some(&script("")), &arguments);
    assert!(
        native.status == 2 && native.stderr.contains("no process was simulated"),
        "{}",
        native.stderr
    );
    assert!(native.stderr.contains(NOT_SIMULATED), "{}", native.stderr);
    if Command::new("valgrind").arg("--version").output().is_err() {
        return skip("the half that needs valgrind");
    }
    let blind = with_valgrind(
        Some(&script("valgrind $options --instr-atstart=no")),
        &arguments,
    );
    assert!(
        blind.status == 2 && blind.stderr.contains("failed its self-check"),
        "{}",
        blind.stderr
    );
}

#[test]
fn counts_lost_for_want_of_descriptors_fail_the_run_with_the_cause() {
    if let Some((place, outcome)) = simulate_to_status(&[], "no-descriptors", 2) {
        assert_lost(
            &place,
            outcome,
            "cannot open Valgrind's log: Too many open files",
        );
    }
}

#[test]
fn the_first_of_valgrinds_complaints_are_shown_after_a_failure() {
    let complaints = ["vex: out of room", "valgrind: giving up"]
        .map(str::to_owned)
        .into_iter()
        .chain((3..=40).map(|number| format!("==1== complaint {number}")));
    let complaints = Vec::from_iter(complaints);
    for (status, shown) in [(3, 30), (0, 0)] {
        // The log also has the counts that the program asked for, which are no complaint.
        let script = format!(
            "[ \"$2\" = --version ] && echo valgrind-3.19.0 && exit
             echo 'events: Ir\n{}' > \"$PERFSCOPE_CALLGRIND_LOGS/1.log\"; exit {status}",
            complaints.join("\n")
        );
        let outcome = with_valgrind(Some(&script), &["run", "--simulate", "--", "/bin/true"]);
        let messages = (outcome.stderr.lines())
            .filter_map(|line| line.strip_prefix("perfscope: "))
            .filter(|message| !message.starts_with("no region"));
        assert_eq!(Vec::from_iter(messages), complaints[..shown]);
        outcome.exits(status);
    }
}
