//! Sends each edge down the cheapest way that its thread has.
//!
//! Nothing here is inlined into the program, so that a marked function stays small and the
//! library's share of every region is the same. Each function leaves all but its common case to
//! another by a tail call, so none saves registers that it does not need.

use super::thread::{start_if_new, with_recorder};
use crate::lifecycle;
use crate::record::this_thread::{self, Claim, NEW_TOTALS};
use crate::record::{
    ClockAlone, General, HotWay, LoneGroup, Nothing, Reader, Recorder, Route, Simulator, Site,
    SoftwareEvents, Task, Token, Way, WayCode,
};
use crate::sys::{callgrind, panics};

/// One edge of one kind of region. It fits in two registers, as a tail call needs.
trait Crossing: Sized {
    type Output;
    /// Whether a thread with no recorder gets one for it.
    const MAY_START_THREAD: bool = false;

    fn by<W: Way>(&mut self, recorder: &mut Recorder) -> Option<Self::Output>;

    /// Tries from the start, once what was in the way has been dealt with.
    #[inline(always)]
    fn again(self) -> Self::Output {
        cross(self)
    }

    /// For when no hot way has worked.
    fn generally(self) -> Self::Output;
}

/// What [`Recorder::enter`] is given.
trait Entrant {
    fn parts(&mut self) -> (Route, Option<&mut Task>, Token);

    /// That of a guard, whose call may need no frame.
    #[inline(always)]
    fn site(&self) -> Option<&'static Site> {
        None
    }
}

struct Entry<E>(E);

/// A poll, and the token that it is to have if it is a span's.
struct PollOf<'a>(&'a mut Task, Token);

impl Entrant for &'static Site {
    #[inline(always)]
    fn parts(&mut self) -> (Route, Option<&mut Task>, Token) {
        (Route::Call(self), None, Token::NONE)
    }

    #[inline(always)]
    fn site(&self) -> Option<&'static Site> {
        Some(self)
    }
}

impl Entrant for PollOf<'_> {
    #[inline(always)]
    fn parts(&mut self) -> (Route, Option<&mut Task>, Token) {
        (self.0.route(), Some(self.0), self.1)
    }
}

impl<E: Entrant> Crossing for Entry<E> {
    type Output = Token;
    const MAY_START_THREAD: bool = true;

    #[inline(always)]
    fn by<W: Way>(&mut self, recorder: &mut Recorder) -> Option<Token> {
        let (route, task, name) = self.0.parts();
        recorder.enter::<W>(route, task, name)
    }

    #[inline(always)]
    fn again(self) -> Token {
        self.0.site().map_or_else(|| cross(self), open)
    }

    /// The retry has to be a tail call, or this function's return would be counted in the region.
    #[inline(never)]
    fn generally(self) -> Token {
        match self.enter_or_clear_the_way() {
            Ok(token) => token,
            Err(entry) => cross(entry),
        }
    }
}

impl<E: Entrant> Entry<E> {
    #[inline(never)]
    fn enter_or_clear_the_way(mut self) -> Result<Token, Self> {
        let entered: Option<Option<Token>> = with_recorder(|recorder| {
            let (route, task, _) = self.0.parts();
            if route.is_skipped() {
                return Some(recorder.enter_skipped());
            }
            if recorder.prepare_hot_entry(route, task.as_deref()) {
                return None;
            }
            match self.by::<General>(recorder) {
                None if route.is_skipped() => Some(recorder.enter_skipped()),
                token => token.or(Some(Token::NONE)),
            }
        });
        if let (None, Route::Call(site)) = (entered, self.0.parts().0)
            && lifecycle::is_off()
        {
            site.leave_out();
        }
        entered.unwrap_or(Some(Token::NONE)).ok_or(self)
    }
}

/// The end of a guard, a context or a span.
struct Exit(Token);

impl Crossing for Exit {
    type Output = ();

    #[inline(always)]
    fn by<W: Way>(&mut self, recorder: &mut Recorder) -> Option<()> {
        recorder.exit::<W>(self.0, None)
    }

    #[inline(always)]
    fn again(self) {
        close(self.0);
    }

    #[inline(never)]
    fn generally(mut self) {
        // Even for a process or system scope, since the hot path may have left a reading of the
        // clock or the registers for this to use.
        exit_generally(self.0, &mut self);
        if self.0.is_wide() {
            close_wide(self.0);
        }
    }
}

struct EndOfPoll<'a>(Token, &'a mut Task);

impl Crossing for EndOfPoll<'_> {
    type Output = ();

    #[inline(always)]
    fn by<W: Way>(&mut self, recorder: &mut Recorder) -> Option<()> {
        recorder.exit::<W>(self.0, Some(self.1))
    }

    #[inline(never)]
    fn generally(mut self) {
        exit_generally(self.0, &mut self);
    }
}

