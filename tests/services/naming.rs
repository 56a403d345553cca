//! Names from run time: of futures, closures and spans.

use perfscope::{context, scope, scope_future_named};
use tracing::{field, info_span};
use tracing_subscriber::prelude::*;

use crate::paths;
use crate::support::*;

#[test]
fn a_named_future_is_one_call_and_outlives_its_name() {
    child().env("PERFSCOPE_SKIP", "scan logs").check(|_| {
        let scan = async || {
            touch_pages(3);
            pause().await;
            drop(scope!("row"));
        };
        let futures =
            ["users", "users", "logs"].map(|it| scope_future_named(&format!("scan {it}"), scan()));
        futures.into_iter().for_each(block_on);
        assert_eq!(paths(), ["row", "scan users", "scan users > row"]);
        assert_calls_and_faults(&totals(), &["scan users"], (2, 6));
        assert_eq!(row(&totals(), &["scan users"]).polls(), Some(4));
    });
}

#[test]
fn a_wrapped_closure_counts_under_its_region_and_adds_no_call() {
    child().check(|_| {
        let guard = scope!("sign up");
        let hash = context().wrap_fn(|| (drop(scope!("hash")), 7).1);
        drop(guard);
        assert_eq!(std::thread::spawn(hash).join().unwrap(), 7);
        assert_eq!(paths(), ["sign up", "sign up > hash"]);
        assert_eq!(row(&totals(), &["sign up"]).calls(), 1);
    });
}

#[test]
fn the_chosen_fields_of_a_span_join_its_name() {
    child().check(|_| {
        let layer = perfscope::tracing::Layer::new().name_by(["method", "route"]);
        tracing_subscriber::registry().with(layer).init();
        for (id, route) in ["/a", "/b", "/a"].into_iter().enumerate() {
            info_span!(target: "app", "request", id, route, method = %"GET")
                .in_scope(|| info_span!(target: "app", "query", id).in_scope(|| ()));
        }
        info_span!(target: "app", "late", route = field::Empty).record("route", "/c");
        let expected = [
            "app::late",
            "app::request GET /a",
            "app::request GET /a > app::query",
            "app::request GET /b",
            "app::request GET /b > app::query",
        ];
        assert_eq!(paths(), expected);
        assert_eq!(row(&totals(), &["app::request GET /a"]).calls(), 2);
    });
}
