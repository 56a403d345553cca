//! The work of each kind of function lands in its region, once.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use perfscope::counted;

use crate::executor::{block_on, pause, poll_once};
use crate::support::touch_pages;

const PAGES: usize = 200;

/// Works on both sides of a suspension.
async fn work() {
    touch_pages(PAGES / 2);
    pause().await;
    touch_pages(PAGES / 2);
}

/// Runs the future, with faults between its polls that are not its own.
fn run(future: impl Future<Output = ()>) {
    let mut future = std::pin::pin!(future);
    while poll_once(future.as_mut()).is_pending() {
        touch_pages(5 * PAGES);
    }
}

#[track_caller]
fn assert_counted(name: &str, calls: u64) {
    let profile = perfscope::snapshot();
    let name = format!("attribute::counts::{name}");
    let row = (profile.row(&[&name])).unwrap_or_else(|| panic!("no {name} in\n{profile}"));
    assert_eq!(row.calls(), calls, "calls of {name}");
    // Code and stack pages also fault, the first time that they are used.
    let (faults, touched) = (row.count("page-faults").unwrap(), calls * PAGES as u64);
    assert!(
        (touched..touched + 20).contains(&faults),
        "{name} touched {touched} pages but shows {faults} faults"
    );
}

#[test]
fn a_function() {
    #[counted]
    fn sync() {
        touch_pages(PAGES);
    }

    sync();
    touch_pages(PAGES);
    sync();
    assert_counted("a_function::sync", 2);
}

#[test]
fn an_async_function() {
    #[counted]
    async fn polled() {
        work().await;
    }

    run(polled());
    assert_counted("an_async_function::polled", 1);
}

type Boxed = Pin<Box<dyn Future<Output = ()> + Send>>;

#[test]
fn a_statement_before_a_boxed_future() {
    #[counted]
    fn boxed(statements: &AtomicU64) -> Boxed {
        statements.fetch_add(1, Ordering::Relaxed);
        Box::pin(async move {
            work().await;
        })
    }

    let statements = AtomicU64::new(0);
    let future = boxed(&statements);
    assert_eq!(statements.load(Ordering::Relaxed), 1);
    run(future);
    assert_eq!(statements.load(Ordering::Relaxed), 1);
    assert_counted("a_statement_before_a_boxed_future::boxed", 1);
}

#[test]
fn futures_from_several_branches() {
    #[counted]
    fn choose(branch: u8) -> Boxed {
        if branch == 0 {
            return Box::pin(work());
        }
        match branch {
            1 => Box::pin(async {
                work().await;
            }),
            _ => std::boxed::Box::pin(async {
                work().await;
            }) as Boxed,
        }
    }

    (0..3).map(choose).for_each(run);
    assert_counted("futures_from_several_branches::choose", 3);
}

#[test]
fn a_bare_async_block() {
    #[counted]
    fn bare(text: &str) -> impl Future<Output = ()> + Send + use<> {
        let length = text.len();
        async move {
            assert_eq!(length, 4);
            work().await;
        }
    }

    run(bare("text"));
    assert_counted("a_bare_async_block::bare", 1);
}

#[test]
fn an_async_block_that_is_not_returned() {
    #[counted]
    fn blocking() -> u8 {
        let make = || -> Boxed {
            Box::pin(async {
                touch_pages(PAGES / 2);
            })
        };
        block_on(make());
        block_on(async {
            touch_pages(PAGES / 2);
            1
        })
    }

    assert_eq!(blocking(), 1);
    assert_counted("an_async_block_that_is_not_returned::blocking", 1);
}

#[async_trait]
trait Job: Sync {
    async fn run(&self);

    #[counted]
    async fn provided(&self) {
        work().await;
    }
}

struct CountedFirst;
struct CountedLast;
struct OnMethod;

#[counted]
#[async_trait]
impl Job for CountedFirst {
    async fn run(&self) {
        work().await;
    }
}

#[async_trait]
#[counted]
impl Job for CountedLast {
    async fn run(&self) {
        work().await;
    }
}

#[async_trait]
impl Job for OnMethod {
    #[counted]
    async fn run(&self) {
        work().await;
    }
}

#[test]
fn async_trait_methods() {
    let jobs: [&dyn Job; 3] = [&CountedFirst, &CountedLast, &OnMethod];
    for job in jobs {
        run(job.run());
        run(job.provided());
    }
    assert_counted("<CountedFirst as Job>::run", 1);
    assert_counted("<CountedLast as Job>::run", 1);
    assert_counted("<OnMethod as Job>::run", 1);
    assert_counted("Job::provided", 3);
}
