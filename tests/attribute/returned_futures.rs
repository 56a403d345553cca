//! A function that returns a future is one call, which covers its body and the future's polls.

#![deny(warnings)]
#![forbid(unsafe_code, unreachable_code)]

use std::fmt::{Debug, Display};
use std::future::{Ready, ready};
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::pin::Pin;

use futures_util::future::{BoxFuture, FusedFuture, FutureExt, LocalBoxFuture, lazy};
use perfscope::counted;
use tracing::Instrument;

use crate::calls;
use crate::counts::{Costly, PAGES, assert_has_the_work, run, work};
use crate::executor::block_on;
use crate::support::touch_pages;

#[track_caller]
fn assert_counted(name: &str, calls: u64) {
    assert_has_the_work(&format!("attribute::returned_futures::{name}"), calls);
}

macro_rules! leave_with {
    ($future:expr) => {
        return $future
    };
}

#[test]
fn any_body_of_a_boxed_future() {
    type Service = BoxFuture<'static, ()>;
    type ServiceFuture = Service;

    struct Subject;

    #[counted]
    impl Subject {
        fn boxed() -> BoxFuture<'static, ()> {
            work().boxed()
        }

        fn local(&self) -> LocalBoxFuture<'_, ()> {
            work().boxed_local()
        }

        fn spelled_out(future: Service) -> Pin<Box<dyn Future<Output = ()> + Send>> {
            future
        }

        fn aliased() -> ServiceFuture {
            Box::pin(work())
        }

        fn returns_in_a_macro(early: bool) -> BoxFuture<'static, ()> {
            if early {
                leave_with!(Box::pin(work()));
            }
            Box::pin(async { work().await })
        }
    }

    run(Subject::boxed());
    run(Subject.local());
    run(Subject::spelled_out(work().boxed()));
    run(Subject::aliased());
    for name in ["boxed", "local", "spelled_out", "aliased"] {
        assert_counted(&format!("any_body_of_a_boxed_future::Subject::{name}"), 1);
    }
    run(Subject::returns_in_a_macro(true));
    run(Subject::returns_in_a_macro(false));
    assert_counted("any_body_of_a_boxed_future::Subject::returns_in_a_macro", 2);
}

#[counted]
fn instrumented() -> impl Future<Output = ()> {
    async { work().await }.instrument(tracing::Span::none())
}

#[counted]
fn half_before_returning() -> impl Future<Output = ()> {
    touch_pages(PAGES / 2);
    lazy(|_| touch_pages(PAGES / 2))
}

#[counted]
fn dropping(_parameter: Costly) -> impl Future<Output = ()> {
    ready(())
}

#[counted]
fn early(way: u8) -> impl Future<Output = ()> {
    if way == 0 {
        return work();
    }
    work()
}

#[counted]
fn early_in_a_macro(way: u8) -> impl Future<Output = ()> {
    if way == 0 {
        leave_with!(work());
    }
    work()
}

#[counted]
#[track_caller]
fn tracking(line: u32) -> impl Future<Output = ()> {
    assert!(Location::caller().line() == line);
    work()
}

#[test]
fn any_body_of_an_opaque_future() {
    run(instrumented());
    run(half_before_returning());
    run(dropping(Costly));
    run(tracking(line!()));
    for name in [
        "instrumented",
        "half_before_returning",
        "dropping",
        "tracking",
    ] {
        assert_counted(name, 1);
    }
    (0..2).map(early).for_each(run);
    (0..2).map(early_in_a_macro).for_each(run);
    assert_counted("early", 2);
    assert_counted("early_in_a_macro", 2);
}

#[counted]
fn with_auto_traits() -> impl Future<Output = ()> + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe
{
    lazy(|_| touch_pages(PAGES))
}

#[counted]
fn fused() -> impl FusedFuture<Output = ()> + Send + Unpin {
    work().boxed().fuse()
}

#[counted]
fn shared() -> impl Future<Output = ()> + Clone + Send {
    work().shared()
}

#[test]
fn further_bounds() {
    run(with_auto_traits());
    assert_counted("with_auto_traits", 1);

    let mut future = fused();
    assert!(!future.is_terminated());
    run(&mut future);
    assert!(future.is_terminated());
    assert_counted("fused", 1);

    let original = shared();
    run(original.clone());
    run(original);
    assert_counted("shared", 1);
}

trait Labelled {
    fn label(&self) -> &'static str;
}

impl Labelled for Ready<u8> {
    fn label(&self) -> &'static str {
        "ready"
    }
}

#[counted]
mod still_compile {
    use super::*;

    pub struct BoxFuture(pub u8);

    pub fn not_an_alias() -> BoxFuture {
        BoxFuture(1)
    }

    pub fn own_trait() -> impl Future<Output = u8> + Labelled {
        ready(1)
    }

    pub fn debug() -> impl FusedFuture<Output = u8> + Debug + Clone {
        futures_util::future::ready(1)
    }

    /// Nothing says that `T` outlives `'a`.
    pub fn unbounded<'a, T>(future: LocalBoxFuture<'a, T>) -> LocalBoxFuture<'a, T> {
        future
    }

    pub fn opaque_output() -> LocalBoxFuture<'static, impl Display> {
        Box::pin(ready(1))
    }

    pub fn unfinished() -> LocalBoxFuture<'static, u8> {
        std::panic::resume_unwind(Box::new(()))
    }

    pub fn unfinished_in_a_macro() -> LocalBoxFuture<'static, u8> {
        unimplemented!()
    }
}

#[test]
fn types_that_only_look_alike_and_other_corners() {
    use still_compile::*;

    assert_eq!(not_an_alias().0, 1);
    assert_eq!(own_trait().label(), "ready");
    assert_eq!(format!("{:?}", debug().clone()), "Ready(Some(1))");
    assert_eq!(block_on(unbounded(ready(1).boxed_local())), 1);
    assert_eq!(block_on(opaque_output()).to_string(), "1");
    assert!(std::panic::catch_unwind(unfinished).is_err());
    assert!(std::panic::catch_unwind(unfinished_in_a_macro).is_err());

    let prefix = "attribute::returned_futures::still_compile";
    let profile = perfscope::snapshot();
    let mut rows = profile.rows().filter(|row| row.name().starts_with(prefix));
    assert!(rows.all(|row| (row.calls(), row.open()) == (1, 0)));
    assert_eq!(calls(&format!("{prefix}::not_an_alias")), 1);
    assert_eq!(calls(&format!("{prefix}::own_trait")), 1);
}
