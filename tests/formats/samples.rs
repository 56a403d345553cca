//! Profiles with known counts.

use perfscope::Profile;
use serde_json::{Value, json};

pub const NO_PMU: &str = "this machine exposes no hardware counters";

/// Names that mean something to some format, and how a person should see each.
pub const AWKWARD_NAMES: [(&str, &str); 20] = [
    ("<Map<K, V> as Index>::get", "<Map<K, V> as Index>::get"),
    ("say \"hi\", it's", "say \"hi\", it's"),
    ("two\nlines\r", r"two\nlines\r"),
    (
        "</script><script>alert(1)</script>",
        "</script><script>alert(1)</script>",
    ),
    ("<!--<script>", "<!--<script>"),
    (
        "<img src=x onerror=alert(1)></body>",
        "<img src=x onerror=alert(1)></body>",
    ),
    ("\u{1b}[31mred\u{202e}", r"\u{1b}[31mred\u{202e}"),
    ("=SUM(A1:A9)", "=SUM(A1:A9)"),
    ("+1", "+1"),
    ("-1", "-1"),
    ("@team :tada:", "@team :tada:"),
    ("größe 解析 🦀", "größe 解析 🦀"),
    ("a|b", "a|b"),
    (
        "`tick`` **bold** [x](y) &amp;",
        "`tick`` **bold** [x](y) &amp;",
    ),
    ("[u8; 4]", "[u8; 4]"),
    ("batch 7", "batch 7"),
    ("ratio 0.5", "ratio 0.5"),
    ("# heading", "# heading"),
    (r"back\slash\", r"back\slash\"),
    ("__proto__", "__proto__"),
];

/// A row in which each call took the same time, and page faults are microseconds of wall time.
pub fn row(path: &[&str], group: Option<&str>, calls: u64, total_us: u64, self_us: u64) -> Value {
    let call_ns = total_us * 1000 / calls;
    json!({
        "path": path, "group": group, "calls": calls,
        "wall_ns": { "total": total_us * 1000, "self": self_us * 1000 },
        "call_ns": { "min": call_ns, "max": call_ns, "histogram": [[call_ns, calls]] },
        "counts": {
            "task-clock": { "total": total_us * 500, "self": self_us * 500, "coverage": 1.0 },
            "page-faults": { "total": total_us, "self": self_us, "coverage": 1.0 },
            "instructions": { "total": total_us * 3, "self": self_us * 3, "coverage": 0.5 },
            "cycles": null,
        },
    })
}

fn event(key: &str, unit: &str) -> Value {
    json!({ "key": key, "unit": unit, "scale": 1.0, "user_only": false })
}

fn metric(name: &str, formula: &str, keys: [&str; 2], unit: &str, step: usize) -> Value {
    json!({
        "name": name, "formula": formula, "description": format!("About {name}"), "unit": unit,
        "scale": 1.0, "keys": keys, "value_step": step,
    })
}

pub fn document(aggregate: &str, rows: Vec<Value>) -> Value {
    let cpu = |cpu| json!({ "cpu": cpu, "core": 0, "die": 0, "socket": 0, "node": 0 });
    let quotient = |a, b| json!({ "formula": "a / b", "inputs": { "a": { "count": a }, "b": { "count": b } } });
    let mut per_fault = metric(
        "per_fault",
        "instructions / faults",
        ["instructions", "page-faults"],
        "",
        0,
    );
    per_fault["threshold_step"] = json!(3);
    json!({
        "format": 1,
        "aggregate": aggregate,
        "host": { "hostname": "box", "command": ["/bin/app", "--fast"] },
        "topology": { "cpus": [cpu(0), cpu(1)] },
        "events": [
            event("task-clock", "ns"), event("page-faults", ""), event("instructions", ""), event("cycles", ""),
        ],
        "metric_definitions": {
            "shown": [
                per_fault,
                metric("per_ns", "instructions / clock", ["instructions", "task-clock"], "insn", 1),
                metric("IPC", "instructions / cycles", ["instructions", "cycles"], "", 2),
            ],
            "steps": [
                quotient("instructions", "page-faults"),
                quotient("instructions", "task-clock"),
                quotient("instructions", "cycles"),
                { "formula": "a > 2", "inputs": { "a": { "step": 0 } } },
            ],
        },
        "unavailable": { "cycles": NO_PMU },
        "rows": rows,
    })
}

pub fn load(document: &Value) -> Profile {
    Profile::from_json(&document.to_string()).unwrap()
}

/// `main` calls `load` and `parse`, which calls `lex`. The second group does three times as much as
/// the first. Instructions were counted half of the time, and in `load` never.
pub fn app_document(aggregate: &str, groups: &[Option<&str>]) -> Value {
    let mut rows = Vec::new();
    for (&group, times) in groups.iter().zip([1, 3]) {
        let row = |path: &[&str], calls: u64, total: u64, own: u64| {
            row(path, group, calls * times, total * times, own * times)
        };
        let mut load = row(&["main", "load"], 2, 3000, 3000);
        load["counts"]["instructions"] = Value::Null;
        rows.extend([
            row(&["main"], 1, 10_000, 1000),
            load,
            row(&["main", "parse"], 4, 6000, 2000),
            row(&["main", "parse", "lex"], 40, 4000, 4000),
        ]);
    }
    document(aggregate, rows)
}

pub fn app() -> Profile {
    load(&app_document("global", &[None]))
}

pub fn app_by_cpu() -> Profile {
    load(&app_document("cpu", &[Some("CPU0"), Some("CPU1")]))
}

/// The app in each aggregation mode, with the labels of its groups.
pub fn app_in_every_mode() -> Vec<(Profile, Vec<&'static str>)> {
    let threads = ["main-7", "worker-8"];
    let coarser = |mode: &str| app_by_cpu().aggregate(mode.parse().unwrap()).unwrap();
    vec![
        (coarser("global"), vec![]),
        (
            load(&app_document("thread", &threads.map(Some))),
            threads.to_vec(),
        ),
        (app_by_cpu(), vec!["CPU0", "CPU1"]),
        (coarser("core"), vec!["S0-D0-C0"]),
        (coarser("die"), vec!["S0-D0"]),
        (coarser("socket"), vec!["S0"]),
        (coarser("node"), vec!["N0"]),
    ]
}

/// The app, and a process scope that covers the same work again.
pub fn app_with_process_scope() -> Profile {
    let mut document = app_document("global", &[None]);
    let mut whole = row(&["everything"], None, 1, 10_000, 10_000);
    whole["scope"] = json!("process");
    document["rows"].as_array_mut().unwrap().push(whole);
    load(&document)
}

/// The app by thread, where the second thread only helps with the first one's `main`.
pub fn app_with_helper() -> Profile {
    let mut document = app_document("thread", &[Some("main-7"), Some("pool-8")]);
    let helping = &mut document["rows"][4];
    helping["calls"] = json!(0);
    helping["wall_ns"] = json!({ "total": 0, "self": 0 });
    helping.as_object_mut().unwrap().remove("call_ns");
    load(&document)
}

/// A root for each of [`AWKWARD_NAMES`], costliest first. The thread, an event, a metric, the
/// command and a warning have such names too.
pub fn awkward() -> Profile {
    let label = "=\"a,b\" </script>|\u{1b}\n";
    let thread = format!("{label}-7");
    let rows = AWKWARD_NAMES
        .iter()
        .zip((1..=AWKWARD_NAMES.len() as u64).rev());
    let rows =
        rows.map(|((name, _), rank)| row(&[name], Some(&thread), 1, rank * 1000, rank * 1000));
    let mut document = document("thread", rows.collect());
    document["host"]["command"][1] = json!(label);
    document["warnings"] = json!([label]);
    let metric = &mut document["metric_definitions"]["shown"][1];
    for field in ["name", "formula", "description", "unit"] {
        metric[field] = json!(format!("{label}{field}"));
    }
    let renamed = document
        .to_string()
        .replace("\"instructions\"", &json!(label).to_string());
    Profile::from_json(&renamed).unwrap()
}

/// Recorded in the arm64 guest, where two groups of events took turns on six counters.
///
/// `main` calls `compute`, which calls `step` and `brief`, and then `finish`. The last two were over
/// within one turn: `brief` in that of `instructions:u`, and `finish` in that of `cycles`.
pub fn multiplexed() -> Profile {
    Profile::from_json(include_str!("multiplexed.json")).unwrap()
}

/// A row that a budget stopped measuring.
pub fn stopped_row(path: &[&str], calls: u64) -> Value {
    json!({ "path": path, "calls": calls, "wall_ns": null, "counts": {}, "stopped": true })
}

/// A chain of calls, whose long names differ only in the number at their end.
pub fn deep(levels: usize) -> Profile {
    let name = |level: usize| format!("compiler::passes::Visitor::visit_nested_expression_{level}");
    let names: Vec<String> = (0..levels).map(name).collect();
    let path: Vec<&str> = names.iter().map(String::as_str).collect();
    let rows = (0..levels).map(|level| {
        row(
            &path[..=level],
            None,
            5,
            (levels - level) as u64 * 1000,
            1000,
        )
    });
    load(&document("global", rows.collect()))
}

/// `work` takes 1 ms on each of 32 threads, but 33 ms on the eighth.
pub fn uneven_pool() -> Profile {
    let rows = (0..32).map(|thread| {
        let time_us: u64 = if thread == 7 { 33_000 } else { 1000 };
        let label: String = format!("a-pool-with-a-long-name-{}", 4100 + thread);
        row(&["work"], Some(&label), 5, time_us, time_us)
    });
    load(&document("thread", rows.collect()))
}

pub fn empty() -> Profile {
    load(&document("global", Vec::new()))
}

/// Up to 10,000 paths in four levels, from `r0` on, dealt out to the given number of threads.
pub fn large(paths: usize, threads: usize) -> Profile {
    let rows = (0..paths).map(|index| {
        let ancestry = std::iter::successors(Some(index), |&at| (at > 0).then(|| (at - 1) / 25));
        let mut names: Vec<String> = ancestry.map(|at| format!("r{at}")).collect();
        names.reverse();
        let path: Vec<&str> = names.iter().map(String::as_str).collect();
        let cost = 20_000 - index as u64;
        row(
            &path,
            Some(&format!("worker-{}", index % threads)),
            5,
            cost,
            cost,
        )
    });
    load(&document("thread", rows.collect()))
}

/// One region under the simulator, whose times are the simulator's and must not be shown.
pub fn simulated(instructions: u64) -> Profile {
    let count = |total: u64| json!({ "total": total, "self": total, "coverage": 1.0 });
    let mut events: [Value; 2] = [event("branches", ""), event("instructions", "")];
    events
        .iter_mut()
        .for_each(|it| it["simulated"] = json!(true));
    let mut main: Value = row(&["main"], None, 2, 10, 10);
    main["counts"] = json!({ "branches": count(90), "instructions": count(instructions) });
    load(&json!({
        "format": 1, "aggregate": "global", "events": events, "rows": [main],
        "overhead": { "region_ns": 900.0, "inside_ns": 400.0, "read_path": "the simulator" },
    }))
}
