//! Programs with no marks, and samples that the command takes: by perf_event, and where that is refused.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::*;
use crate::restricted::{filtered, refused};

const WHOLE: &str = "(whole program)";
const SAMPLE: [&str; 2] = ["--sample", "task-clock"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rights {
    Usual,
    Refused,
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/command/running/sampling")
        .join(name)
}

/// A shell command that runs the subject. `None` if it cannot be built here.
fn subject(arguments: &str) -> Option<String> {
    static BUILT: OnceLock<Option<PathBuf>> = OnceLock::new();
    let built = BUILT.get_or_init(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("subject");
        let mut compiler = Command::new("rustc");
        compiler.args(["--edition=2024", "-O", "-Cdebuginfo=line-tables-only", "-o"]);
        let status = compiler
            .args([&program, &source("subject.rs")])
            .status()
            .ok()?;
        assert!(status.success());
        Some(program)
    });
    if built.is_none() {
        skip("rustc is not installed");
    }
    Some(format!("exec '{}' {arguments}", built.as_ref()?.display()))
}

/// Those under which `doctor` says that the clock can be sampled, each in its own way.
fn all_rights() -> Vec<Rights> {
    let can_sample = |&rights: &Rights| {
        let text = run(with_rights(command(Path::new("."), &["doctor"]), rights)).stdout;
        let words = line(&text, "samples");
        let works = words[0] == "ok" && words.contains(&"timers") == (rights == Rights::Refused);
        if !works {
            skip(&format!("with {rights:?} rights: {}", words.join(" ")));
        }
        works
    };
    [Rights::Usual, Rights::Refused]
        .into_iter()
        .filter(can_sample)
        .collect()
}

fn with_rights(command: Command, rights: Rights) -> Command {
    match rights {
        Rights::Usual => command,
        Rights::Refused => refused(command, libc::EPERM),
    }
}

/// A run's table of functions.
#[derive(Debug)]
struct Functions(Value);

impl Functions {
    fn of(place: &Place, options: &[&str], script: &str, rights: Rights) -> Functions {
        let outcome = run(with_rights(place.command(options, script), rights));
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
        outcome.exits(0);
        let report = perfscope(
            &place.dir,
            &["report", "out.json", "--functions", "-f", "json"],
        );
        Functions(serde_json::from_str(&report.exits(0)).unwrap())
    }

    fn find(&self, ending: &str) -> Option<&Value> {
        let mut all = self.0["functions"].as_array().unwrap().iter();
        all.find(|it| it["name"].as_str().unwrap().ends_with(ending))
    }

    /// `figure` is `self` or `total`.
    fn weight(&self, ending: &str, figure: &str) -> f64 {
        self.find(ending)
            .map_or(0.0, |it| it[figure]["weight"].as_f64().unwrap())
    }

    fn whole(&self) -> f64 {
        self.0["whole"]["weight"].as_f64().unwrap()
    }
}

#[track_caller]
fn assert_share(part: f64, rest: f64, (least, most): (f64, f64), context: impl std::fmt::Debug) {
    let share: f64 = part / (part + rest);
    assert!((least..=most).contains(&share), "{share} with {context:?}");
}

