//! The page that `perfscope diff` writes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use perfscope::Profile;
use serde_json::{Value, json};

use crate::browser::{Browser, Tab};
use crate::samples::{self, AWKWARD_NAMES, row};

/// The page, and how the command ended.
fn compare(old: &Profile, new: &Profile, options: &[&str]) -> (String, ExitCode) {
    let folder = tempfile::tempdir().unwrap();
    let files: [PathBuf; 3] =
        ["old.json", "new.json", "diff.html"].map(|it| folder.path().join(it));
    old.save(&files[0]).unwrap();
    new.save(&files[1]).unwrap();
    let [old, new, page] = files.each_ref().map(|file| file.to_str().unwrap());
    let words = ["perfscope", "diff", old, new, "-o", page].into_iter();
    let status: ExitCode =
        perfscope_cli::run(words.chain(options.iter().copied()).map(OsString::from));
    (std::fs::read_to_string(page).unwrap(), status)
}

fn open(old: &Profile, new: &Profile, options: &[&str]) -> Option<Tab> {
    Some(Browser::find()?.open(&compare(old, new, options).0))
}

/// The app, in which `lex` has grown by half, `parse` has shrunk, and `check` has replaced `load`.
/// With as many calls as `load` had, it would be taken for that under a new name.
fn changed_app() -> Profile {
    let rows: Vec<Value> = vec![
        row(&["main"], None, 1, 10_000, 2500),
        row(&["main", "check"], None, 3, 2500, 2500),
        row(&["main", "parse"], None, 4, 5000, 2000),
        row(&["main", "parse", "lex"], None, 20, 3000, 3000),
    ];
    samples::load(&samples::document("global", rows))
}

const BUDGET: [&str; 2] = ["--fail-over", "page-faults=10%"];

#[test]
fn the_status_is_the_verdict_and_the_format_can_be_named() {
    let (page, status) = compare(&samples::app(), &changed_app(), &BUDGET);
    assert!(page.starts_with("<!doctype html>") && page.contains("default-src 'none'"));
    assert_eq!(status, ExitCode::from(1));
    let (page, status) = compare(&samples::app(), &samples::app(), &["-f", "html"]);
    assert!(page.starts_with("<!doctype html>"));
    assert_eq!(status, ExitCode::SUCCESS);
}

#[test]
fn what_is_over_budget_comes_first_and_leads_to_its_row() {
    let Some(mut tab) = open(&samples::app(), &changed_app(), &BUDGET) else {
        return;
    };
    let seen: Value = tab.run(
        "const opening = [texts('.verdict li'), pressed(), names()[0], texts('#tree th').slice(1, 3), ['budget', 'page-faults per call'].map((column) => cellOf('lex', column).textContent)];
        press('#views', 'Tree');
        lineOf('main').click();
        press('#measures', 'wall');
        one('.verdict button').click();
        return [...opening, names().slice(0, 3), selectedName(), pressed()[0]];",
    );
    let expected: Value = json!([
        [
            "over budget: main > parse > lex: page-faults 100 → 150 per call (+50.0%, budget 10%)",
            "not judged: 2 regions that only one run has: check (new), load (vanished)"
        ],
        ["page-faults", "New", "List"],
        "lex",
        ["budget", "page-faults per call"],
        ["! page-faults", "100 → 150! +50%"],
        ["main", "parse", "lex"],
        "lex",
        "page-faults"
    ]);
    assert_eq!(seen, expected);
}

#[test]
fn the_flame_graph_has_the_widths_of_either_run_and_the_colours_of_the_change() {
    let Some(mut tab) = open(&samples::app(), &changed_app(), &[]) else {
        return;
    };
    let seen: Value = tab.run(
        "const look = () => ['parse', 'lex', 'check', 'load'].map((name) =>
            frameOf(name) && [frameShare(name), frameLabel(name), frameOf(name).matches('.grew')]);
        const now = look();
        press('#bases', 'Old');
        return [now, look(), all('.verdict').length];",
    );
    let now = json!([
        [50, "5.00 ms · -16.7%", false],
        [30, "3.00 ms · +50%", true],
        [25, "2.50 ms · new", true],
        null
    ]);
    let old = json!([
        [60, "6.00 ms · -16.7%", false],
        [40, "4.00 ms · +50%", true],
        null,
        [30, "3.00 ms · vanished", false]
    ]);
    assert_eq!(seen, json!([now, old, 0]));
}

