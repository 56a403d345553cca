//! What the HTML report says about figures that need care.

use serde_json::{Value, json};

use crate::html::expect;
use crate::samples::{self, row};

#[test]
fn a_real_multiplexed_run_has_its_estimates_marked_and_its_gaps_explained() {
    let steps: &str = "
        const column = (title) => ['step', 'brief', 'finish'].map((name) => cellOf(name, title).textContent);
        const tips = [hover(cellOf('step', 'cycles')), hover(cellOf('brief', 'cycles')), hover(cellOf('step', 'IPC'))];
        lineOf('brief').click();
        const cause = detailLine('cycles');
        lineOf('main').click();
        return [
            column('cycles'), column('IPC'), detailLine('cycles'), cause, legend().slice(1, 3),
            tips[0].includes('total~84,058,347, from 50.2% of the time'), tips[1].endsWith(cause[0]), tips[2].endsWith('It is made from estimates (~).'),
        ];";
    let expected: Value = json!([
        ["~84.1M", "–", "153k"],
        ["~1.00", "–", "1"],
        ["~169M", "22.9k", "~169M"],
        ["not counted: it shared a counter, and had it for under 1 ms"],
        ["~", "–"],
        true,
        true,
        true
    ]);
    expect(&samples::multiplexed(), steps, expected);
}

#[test]
fn a_metric_past_its_threshold_is_marked_without_colour_and_its_formula_is_plain() {
    let mut document: Value = samples::app_document("global", &[None]);
    document["metric_definitions"]["shown"][0]["formula"] = json!(r"instructions / page\-faults");
    let steps: &str = "
        const cell = cellOf('lex', 'per_fault');
        hover(cell);
        return [cell.textContent, cell.className, one('#tip code').textContent, legend().includes('! red')];";
    let expected: Value = json!(["! ~3", "flagged", "instructions / page-faults", true]);
    expect(&samples::load(&document), steps, expected);
}

#[test]
fn an_uncounted_child_stays_in_the_flame_graph_and_leaves_its_parent_whole() {
    let steps: &str = "
        press('#measures', 'instructions');
        return [['main', 'parse', 'load'].map(frameLabel), frameShare('parse'), frameOf('load').matches('.unscaled'), hover(frameOf('load'))];";
    let labels: [&str; 3] = ["~30.0k", "~18.0k", "not counted"];
    let tip: &str = "mainloadcalls2instructions, totalnot counted: it had no counter here";
    expect(&samples::app(), steps, json!([labels, 60, true, tip]));

    // There is no room for this one under its parent.
    let steps: &str = "press('#measures', 'instructions:u'); return texts('.aside .frame');";
    expect(&samples::multiplexed(), steps, json!(["finishnot counted"]));
}

#[test]
fn time_that_is_kept_on_another_thread_is_never_0() {
    let steps: &str = "
        set('#group', 'pool-8', 'change');
        return hover(cellOf('main', 'wall time'));";
    let tip: &str = "mainthreadpool-8calls0wall time, totaltimed on the thread where it began";
    expect(&samples::app_with_helper(), steps, json!(tip));
}

#[test]
fn a_frame_is_labelled_with_the_figure_that_sets_its_width() {
    let rows: Vec<Value> = vec![
        row(&["parallel"], None, 1, 20_000, 20_000),
        row(&["parallel", "chunk"], None, 4, 60_000, 60_000),
        row(&["serial"], None, 1, 20_000, 20_000),
    ];
    let steps: &str = "
        const look = (name) => [frameShare(name), frameLabel(name)];
        return [look('parallel'), look('chunk'), look('serial'), one('#flame-caption').textContent.includes('Σ')];";
    let expected: Value = json!([[80, "Σ 80.0 ms"], [60, "60.0 ms"], [20, "20.0 ms"], true]);
    expect(
        &samples::load(&samples::document("global", rows)),
        steps,
        expected,
    );
}

#[test]
fn the_axis_of_call_times_fits_the_calls() {
    let mut document: Value = samples::app_document("global", &[None]);
    document["rows"][3]["calls"] = json!(48);
    document["rows"][3]["call_ns"] = json!({
        "min": 2_100_000, "max": 2_360_000, "histogram": [[2_100_000, 38], [2_360_000, 10]],
    });
    let steps: &str = "
        const [first, second] = all('.histogram .bar').map((bar) => bar.getBoundingClientRect());
        return [all('.histogram .bar').map(hover), second.left - first.right > first.width, texts('.axis span')];";
    let bars: [&str; 2] = ["38 calls near 2.11 ms", "10 calls near 2.36 ms"];
    let axis: [&str; 3] = ["1.87 ms", "2.23 ms", "2.65 ms"];
    expect(&samples::load(&document), steps, json!([bars, true, axis]));
}

#[test]
fn a_recursive_row_says_that_its_times_are_of_outermost_calls() {
    let mut document: Value = samples::app_document("global", &[None]);
    document["rows"][3]["calls"] = json!(1000);
    let steps: &str = "
        return [texts('.line .tag'), texts('#detail > p')[1], one('.remark').textContent.includes('of outermost calls'), detailLine('wall time')];";
    let wall: [&str; 3] = ["4.00 ms", "4.00 ms", "100 µs"];
    let expected: Value = json!([["recursive"], "1,000 calls · 40 outermost", true, wall]);
    expect(&samples::load(&document), steps, expected);
}

