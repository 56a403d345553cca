//! The guard that keeps a region open, and the ways to get one.

use std::fmt::Display;
use std::marker::PhantomData;

use super::edges::{close, open, open_named};
use super::switched::Switched;
use super::thread::with_recorder;
use crate::counters::Extent;
use crate::lifecycle;
use crate::record::shortcuts::{self, Return};
use crate::record::{Label, Mark, Site, Token, this_thread};
use crate::sys::panics;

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
pub struct Guard {
    token: Switched<(Token, Return)>,
    /// It stands for a frame on its own thread's stack.
    not_send: PhantomData<*const ()>,
}

impl Guard {
    #[inline(always)]
    pub(super) fn open(open: impl FnOnce() -> Token) -> Guard {
        let token: Token = if lifecycle::is_off() {
            Token::NONE
        } else {
            open()
        };
        Guard::new(token, Return::NONE)
    }

    #[inline(always)]
    fn new(token: Token, way_back: Return) -> Guard {
        Guard {
            token: Switched::new((token, way_back)),
            not_send: PhantomData,
        }
    }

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
        if let Some(&(token, _)) = self.token.get()
            && token.is_the_librarys()
        {
            add_items(token, items);
        }
    }

    /// Names this call, such as by its request, for when it is among the
    /// [slowest](crate::Config::slowest) or on the [timeline](crate::Config::timeline).
    ///
    /// With neither turned on, `label` is not formatted. Otherwise it is formatted now, since it may
    /// borrow what is gone by the end of the call. That allocates nothing, and keeps 120 bytes.
    ///
    /// ```
    /// let id = 7;
    /// let mut guard = perfscope::scope!("request");
    /// guard.label(format_args!("id={id}"));
    /// ```
    #[inline]
    pub fn label(&mut self, label: impl Display) {
        if let Some(&(token, _)) = self.token.get()
            && token.is_the_librarys()
        {
            set_label(Some(token), &label);
        }
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(&(token, way_back)) = self.token.get()
            && shortcuts::exit_or_defer(token, way_back)
        {
            close(token);
        }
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
    // The site's mark also says when counting is off, so that an entry has one thing to test.
    let mark: Mark = if lifecycle::CAN_RECORD {
        site.mark()
    } else {
        Mark::LEFT_OUT
    };
    // The less there is here, the likelier a small function is to be inlined as it was unmarked.
    if mark != Mark::NONE {
        if mark.is_left_out() {
            return Guard::new(Token::NONE, Return::NONE);
        }
        if let Some((token, way_back, _)) = shortcuts::enter(mark.number()) {
            return Guard::new(token, way_back);
        }
    }
    Guard::new(open(site), Return::NONE)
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
    Guard::open(|| open_named(name))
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
    if !lifecycle::is_off() {
        set_label(None, &label);
    }
}

#[inline(never)]
fn set_label(token: Option<Token>, label: &dyn Display) {
    if this_thread::peek(|recorder| recorder.recording().setup.keeps_calls()) == Some(true) {
        // Before the thread is busy, since this runs the program's own code.
        let label = Label::of(label);
        this_thread::with(|recorder| recorder.label(token, &label));
    }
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
    Guard::open(|| open_wide(Extent::Process, name))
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
    Guard::open(|| open_wide(Extent::System, name))
}

#[inline(never)]
fn open_wide(extent: Extent, name: &str) -> Token {
    // The thread's own start-up comes first, so that the scope does not count it.
    let Some(recording) = with_recorder(|recorder| recorder.recording()) else {
        return Token::NONE;
    };
    let open = || (!recording.skips(name)).then(|| recording.open_wide(extent, name));
    (this_thread::uncharged(|| panics::contain(open)).flatten()).unwrap_or(Token::NONE)
}

#[inline(never)]
fn add_items(token: Token, items: u64) {
    if !token.is_wide() {
        this_thread::with(|recorder| recorder.add_items(token, items));
    } else if let Some(session) = lifecycle::session() {
        crate::sys::allocations::uncounted(|| session.recording.add_wide_items(token, items));
    }
}
