//! Counts a boxed future that a function returns under an alias, by boxing it again.

use std::pin::Pin;
use std::task::{self, Poll};

use perfscope_record::regions::refund_free;
use perfscope_record::sys::allocations;

use super::returned::MaybeBoxed;

/// A future in a box that only counting has made, and that no count of allocations may include.
struct Reboxed<F> {
    future: F,
    /// Last, so that nothing comes between its drop and the freeing of the box.
    _refund: Refund,
}

/// Takes back, ahead of time, the free of a box of this many bytes.
struct Refund(usize);

impl Drop for Refund {
    fn drop(&mut self) {
        refund_free(self.0);
    }
}

impl<F> Reboxed<F> {
    fn pin(future: F) -> Pin<Box<Reboxed<F>>> {
        let _refund = Refund(size_of::<Reboxed<F>>());
        allocations::uncounted(|| Box::pin(Reboxed { future, _refund }))
    }
}

impl<F: Future + Unpin> Future for Reboxed<F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        Pin::new(&mut self.future).poll(context)
    }
}

macro_rules! boxed_futures {
    ($([$($bounds:tt)*])*) => {$(
        impl<'a, T> MaybeBoxed<Pin<Box<dyn Future<Output = T> $($bounds)* + 'a>>> {
            /// The future, counted and boxed again.
            #[inline]
            pub fn into_counted(self) -> Pin<Box<dyn Future<Output = T> $($bounds)* + 'a>> {
                if !self.call.0.is_in_progress() {
                    return self.result;
                }
                let counted: Pin<Box<dyn Future<Output = T> $($bounds)* + '_>> =
                    Reboxed::pin(self.call.wrap(self.result));
                // The coercion above gives `'a` only if `T: 'a`, which the user's function need not
                // have declared.
                // SAFETY: only the lifetime changes. The wrapper holds a future that is valid for
                // `'a`, and otherwise nothing that borrows.
                unsafe { std::mem::transmute(counted) }
            }
        }
    )*};
}

boxed_futures! {
    [] [+ Send] [+ Sync] [+ Send + Sync]
    [+ Unpin] [+ Send + Unpin] [+ Sync + Unpin] [+ Send + Sync + Unpin]
}
