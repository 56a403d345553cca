//! The lines that hold memory, in each format.

use std::hint::black_box;

use perfscope::{counted, snapshot};
use prometheus_client::registry::Registry;

use crate::stacks::{perfscope, prose, report, report_file};
use crate::support::child;

const LOAD_LINE: u32 = line!() + 5;
const LEAK_LINE: u32 = line!() + 9;

fn load() -> Vec<u64> {
    let mut rows = Vec::new();
    (0..100_000).for_each(|row| rows.push(row));
    black_box(rows)
}

fn remember(request: usize) {
    black_box("x".repeat(1000 + request)).leak();
}

#[counted(name = "serve")]
fn serve() {
    let _rows = load();
    (0..100).for_each(|request| remember(request % 2));
}

#[test]
fn the_peak_and_the_leak_are_traced_to_the_programs_own_lines() {
    child().env("PERFSCOPE_HEAP", "on").check(|_| {
        serve();
        let profile = snapshot();
        assert!(prose(&profile.to_string()).contains("`perfscope run --heap`"));

        // Naming takes seconds in a debug build, so it is done once.
        std::fs::write("saved.json", report(&profile, &["-f", "json"])).unwrap();
        let table = report_file("saved.json", &["--width", "140"]);
        let first_holder = |event: &str| {
            let mut lines = table
                .lines()
                .rev()
                .take_while(|it| !it.trim_end().ends_with(event));
            let section = Vec::from_iter(&mut lines);
            let below = section
                .iter()
                .rev()
                .skip_while(|it| !it.starts_with("the whole"));
            prose(below.copied().nth(1).unwrap_or_else(|| panic!("{table}")))
        };
        let [at_peak, live] = ["bytes-at-peak", "live-bytes"].map(first_holder);
        assert!(
            at_peak.contains("load") && at_peak.contains(" 1.05 MB "),
            "{table}"
        );
        assert!(
            at_peak.ends_with(&format!(" 1 allocations/holders.rs:{LOAD_LINE} serve")),
            "{table}"
        );
        assert!(
            live.contains("remember") && live.contains(" 100 kB "),
            "{table}"
        );
        assert!(
            live.ends_with(&format!(" 100 allocations/holders.rs:{LEAK_LINE} serve")),
            "{table}"
        );

        let folded = report_file(
            "saved.json",
            &["--samples", "-f", "folded", "-e", "live-bytes"],
        );
        assert!(
            folded
                .lines()
                .any(|it| it.starts_with("serve;") && it.ends_with("remember 100050")),
            "{folded}"
        );
        let functions = report_file("saved.json", &["--functions", "-e", "bytes-at-peak"]);
        let first = functions
            .lines()
            .find(|it| it.contains("holders.rs"))
            .unwrap();
        assert!(
            first.contains(" 1.05 MB ") && first.contains(&format!(":{LOAD_LINE}")),
            "{functions}"
        );

        let page = report_file("saved.json", &["-f", "html"]);
        assert!(page.contains(&format!("holders.rs:{LEAK_LINE}")));
    });
}

#[test]
fn diff_holds_what_is_live_and_each_peak_to_a_limit_whatever_the_calls() {
    child().env("PERFSCOPE_HEAP", "on").check(|_| {
        for file in ["old.json", "new.json"] {
            serve();
            // Without its chains, which take long to name in a debug build.
            let mut profile = snapshot();
            profile.heap.clear();
            profile.save(file).unwrap();
        }
        let passes = |limit| perfscope(&["diff", "old.json", "new.json", "--fail-over", limit]);
        assert!(passes("peak-bytes=0%") && passes("live-bytes=101%"));
        assert!(!passes("live-bytes=99%"));
    });
}

#[test]
fn prometheus_has_what_is_held_as_gauges() {
    child().env("PERFSCOPE_HEAP", "on").check(|_| {
        serve();
        let mut registry = Registry::default();
        registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        assert!(text.contains("# TYPE perfscope_memory_bytes gauge"));
        for (event, bytes) in [("live-bytes", 100_050), ("peak-bytes", (1 << 20) + 100_050)] {
            let series = Vec::from_iter(text.lines().filter(|it| it.contains(event)));
            let [total] = series[..] else {
                panic!("{text}")
            };
            assert!(total.starts_with("perfscope_memory_bytes{"), "{total}");
            assert!(total.ends_with(&format!(" {bytes}.0")), "{total}");
        }
    });
}

#[test]
fn a_program_with_no_marks_is_reported_at_its_exit() {
    let child = child().env("PERFSCOPE_HEAP", "on");
    let ended = child.env("PERFSCOPE_OUTPUT", "run.json").cold().check(|_| {
        remember(5_000_000);
        std::thread::sleep(std::time::Duration::from_millis(200));
    });
    let profile = perfscope::Profile::load(ended.directory.path().join("run.json")).unwrap();
    let live = profile
        .row(&["(whole program)"])
        .unwrap()
        .count("live-bytes");
    assert!((5_001_000..5_500_000).contains(&live.unwrap()), "{live:?}");
    assert!(profile.row(&["(whole program)"]).unwrap().wall_ns() >= 200_000_000);
    assert!(prose(&profile.to_string()).contains("the program has entered no region; mark `main`"));
}