#[test]
fn a_call_that_ends_on_another_thread_is_not_taken_for_recursion() {
    let task = |name: &str, thread: &str, begun: u64, ended: u64| {
        let mut task: Value = row(&[name], Some(thread), ended, 6000, 6000);
        (task["calls"], task["async"]) = (json!(begun), json!(true));
        task["untimed_calls"] = json!(0);
        task
    };
    let rows: Vec<Value> = vec![
        task("moves", "worker-1", 6, 2),
        task("moves", "worker-2", 2, 6),
        task("recurses", "worker-1", 9, 2),
        task("recurses", "worker-2", 9, 6),
    ];
    let steps: &str = "
        press('#bases', 'Per call');
        return ['Every thread', 'worker-1'].map((group) => {
            set('#group', group, 'change');
            return ['moves', 'recurses'].map((name) => [lineOf(name).textContent.includes('recursive'), cellOf(name, 'wall time').textContent]);
        });";
    let expected: Value = json!([
        [[false, "1.50 ms"], [true, "1.50 ms"]],
        [[false, "–"], [true, "–"]]
    ]);
    expect(
        &samples::load(&samples::document("thread", rows)),
        steps,
        expected,
    );
}

#[test]
fn a_stopped_row_keeps_its_calls_and_says_where_its_work_is() {
    let rows: Vec<Value> = vec![
        row(&["scan"], None, 1, 5000, 5000),
        samples::stopped_row(&["scan", "next"], 9000),
    ];
    let steps: &str = "
        const cells = ['calls', 'wall time'].map((column) => cellOf('next', column).textContent);
        lineOf('next').click();
        return [cells, frameLabel('next'), legend().includes('stopped'), one('.remark').textContent.endsWith(\"in its caller's self.\")];";
    let expected: Value = json!([["9.00k", "–"], "stopped", true, true]);
    expect(
        &samples::load(&samples::document("global", rows)),
        steps,
        expected,
    );
}

#[test]
fn allocations_and_the_spread_of_runs_are_shown_and_explained() {
    let count = |total: u64| json!({ "total": total, "self": total, "coverage": 1.0 });
    let run = |wall_ns: u64| {
        let row = json!({ "path": ["work"], "calls": 1, "wall_ns": wall_ns, "counts": [2, 1000] });
        json!({ "started_us": wall_ns, "events": ["allocations", "allocated-bytes"], "rows": [row] })
    };
    let event = |key: &str, unit: &str| json!({ "key": key, "unit": unit, "scale": 1.0, "user_only": false });
    let document: Value = json!({
        "format": 1, "aggregate": "global",
        "events": [event("allocations", ""), event("allocated-bytes", "bytes")],
        "runs": [run(900), run(1000), run(1100)],
        "rows": [{
            "path": ["work"], "calls": 3, "wall_ns": { "total": 3000, "self": 3000 },
            "counts": { "allocations": count(6), "allocated-bytes": count(3000) },
        }],
    });
    let steps: &str = "
        const cells = ['spread', 'allocations', 'allocated-bytes'].map((column) => cellOf('work', column).textContent);
        press('#measures', 'allocations');
        return [cells, cellOf('work', 'spread').textContent, legend(), texts('#legend dd')[2].startsWith('The program ran 3 times')];";
    let legend: [&str; 5] = ["total, self", "–", "±", "allocations", "allocated-bytes"];
    let expected: Value = json!([["±10.0%", "6", "3.00 kB"], "±0.0%", legend, true]);
    expect(&samples::load(&document), steps, expected);
}

#[test]
fn a_simulated_run_says_so_and_has_no_times() {
    let steps: &str = "
        const page = one('header').innerText + one('main').innerText;
        return [texts('header .tag'), texts('#measures button'), legend()[0], frameLabel('main'), page.match(/\\d (ns|µs|ms|s)\\b|wall|median/g)];";
    let expected: Value = json!([
        ["simulated"],
        ["instructions", "branches"],
        "simulated",
        "700",
        null
    ]);
    expect(&samples::simulated(700), steps, expected);
}

#[test]
fn an_estimate_has_its_error_and_one_within_its_error_is_a_bound() {
    let estimated = |name: &str, wall_us: u64, error_ns: u64| {
        let mut row: Value = row(&["scan", name], None, 10, wall_us, wall_us);
        row["estimated"] = json!({"wall_error_ns": {"total": error_ns, "self": error_ns}});
        row
    };
    let rows: Vec<Value> = vec![
        row(&["scan"], None, 1, 5000, 1000),
        estimated("next", 3000, 100_000),
        estimated("peek", 1000, 2_000_000),
    ];
    let steps: &str = "
        const cells = ['next', 'peek'].map((name) => cellOf(name, 'wall time').textContent);
        lineOf('next').click();
        return [cells, ['scan', 'peek'].map(frameLabel), legend().includes('estimated'), detailLine('error')];";
    let expected: Value = json!([
        ["~3.00 ms", "<3.00 ms"],
        ["5.00 ms", "<3.00 ms"],
        true,
        ["±100 µs", "±100 µs", ""]
    ]);
    expect(
        &samples::load(&samples::document("global", rows)),
        steps,
        expected,
    );
}
