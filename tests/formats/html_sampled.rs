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
    samples::load(&document)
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
