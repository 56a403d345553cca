//! `PERFSCOPE_SKIP`.

use perfscope::{Config, counted, scope, scope_named};

use crate::support::*;

fn paths() -> Vec<String> {
    totals().rows().map(|row| row.path().join("/")).collect()
}

#[counted(name = "app::wait")]
async fn wait() {
    touch_pages(3);
    pause().await;
    let _inner = scope!("inner");
    touch_pages(4);
}

#[test]
fn the_work_and_the_children_of_a_skipped_region_go_to_its_caller() {
    child()
        .env("PERFSCOPE_SKIP", "app::*, by name")
        .check_everywhere(|_| {
            let outer = scope!("outer");
            for _ in 0..5 {
                let mut skipped = (scope!("app::step"), scope_named("by name"));
                skipped.0.items(1);
                touch_pages(10);
                let _inner = scope!("inner");
                touch_pages(2);
            }
            block_on(wait());
            drop((outer, perfscope::process_scope("app::all")));

            let profile = totals();
            assert_eq!(paths(), ["outer", "outer/inner"]);
            assert_calls_and_faults(&profile, &["outer", "inner"], (6, 14));
            let outer = row(&profile, &["outer"]);
            assert_eq!(outer.items(), None);
            assert_faults!(outer.self_count(FAULTS), 53);
            assert!(!profile.to_string().contains("PERFSCOPE_SKIP"));
        });
}

#[test]
fn skipping_everything_leaves_a_program_that_can_still_measure() {
    child().check(|_| {
        Config::new().skip("*").install().unwrap();
        let _guard = scope!("outer");
        let (_, counts) = perfscope::measure(|| touch_pages(7));
        assert_eq!(paths().len(), 0);
        assert_faults!(counts.get(FAULTS), 7);
    });
}

#[test]
fn a_glob_that_is_mistyped_or_matches_nothing_is_reported_once() {
    let ended = child()
        .env("PERFSCOPE_SKIP", "step,app::stpe,a[,other")
        .env("PERFSCOPE_BUDGET", "five")
        .env("PERFSCOPE_OUTPUT", "out.json")
        .check(|_| drop((scope!("app::step"), scope!("other"))));
    for message in ["`a[` is not a glob", "expected a share such as `5%`"] {
        assert_eq!(
            ended.prose().matches(message).count(),
            1,
            "{}",
            ended.stderr
        );
    }
    let profile = ended.profile("out.json");
    let unmatched = profile
        .warnings()
        .iter()
        .filter(|it| it.contains("no region"));
    assert_eq!(
        unmatched.collect::<Vec<_>>(),
        [
            "PERFSCOPE_SKIP: `step` matched no region; a glob must match the whole name, as `*::step` does",
            "PERFSCOPE_SKIP: `app::stpe` matched no region; did you mean `app::step`?"
        ]
    );
    assert_eq!(profile.rows().len(), 1);
}

#[test]
fn install_refuses_a_bad_glob_or_share() {
    child().check(|_| {
        for (config, cause) in [
            (Config::new().skip("a["), "skip: `a[`"),
            (Config::new().budget(5.0), "5% is 0.05"),
            (Config::new().budget(f64::NAN), "budget: NaN"),
        ] {
            let error = config.install().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    });
}

#[counted(name = "app::helper")]
fn helper(then: fn()) {
    perfscope::label("the helper's");
    then();
    perfscope::label("the helper's again");
}

#[counted(name = "app::async_helper")]
async fn async_helper() {
    perfscope::label("before");
    pause().await;
    perfscope::label("after");
}

fn label_of(path: &[&str]) -> serde_json::Value {
    let saved: String = totals().render(perfscope::Format::Json);
    let saved: serde_json::Value = serde_json::from_str(&saved).unwrap();
    let mut rows = saved["rows"].as_array().unwrap().iter();
    let row = rows.find(|row| row["path"] == serde_json::json!(path));
    row.unwrap()["slowest"][0]["label"].clone()
}

#[test]
fn the_labels_of_a_skipped_region_go_nowhere() {
    for budget in ["off", "1%"] {
        let child = child().env("PERFSCOPE_SKIP", "app::*");
        let child = child.env("PERFSCOPE_BUDGET", budget);
        child.env("PERFSCOPE_SLOWEST", "1").check(|_| {
            let request = |is_slow: bool| {
                let _guard = scope!("request");
                helper(|| ());
                if !is_slow {
                    return;
                }
                perfscope::label("the caller's");
                helper(|| {
                    helper(|| ());
                    let _inner = scope!("inner");
                    perfscope::label("the inner one's");
                });
                block_on(async_helper());
                let (mut first, second) = (scope!("app::first"), scope_named("app::second"));
                first.label("a guard's");
                drop(first);
                perfscope::label("out of order");
                drop(second);
                std::thread::sleep(std::time::Duration::from_millis(300));
            };
            (0..20_000).for_each(|_| request(false));
            request(true);
            assert_eq!(paths(), ["request", "request/inner"]);
            assert_eq!(row(&totals(), &["request"]).calls(), 20_001);
            assert_eq!(label_of(&["request"]), "the caller's");
            assert_eq!(label_of(&["request", "inner"]), "the inner one's");
        });
    }
}

#[test]
fn skipped_names_use_up_no_room_and_need_none() {
    child().env("PERFSCOPE_SKIP", "id *").check(|_| {
        let enter_many = |kind: &str| {
            (0..30_000).for_each(|id| drop(scope_named(&format!("{kind} {id}"))));
        };
        enter_many("id");
        drop(scope_named(&format!("id {}", "long".repeat(1000))));
        drop((scope!("real"), scope_named("named")));
        assert_eq!(paths(), ["real", "real/named"]);
        assert!(totals().warnings().iter().all(|it| !it.contains("names")));

        enter_many("kept");
        let overflowed = || row(&totals(), &["(overflow)"]).calls();
        let before: u64 = overflowed();
        enter_many("id of another kind");
        assert_eq!(overflowed(), before);
    });
}
