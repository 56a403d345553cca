//! `executor-queue-time`, under tokio and with the test as the executor.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use perfscope::scope_future;
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

use crate::in_flight::listed;
use crate::support::*;
use crate::{MS, listening, sleep_ms};

const QUEUE_TIME: &str = "executor-queue-time";

fn with_waits() -> Child {
    listening().env("PERFSCOPE_WAITS", "on")
}

fn queued_ns(path: &[&str]) -> u64 {
    row(&totals(), path).count(QUEUE_TIME).unwrap()
}

/// Leaves its waker in `wakers` at its first poll, and is ready at its second.
async fn signal(wakers: &Mutex<Vec<Waker>>) {
    let waker: Waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    wakers.lock().unwrap().push(waker);
    pause().await;
}

#[test]
fn a_task_behind_a_busy_one_differs_from_one_that_slept() {
    with_waits().check(|_| {
        let runtime = (tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build())
        .unwrap();
        runtime.block_on(async {
            scope_future!("slept", tokio::time::sleep(Duration::from_millis(200))).await;
            let (wake, woken) = tokio::sync::oneshot::channel::<()>();
            let victim = tokio::spawn(scope_future!("behind", woken));
            let busy = tokio::spawn(scope_future!("busy", async {
                wake.send(()).unwrap();
                assert_eq!(listed(), ["behind [] Queued", "busy [] Running"]);
                sleep_ms(200);
            }));
            _ = (victim.await, busy.await);
        });
        assert!(queued_ns(&["behind"]) >= 200 * MS);
        assert!(Some(queued_ns(&["behind"])) <= row(&totals(), &["behind"]).suspended_ns());
        assert!(queued_ns(&["slept"]) < 100 * MS);
        assert_eq!(queued_ns(&["busy"]), 0);
        assert!(totals().to_string().contains("(queued)"));
    });
}

#[test]
fn futures_that_are_woken_together_each_have_the_wait_once() {
    with_waits().check_everywhere(|_| {
        let wakers: Mutex<Vec<Waker>> = Mutex::default();
        let branches = futures_util::future::join(
            scope_future!("left", scope_future!("leaf", signal(&wakers))),
            scope_future!("right", signal(&wakers)),
        );
        let mut future = pin!(scope_future!("outer", branches));
        assert!(poll_once(future.as_mut()).is_pending());
        sleep_ms(100);
        let start = Instant::now();
        wakers.lock().unwrap().drain(..).for_each(Waker::wake);
        sleep_ms(100);
        assert!(poll_once(future).is_ready());
        let waited = 100 * MS..=start.elapsed().as_nanos() as u64;
        for path in [
            &["outer"][..],
            &["outer", "left", "leaf"],
            &["outer", "right"],
        ] {
            assert!(waited.contains(&queued_ns(path)), "{path:?}");
        }
        assert_eq!(row(&totals(), &["outer"]).self_count(QUEUE_TIME), Some(0));
    });
}

#[test]
fn a_future_that_wakes_itself_waits_from_the_end_of_its_poll() {
    with_waits().check(|_| {
        let mut future = pin!(scope_future!("yielding", async {
            poll_fn(|context| {
                context.waker().wake_by_ref();
                Poll::Ready(())
            })
            .await;
            sleep_ms(100);
            pause().await;
        }));
        assert!(poll_once(future.as_mut()).is_pending());
        sleep_ms(20);
        assert!(poll_once(future).is_ready());
        let suspended_ns: u64 = row(&totals(), &["yielding"]).suspended_ns().unwrap();
        assert!((20 * MS..suspended_ns + 50 * MS).contains(&queued_ns(&["yielding"])));
    });
}

#[derive(Default)]
struct Wakings(Mutex<u32>);

impl Wake for Wakings {
    fn wake(self: Arc<Self>) {
        *self.0.lock().unwrap() += 1;
    }
}

#[test]
fn the_executors_wakers_are_woken_and_dropped_as_without_it() {
    with_waits()
        .env("PERFSCOPE_EVENTS", "allocations,frees")
        .check(|_| {
            let kept: Mutex<Vec<Waker>> = Mutex::new(Vec::with_capacity(8));
            let keep_if_new = poll_fn(|context| {
                let mut kept = kept.lock().unwrap();
                if !kept.iter().any(|it| it.will_wake(context.waker())) {
                    kept.push(context.waker().clone());
                }
                Poll::<()>::Pending
            });
            let mut future = Box::pin(scope_future!("outer", scope_future!("inner", keep_if_new)));
            let executors: [Arc<Wakings>; 2] = Default::default();
            for waker in executors.clone().map(Waker::from) {
                (0..3).for_each(|_| _ = future.as_mut().poll(&mut Context::from_waker(&waker)));
            }
            assert_eq!(kept.lock().unwrap().len(), 2);
            let guard = perfscope::scope!("waking");
            kept.lock().unwrap().drain(..).for_each(Waker::wake);
            drop(guard);
            for executor in &executors {
                assert_eq!(
                    (*executor.0.lock().unwrap(), Arc::strong_count(executor)),
                    (1, 1)
                );
            }
            drop(future);
            for row in totals().rows() {
                assert_eq!(
                    [row.count("allocations"), row.count("frees")],
                    [Some(0); 2],
                    "{}",
                    row.name()
                );
            }
        });
}

#[test]
fn an_instrumented_future_and_a_process_scope_have_no_value() {
    with_waits().check(|_| {
        tracing_subscriber::registry()
            .with(perfscope::tracing::Layer::new())
            .init();
        let all = perfscope::process_scope("all");
        block_on(pause().instrument(info_span!(target: "app", "serve")));
        drop(all);
        assert_eq!(row(&totals(), &["app::serve"]).count(QUEUE_TIME), None);
        assert_eq!(row(&totals(), &["all"]).count(QUEUE_TIME), None);
    });
}
