//! The latest calls, as a trace.

use perfscope::{Format, scope};
use serde_json::Value;

use crate::support::*;

fn slices(trace: &Value) -> Vec<&Value> {
    let events = trace["traceEvents"].as_array().unwrap().iter();
    events.filter(|event| event["ph"] == "X").collect()
}

fn so_far() -> Value {
    serde_json::from_str(&perfscope::snapshot().render(Format::Trace)).unwrap()
}

#[test]
fn an_output_of_that_name_gets_calls_and_polls_with_their_counts() {
    let ended = child()
        .env("PERFSCOPE_OUTPUT", "run.trace.json")
        .check(|_| {
            let mut outer = scope!("outer");
            outer.label("a \"label\"");
            touch_pages(10);
            block_on(perfscope::scope_future!("future", async {
                touch_pages(20);
                pause().await;
                touch_pages(30);
            }));
            drop(outer);
            let context = (scope!("parent"), perfscope::context());
            let work = move || drop(context.1.enter());
            std::thread::Builder::new()
                .name("helper".into())
                .spawn(work)
                .unwrap()
                .join()
                .unwrap();
        });
    let text = std::fs::read_to_string(ended.directory.path().join("run.trace.json")).unwrap();
    let trace: Value = serde_json::from_str(&text).unwrap();
    let slices = slices(&trace);
    let describe = |slice: &&Value| {
        format!(
            "{} {} {}",
            slice["name"], slice["cat"], slice["args"][FAULTS]
        )
        .replace('"', "")
    };
    let described = Vec::from_iter(slices.iter().map(describe));
    let outer = described
        .iter()
        .position(|it| it == "outer call 60")
        .expect(&text);
    assert_eq!(
        described[outer + 1..outer + 3],
        ["future poll 20", "future poll 30"]
    );
    assert_eq!(slices[outer]["args"]["label"], "a \"label\"");
    assert!(slices[outer]["args"].get("cycles").is_some() == has_pmu());
    let helper = slices
        .iter()
        .find(|slice| slice["cat"] == "context")
        .unwrap();
    assert!(helper["name"] == "parent" && helper["tid"] != slices[outer]["tid"]);
    assert!(text.contains(r#"{"name":"helper"}"#) && !text.contains("calibration"));
}

#[test]
fn chromes_importer_finds_each_threads_tree() {
    let Some(engine) = std::env::var_os("PERFSCOPE_TEST_TRACE_ENGINE") else {
        return skip("PERFSCOPE_TEST_TRACE_ENGINE is not set; .ci/test sets it");
    };
    let ended = child()
        .env("PERFSCOPE_OUTPUT", "run.trace.json")
        .check(|_| {
            let serve = || {
                let mut request = scope!("request");
                request.label("id=\"7\"\n");
                block_on(perfscope::scope_future!("fetch", async {
                    touch_pages(20);
                    pause().await;
                    let _nap = scope!("nap");
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }));
            };
            let workers = ["first", "second"].map(|name| {
                let builder = std::thread::Builder::new().name(name.into());
                builder.spawn(serve).unwrap()
            });
            for worker in workers {
                worker.join().unwrap();
            }
        });
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/recording/import_trace.mjs"
    );
    let imported = std::process::Command::new("node")
        .arg(script)
        .arg(engine)
        .arg(ended.directory.path().join("run.trace.json"))
        .output()
        .unwrap();
    assert!(imported.status.success(), "{imported:?}");
    let threads: Value = serde_json::from_slice(&imported.stdout).unwrap();
    for thread in ["first", "second"] {
        let (request, polls) = (&threads[thread][0], &threads[thread][0]["children"]);
        assert_eq!(request["arguments"]["label"], "id=\"7\"\n", "{threads}");
        assert_eq!([&polls[0]["name"], &polls[1]["name"]], ["fetch"; 2]);
        assert!(polls[0]["arguments"][FAULTS].as_u64() >= Some(20));
        let nap = &polls[1]["children"][0];
        assert!(nap["name"] == "nap" && nap["microseconds"].as_f64() >= Some(5000.0));
    }
}

#[test]
fn it_keeps_the_latest_calls_and_counts_the_rest() {
    child().env("PERFSCOPE_TIMELINE", "on").check(|_| {
        const CALLS: u64 = 300_000;
        drop(scope!("first"));
        let outer = scope!("outer");
        (0..CALLS).for_each(|_| drop(scope!("call")));
        drop(outer);
        let trace = so_far();
        let (slices, dropped) = (
            slices(&trace),
            trace["otherData"]["dropped"].as_u64().unwrap(),
        );
        assert_eq!(slices.len() as u64 + dropped, CALLS + 2);
        assert!((200_000..(8 << 20) / 40 + 512).contains(&slices.len()));
        assert!(slices[0]["name"] == "outer" && slices.iter().all(|it| it["name"] != "first"));
        assert!(
            trace["traceEvents"][0]
                .to_string()
                .contains(&format!("{dropped} earlier"))
        );
        // The recorder's own memory is first touched outside every region.
        assert_faults!(row(&totals(), &["outer"]).count(FAULTS), 0);
        perfscope::reset();
        assert_eq!(so_far()["traceEvents"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn calls_that_overlap_go_to_another_track() {
    child().env("PERFSCOPE_TIMELINE", "on").check(|_| {
        let (first, second) = (scope!("first"), scope!("second"));
        touch_pages(1);
        drop(first);
        touch_pages(1);
        drop(second);
        let trace = so_far();
        let [first, second] = slices(&trace)[..] else {
            panic!("{trace}")
        };
        assert_ne!(first["tid"], second["tid"]);
    });
}

#[test]
fn a_profile_with_no_timeline_is_not_saved_as_an_empty_one() {
    child().check(|_| {
        drop(scope!("work"));
        let error = perfscope::snapshot().save("run.trace.json").unwrap_err();
        assert!(error.to_string().contains("PERFSCOPE_TIMELINE"), "{error}");
    });
}
