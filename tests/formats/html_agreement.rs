//! The page, the table and the comparison give the same figures for a real run.

use std::alloc::System;
use std::ffi::OsString;
use std::hint::black_box;
use std::process::ExitCode;

use perfscope::scope;
use serde_json::Value;

use crate::browser::{Browser, Tab};
use crate::support::child;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);

#[inline(never)]
fn churn() {
    // Operators alone, since a debug build would make a call of anything else.
    let (mut state, mut step): (u64, u64) = (black_box(1), 0);
    while step < 10_000_000 {
        (state, step) = ((state * 3 + step) % 1_000_003, step + 1);
    }
    black_box(state);
}

#[inline(never)]
fn hold() {
    black_box(vec![1_u8; 3_000_000]).leak();
}

/// What the command writes in the format of this extension.
fn written(arguments: &[&str], extension: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(format!("report.{extension}"));
    let words = [&["perfscope"], arguments, &["-o", file.to_str().unwrap()]].concat();
    let status = perfscope_cli::run(words.into_iter().map(OsString::from));
    assert_eq!(status, ExitCode::SUCCESS);
    std::fs::read_to_string(file).unwrap()
}

/// `steps` gives lines of figures. Each must be in one line of the table, in that order.
#[track_caller]
fn assert_in_table(tab: &mut Tab, steps: &str, table: &str) {
    let lines: Vec<Vec<String>> = serde_json::from_value(tab.run(steps)).unwrap();
    assert!(!lines.is_empty(), "nothing from {steps}");
    for figures in lines {
        let has_all = |line: &str| {
            let padded: String = format!("{line} ");
            let after = |rest: &str, figure: &String| {
                Some(rest.split_once(&format!("{figure} "))?.1.to_owned())
            };
            (figures.iter().try_fold(padded, |rest, it| after(&rest, it))).is_some()
        };
        assert!(table.lines().any(has_all), "no {figures:?} in\n{table}");
    }
}

#[test]
fn regions_functions_and_memory_have_the_same_figures_everywhere() {
    let Some(browser) = Browser::find() else {
        return;
    };
    // Copies of the stack would fill the ring while a debug build reads its own unwind tables.
    let sampling = child().env("PERFSCOPE_FRAME_POINTERS", "on");
    let sampling = sampling.env("PERFSCOPE_SAMPLE", "task-clock");
    let ended = sampling.env("PERFSCOPE_HEAP", "on").check(|_| {
        {
            let _work = scope!("work");
            churn();
            let _load = scope!("load");
            hold();
        }
        churn();
        perfscope::snapshot().save("run.json").unwrap();
    });
    // The functions are named once, and saved with their names.
    let saved = &ended.files()[0];
    let run: &str = saved.to_str().unwrap();
    std::fs::write(run, written(&["report", run], "json")).unwrap();
    let report = ["report", run, "--width", "200"];
    let table: String = written(&report, "txt");
    let functions: String = written(&[&report[..], &["--functions"]].concat(), "txt");
    let mut tab: Tab = browser.open(&written(&report[..2], "html"));

    let hottest: &str = "const line = one('.function').closest('tr');
            return [[line.querySelector('bdi').textContent, line.cells[1].textContent, one('.source').textContent.slice(-12)]];";
    for region in ["work", "(outside regions)"] {
        assert_in_table(
            &mut tab,
            &format!("lineOf('{region}').click(); {hottest}"),
            &table,
        );
    }
    let regions: &str =
        "return ['work', 'load'].map((name) => [name, cellOf(name, 'wall time').textContent]);";
    assert_in_table(&mut tab, regions, &table);
    let memory: &str = "press('#measures', 'live-bytes');
            return listed('Memory').slice(0, 1).map((cells) => [cells[0], cells[1], cells[6]]);";
    assert_in_table(&mut tab, memory, &table);
    assert_eq!(tab.run(memory)[0][1], "3.00 MB");
    let first: &str = "press('#measures', 'task-clock');
            return listed('Functions').slice(0, 1).map((cells) => [cells[0], cells[1], cells[3], cells[5]]);";
    assert_in_table(&mut tab, first, &functions);

    let of_report: Value = tab.run(
        "const [name, own] = listed('Functions')[0];
            return [name, own.replace('~', ''), cellOf('work', 'wall time').textContent];",
    );
    assert!(
        of_report[0].as_str().unwrap().ends_with("churn"),
        "{of_report}"
    );
    tab.show(&written(&["diff", run, run], "html"));
    let of_comparison: Value = tab.run(
        "lineOf('work').click();
            set('#filter', 'churn', 'input');
            const [name, , own] = listed('Functions')[0];
            return [name, own, detailLine('wall')[1]];",
    );
    assert_eq!(of_comparison, of_report);
}
