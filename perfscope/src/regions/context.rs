//! Carries the open region to other threads and tasks.

use super::future::Wrapped;
use super::guard::Guard;
use super::switched::Switched;
use super::thread::with_recorder;
use crate::lifecycle;
use crate::record::{Path, Task, Token, this_thread};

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
    path: Switched<Option<&'static Path>>,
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
    let path: Option<&'static Path> = if lifecycle::is_off() {
        None
    } else {
        current_path()
    };
    Context {
        path: Switched::new(path),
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
        Guard::open(|| visit(self.path()))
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
        Wrapped::new(future, Task::under(self.path()))
    }

    #[inline(always)]
    pub(super) fn path(&self) -> Option<&'static Path> {
        *self.path.get()?
    }
}

#[inline(never)]
fn current_path() -> Option<&'static Path> {
    this_thread::with(|recorder| recorder.current_path())?
}

#[inline(never)]
fn visit(path: Option<&'static Path>) -> Token {
    with_recorder(|recorder| recorder.visit(path)).unwrap_or(Token::NONE)
}