#[test]
fn a_program_with_no_marks_has_one_row_with_its_children_in_every_format() {
    let Some(script) = subject("faults 40") else {
        return;
    };
    let page_size = fs::read_to_string("/proc/self/smaps").unwrap();
    let kilobytes: u64 = line(&page_size, "KernelPageSize:")[1].parse().unwrap();
    for rights in [Rights::Usual, Rights::Refused] {
        let place = Place::new();
        let twice = format!("({script}); {script}");
        let outcome = run(with_rights(place.command(&["-r", "2"], &twice), rights));
        assert!(
            outcome
                .stderr
                .trim_end()
                .lines()
                .last()
                .unwrap()
                .contains("#[perfscope::counted]")
        );
        outcome.exits(0);
        let profile = place.profile();
        let row = profile.row(&[WHOLE]).unwrap();
        assert_eq!((profile.rows().len(), row.calls()), (1, 2));
        let (faults, due) = (row.count("page-faults").unwrap(), 4 * 40 * 1024 / kilobytes);
        let has_huge_pages = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled")
            .is_ok_and(|it| it.contains("[always]"));
        assert!(
            faults < due + 2000 && (faults > due || has_huge_pages),
            "{faults} with {rights:?}"
        );
        assert!(
            row.count("context-switches").unwrap() >= 4 && row.count("task-clock").unwrap() > 0
        );
        assert!(row.wall_ns() >= 200_000_000);
        for format in ["table", "csv", "markdown", "html", "folded", "json"] {
            let text = perfscope(&place.dir, &["report", "out.json", "-f", format]).exits(0);
            assert!(text.contains("whole program"), "{format}");
        }
        let budget = [
            "diff",
            "out.json",
            "out.json",
            "--fail-over",
            "page-faults=20%",
        ];
        assert!(perfscope(&place.dir, &budget).exits(0).contains(WHOLE));
    }
}

#[test]
fn callers_are_right_with_no_frame_pointers_on_every_thread_and_through_libc() {
    let Some(script) = subject("callers 1") else {
        return;
    };
    for rights in all_rights() {
        let place = Place::new();
        let found = Functions::of(&place, &SAMPLE, &script, rights);
        let total = |name: &str| found.weight(name, "total");
        assert_share(total("::heavy"), total("::light"), (0.65, 0.85), rights);
        assert_share(
            total("::shared"),
            total("::heavy") + total("::light"),
            (0.49, 0.5),
            rights,
        );
        assert_eq!(
            found.find("::shared").unwrap()["callers"][0][0],
            "subject::heavy"
        );
        assert!(total("::order") > 0.0);
        let known: f64 = total("::shared") + total("::sort_in_libc");
        assert_share(known, found.whole() - known, (0.93, 1.0), &found);

        let table = perfscope(
            &place.dir,
            &["report", "out.json", "--functions", "--callers"],
        )
        .exits(0);
        let mut lines = table
            .lines()
            .skip_while(|it| !it.starts_with("subject::shared"));
        assert!(
            lines.nth(1).unwrap().starts_with("  from subject::heavy"),
            "{table}"
        );
        let folded = perfscope(&place.dir, &["report", "out.json", "--samples"]).exits(0);
        assert!(
            folded
                .lines()
                .all(|it| it.starts_with("(outside regions);"))
        );
        let page = perfscope(&place.dir, &["report", "out.json", "-f", "html"]).exits(0);
        assert!(page.contains("subject::heavy"));
    }
}

#[test]
fn diff_tells_a_function_that_grew_from_the_noise_of_its_samples() {
    let (Some(old), Some(new), Some(&rights)) = (
        subject("callers 1"),
        subject("callers 3"),
        all_rights().first(),
    ) else {
        return;
    };
    let place = Place::new();
    Functions::of(&place, &SAMPLE, &old, rights);
    fs::rename(
        place.dir.path().join("out.json"),
        place.dir.path().join("old.json"),
    )
    .unwrap();
    Functions::of(&place, &SAMPLE, &new, rights);
    let changes = |files: [&str; 2]| -> Value {
        let text = perfscope(&place.dir, &["diff", files[0], files[1], "-f", "json"]).exits(0);
        let all = serde_json::from_str::<Value>(&text).unwrap()["functions"][0]["functions"].take();
        all.as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "subject::light")
            .unwrap()["total"]
            .clone()
    };
    let grown = changes(["old.json", "out.json"]);
    let [old, new, error] = ["old", "new", "error"].map(|it| grown[it].as_f64().unwrap());
    assert!(error > 0.0 && new - old > error, "{grown}");
    let table = perfscope(&place.dir, &["diff", "old.json", "out.json"]).exits(0);
    assert!(
        line(&table, "subject::light")
            .iter()
            .any(|it| it.starts_with('+')),
        "{table}"
    );
    let same = perfscope(
        &place.dir,
        &["diff", "old.json", "old.json", "-f", "markdown"],
    )
    .exits(0);
    assert!(
        same.contains("subject::shared") && same.contains("within") && !same.contains("| +"),
        "{same}"
    );
}

