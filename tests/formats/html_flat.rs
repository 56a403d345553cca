//! The HTML report's flat view.

use perfscope::Profile;
use serde_json::{Value, json};

use crate::html::expect;
use crate::samples::{self, row};

/// `copy` is the costliest name, though no single call path of it is.
fn with_shared_callee(more: Vec<Value>) -> Profile {
    let mut rows: Vec<Value> = vec![
        row(&["main"], None, 1, 20_000, 1000),
        row(&["main", "load"], None, 1, 8000, 5000),
        row(&["main", "load", "copy"], None, 30, 3000, 3000),
        row(&["main", "save"], None, 1, 11_000, 6500),
        row(&["main", "save", "copy"], None, 5, 4500, 4500),
    ];
    rows.extend(more);
    samples::load(&samples::document("global", rows))
}

#[test]
fn each_name_has_one_row_over_all_its_callers_and_sorts_against_every_other() {
    let steps: &str = "
        press('#views', 'Flat');
        const bySelf = names();
        const cells = ['calls', 'wall time', 'median call', 'per_fault'].map((column) => cellOf('copy', column).textContent);
        press('#bases', 'Total');
        const byTotal = names();
        headingOf('calls').firstChild.click();
        return [bySelf, cells, byTotal, names()[0], one('#tree-caption').textContent];";
    let expected: Value = json!([
        ["copy", "save", "load", "main"],
        ["35", "7.50 ms", "100 µs", "! ~3"],
        ["main", "save", "load", "copy"],
        "copy",
        "4"
    ]);
    expect(&with_shared_callee(Vec::new()), steps, expected);
}

#[test]
fn a_name_leads_to_its_callers_and_those_to_the_tree() {
    let steps: &str = "
        press('#views', 'Flat');
        lineOf('copy').click();
        const outlined = texts('.frame.selected bdi');
        key('ArrowRight');
        const unfolded = all('.line').slice(0, 3).map((line) => [...line.cells].slice(0, 3).map((cell) => cell.textContent));
        const links = texts('#detail .link');
        press('#detail', 'load');
        return [outlined, unfolded, links, pressed()[1], one('#detail .ancestry').textContent, selectedName()];";
    let unfolded = [
        ["copy", "35", "7.50 ms"],
        ["fromsave", "5", "4.50 ms"],
        ["fromload", "30", "3.00 ms"],
    ];
    let expected: Value = json!([
        ["copy", "copy"],
        unfolded,
        ["save", "load"],
        "Tree",
        "main › load",
        "copy"
    ]);
    expect(&with_shared_callee(Vec::new()), steps, expected);
}

#[test]
fn recursion_is_counted_once() {
    let rows: Vec<Value> = vec![
        row(&["walk"], None, 2, 10_000, 1000),
        row(&["walk", "visit"], None, 4, 9000, 2000),
        row(&["walk", "visit", "walk"], None, 8, 7000, 7000),
    ];
    let steps: &str = "
        press('#views', 'Flat');
        return [texts('#detail > p')[1], detailLine('wall time'), detailLine('page-faults')];";
    let expected: Value = json!([
        "10 calls · 2 outermost",
        ["10.0 ms", "8.00 ms", "5.00 ms"],
        ["10.0k", "8.00k", "5.00k"]
    ]);
    expect(
        &samples::load(&samples::document("global", rows)),
        steps,
        expected,
    );
}

#[test]
fn a_part_of_a_name_never_passes_for_the_whole() {
    let mut uncounted: Value = row(&["main", "copy"], None, 1, 500, 500);
    uncounted["counts"]["instructions"] = Value::Null;
    let steps: &str = "
        press('#views', 'Flat');
        lineOf('copy').click();
        return [cellOf('copy', 'calls').textContent, texts('#detail .tag'), detailLine('wall time'), cellOf('copy', 'instructions').textContent];";
    let more: Vec<Value> = vec![uncounted, samples::stopped_row(&["copy"], 900)];
    let expected: Value = json!([
        "936",
        ["partly stopped"],
        ["≥8.00 ms", "≥8.00 ms", "–"],
        "–"
    ]);
    expect(&with_shared_callee(more), steps, expected);
}

#[test]
fn scopes_and_groups_are_kept_apart() {
    let mut whole: Value = row(&["copy"], Some("CPU0"), 1, 9000, 9000);
    whole["scope"] = json!("process");
    let rows: Vec<Value> = vec![
        row(&["a", "copy"], Some("CPU0"), 1, 1000, 1000),
        row(&["b", "copy"], Some("CPU0"), 1, 2000, 2000),
        row(&["b", "copy"], Some("CPU1"), 1, 4000, 4000),
        whole,
    ];
    let steps: &str = "
        press('#views', 'Flat');
        return ['Every CPU', 'CPU0', 'CPU1'].map((group) => {
            set('#group', group, 'change');
            return all('.line').map((line) => line.cells[2].textContent);
        });";
    let expected: Value = json!([["9.00 ms", "7.00 ms"], ["9.00 ms", "3.00 ms"], ["4.00 ms"]]);
    expect(
        &samples::load(&samples::document("cpu", rows)),
        steps,
        expected,
    );
}

#[test]
fn the_selection_and_the_figures_survive_a_visit_to_the_flat_view() {
    let steps: &str = "
        const look = () => [selectedName(), one('#detail .ancestry').textContent, pressed()[2]];
        frameOf('load').click(); key('ArrowDown');
        press('#views', 'Flat'); press('#views', 'Tree');
        const back = look();
        press('#bases', 'Self'); press('#views', 'Flat');
        one('#unzoom').click(); frameOf('main').click();
        const root = look();
        press('#views', 'Tree');
        return [back, root, look()];";
    let expected: Value = json!([
        ["copy", "main › load", "Total"],
        ["main", "over all its callers", "Self"],
        ["main", "", "Self"]
    ]);
    expect(&with_shared_callee(Vec::new()), steps, expected);
}

#[test]
fn a_caller_that_is_reached_by_two_paths_has_one_line() {
    let more: Vec<Value> = vec![
        row(&["retry"], None, 1, 4000, 1000),
        row(&["retry", "load"], None, 1, 3000, 1000),
        row(&["retry", "load", "copy"], None, 7, 2000, 2000),
    ];
    let steps: &str = "
        press('#views', 'Flat');
        lineOf('copy').click(); key('ArrowRight'); key('ArrowDown');
        return [all('.line').slice(0, 3).map((line) => cellTexts(line).slice(0, 3)), one('#detail .ancestry').textContent, texts('.frame.selected i')];";
    let lines = [
        ["copy", "42", "9.50 ms"],
        ["fromload", "37", "5.00 ms"],
        ["fromsave", "5", "4.50 ms"],
    ];
    let expected: Value = json!([
        lines,
        "from load, over 2 call paths",
        ["3.00 ms", "2.00 ms"]
    ]);
    expect(&with_shared_callee(more), steps, expected);
}

#[test]
fn with_self_figures_the_metrics_are_of_self_too() {
    let mut document: Value = samples::app_document("global", &[None]);
    document["rows"][2]["counts"]["instructions"]["self"] = json!(900);
    let steps: &str = "
        lineOf('parse').click();
        const look = () => [cellOf('parse', 'per_fault').textContent, one('.metrics dd').textContent];
        const total = look();
        press('#views', 'Flat');
        return [total, look()];";
    let expected: Value = json!([["! ~3", "! ~3"], ["~0.450", "~0.450"]]);
    expect(&samples::load(&document), steps, expected);
}
