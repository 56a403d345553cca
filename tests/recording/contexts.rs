//! Work on other threads and tasks, under the region that started it.

use std::time::{Duration, Instant};

use perfscope::{Context, context, counted, scope};
use rayon::prelude::*;

use crate::support::*;

#[test]
fn a_context_can_go_anywhere() {
    fn assert_portable<T: Send + Sync + Clone + 'static>(_: &T) {}
    child().check(|_| {
        let nowhere: Context = context();
        assert_portable(&nowhere);
        let own = scope!("own");
        let inside = nowhere.enter();
        drop(scope!("root"));
        drop((inside, own));
        assert_eq!(row(&totals(), &["root"]).calls(), 1);
    });
}

#[test]
fn a_workers_counts_go_to_the_parent_and_its_wall_time_does_not() {
    child().check_everywhere(|_| {
        let in_worker = |parent: Context| {
            let _own = scope!("own");
            let _in = parent.enter();
            touch_pages(100);
            let _part = scope!("part");
            touch_pages(23);
            spin(Duration::from_millis(20));
        };
        in_worker(context());
        perfscope::reset();

        let start = Instant::now();
        let guard = scope!("parent");
        let parent = context();
        drop(guard);
        let parent_was_open = start.elapsed().as_nanos() as u64;
        std::thread::spawn(move || in_worker(parent))
            .join()
            .unwrap();

        let profile = totals();
        assert_calls_and_faults(&profile, &["parent"], (1, 123));
        assert_calls_and_faults(&profile, &["parent", "part"], (1, 23));
        assert_calls_and_faults(&profile, &["own"], (1, 0));
        assert!(row(&profile, &["parent"]).count("task-clock").unwrap() > 19_000_000);
        assert!(row(&profile, &["parent"]).wall_ns() <= parent_was_open);
    });
}

#[test]
fn work_that_runs_inline_counts_once() {
    child().check_everywhere(|_| {
        let work = || {
            let _parent = scope!("parent");
            let parent = context();
            let _other = scope!("other");
            let _in = parent.enter();
            touch_pages(50);
        };
        work();
        perfscope::reset();
        work();
        let profile = totals();
        assert_calls_and_faults(&profile, &["parent"], (1, 50));
        assert_calls_and_faults(&profile, &["parent", "other"], (1, 0));
    });
}

#[test]
fn regions_on_rayon_nest_under_their_parent() {
    child().check_everywhere(|_| {
        let guard = scope!("parent");
        let parent = context();
        (0..200).into_par_iter().for_each(|_| {
            let _in = parent.enter();
            let _item = scope!("item");
            touch_pages(50);
        });
        drop(guard);
        let profile = totals();
        assert_eq!(profile.rows().len(), 2);
        let (calls, faults) = calls_and_faults(&profile, &["parent", "item"]);
        assert_eq!(calls, 200);
        // A worker's stack grows as it steals.
        assert_faults!(faults, near(10_000, 100));
    });
}

#[test]
fn spawned_tasks_nest_under_their_parent() {
    #[counted(name = "request")]
    async fn request() {
        tokio::task::yield_now().await;
        touch_pages(100);
    }
    child().check_everywhere(|_| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let guard = scope!("server");
            let tasks: Vec<_> = (0..100)
                .map(|_| tokio::spawn(context().wrap(request())))
                .collect();
            drop(guard);
            for task in tasks {
                task.await.unwrap();
            }
        });
        let profile = totals();
        assert_eq!(
            (profile.rows().len(), row(&profile, &["server"]).calls()),
            (2, 1)
        );
        let (calls, faults) = calls_and_faults(&profile, &["server", "request"]);
        assert_eq!(calls, 100);
        assert_faults!(faults, near(10_000, 100));
    });
}
