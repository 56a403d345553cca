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
