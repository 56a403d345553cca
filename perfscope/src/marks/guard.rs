//! The guard that keeps a region open, and the ways to get one.

use core::fmt::Display;

use super::backend::{OpenRegion, Site, label_innermost};

/// Keeps a region open until it is dropped.
///
/// Bind it to a name such as `_guard`: a plain `_` drops it at once. Guards may be dropped in any
/// order, and each closes only its own region.
///
/// Inside a `#[counted]` or [wrapped](crate::Context::wrap) future, a guard is suspended whenever
/// the future is. In any other future, a guard that is held across an `.await` measures its whole
/// thread, other tasks included.
///
/// ```
/// let guard: perfscope::Guard = perfscope::scope!("load");
/// drop(guard);
/// assert_eq!(perfscope::snapshot().row(&["load"]).unwrap().open(), 0);
/// ```
#[derive(Debug)]
#[must_use = "the region ends when the guard is dropped; bind it to a name such as `_guard`"]
pub struct Guard(pub(super) OpenRegion);

impl Guard {
    /// Adds to the number of items that this region handled, which gives the report its per-item
    /// figures.
    ///
    /// ```
    /// let lines = ["a", "b", "c"];
    /// let mut guard = perfscope::scope!("parse");
    /// guard.items(lines.len() as u64);
    /// ```
    #[inline]
    pub fn items(&mut self, items: u64) {
        self.0.add_items(items);
    }

    /// Names this call, such as by its request, for when it is among the
    /// [slowest](crate::Config::slowest), on the [timeline](crate::Config::timeline), or in flight
    /// in a process that listens.
    ///
    /// With none of those turned on, `label` is not formatted. Otherwise it is formatted now, since
    /// it may borrow what is gone by the end of the call. That allocates nothing, and keeps 120
    /// bytes.
    ///
    /// ```
    /// let id = 7;
    /// let mut guard = perfscope::scope!("request");
    /// guard.label(format_args!("id={id}"));
    /// ```
    #[inline]
    pub fn label(&mut self, label: impl Display) {
        self.0.label(&label);
    }
}

/// Opens a region with a constant name, until the [`Guard`] is dropped.
///
/// ```
/// let guard = perfscope::scope!("load");
/// let table = vec![1_u8; 1 << 20];
/// drop(guard);
/// ```
#[macro_export]
macro_rules! scope {
    ($name:expr $(,)?) => {
        $crate::__private::enter({
            static __PERFSCOPE_SITE: $crate::__private::Site =
                $crate::__private::Site::named($name);
            &__PERFSCOPE_SITE
        })
    };
}

/// What `#[counted]` and `scope!` expand to.
#[inline(always)]
pub fn enter(site: &'static Site) -> Guard {
    Guard(OpenRegion::at(site))
}

/// Opens a region whose name is known only at run time. It costs a hash lookup more than [`scope!`].
///
/// Each distinct name is kept for good, and there is a limit of 25,000. Name kinds of work, not
/// single requests.
///
/// ```
/// for table in ["users", "orders"] {
///     let _guard = perfscope::scope_named(&format!("scan {table}"));
/// }
/// ```
#[inline(always)]
pub fn scope_named(name: &str) -> Guard {
    Guard(OpenRegion::named(name))
}

/// [`Guard::label`] for the innermost call, as in a [`counted`](crate::counted) function or future,
/// which has no guard to hand.
///
/// ```
/// #[perfscope::counted]
/// async fn serve(path: &str) {
///     perfscope::label(path);
/// }
/// ```
#[inline]
pub fn label(label: impl Display) {
    label_innermost(&label);
}

/// Counts every thread of the process until the guard is dropped, with no annotation in them.
///
/// Pools that exist already are included, and so are threads that start or end meanwhile. Child
/// processes are not. The row is a root of its own. Opening and closing take system calls for each
/// thread, so use it for phases and not for functions.
///
/// ```
/// let _all = perfscope::process_scope("solve");
/// std::thread::spawn(|| vec![1_u8; 1 << 20]).join().unwrap();
/// ```
#[inline(always)]
pub fn process_scope(name: &str) -> Guard {
    Guard(OpenRegion::over_process(name))
}

/// Counts every CPU until the guard is dropped, as `perf stat -a` does, with the machine's energy
/// counters and any uncore events that were asked for.
///
/// This needs `CAP_PERFMON`, or `kernel.perf_event_paranoid` at 0 or below. Otherwise the row has
/// only calls and wall time, and the report says what is needed.
///
/// ```
/// let _machine = perfscope::system_scope("solve");
/// ```
#[inline(always)]
pub fn system_scope(name: &str) -> Guard {
    Guard(OpenRegion::over_system(name))
}