#[inline(always)]
fn exit_generally(token: Token, exit: &mut impl Crossing) {
    this_thread::with(|recorder| match token.is_of_skipped() {
        true => recorder.exit_skipped(token),
        false => _ = exit.by::<General>(recorder),
    });
}

#[inline(never)]
pub fn open(site: &'static Site) -> Token {
    this_thread::enter_frameless(site).unwrap_or_else(|| cross(Entry(site)))
}

#[inline(never)]
pub fn close(token: Token) {
    this_thread::exit_frameless(token).unwrap_or_else(|| cross(Exit(token)));
}

/// The frame gets the token `name`, unless that is [`Token::NONE`].
#[inline(never)]
pub fn begin_poll(task: &mut Task, name: Token) -> Token {
    cross(Entry(PollOf(task, name)))
}

#[inline(never)]
pub(super) fn end_poll(token: Token, task: &mut Task) {
    cross(EndOfPoll(token, task));
}

#[inline(never)]
fn cross_hot<C: Crossing, R: Reader, const KEEPS: bool, const CODE: u8>(crossing: C) -> C::Output {
    try_hot_way::<C, R, KEEPS, CODE>(crossing)
}

/// Whatever the edge has to do, the simulator sees the same few instructions of it.
#[inline(never)]
fn cross_simulated<C: Crossing>(crossing: C) -> C::Output {
    callgrind::while_paused(
        #[inline(always)]
        || {
            this_thread::charge_totals();
            try_hot_way::<C, Simulator, true, { WayCode::SIMULATED }>(crossing)
        },
    )
}

#[inline(always)]
fn try_hot_way<C: Crossing, R: Reader, const KEEPS: bool, const CODE: u8>(
    mut crossing: C,
) -> C::Output {
    if let Some(claim) = Claim::<CODE>::new()
        && let Some(output) = claim.lend(
            #[inline(always)]
            |recorder| crossing.by::<HotWay<R, KEEPS>>(recorder),
        )
    {
        return output;
    }
    crossing.generally()
}

#[inline(always)]
fn cross<C: Crossing>(crossing: C) -> C::Output {
    cross_from(crossing, this_thread::state())
}

/// If it were inlined, a frameless edge would go through its table of jumps too.
#[inline(never)]
fn cross_from<C: Crossing>(crossing: C, state: u8) -> C::Output {
    macro_rules! ways {
        ($($code:expr => $reader:ty),+ $(,)?) => {
            match state {
                $(
                    state if state == $code => cross_hot::<C, $reader, false, { $code }>(crossing),
                    state if state == $code | WayCode::KEEPS => {
                        cross_hot::<C, $reader, true, { $code | WayCode::KEEPS }>(crossing)
                    }
                )+
                state if state & !NEW_TOTALS == WayCode::SIMULATED => cross_simulated(crossing),
                _ => cross_after_preparing(crossing),
            }
        };
    }
    ways! {
        WayCode::SOFTWARE => SoftwareEvents,
        WayCode::CLOCK_ONLY => ClockAlone,
        WayCode::CLOCKLESS => Nothing,
        1 => LoneGroup<1>, 2 => LoneGroup<2>, 3 => LoneGroup<3>,
        4 => LoneGroup<4>, 5 => LoneGroup<5>, 6 => LoneGroup<6>,
    }
}

/// Trying again lets a thread's first region begin with the same instructions as any other.
#[inline(never)]
fn cross_after_preparing<C: Crossing>(crossing: C) -> C::Output {
    if this_thread::charge_totals() {
        return crossing.again();
    }
    match C::MAY_START_THREAD && start_if_new() {
        true if callgrind::attach() => cross_first_simulated(crossing),
        true => crossing.again(),
        false => crossing.generally(),
    }
}

/// An unoptimised build makes no tail calls, and the returns from those would be counted.
#[cold]
#[inline(never)]
fn cross_first_simulated<C: Crossing>(crossing: C) -> C::Output {
    callgrind::while_paused(
        #[inline(always)]
        || crossing.again(),
    )
}

#[inline(never)]
pub(super) fn open_named(name: &str) -> Token {
    let site: Option<&Site> = this_thread::peek(|recorder| recorder.find_site(name)).flatten();
    site.map_or_else(|| open_new_name(name), open_unless_left_out)
}

#[inline(always)]
pub(super) fn open_unless_left_out(site: &'static Site) -> Token {
    match site.is_left_out() {
        true => Token::NONE,
        false => open(site),
    }
}

#[cold]
#[inline(never)]
fn open_new_name(name: &str) -> Token {
    with_recorder(|recorder| recorder.make_site(name)).map_or(Token::NONE, open_unless_left_out)
}

#[cold]
#[inline(never)]
fn close_wide(token: Token) {
    if let Some(session) = lifecycle::session() {
        this_thread::uncharged(|| panics::contain(|| session.recording.close_wide(token)));
    }
}