#[test]
fn estimates_are_marked_and_what_a_run_lacks_is_never_0() {
    let Some(mut tab) = open(&samples::app(), &changed_app(), &[]) else {
        return;
    };
    let seen: Value = tab.run(
        "press('#measures', 'instructions'); press('#bases', 'Old');
        return [['lex', 'check', 'load'].map((name) => cellOf(name, 'instructions per call').textContent), frameLabel('load'), legend()];",
    );
    let cells: [&str; 3] = ["~300 → ~450+50%", "– → ~2.50k–", "– → ––"];
    let legend: [&str; 7] = ["old → new", "~", "p50", "p99", "–", "new", "vanished"];
    assert_eq!(seen, json!([cells, "not counted", legend]));
}

#[test]
fn simulated_runs_open_with_their_instructions() {
    let Some(mut tab) = open(&samples::simulated(700), &samples::simulated(770), &[]) else {
        return;
    };
    let seen: Value = tab.run("return [texts('header .tag'), pressed()[0], frameLabel('main')];");
    assert_eq!(seen, json!([["simulated"], "instructions", "770 · +10%"]));
}

#[test]
fn awkward_names_stay_text() {
    let Some(mut tab) = open(&samples::awkward(), &samples::awkward(), &BUDGET) else {
        return;
    };
    let seen: Value = tab.run(
        "for (const name of names()) lineOf(name).click();
        for (const target of all('.frame, td, .name')) hover(target);
        return [names(), all('img').length, texts('.verdict li')];",
    );
    let shown = AWKWARD_NAMES.map(|(_, shown)| shown);
    assert_eq!(seen, json!([shown, 0, ["within budget: page-faults +10%"]]));
}

#[test]
fn it_can_be_read_in_a_narrow_window_in_both_colour_schemes() {
    let Some(mut tab) = open(&samples::app(), &changed_app(), &BUDGET) else {
        return;
    };
    tab.set_window(700, 800);
    let steps: &str = "
        const cut = all('#tree td').filter((cell) => cell.scrollWidth > cell.clientWidth);
        return [faintTexts(), cut.length, document.documentElement.scrollWidth <= innerWidth];";
    for scheme in ["light", "dark"] {
        tab.set_colour_scheme(scheme);
        assert_eq!(tab.run(steps), json!([[], 0, true]), "in {scheme}");
    }
}

fn global(rows: Vec<Value>) -> Profile {
    samples::load(&samples::document("global", rows))
}

#[test]
fn a_new_region_that_causes_an_overrun_follows_its_caller_and_a_finding_moves_the_zoom() {
    let run = |added_us: u64| {
        let mut rows: Vec<Value> = vec![
            row(&["other"], None, 1, 90_000 + added_us, 90_000 + added_us),
            row(&["serve"], None, 1, 4000 + added_us, 1000),
            row(&["serve", "read"], None, 1, 3000, 3000),
        ];
        rows.extend((added_us > 0).then(|| row(&["serve", "audit"], None, 1, added_us, added_us)));
        global(rows)
    };
    let Some(mut tab) = open(&run(0), &run(5000), &BUDGET) else {
        return;
    };
    let seen: Value = tab.run(
        "const opening = [names(), [...lineOf('audit').querySelectorAll('.tag')].map((it) => it.textContent)];
        frameOf('other').click();
        one('.verdict button').click();
        return [...opening, frameShare('serve'), one('#detail').textContent.includes('mostly in audit, which is new')];",
    );
    let order: [&str; 4] = ["serve", "audit", "other", "read"];
    assert_eq!(seen, json!([order, ["cause", "new"], 100, true]));
}

