//! Guards that are held while the thread does other work: by uncounted tasks, and by coroutines.

use std::collections::VecDeque;

use perfscope::{Guard, scope};

use crate::support::*;

const WARNING: &str = "measures the whole thread";

/// The CPU time in which `in_flight` guards are each replaced once, in a random order.
fn time_for_one(in_flight: usize) -> f64 {
    let mut random = fastrand::Rng::with_seed(3);
    let mut guards: VecDeque<Guard> = (0..in_flight).map(|_| scope!("task")).collect();
    let mut batch = || {
        let start = cpu_time();
        for _ in 0..5000 {
            drop(guards.swap_remove_front(random.usize(..in_flight)));
            let mut guard = scope!("task");
            guard.items(1);
            guards.push_back(guard);
        }
        (cpu_time() - start).as_secs_f64()
    };
    (0..20).map(|_| batch()).fold(f64::MAX, f64::min)
}

#[test]
fn many_guards_that_end_out_of_order_cost_no_more_each_and_are_warned_of() {
    child().check(|_| {
        drop(scope!("in order"));
        assert!(!totals().warnings().concat().contains(WARNING));
        // A cost in proportion to their number would make this a hundred.
        let ratio = time_for_one(20_000) / time_for_one(200);
        assert!(ratio < 10.0, "{ratio}");

        let after = scope!("after");
        touch_pages(7);
        drop(after);
        let profile = totals();
        let task = row(&profile, &["task"]);
        assert_eq!(
            (task.calls(), task.open(), task.items()),
            (220_200, 0, Some(200_000))
        );
        assert_calls_and_faults(&profile, &["after"], (1, 7));
        let warnings = profile.warnings().concat();
        assert!(
            warnings.contains("in task, ") && warnings.contains(WARNING),
            "{warnings}"
        );
    });
}

#[cfg(target_env = "gnu")]
#[test]
fn a_guard_on_a_coroutines_stack_is_warned_of() {
    use corosensei::{Coroutine, Yielder};
    child().check(|_| {
        let outer = scope!("outer");
        let mut coroutine = Coroutine::new(|yielder: &Yielder<(), ()>, ()| {
            let _guard = scope!("coroutine");
            yielder.suspend(());
        });
        while coroutine.resume(()).as_yield().is_some() {}
        drop(outer);
        let warnings = totals().warnings().concat();
        assert!(
            warnings.contains("in coroutine, ") && warnings.contains(WARNING),
            "{warnings}"
        );
    });
}