#[test]
fn both_halves_of_threads_that_live_for_about_a_period_are_sampled_alike() {
    for (rights, microseconds) in all_rights()
        .into_iter()
        .flat_map(|it| [(it, 600), (it, 1700)])
    {
        let Some(script) = subject(&format!("brief-threads {microseconds}")) else {
            return;
        };
        let place = Place::new();
        run(with_rights(place.command(&SAMPLE, &script), rights)).exits(0);
        let report = perfscope(
            &place.dir,
            &["report", "out.json", "--functions", "-f", "json"],
        );
        let found = Functions(serde_json::from_str(&report.exits(0)).unwrap());
        let [first, second] = ["::first_half", "::second_half"].map(|it| found.weight(it, "total"));
        // Timers take a sample only at the kernel's tick, so theirs are few.
        let margin: f64 = if rights == Rights::Usual { 0.08 } else { 0.25 };
        assert_share(
            first,
            second,
            (0.5 - margin, 0.5 + margin),
            (rights, microseconds),
        );
    }
}

#[test]
fn a_chain_that_is_too_long_is_marked_as_cut() {
    for (depth, is_cut) in [(100, false), (3000, true)] {
        let (Some(script), Some(&rights)) =
            (subject(&format!("recursion {depth}")), all_rights().first())
        else {
            return;
        };
        let found = Functions::of(&Place::new(), &SAMPLE, &script, rights);
        let [whole, cut] = ["::main", "[callers unknown]"].map(|it| found.weight(it, "total"));
        assert_share(
            cut,
            whole,
            if is_cut { (0.9, 1.0) } else { (0.0, 0.1) },
            depth,
        );
        assert!(found.weight("::descend", "total") <= found.whole());
    }
}

#[test]
fn inlined_functions_of_one_name_are_told_apart() {
    let (Some(script), Some(&rights)) = (subject("inlined 0"), all_rights().first()) else {
        return;
    };
    let text = fs::read_to_string(source("subject.rs")).unwrap();
    let lines = (1..)
        .zip(text.lines())
        .filter(|(_, line)| line.contains("fn parse("));
    let found = Functions::of(&Place::new(), &SAMPLE, &script, rights);
    let weights = Vec::from_iter(
        lines.map(|(line, _)| found.weight(&format!("parse (sampling/subject.rs:{line})"), "self")),
    );
    assert_share(weights[0], weights[1], (0.15, 0.35), found);
}

#[test]
fn plug_ins_that_take_each_others_place_and_are_deleted_keep_their_names() {
    let Some(script) = subject("plug-ins 0") else {
        return;
    };
    for rights in all_rights() {
        let place = Place::new();
        for name in ["a", "b"] {
            let mut compiler = Command::new("cc");
            compiler.args([
                "-O1",
                "-shared",
                "-fPIC",
                &format!("-DNAME=in_{name}"),
                "-o",
            ]);
            compiler.args([
                place.dir.path().join(format!("{name}.so")),
                source("plugin.c"),
            ]);
            assert!(compiler.status().unwrap().success());
        }
        let found = Functions::of(&place, &SAMPLE, &script, rights);
        let of =
            |name: &str| found.weight(name, "self") + found.weight(&format!("{name}@plt"), "self");
        assert_share(of("in_a"), of("in_b"), (0.2, 0.8), &found);
        let named: f64 = of("in_a") + of("in_b") + of("enter");
        assert_share(named, found.whole() - named, (0.9, 1.0), &found);
    }
}

