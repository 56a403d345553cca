//! What the HTML report shows besides regions: the work outside them, and calls in flight.

use serde_json::{Value, json};

use crate::html::expect;
use crate::samples;

#[test]
fn work_outside_regions_has_its_cpu_time_and_no_other_figure() {
    let mut document: Value = samples::app_document("global", &[None]);
    document["process_cpu"] = json!({ "total_ns": 20_000_000, "outside_ns": 15_000_000 });
    let steps: &str = "
        const name = '(outside regions)';
        const cells = ['calls', 'wall time', 'task-clock', 'page-faults', 'per_fault'].map((column) => cellOf(name, column).textContent);
        const byWall = texts('.frame bdi').includes(name);
        press('#measures', 'task-clock');
        lineOf(name).click();
        return [cells, byWall, frameShare(name), one('#detail').textContent.includes('0 calls'), legend().includes('outside')];";
    let cells: [&str; 5] = ["–", "–", "15.0 ms", "–", "–"];
    expect(
        &samples::load(&document),
        steps,
        json!([cells, false, 75, false, true]),
    );
}

#[test]
fn calls_in_flight_are_listed_oldest_first_and_can_be_filtered() {
    let mut document: Value = samples::app_document("global", &[None]);
    let call = |id: u64| {
        json!({
            "path": ["main", "load"], "label": format!("<img src=x>{id}"),
            "age_ns": (40 - id) * 1_000_000_000, "state": "suspended",
        })
    };
    document["in_flight"] = (0..30).map(call).collect();
    let steps: &str = "
        const title = 'Calls in flight';
        const first = [listed(title)[0], listed(title).length];
        listing(title).querySelector('.action').click();
        const whole = listed(title).length;
        set('#filter', '>17', 'input');
        return [...first, whole, listed(title).map((cells) => cells[1]), all('img').length, faintTexts()];";
    let oldest: [&str; 5] = ["main › load", "40.0 s", "suspended", "<img src=x>0", ""];
    expect(
        &samples::load(&document),
        steps,
        json!([oldest, 12, 30, ["23.0 s"], 0, []]),
    );
}
