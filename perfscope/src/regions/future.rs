//! A future that is counted while it is polled.

use std::pin::Pin;
use std::task::{self, Poll};

use pin_project_lite::pin_project;

use super::polling::Polling;
use super::switched::Switched;
use crate::lifecycle;
use crate::record::{Outcome, Site, Task};

pin_project! {
    /// A future whose polls count under a region, from [`Context::wrap`](crate::Context::wrap).
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are polled"]
    pub struct Wrapped<F> {
        // Taken only as the wrapper is dropped.
        #[pin]
        future: Option<F>,
        task: Switched<Task>,
    }

    impl<F> PinnedDrop for Wrapped<F> {
        // A cancelled future is dropped inside its region, where its guards are.
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(task) = this.task.get_mut().filter(|task| task.is_in_progress()) {
                let _poll = Polling::begin(task);
                this.future.set(None);
            }
        }
    }
}

/// What `#[counted]` on an async function expands to.
// Forced inlining would keep copies of the future in the caller's frame in a debug build.
#[inline]
pub fn count_future<F: Future>(site: &'static Site, future: F) -> Wrapped<F> {
    Wrapped::new(future, Task::call(site))
}

impl<F> Wrapped<F> {
    #[inline]
    pub(super) fn new(future: F, task: Task) -> Wrapped<F> {
        Wrapped {
            future: Some(future),
            task: Switched::new(task),
        }
    }
}

impl<F: Future> Future for Wrapped<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let mut polling: Option<Polling> = this
            .task
            .get_mut()
            .filter(|_| !lifecycle::is_off())
            .map(Polling::begin);
        let poll: Poll<F::Output> = this
            .future
            .as_pin_mut()
            .map_or(Poll::Pending, |future| future.poll(context));
        if let Some(polling) = &mut polling {
            polling.outcome = if poll.is_ready() {
                Outcome::Ready
            } else {
                Outcome::Pending
            };
        }
        poll
    }
}
