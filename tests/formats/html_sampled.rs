//! Sampled functions in the HTML report.

use perfscope::Profile;
use serde_json::{Value, json};

use crate::html::expect;
use crate::html_navigation::open;
use crate::samples;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";

/// The app on two CPUs, with samples of `event` on the first. There `lex` has 2 ms of CPU time and
/// `load` 1.5 ms, and each sample stands for 0.1 ms.
fn sampled_app(event: &str) -> Profile {
    samples::load(&sampled_document(event))
}

fn sampled_document(event: &str) -> Value {
    let location = |functions: &[&str]| {
        let frames = Vec::from_iter(functions.iter().map(|name| json!({ "function": name })));
        json!({ "module": 0, "address": 16, "source": { "frames": frames } })
    };
    let stack = |path: &[&str], locations: &[u32], count: u64| {
        json!({
            "group": "CPU0", "path": path, "kind": "user", "locations": locations,
            "count": count, "weight": count * 100_000,
        })
    };
    let mut document: Value = samples::app_document("cpu", &[Some("CPU0"), Some("CPU1")]);
    document["samples"] = json!({
        "event": event, "is_clock": event == "task-clock", "user_only": false, "threads": 1,
        "is_partial": false, "is_looked_up": true,
        "modules": [{ "path": "app", "build_id": null }],
        "locations": [location(&["scan"]), location(&["inlined", "hash"]), location(&[HOSTILE])],
        "stacks": [
            stack(&["main", "parse", "lex"], &[0], 4),
            stack(&["main", "parse", "lex"], &[1, 0], 12),
            stack(&["main", "load"], &[2], 20),
        ],
    });
    document
}

#[test]
fn sampled_frames_stand_apart_below_their_region_and_never_widen_it() {
    let steps: String = format!(
        "set('#group', 'CPU0', 'change');
        const look = (name) => [frameShare(name), frameLabel(name), frameOf(name).offsetTop / 24, frameOf(name).matches('.sampled')];
        const seen = ['lex', 'scan', 'hash', 'load', '{HOSTILE}'].map(look);
        const [opening, tip, faint] = [pressed()[0], hover(frameOf('hash')), faintTexts()];
        set('#group', 'CPU1', 'change');
        const elsewhere = all('.sampled').length;
        set('#group', 'CPU0', 'change');
        press('#measures', 'wall time');
        return [opening, seen, tip, faint, elsewhere, all('.sampled, img').length, names().length, legend().includes('≈')];"
    );
    let frames: Value = json!([
        [40, "2.00 ms", 2, false],
        [32, "≈1.60 ms", 3, true],
        [24, "≈1.20 ms", 4, true],
        [30, "1.50 ms", 1, false],
        [30, "≈1.50 ms", 2, true]
    ]);
    let tip: &str = "hashSampled, with what it called: 12 samples, 75.0% of those in lex.";
    let expected: Value = json!(["task-clock", frames, tip, [], 0, 0, 4, true]);
    expect(&sampled_app("task-clock"), &steps, expected);
}

#[test]
fn a_sampled_frame_zooms_and_selects_its_region() {
    let Some(mut tab) = open(&sampled_app("task-clock")) else {
        return;
    };
    tab.run("lineOf('main').click(); frameOf('scan').click();");
    tab.reload();
    let seen: Value =
        tab.run("return [frameShare('hash'), selectedName(), texts('.frame.selected bdi')];");
    assert_eq!(seen, json!([75, "lex", ["lex"]]));
}

#[test]
fn a_region_lists_its_top_functions_even_if_their_event_was_not_counted() {
    let steps: &str = "
        return [pressed()[0], all('.sampled').length, texts('.function'), detailLine('hash'), detailLine('sampled in its self')];";
    let expected: Value = json!([
        "wall time",
        0,
        ["hash", "scan"],
        ["12", "≈75.0%"],
        ["samples", "of 16"]
    ]);
    expect(&sampled_app("cache-misses"), steps, expected);
}

#[test]
fn the_kernel_is_listed_by_the_function_and_line_that_entered_it_or_else_as_unsampled() {
    let mut document: Value = sampled_document("task-clock");
    document["samples"]["stacks"][0]["kind"] = json!("kernel");
    document["samples"]["locations"][0]["source"]["frames"][0] =
        json!({ "function": "scan", "file": "/home/app/src/lex.rs", "line": 7 });
    let Some(mut tab) = open(&samples::load(&document)) else {
        return;
    };
    let look: &str = "set('#group', 'CPU0', 'change'); lineOf('lex').click();
        return [texts('.function'), texts('.source'), one('.kernel').textContent, frameLabel('[kernel, not sampled]'), frameLabel('lex')];";
    let remark: &str = "The kernel had 25.0% of these samples.";
    let expected = json!([
        ["hash", "scan [kernel]"],
        ["app/src/lex.rs:7"],
        remark,
        null,
        "2.00 ms"
    ]);
    assert_eq!(tab.run(look), expected);

    document["samples"]["user_only"] = json!(true);
    let stack: &mut Value = &mut document["samples"]["stacks"][1];
    (stack["count"], stack["weight"]) = (json!(880), json!(880_000));
    document["samples"]["stacks"] = json!([stack.clone()]);
    tab.show(&samples::load(&document).render(perfscope::Format::Html));
    let remark: &str = "The shares are of user space alone, since only that was sampled. \
        The kernel took ~56% of its self.";
    assert_eq!(
        tab.run(look),
        json!([["hash"], [], remark, "≈1.12 ms", "2.00 ms"])
    );
}

#[test]
fn functions_have_their_self_and_total_sort_by_either_and_unfold_their_callers() {
    let steps: &str = "
        const order = () => listed('Functions').map(([name]) => name).slice(1);
        const bySelf = order();
        press('.listing', 'total');
        const byTotal = order();
        one('[aria-label=\"Callers of hash\"]').click();
        return [bySelf, byTotal, listed('Functions').slice(2), all('img').length];";
    let lines = [
        [
            "hash",
            "~1.20 ms",
            "±693 µs",
            "33.3%",
            "~1.20 ms",
            "33.3%",
            "app",
        ],
        ["fromscan", "", "", "", "~1.20 ms", "33.3%", ""],
    ];
    let expected: Value = json!([["hash", "scan"], ["scan", "hash"], lines, 0]);
    expect(&sampled_app("task-clock"), steps, expected);
}

#[test]
fn the_executor_above_a_marked_future_is_left_out_of_its_frames() {
    let mut document: Value = sampled_document("task-clock");
    document["samples"]["locations"][0]["source"]["frames"] = json!([
        { "function": "scan" },
        { "function": "poll_with", "file": "/crates/perfscope/src/marks/future.rs", "line": 1 },
        { "function": "run_worker" },
    ]);
    let steps: &str =
        "return ['run_worker', 'poll_with', 'scan'].map((name) => Boolean(frameOf(name)));";
    expect(
        &samples::load(&document),
        steps,
        json!([false, false, true]),
    );
}