#[test]
fn samples_interrupt_no_call_and_reach_no_handler_of_the_programs() {
    let Some(script) = subject("waits 0") else {
        return;
    };
    for rights in all_rights() {
        let found = Functions::of(&Place::new(), &SAMPLE, &script, rights);
        assert!(found.weight("::shared", "total") > 100e6, "{found:?}");
    }
}

#[test]
fn a_marked_programs_samples_have_their_regions_and_the_rest_lie_outside() {
    for rights in all_rights() {
        let place = Place::new();
        let options = [&SAMPLE[..], &["-a", "thread"]].concat();
        Functions::of(&place, &options, &playing("pool"), rights);
        assert!(place.profile().row(&[WHOLE]).is_none());
        let folded = perfscope(&place.dir, &["report", "out.json", "--samples"]).exits(0);
        let weight = |words: [&str; 2]| -> f64 {
            let stacks = folded
                .lines()
                .filter(|it| words.iter().all(|word| it.contains(word)));
            stacks
                .map(|it| it.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
                .sum()
        };
        let [inside, outside] =
            [";inside;", ";(outside regions);"].map(|it| weight([it, "::burn"]));
        assert_share(inside, outside, (0.15, 0.35), &folded);
        assert_eq!(
            [weight(["worker-", "::burn"]), weight([";forgotten;", ""])],
            [outside, 0.0]
        );
    }
}

#[test]
fn with_ptrace_refused_too_a_marked_program_samples_itself_and_another_says_why_not() {
    if !all_rights().contains(&Rights::Refused) {
        return;
    }
    let place = Place::new();
    let sample = |script: &str| {
        let command = with_rights(place.command(&SAMPLE, script), Rights::Refused);
        run(filtered(
            command,
            libc::SYS_ptrace,
            None,
            libc::SECCOMP_RET_KILL_PROCESS,
        ))
    };
    let unmarked = sample("exit 3");
    assert!(
        unmarked.status == 3 && unmarked.stderr.contains("so is ptrace"),
        "{}",
        unmarked.stderr
    );
    sample(&playing("pool")).exits(0);
    let folded = perfscope(&place.dir, &["report", "out.json", "--samples"]).exits(0);
    assert!(
        folded
            .lines()
            .any(|it| it.starts_with("inside;") && it.contains("::burn")),
        "{folded}"
    );
}

#[test]
fn a_traced_program_stops_goes_on_and_dies_as_any_other() {
    if !all_rights().contains(&Rights::Refused) {
        return;
    }
    let place = Place::new();
    let script = "sleep 60 & kill -STOP $!; until grep -qi 'State:.t' /proc/$!/status; do sleep 0.01; done; \
        kill -CONT $!; until grep -q 'State:.S' /proc/$!/status; do sleep 0.01; done; kill $!; wait $!";
    run(with_rights(place.command(&SAMPLE, script), Rights::Refused)).exits(128 + libc::SIGTERM);
}

#[test]
fn functions_are_refused_where_they_cannot_be_shown() {
    let place = Place::new();
    place.run(&[], "true").exits(0);
    let report = |options: &[&str]| {
        perfscope(
            &place.dir,
            &[&["report", "out.json", "--functions"], options].concat(),
        )
    };
    report(&[]).is_refused("the profile has no samples");
    if !all_rights().is_empty() {
        place.run(&SAMPLE, &playing("pool")).exits(0);
        report(&["-f", "html"]).is_refused("a table, CSV or JSON");
        report(&["--filter", "no such name"]).is_refused("no function's name contains");
        report(&["-e", "task-clok"]).is_refused("task-clock");
        let csv = report(&[
            "-f",
            "csv",
            "--callers",
            "--filter",
            "::burn",
            "--sort",
            "total",
        ])
        .exits(0);
        assert!(
            csv.starts_with("function,caller,") && csv.lines().count() > 2,
            "{csv}"
        );
    }
}
