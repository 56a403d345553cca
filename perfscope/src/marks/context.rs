//! Carries the open region to other threads and tasks.

use super::backend::{CarriedPath, OpenRegion};
use super::future::Wrapped;
use super::guard::Guard;

/// A region's place in the call tree, which other threads and tasks can do work under.
///
/// It stays valid after the region has closed.
///
/// ```
/// struct Job {
///     origin: perfscope::Context,
/// }
///
/// let job = Job { origin: perfscope::context() };
/// ```
#[derive(Clone, Debug)]
pub struct Context {
    path: CarriedPath,
}

/// The region that is open here, for work elsewhere to count under.
///
/// ```
/// let _guard = perfscope::scope!("build");
/// let parent = perfscope::context();
/// std::thread::spawn(move || {
///     let _in = parent.enter();
///     let _guard = perfscope::scope!("part");
/// })
/// .join()
/// .unwrap();
/// assert!(perfscope::snapshot().row(&["build", "part"]).is_some());
/// ```
#[must_use]
#[inline(always)]
pub fn context() -> Context {
    Context {
        path: CarriedPath::current(),
    }
}

impl Context {
    /// Charges all that this thread does to the context's region, until the guard is dropped.
    ///
    /// The thread's own regions are suspended meanwhile, so nothing counts twice, even if a pool
    /// runs the work inline. No call is added, and work on another thread leaves the region's wall
    /// time alone.
    ///
    /// ```
    /// let _guard = perfscope::scope!("solve");
    /// let parent = perfscope::context();
    /// let worker = std::thread::spawn(move || {
    ///     let _in = parent.enter();
    ///     drop(perfscope::scope!("part"));
    /// });
    /// worker.join().unwrap();
    /// assert!(perfscope::snapshot().row(&["solve", "part"]).is_some());
    /// ```
    #[inline(always)]
    pub fn enter(&self) -> Guard {
        Guard(OpenRegion::under(self.path))
    }

    /// Charges every poll of `future` to the context's region, on whichever thread polls it.
    ///
    /// ```
    /// # fn spawn(_: impl Future + Send + 'static) {}
    /// # async fn handle_request() {}
    /// let _guard = perfscope::scope!("server");
    /// spawn(perfscope::context().wrap(handle_request()));
    /// ```
    #[inline(always)]
    pub fn wrap<F: Future>(&self, future: F) -> Wrapped<F> {
        Wrapped::new(future, self.path.into_task())
    }

    /// Charges the run of `work` to the context's region, on whichever thread calls it.
    ///
    /// ```
    /// let _guard = perfscope::scope!("sign up");
    /// let hash = perfscope::context().wrap_fn(|| drop(perfscope::scope!("hash")));
    /// std::thread::spawn(hash).join().unwrap();
    /// assert!(perfscope::snapshot().row(&["sign up", "hash"]).is_some());
    /// ```
    #[inline(always)]
    pub fn wrap_fn<F: FnOnce() -> T, T>(&self, work: F) -> impl FnOnce() -> T + use<F, T> {
        let context: Context = self.clone();
        move || {
            let _inside: Guard = context.enter();
            work()
        }
    }
}
