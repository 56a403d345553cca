//! Spans, judged by their allocations, which are exact whatever the budget.

use perfscope::tracing::Layer;
use tracing::{Dispatch, dispatcher, info_span};
use tracing_subscriber::prelude::*;

use crate::counts::allocate;
use crate::support::*;

#[test]
fn the_spans_of_two_registries_are_told_apart_though_they_share_an_id() {
    child().check(|_| {
        let [first, second] = ["first", "second"].map(|name| {
            let dispatch = Dispatch::new(tracing_subscriber::registry().with(Layer::new()));
            let span = dispatcher::with_default(&dispatch, || match name {
                "first" => info_span!(target: "t", "first"),
                _ => info_span!(target: "t", "second"),
            });
            // A registry allocates at a thread's first entry.
            span.in_scope(|| ());
            span
        });
        assert_eq!(first.id(), second.id());
        let first = first.entered();
        allocate(1);
        let second = second.entered();
        allocate(2);
        drop(first);
        allocate(4);
        drop(second);
        allocate(8);

        let profile = totals();
        let allocations = |name: &str| row(&profile, &[name]).count("allocations");
        assert_eq!(
            ["t::first", "t::second"].map(allocations),
            [Some(1), Some(6)]
        );
    });
}
