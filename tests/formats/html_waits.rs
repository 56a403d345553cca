//! Where time went, and the slowest calls, in the HTML report.

use perfscope::Profile;
use serde_json::{Value, json};

use crate::html::expect;
use crate::samples;

const MS: u64 = 1_000_000;
const CLOCKS: [&str; 3] = ["task-clock", "run-queue-time", "blocked-time"];

/// A row whose time was spent running, ready and blocked, in milliseconds.
fn waiting_row(path: &[&str], group: Option<&str>, parts: [u64; 3]) -> Value {
    let wall_ns: u64 = parts.iter().sum::<u64>() * MS;
    let mut row: Value = samples::row(path, group, 2, wall_ns / 1000, wall_ns / 1000);
    row["counts"] = json!({});
    for (clock, ms) in CLOCKS.into_iter().zip(parts) {
        row["counts"][clock] = json!({ "total": ms * MS, "self": ms * MS, "coverage": 1.0 });
    }
    row
}

/// A future that was polled for 4 ms of its 20.
fn future_row(group: Option<&str>) -> Value {
    let mut row: Value = waiting_row(&["serve"], group, [3, 1, 0]);
    (row["async"], row["untimed_calls"]) = (json!(true), json!(0));
    (row["polls"], row["longest_poll_ns"]) = (json!(7), json!(2 * MS));
    row["lifetime_ns"] = json!(20 * MS);
    row
}

fn profile(aggregate: &str, rows: Vec<Value>) -> Profile {
    samples::load(&json!({ "format": 1, "aggregate": aggregate, "slowest_limit": 2, "rows": rows }))
}

#[test]
fn time_is_split_explained_and_sorted_by_the_share_not_running() {
    let mut unknown: Value = waiting_row(&["unknown"], None, [30, 0, 0]);
    unknown["counts"]["run-queue-time"] = Value::Null;
    let rows: Vec<Value> = vec![
        waiting_row(&["busy"], None, [18, 2, 0]),
        waiting_row(&["sleepy"], None, [1, 1, 8]),
        unknown,
    ];
    let steps: &str = "
        headingOf('its time').firstChild.click();
        const cells = names().map((name) => [name, cellOf(name, 'its time').textContent]);
        const widths = [...cellOf('sleepy', 'its time').querySelectorAll('span')].map((part) => part.style.width);
        const lines = (name) => (lineOf(name).click(), ['running', 'ready', 'blocked'].map(detailLine));
        return [cells, widths, lines('sleepy'), lines('unknown'), legend().slice(2, 5), faintTexts()];";
    let expected: Value = json!([
        [
            ["sleepy", "80% blocked"],
            ["busy", "90% running"],
            ["unknown", "–"]
        ],
        ["10%", "10%", "80%", "0%"],
        [
            ["1.00 ms", "10.0%"],
            ["1.00 ms", "10.0%"],
            ["8.00 ms", "80.0%"]
        ],
        [["30.0 ms", "–"], ["not counted"], ["0 ns", "–"]],
        ["running", "ready", "blocked"],
        []
    ]);
    expect(&profile("global", rows), steps, expected);
}

#[test]
fn a_future_has_its_polls_and_is_suspended_only_over_all_threads() {
    let steps: &str = "
        const cells = ['its time', 'polls', 'longest poll', 'suspended'].map((column) => cellOf('serve', column).textContent);
        const [summary, whole] = [texts('#detail > p')[1], detailLine('suspended')];
        set('#group', 'worker-1', 'change');
        return [cells, summary, whole, detailLine('suspended'), ['suspended', 'polls'].map((term) => legend().includes(term))];";
    let expected: Value = json!([
        ["80% suspended", "7", "2.00 ms", "16.0 ms"],
        "2 calls · 7 polls · longest poll 2.00 ms",
        ["16.0 ms", "80.0%"],
        ["known only for every thread together"],
        [true, true]
    ]);
    expect(
        &profile("thread", vec![future_row(Some("worker-1"))]),
        steps,
        expected,
    );
}

#[test]
fn the_slowest_calls_are_listed_for_a_path_and_for_a_name() {
    let call = |ms: u64, label: Option<&str>| {
        json!({
            "call_ns": ms * MS, "start_ns": 1500 * MS, "thread": "worker-1", "label": label,
            "counts": { "task-clock": MS, "run-queue-time": 0, "blocked-time": (ms - 1) * MS },
        })
    };
    let mut first: Value = waiting_row(&["a", "read"], None, [2, 0, 12]);
    first["slowest"] = json!([
        call(10, Some("<img src=x onerror=alert(1)>\n")),
        call(4, None)
    ]);
    let mut second: Value = waiting_row(&["b", "read"], None, [2, 0, 5]);
    second["slowest"] = json!([call(5, Some("id=7")), call(2, None)]);
    let steps: &str = "
        const look = () => all('.slow').map((name) => [...name.closest('tr').cells].map((cell) => cell.textContent));
        const ofPath = look();
        const tip = hover(all('.slow')[1]);
        const counts = one('.counts').textContent;
        press('#views', 'Flat');
        return [ofPath, counts, tip.startsWith('4.00 msbegan1.50 s after the first regionended onworker-1wall time4.00 ms'), look()];";
    let slowest: [&str; 3] = [r"<img src=x onerror=alert(1)>\n", "10.0 ms", "90% blocked"];
    let expected: Value = json!([
        [slowest, ["at 1.50 s", "4.00 ms", "75% blocked"]],
        "worker-1 · wall time 10.0 ms · blocked-time 9.00 ms · task-clock 1.00 ms",
        true,
        [slowest, ["id=7", "5.00 ms", "80% blocked"]]
    ]);
    expect(&profile("global", vec![first, second]), steps, expected);
}

#[test]
fn one_slow_call_in_five_hundred_shows_in_the_highest_percentile() {
    let mut row: Value = samples::row(&["step"], None, 2000, 2400, 2400);
    row["call_ns"] = json!({ "min": 1000, "max": 400_000, "histogram": [[1000, 1996], [100_000, 3], [400_000, 1]] });
    let steps: &str = "return texts('.quantiles div').slice(3);";
    let expected: Value = json!(["p991.00 µs", "p99.999.8 µs", "max400 µs"]);
    expect(
        &samples::load(&samples::document("global", vec![row])),
        steps,
        expected,
    );
}

#[test]
fn suspended_time_has_a_flame_graph_and_a_self() {
    let mut outer: Value = future_row(None);
    outer["cancelled_calls"] = json!(1);
    let mut inner: Value = future_row(None);
    (inner["path"], inner["lifetime_ns"]) = (json!(["serve", "query"]), json!(16 * MS));
    let rows: Vec<Value> = vec![outer, inner, waiting_row(&["busy"], None, [18, 2, 0])];
    let steps: &str = "
        press('#measures', 'suspended');
        const frames = [texts('.frame'), frameShare('query')];
        press('#bases', 'Self');
        lineOf('serve').click();
        const cells = ['suspended', 'its time', 'cancelled'].map((column) => ['serve', 'query', 'busy'].map((name) => cellOf(name, column).textContent));
        return [...frames, cells, texts('#detail > p')[1].includes('1 cancelled')];";
    let cells = [
        ["≥4.00 ms", "12.0 ms", "–"],
        ["~50% suspended", "75% suspended", "90% running"],
        ["1", "–", "–"],
    ];
    let expected: Value = json!([["serve16.0 ms", "query12.0 ms"], 75, cells, true]);
    expect(&profile("global", rows), steps, expected);
}