#[test]
fn a_parallel_region_has_its_true_total_and_close_counts_have_all_their_digits() {
    let run = |faults: u64| {
        let mut spread: Value = row(&["spread"], None, 1, 6570, 500);
        spread["counts"]["page-faults"]["total"] = json!(faults);
        global(vec![
            spread,
            row(&["spread", "chunk"], None, 8, 60_500, 60_500),
        ])
    };
    let Some(mut tab) = open(&run(1_000_000), &run(1_000_001), &[]) else {
        return;
    };
    let seen: Value = tab.run(
        "const cell = cellOf('spread', 'page-faults per call');
        return [frameLabel('spread'), hover(frameOf('spread')).split('run: ')[1], cell.textContent.split('+')[0], isCut(cell)];",
    );
    let label: &str = "6.57 ms (Σ 60.5 ms) · =";
    assert_eq!(
        seen,
        json!([label, "6.57 ms", "1,000,000 → 1,000,001", false])
    );
}

#[test]
fn recursive_calls_are_split_and_a_great_change_has_its_digits() {
    let run = |calls: u64, faults: u64| {
        let mut fib: Value = row(&["fib"], None, calls, 1024, 1024);
        fib["call_ns"] = json!({"min": 1024, "max": 1024, "histogram": [[1024, 1]]});
        fib["counts"]["page-faults"]["total"] = json!(faults);
        global(vec![fib])
    };
    let Some(mut tab) = open(&run(15, 100), &run(177, 1570), &[]) else {
        return;
    };
    let seen: Value = tab.run(
        "return [cellOf('fib', 'calls').textContent.split('+').slice(0, 3).join('+'), cellOf('fib', 'page-faults per call').lastChild.textContent];",
    );
    assert_eq!(seen, json!(["1 + 14 → 1 + 176", "+1470%"]));
}

#[test]
fn a_region_that_has_moved_says_where_it_was() {
    let root = || row(&["main"], None, 1, 9000, 6000);
    let old = global(vec![root(), row(&["main", "lex"], None, 4, 3000, 3000)]);
    let new = global(vec![
        root(),
        row(&["main", "parse"], None, 1, 3000, 0),
        row(&["main", "parse", "lex"], None, 4, 3000, 3000),
    ]);
    let Some(mut tab) = open(&old, &new, &[]) else {
        return;
    };
    let seen: Value =
        tab.run("lineOf('lex').click(); return [texts('#detail .tag'), texts('.remark')[1]];");
    assert_eq!(
        seen,
        json!([["moved"], "In the old run it was main › lex."])
    );
}

#[test]
fn repeated_runs_have_the_margin_that_the_table_gives() {
    let repeated = |wall_ns: [u64; 4]| {
        let run = |ns: u64| {
            let row = json!({ "path": ["work"], "calls": 1, "wall_ns": ns, "counts": [] });
            json!({ "started_us": ns, "events": [], "rows": [row] })
        };
        let sum: u64 = wall_ns.iter().sum();
        samples::load(&json!({
            "format": 1, "aggregate": "global", "runs": wall_ns.map(run),
            "rows": [{ "path": ["work"], "calls": 4, "wall_ns": { "total": sum, "self": sum }, "counts": {} }],
        }))
    };
    let [old, new] = [[900, 1000, 1000, 1100], [1400, 1450, 1560, 1600]].map(repeated);
    let Some(mut tab) = open(&old, &new, &[]) else {
        return;
    };
    let seen: Value = tab.run(
        "const cell = cellOf('work', 'wall per call');
        return [cell.lastChild.textContent, isCut(cell), legend().includes('±')];",
    );
    let (table, _) = compare(&old, &new, &["-f", "table"]);
    let change: &str = seen[0].as_str().unwrap();
    assert!(
        change.contains(" ±") && table.contains(change),
        "{change} in {table}"
    );
    assert_eq!([&seen[1], &seen[2]], [false, true]);
}
