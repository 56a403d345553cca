//! `perfscope run --sample`, and the outputs that only the command writes.

use std::path::Path;
use std::process::Command;

use perfscope::scope;

use crate::stacks::*;
use crate::support::*;
use crate::{require_sampling, tools};

const PROGRAM: &str = "program";

/// Has `perfscope run` start a copy of this test's program, with [`PROGRAM`] as its case. The copy is
/// removed afterwards.
fn run_this_test(options: &[&str]) {
    // A copy that this process wrote could still be open in another test's fork, and so be busy.
    let copy = Command::new("cp")
        .arg(std::env::current_exe().unwrap())
        .arg("copy")
        .status();
    assert!(copy.unwrap().success());
    let test: String = std::thread::current().name().unwrap().to_owned();
    let case: String = format!("PERFSCOPE_TEST_CASE={PROGRAM}");
    let program: [&str; 6] = ["--", "env", &case, "./copy", "--exact", &test];
    assert!(perfscope(
        &[&["run", "--sample", FAULTS], options, &program].concat()
    ));
    std::fs::remove_file("copy").unwrap();
}

#[inline(never)]
fn fill(pages: &Pages, count: usize) {
    for page in 0..count {
        // SAFETY: the page is inside the mapping.
        unsafe { *pages.start().add(page * 65536) = 1 };
    }
}

/// Region `r1` has 10 faults, `r2` 20, and so on.
fn fault_in_regions(regions: usize) {
    let _outer = scope!("outer");
    for index in 1..=regions {
        let (name, pages) = (format!("r{index}"), Pages::new(index * 160));
        let _region = perfscope::scope_named(&name);
        fill(&pages, index * 10);
    }
}

#[test]
fn run_saves_names_that_need_no_binary_and_prints_a_short_table() {
    require_sampling!();
    let ended: Ended = child().check(|case| {
        if case == PROGRAM {
            return fault_in_regions(12);
        }
        run_this_test(&["--repeat", "2", "-o", "run.json,run.samples.folded"]);
        let folded: String = report_file("run.json", &["--samples", "-f", "folded"]);
        assert_eq!(
            folded,
            std::fs::read_to_string("run.samples.folded").unwrap()
        );
        assert_eq!(
            Stacks::parse(&folded).weight(&["outer", "r3", "::fill"]),
            60
        );
        assert!(!report_file("run.json", &[]).contains("addresses"));
    });
    let (_, samples) = ended.stderr.split_once("its top functions").unwrap();
    let (samples, _) = samples.split_once("\n\n").unwrap_or((samples, ""));
    assert!(samples.lines().count() <= 18, "{samples}");
    let samples: String = prose(samples);
    assert!(
        samples.contains("r12 240 sampling::command::fill 240 100% █████ sampling/command.rs:"),
        "{samples}"
    );
    assert!(
        !samples.contains("r9 ") && ended.prose().contains("use --all"),
        "{samples}"
    );
}

#[test]
fn mistakes_are_named_and_no_file_is_written() {
    let ended: Ended = child().check(|_| {
        drop(scope!("work"));
        totals().save("plain.json").unwrap();
        for arguments in [
            "run --sample page-fault -- touch ran",
            "report plain.json --samples -o out.folded",
            "report plain.json --samples -o out.csv",
            "report plain.json --symbols absent -o out.txt",
        ] {
            assert!(!perfscope(&Vec::from_iter(arguments.split(' '))));
        }
        let error = totals().save("out.samples.folded").unwrap_err();
        assert!(
            error
                .to_string()
                .contains("only the command writes sampled stacks")
        );
    });
    assert_eq!(ended.files().len(), 1);
    for words in [
        "--sample: unknown event `page-fault`",
        "the profile has no samples; record them with",
        "--samples writes folded stacks",
        "--symbols: absent: No such file",
    ] {
        assert!(ended.stderr.contains(words), "{}", ended.stderr);
    }
}

/// What `go tool pprof` prints, with its spacing undone.
pub fn pprof(go: &Path, arguments: &[&str]) -> String {
    let output = Command::new(go)
        .args(["tool", "pprof"])
        .args(arguments)
        .output()
        .unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && complaints.is_empty(),
        "{complaints}"
    );
    prose(&String::from_utf8(output.stdout).unwrap())
}

#[test]
fn go_tool_pprof_reads_every_event_and_the_samples() {
    require_sampling!();
    let Some(_) = tools::find(&["go"]) else {
        return;
    };
    child().check(|case| {
        if case == PROGRAM {
            return fault_in_regions(3);
        }
        let go = tools::find(&["go"]).unwrap();
        run_this_test(&["-a", "thread", "-o", "run.pb.gz", "-o", "run.json"]);
        assert!(perfscope(&["report", "run.json", "-o", "report.pprof"]));
        assert!(perfscope(&[
            "report", "run.json", "-f", "pprof", "-o", "third"
        ]));
        for file in ["run.pb.gz", "report.pprof", "third"] {
            let raw: String = pprof(&go, &["-raw", file]);
            let types: &str =
                "calls/count wall/nanoseconds task_clock/nanoseconds page_faults/count";
            assert!(raw.contains(types), "{raw}");
            assert!(
                raw.contains("samples/count sampled_page_faults/count[dflt]"),
                "{raw}"
            );
            assert_eq!(raw.contains("instructions/count"), has_pmu(), "{raw}");

            let exact: String = pprof(
                &go,
                &["-top", "-sample_index=page_faults", "-focus=r2", file],
            );
            assert!(
                exact.contains("accounting for 20,") && !exact.contains("fill"),
                "{exact}"
            );
            let sampled: String = pprof(&go, &["-top", "-lines", "-tagfocus=region=r3", file]);
            assert!(sampled.contains("accounting for 30,"), "{sampled}");
            assert!(sampled.contains("sampling::command::fill /"), "{sampled}");
        }
        let fleet: String = pprof(
            &go,
            &["-top", "-focus=command::fill$", "run.pb.gz", "report.pprof"],
        );
        assert!(fleet.contains("accounting for 120,"), "{fleet}");
    });
}
