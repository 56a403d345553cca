//! What `#[counted]` expands to on a function that returns a future without being `async`.
//!
//! The function's body runs as the first poll of a call, and the future that it returns takes that
//! call over. So one call covers both.

use core::fmt;
use core::pin::Pin;
use core::task::{self, Poll};

use pin_project_lite::pin_project;

use super::backend::{Polling, Site, Task};
use super::context::{Context, context};
use super::future::Counted;

/// A call whose future does not exist yet.
pub struct Call(pub(super) Task);

/// The run of the function's body. If a panic drops this, the call ends.
pub struct FirstPoll<'a>(Polling<'a>);

impl Call {
    /// A call of the site's region, which has not begun.
    #[inline]
    pub fn new(site: &'static Site) -> Call {
        Call(Task::call(site))
    }

    /// Opens the region for the function's body.
    #[inline]
    pub fn begin(&mut self) -> FirstPoll<'_> {
        FirstPoll(Polling::begin(&mut self.0))
    }

    /// Hands the call over to its future.
    #[inline]
    pub fn wrap<F>(self, future: F) -> Counted<F> {
        Counted::new(future, self.0)
    }

    /// The same, for a function that promises more of its future than auto traits.
    #[inline]
    pub fn wrap_with_traits<F>(self, future: F, region: Context) -> Returned<F> {
        Returned {
            counted: self.wrap(future),
            region,
        }
    }

    /// Hands the call over to a value whose type is probably an alias of a boxed future.
    #[inline]
    pub fn with_result<T>(self, result: T) -> MaybeBoxed<T> {
        MaybeBoxed { call: self, result }
    }
}

impl FirstPoll<'_> {
    /// Suspends the call, and gives its region.
    #[inline]
    pub fn end(mut self) -> Context {
        self.0.note(false);
        context()
    }
}

/// Runs a body that has been moved into a closure. The bound makes the closure own its captures,
/// and drop them before it returns.
#[inline(always)]
pub fn call_once<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// A macro sees only a type's name. Method resolution sees the type: it takes the inherent
/// `into_counted` of a boxed future where there is one, and that of [`NotBoxed`] otherwise.
pub struct MaybeBoxed<T> {
    pub(super) call: Call,
    pub(super) result: T,
}

/// The fallback of `MaybeBoxed`.
pub trait NotBoxed<T> {
    /// Completes the call, and gives the result as it is.
    fn into_counted(self) -> T;
}

impl<T> NotBoxed<T> for MaybeBoxed<T> {
    fn into_counted(mut self) -> T {
        if self.call.0.is_in_progress() {
            Polling::begin(&mut self.call.0).note(true);
        }
        self.result
    }
}

pin_project! {
    /// A counted future that is also `Clone` and `Debug` in the way of the one inside it.
    pub struct Returned<F> {
        #[pin]
        counted: Counted<F>,
        region: Context,
    }
}

impl<F> Returned<F> {
    /// The future that the function made.
    pub fn inner(&self) -> &F {
        self.counted.inner()
    }
}

impl<F: Future> Future for Returned<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        self.project().counted.poll(context)
    }
}

/// The function was called once, so a clone adds its polls to the region but no call.
impl<F: Future + Clone> Clone for Returned<F> {
    fn clone(&self) -> Self {
        Returned {
            counted: self.region.wrap(self.inner().clone()).into_counted(),
            region: self.region.clone(),
        }
    }
}

impl<F: fmt::Debug> fmt::Debug for Returned<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(formatter)
    }
}

/// Gives a [`Returned`] the `FusedFuture` trait at this path. This crate does not depend on the one
/// that declares the trait, so only a type in the user's crate can implement it.
#[doc(hidden)]
#[macro_export]
macro_rules! __fused_future {
    ($fused:path, $returned:expr) => {{
        $crate::__private::pin_project! {
            struct __Fused<F> {
                #[pin]
                returned: $crate::__private::Returned<F>,
            }
        }

        impl<F: ::core::future::Future> ::core::future::Future for __Fused<F> {
            type Output = F::Output;

            fn poll(
                self: ::core::pin::Pin<&mut Self>,
                context: &mut ::core::task::Context<'_>,
            ) -> ::core::task::Poll<F::Output> {
                ::core::future::Future::poll(self.project().returned, context)
            }
        }

        impl<F: $fused> $fused for __Fused<F> {
            fn is_terminated(&self) -> ::core::primitive::bool {
                F::is_terminated(self.returned.inner())
            }
        }

        impl<F: ::core::future::Future + ::core::clone::Clone> ::core::clone::Clone for __Fused<F> {
            fn clone(&self) -> Self {
                let returned = ::core::clone::Clone::clone(&self.returned);
                Self { returned }
            }
        }

        impl<F: ::core::fmt::Debug> ::core::fmt::Debug for __Fused<F> {
            fn fmt(&self, formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(&self.returned, formatter)
            }
        }

        __Fused {
            returned: $returned,
        }
    }};
}
