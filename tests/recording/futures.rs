//! A future is charged for its own polls only.

use std::time::Duration;

use perfscope::{counted, scope, scope_future};

use crate::support::*;

#[counted(name = "A")]
async fn task_a() {
    touch_pages(10);
    pause().await;
    touch_pages(20);
}

#[counted(name = "B")]
async fn task_b() {
    touch_pages(5000);
}

#[counted(name = "holder")]
async fn holds_a_guard() {
    let _guard = scope!("held");
    touch_pages(3);
    pause().await;
    touch_pages(4);
}

/// Pages in the code that the futures run.
fn rehearse() {
    block_on(task_a());
    block_on(holds_a_guard());
    let _ = poll_once(Box::pin(task_a()).as_mut());
    perfscope::reset();
}

#[test]
fn a_task_that_resumes_on_another_thread_has_none_of_its_neighbours_faults() {
    child().check_everywhere(|_| {
        rehearse();
        let mut a = Box::pin(task_a());
        assert!(poll_once(a.as_mut()).is_pending());
        block_on(task_b());
        assert_eq!(row(&totals(), &["A"]).open(), 1);
        std::thread::spawn(move || block_on(a)).join().unwrap();

        let profile = totals();
        assert_calls_and_faults(&profile, &["A"], (1, 30));
        assert_calls_and_faults(&profile, &["B"], (1, 5000));
        assert_eq!(row(&profile, &["A"]).open(), 0);
    });
}

#[test]
fn a_cancelled_task_is_one_closed_call() {
    child().check_everywhere(|_| {
        rehearse();
        let mut a = Box::pin(task_a());
        assert!(poll_once(a.as_mut()).is_pending());
        block_on(task_b());
        drop((a, task_a()));

        let profile = totals();
        assert_calls_and_faults(&profile, &["A"], (1, 10));
        let a = row(&profile, &["A"]);
        assert_eq!(
            (a.open(), a.cancelled_calls(), a.polls()),
            (0, Some(1), Some(1))
        );
        assert!(a.call_time_ns(0.5) > Some(row(&profile, &["B"]).wall_ns()));
    });
}

#[test]
fn a_guard_is_suspended_with_its_future() {
    child().check_everywhere(|_| {
        rehearse();
        let mut futures = [Box::pin(holds_a_guard()), Box::pin(holds_a_guard())];
        futures
            .iter_mut()
            .for_each(|future| assert!(poll_once(future.as_mut()).is_pending()));
        block_on(task_b());
        let [finished, cancelled] = futures;
        block_on(finished);
        drop(cancelled);

        let profile = totals();
        assert_calls_and_faults(&profile, &["holder", "held"], (2, 10));
        assert_calls_and_faults(&profile, &["B"], (1, 5000));
        assert!(profile.rows().all(|row| row.open() == 0));
    });
}

#[test]
fn the_parent_is_the_region_at_the_first_poll() {
    child().check_everywhere(|_| {
        rehearse();
        let mut a = Box::pin(task_a());
        let first = scope!("first");
        assert!(poll_once(a.as_mut()).is_pending());
        drop(first);
        let second = scope!("second");
        block_on(a);
        drop(second);

        let profile = totals();
        assert_calls_and_faults(&profile, &["first", "A"], (1, 30));
        assert_calls_and_faults(&profile, &["second"], (1, 0));
    });
}

#[test]
fn call_time_includes_the_wait_and_wall_time_does_not() {
    child().check(|_| {
        let mut a = Box::pin(task_a());
        let start = std::time::Instant::now();
        assert!(poll_once(a.as_mut()).is_pending());
        std::thread::sleep(Duration::from_millis(50));
        block_on(a);
        let elapsed = start.elapsed().as_nanos() as u64;

        let profile = totals();
        let row = row(&profile, &["A"]);
        assert!((50_000_000..elapsed).contains(&row.call_time_ns(1.0).unwrap()));
        assert!(row.wall_ns() < elapsed - 50_000_000);
    });
}

#[test]
fn a_panic_in_a_poll_ends_the_call() {
    #[counted(name = "panics")]
    async fn panics() {
        let _guard = scope!("held");
        pause().await;
        std::panic::panic_any(17_i32);
    }
    child().check(|_| {
        let payload = std::panic::catch_unwind(|| block_on(panics())).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&17));
        drop(scope!("later"));
        let profile = totals();
        assert!(profile.row(&["later"]).is_some());
        let panics = row(&profile, &["panics"]);
        assert_eq!(
            (panics.cancelled_calls(), panics.polls()),
            (Some(0), Some(2))
        );
        assert!(panics.call_time_ns(0.5).is_some());
        assert!(
            profile
                .rows()
                .all(|row| (row.calls(), row.open()) == (1, 0)),
            "{profile}"
        );
    });
}

#[test]
fn a_task_that_starts_itself_again_keeps_its_wall_time() {
    #[counted(name = "retry")]
    async fn retry() -> perfscope::Context {
        spin(Duration::from_millis(5));
        pause().await;
        spin(Duration::from_millis(5));
        perfscope::context()
    }
    child().check_everywhere(|_| {
        (0..5).fold(perfscope::context(), |parent, _| {
            block_on(parent.wrap(retry()))
        });
        let profile = totals();
        let row = row(&profile, &["retry"]);
        assert_eq!((profile.rows().len(), row.calls(), row.open()), (1, 5, 0));
        assert!(row.wall_ns() >= 49_000_000, "{profile}");
    });
}

#[test]
fn one_await_is_a_region_of_a_task_that_changes_threads() {
    #[counted(name = "handler")]
    async fn handler() -> u8 {
        touch_pages(1);
        let waited = async {
            touch_pages(10);
            pause().await;
            touch_pages(20);
            7
        };
        scope_future!("lock", waited).await
    }
    child().check_everywhere(|_| {
        rehearse();
        block_on(handler());
        perfscope::reset();
        let mut task = Box::pin(handler());
        assert!(poll_once(task.as_mut()).is_pending());
        block_on(task_b());
        assert_eq!(std::thread::spawn(|| block_on(task)).join().unwrap(), 7);

        let profile = totals();
        assert_calls_and_faults(&profile, &["handler", "lock"], (1, 30));
        assert_calls_and_faults(&profile, &["handler"], (1, 31));
    });
}

#[test]
fn a_returned_future_continues_its_functions_call() {
    #[counted(name = "start")]
    fn start(panics: bool) -> impl Future<Output = ()> {
        touch_pages(5);
        assert!(!panics);
        task_a()
    }
    child().check_everywhere(|_| {
        rehearse();
        block_on(start(false));
        drop(start(false));
        perfscope::reset();
        let maker = scope!("maker");
        let (finished, cancelled) = (start(false), start(false));
        drop(maker);
        assert_eq!(row(&totals(), &["maker", "start"]).open(), 2);
        block_on(task_b());
        block_on(finished);
        drop(cancelled);

        let profile = totals();
        assert_calls_and_faults(&profile, &["maker", "start"], (2, 40));
        assert_calls_and_faults(&profile, &["maker", "start", "A"], (1, 30));

        assert!(std::panic::catch_unwind(|| start(true)).is_err());
        assert_eq!(row(&totals(), &["start"]).calls(), 1);
        assert!(totals().rows().all(|row| row.open() == 0));
    });
}
