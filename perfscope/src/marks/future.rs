//! A future that is counted while it is polled.

use core::pin::Pin;
use core::task::{self, Poll};

use pin_project_lite::pin_project;

use super::backend::{Polling, Site, Task, call_named, poll_task};

pin_project! {
    /// A future whose polls count under a region, from [`Context::wrap`](crate::Context::wrap) or
    /// [`scope_future_named`].
    ///
    /// ```
    /// fn in_this_region<F: Future>(future: F) -> perfscope::Wrapped<F> {
    ///     perfscope::context().wrap(future)
    /// }
    /// ```
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are polled"]
    pub struct Wrapped<F> {
        #[pin]
        counted: Counted<F>,
    }
}

impl<F> Wrapped<F> {
    #[inline]
    pub(super) fn new(future: F, task: Task) -> Wrapped<F> {
        Wrapped {
            counted: Counted::new(future, task),
        }
    }

    pub(super) fn into_counted(self) -> Counted<F> {
        self.counted
    }
}

impl<F: Future> Future for Wrapped<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        self.project().counted.poll(context)
    }
}

/// Counts a future as one call of a region with a constant name.
///
/// Unlike a [`scope!`](crate::scope) guard it covers only the future's own polls, and it is `Send`
/// if the future is. It takes whatever `.await` does. The expression is evaluated before the region
/// begins; put it in an async block to count that too.
///
/// ```
/// # async fn fetch() -> u8 { 7 }
/// async fn handle() -> u8 {
///     perfscope::scope_future!("fetch", fetch()).await
/// }
/// ```
#[macro_export]
macro_rules! scope_future {
    ($name:expr, $future:expr $(,)?) => {
        $crate::__private::count_future(
            {
                static __PERFSCOPE_SITE: $crate::__private::Site =
                    $crate::__private::Site::named($name);
                &__PERFSCOPE_SITE
            },
            ::core::future::IntoFuture::into_future($future),
        )
    };
}

/// [`scope_future!`](crate::scope_future) for a name that is known only at run time, with the limits
/// of [`scope_named`](crate::scope_named). The future does not borrow the name.
///
/// ```
/// # async fn scan(_table: &str) {}
/// async fn handle(table: &str) {
///     perfscope::scope_future_named(&format!("scan {table}"), scan(table)).await;
/// }
/// ```
#[inline]
pub fn scope_future_named<F: IntoFuture>(name: &str, future: F) -> Wrapped<F::IntoFuture> {
    Wrapped::new(future.into_future(), call_named(name))
}

/// What `scope_future!` and `#[counted]` on an async function expand to.
// Forced inlining would keep copies of the future in the caller's frame in a debug build.
#[inline]
pub fn count_future<F: Future>(site: &'static Site, future: F) -> Counted<F> {
    Counted::new(future, Task::call(site))
}

pin_project! {
    /// A future and the task that its polls are charged to.
    // A struct around an `Option` would be two types, and each type in a chain of awaits is a step
    // towards the compiler's recursion limit.
    #[project = Projection]
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are polled"]
    pub enum Counted<F> {
        Live {
            #[pin]
            future: F,
            task: Carried,
        },
        // Only while it is being dropped.
        Gone,
    }

    impl<F> PinnedDrop for Counted<F> {
        // A cancelled future is dropped inside its region, where its guards are.
        fn drop(this: Pin<&mut Self>) {
            let mut this: Pin<&mut Counted<F>> = this;
            if let Projection::Live { task, .. } = this.as_mut().project()
                && task.0.is_in_progress()
            {
                // `set` comes back here, finds nothing in progress, and drops the fields.
                let mut task: Task = core::mem::take(&mut task.0);
                let _drop = Polling::cancel(&mut task);
                this.set(Counted::Gone);
            }
        }
    }
}

/// Keeps the task private, which the field of a public enum cannot be.
#[derive(Debug)]
pub struct Carried(Task);

// The compiler would find this out by descending through the task's fields, which at the end of a
// long chain of awaits takes it past its recursion limit.
// SAFETY: the only field is `Send`, as the constant below checks.
unsafe impl Send for Carried {}
const _: fn(&Task) -> &dyn Send = |task| task;

impl<F> Counted<F> {
    #[inline]
    pub(crate) fn new(future: F, task: Task) -> Counted<F> {
        Counted::Live {
            future,
            task: Carried(task),
        }
    }

    pub(crate) fn inner(&self) -> &F {
        match self {
            Counted::Live { future, .. } => future,
            Counted::Gone => unreachable!("nothing can borrow a future that is being dropped"),
        }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn inner_pinned(self: Pin<&mut Self>) -> Pin<&mut F> {
        match self.project() {
            Projection::Live { future, .. } => future,
            Projection::Gone => unreachable!("nothing can borrow a future that is being dropped"),
        }
    }

    /// Leaves the call to be finished by something else.
    #[cfg(feature = "tower")]
    pub(crate) fn take_task(self: Pin<&mut Self>) -> Task {
        match self.project() {
            Projection::Live { task, .. } => core::mem::take(&mut task.0),
            Projection::Gone => unreachable!("nothing can borrow a future that is being dropped"),
        }
    }

    /// Runs `poll` as one poll of the call, after `prepare`. It also says whether the call is over.
    #[inline]
    pub(crate) fn poll_with<T>(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        prepare: impl FnOnce(&mut Polling),
        poll: impl FnOnce(Pin<&mut F>, &mut task::Context<'_>) -> (Poll<T>, bool),
    ) -> Poll<T> {
        let Projection::Live { future, task } = self.project() else {
            return Poll::Pending;
        };
        poll_task(&mut task.0, context, prepare, |context| {
            poll(future, context)
        })
    }
}

impl<F: Future> Future for Counted<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        self.poll_with(
            context,
            |_| (),
            |future, context| {
                let result: Poll<F::Output> = future.poll(context);
                let is_over: bool = result.is_ready();
                (result, is_over)
            },
        )
    }
}
