//! A lock that the report at exit can never hang on.
//!
//! A signal handler may call `exit` on a thread that it interrupted inside the library. The report
//! is then made on top of whatever locks that thread holds, and they will never be released.

use std::cell::RefCell;
use std::time::Duration;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

/// Another holder may itself be waiting for the thread that is exiting.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Lock<T>(ReentrantMutex<RefCell<T>>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Lock<T> {
        Lock(ReentrantMutex::new(RefCell::new(value)))
    }

    /// `None` at once if this thread holds the lock already, and in the end if another keeps it.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        Some(work(&mut *self.wait()?.try_borrow_mut().ok()?))
    }

    /// Apart from [`Lock::with`], so that it is not compiled again for each closure.
    fn wait(&self) -> Option<ReentrantMutexGuard<'_, RefCell<T>>> {
        self.0.try_lock_for(PATIENCE)
    }

    /// `None` at once if anybody holds the lock.
    pub(crate) fn with_if_free<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        Some(work(&mut *self.0.try_lock()?.try_borrow_mut().ok()?))
    }
}
