//! The work of each kind of function lands in its region, once.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use perfscope::counted;

use crate::executor::{block_on, pause, poll_once};
use crate::support::{assert_faults, touch_pages};

pub const PAGES: usize = 200;

/// Works on both sides of a suspension.
pub async fn work() {
    touch_pages(PAGES / 2);
    pause().await;
    touch_pages(PAGES / 2);
}

/// Runs the future, with faults between its polls that are not its own.
pub fn run(future: impl Future<Output = ()>) {
    let mut future = std::pin::pin!(future);
    while poll_once(future.as_mut()).is_pending() {
        touch_pages(5 * PAGES);
    }
}

#[track_caller]
fn assert_counted(name: &str, calls: u64) {
    assert_has_the_work(&format!("attribute::counts::{name}"), calls);
}

/// The root with this name has these calls, all ended, and `PAGES` faults for each.
#[track_caller]
pub fn assert_has_the_work(name: &str, calls: u64) {
    let profile = perfscope::snapshot();
    let row = (profile.row(&[name])).unwrap_or_else(|| panic!("no {name} in\n{profile}"));
    assert_eq!((row.calls(), row.open()), (calls, 0), "calls of {name}");
    // Code and stack pages also fault, the first time that they are used.
    let (faults, touched) = (row.count("page-faults").unwrap(), calls * PAGES as u64);
    assert_faults!(
        faults,
        touched..touched + 20,
        "{name} touched {touched} pages"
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

/// Does the work as it is dropped.
#[derive(Debug)]
pub struct Costly;

impl Drop for Costly {
    fn drop(&mut self) {
        touch_pages(PAGES);
    }
}

#[derive(Debug)]
struct Owner {
    number: u8,
    _costly: Box<Costly>,
}

fn owner() -> Owner {
    Owner {
        number: 1,
        _costly: Box::new(Costly),
    }
}

#[counted]
impl Owner {
    fn named(_value: Costly) {}

    fn unnamed(_: Costly) {}

    fn generic<T>(_value: T) {}

    fn destructured((number, _): (u8, Costly)) -> u8 {
        number
    }

    fn temporary() -> u8 {
        owner().number
    }

    fn by_value(self) -> u8 {
        self.number
    }

    #[expect(clippy::boxed_local)]
    fn boxed(self: Box<Self>) {}

    fn quoting_self(self) {
        assert!(self.number == 1, "{self:?}");
    }

    #[track_caller]
    fn tracking(self) -> String {
        format!("{}", self.number)
    }

    async fn polled(self) {}
}

#[test]
fn the_drops_of_parameters_and_temporaries() {
    Owner::named(Costly);
    Owner::unnamed(Costly);
    Owner::generic(Costly);
    Owner::destructured((1, Costly));
    Owner::temporary();
    owner().by_value();
    Box::new(owner()).boxed();
    owner().quoting_self();
    owner().tracking();
    run(owner().polled());
    let names = "named unnamed generic destructured temporary by_value boxed quoting_self tracking \
                 polled";
    for name in names.split(' ') {
        assert_counted(&format!("Owner::{name}"), 1);
    }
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

    // As with any `async fn`, there is no call before the first poll.
    drop(OnMethod.run());
    assert_counted("<OnMethod as Job>::run", 1);
}
