//! What a guard and a context hold.

use std::fmt::Display;
use std::marker::PhantomData;

use super::edges::{begin_poll, close, open_named, open_unless_left_out};
use super::thread::with_recorder;
use crate::counters::Extent;
use crate::lifecycle;
use crate::record::{Label, Path, Site, Task, Token, this_thread};
use crate::sys::panics;

/// A region that is open on this thread until this is dropped.
#[derive(Debug)]
pub struct OpenRegion {
    token: Token,
    /// It stands for a frame on its own thread's stack.
    not_send: PhantomData<*const ()>,
}

impl OpenRegion {
    #[inline(always)]
    fn new(token: Token) -> OpenRegion {
        OpenRegion {
            token,
            not_send: PhantomData,
        }
    }

    #[inline(always)]
    fn unless_off(open: impl FnOnce() -> Token) -> OpenRegion {
        let token: Token = if lifecycle::is_off() {
            Token::NONE
        } else {
            open()
        };
        OpenRegion::new(token)
    }

    /// A call of the site's region.
    #[inline(always)]
    pub fn at(site: &'static Site) -> OpenRegion {
        // The site also says when counting is off, so that an entry has one thing to test. The less
        // there is here, the likelier a small function is to be inlined as it was unmarked.
        OpenRegion::new(match lifecycle::CAN_RECORD {
            true => open_unless_left_out(site),
            false => Token::NONE,
        })
    }

    #[inline(always)]
    pub fn named(name: &str) -> OpenRegion {
        OpenRegion::unless_off(|| open_named(name))
    }

    #[inline(always)]
    pub fn over_process(name: &str) -> OpenRegion {
        OpenRegion::unless_off(|| open_wide(Extent::Process, name))
    }

    #[inline(always)]
    pub fn over_system(name: &str) -> OpenRegion {
        OpenRegion::unless_off(|| open_wide(Extent::System, name))
    }

    /// Charges the thread's work to `path`, with no call.
    #[inline(always)]
    pub fn under(path: CarriedPath) -> OpenRegion {
        OpenRegion::unless_off(|| visit(path.0))
    }

    #[inline]
    pub fn add_items(&mut self, items: u64) {
        if self.token != Token::NONE {
            add_items(self.token, items);
        }
    }

    #[inline]
    pub fn label(&mut self, label: &dyn Display) {
        if self.token != Token::NONE && !self.token.is_of_skipped() {
            set_label(Some(self.token), label);
        }
    }
}

impl Drop for OpenRegion {
    #[inline(always)]
    fn drop(&mut self) {
        if self.token != Token::NONE {
            close(self.token);
        }
    }
}

/// A path that work on other threads and tasks can be charged under. `None` is outside all regions.
#[derive(Clone, Copy, Debug)]
pub struct CarriedPath(pub(super) Option<&'static Path>);

impl CarriedPath {
    /// The path that is open on this thread.
    #[inline(always)]
    pub fn current() -> CarriedPath {
        CarriedPath((!lifecycle::is_off()).then(current_path).flatten())
    }

    /// A task whose polls are charged under this path.
    #[inline(always)]
    pub fn into_task(self) -> Task {
        Task::under(self.0)
    }
}

#[inline]
pub fn label_innermost(label: &dyn Display) {
    if !lifecycle::is_off() {
        set_label(None, label);
    }
}

fn current_path() -> Option<&'static Path> {
    this_thread::with(|recorder| recorder.current_path())?
}

fn visit(path: Option<&'static Path>) -> Token {
    begin_poll(&mut Task::under(path), Token::NONE)
}

pub(super) fn set_label(token: Option<Token>, label: &dyn Display) {
    if this_thread::peek(|recorder| recorder.recording().setup.keeps_labels()) == Some(true) {
        // Before the thread is busy, since this runs the program's own code.
        let label = Label::of(label);
        this_thread::with(|recorder| recorder.label(token, &label));
    }
}

fn open_wide(extent: Extent, name: &str) -> Token {
    // The thread's own start-up comes first, so that the scope does not count it.
    let Some(recording) = with_recorder(|recorder| recorder.recording()) else {
        return Token::NONE;
    };
    let open = || (!recording.skips(name)).then(|| recording.open_wide(extent, name));
    (this_thread::uncharged(|| panics::contain(open)).flatten()).unwrap_or(Token::NONE)
}

fn add_items(token: Token, items: u64) {
    if token.is_of_skipped() {
        return;
    }
    if !token.is_wide() {
        (this_thread::add_items_frameless(token, items))
            .or_else(|| this_thread::with(|recorder| recorder.add_items(token, items)));
    } else if let Some(session) = lifecycle::session() {
        crate::sys::allocations::uncounted(|| session.recording.add_wide_items(token, items));
    }
}
