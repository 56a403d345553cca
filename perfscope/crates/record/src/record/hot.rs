//! The ways across an edge at which nothing has changed: the library's hot path.
//!
//! Each does the whole of its job, or changes nothing and leaves it to [`super::general`].

use std::marker::PhantomData;

use super::budget::{Detail, Field, Window};
use super::children::Child;
use super::edge::{Closed, Opened, Way};
use super::node::Node;
use super::recorder::Recorder;
use super::reset::Resets;
use super::stack::{Frame, FrameKind, Token};
use super::task::{Route, Task};
use crate::counters::{Edge, Meter};
use crate::sys::clock;

/// The way of a thread whose edges read what `R` does. With `KEEPS`, it also keeps single calls,
/// peaks or samples, or lists calls.
pub(crate) struct HotWay<R, const KEEPS: bool>(PhantomData<R>);

/// What ends an interval of `node`.
pub(crate) struct Instruments<'a> {
    meter: &'a mut Meter,
    window: &'a mut Window,
    resets: &'a Resets,
    notices: u64,
    node: &'a Node,
}

/// What is read at an edge.
pub(crate) trait Reader {
    const DETAIL: Detail;
    /// Whether every interval changes a count other than time.
    const COUNTS_INSTRUCTIONS: bool = false;

    /// Ends the interval, and gives the program's time.
    fn read<const KEEPS: bool>(instruments: Instruments) -> Option<u64>;

    /// The same at an exit, which must also pass `check`.
    #[inline(always)]
    fn read_at_exit<const KEEPS: bool, T>(
        instruments: Instruments,
        check: impl Fn() -> Option<T>,
    ) -> Option<(T, u64)> {
        let checked: T = check()?;
        Some((checked, Self::read::<KEEPS>(instruments)?))
    }
}

/// Reads nothing, for as long as the kernel shows no change.
pub(crate) struct Nothing;

/// Reads the clock, and leaves the counts to the end of the window.
pub(crate) struct ClockAlone;

/// Reads the clock, which is all that software events need while their page stands still.
pub(crate) struct SoftwareEvents;

/// Reads the clock, and a lone group of `N` registers.
pub(crate) struct LoneGroup<const N: usize>;

/// Reads Callgrind's counts. The whole edge must lie in a pause of the simulator.
pub(crate) struct Simulator;

impl Simulator {
    #[inline(always)]
    fn read_at(edge: Edge, instruments: Instruments) -> Option<u64> {
        (instruments.notices == instruments.resets.notices()).then_some(())?;
        (instruments.meter).end_simulated_interval(edge, &instruments.node.amounts)
    }
}

impl Reader for Simulator {
    const DETAIL: Detail = Detail::Full;
    const COUNTS_INSTRUCTIONS: bool = true;

    #[inline(always)]
    fn read<const KEEPS: bool>(instruments: Instruments) -> Option<u64> {
        Simulator::read_at(Edge::Entry, instruments)
    }

    #[inline(always)]
    fn read_at_exit<const KEEPS: bool, T>(
        instruments: Instruments,
        check: impl Fn() -> Option<T>,
    ) -> Option<(T, u64)> {
        Some((check()?, Simulator::read_at(Edge::Exit, instruments)?))
    }
}

impl Reader for Nothing {
    const DETAIL: Detail = Detail::Clockless;

    #[inline(always)]
    fn read<const KEEPS: bool>(Instruments { window, .. }: Instruments) -> Option<u64> {
        let has_moved: bool = match KEEPS {
            false => window.watch.has_moved_at_all(),
            true => window.watch.needs_reading() || window.has_coarse_clock_moved(),
        };
        (!has_moved).then_some(0)
    }
}

impl Reader for ClockAlone {
    const DETAIL: Detail = Detail::ClockOnly;

    #[inline(always)]
    fn read<const KEEPS: bool>(
        Instruments {
            meter,
            window,
            node,
            ..
        }: Instruments,
    ) -> Option<u64> {
        let lag: u64 = meter.lag_at(clock::cpu_ticks());
        let ticks: u64 = lag.wrapping_sub(window.lag);
        if ticks >= window.long_interval || window.watch.needs_reading() {
            return None;
        }
        node.pool.get()?.field(Field::Timed).add(ticks);
        window.lag = lag;
        Some(meter.program_time().wrapping_add(lag))
    }
}

impl Reader for SoftwareEvents {
    const DETAIL: Detail = Detail::Full;

    #[inline(always)]
    fn read<const KEEPS: bool>(
        Instruments {
            meter,
            resets,
            notices,
            node,
            ..
        }: Instruments,
    ) -> Option<u64> {
        (notices == resets.notices()).then_some(())?;
        meter.end_software_interval(&node.amounts)
    }
}

/// The registers are read after the lookup at an entry, and before any check at an exit. So the
/// library's share of a region is always the same.
impl<const N: usize> Reader for LoneGroup<N> {
    const DETAIL: Detail = Detail::Full;
    const COUNTS_INSTRUCTIONS: bool = true;

    #[inline(always)]
    fn read<const KEEPS: bool>(
        Instruments {
            meter,
            resets,
            notices,
            node,
            ..
        }: Instruments,
    ) -> Option<u64> {
        (notices == resets.notices()).then_some(())?;
        match KEEPS {
            true => meter.enter_and_find_faults::<N>(&node.amounts),
            false => meter.enter_by_registers::<N>(Some(&node.amounts)),
        }
    }

    #[inline(always)]
    fn read_at_exit<const KEEPS: bool, T>(
        Instruments {
            meter,
            resets,
            notices,
            node,
            ..
        }: Instruments,
        check: impl Fn() -> Option<T>,
    ) -> Option<(T, u64)> {
        let check = || (notices == resets.notices()).then(&check)?;
        match KEEPS {
            true => meter.exit_and_find_faults::<N, T>(&node.amounts, check),
            false => meter.exit_by_registers::<N, T>(Some(&node.amounts), check),
        }
    }
}

impl<R: Reader, const KEEPS: bool> Way for HotWay<R, KEEPS> {
    const KEEPS: bool = KEEPS;

    #[inline(always)]
    fn open<'nodes>(
        recorder: &mut Recorder<'nodes>,
        route: Route,
        task: Option<&mut Task>,
        name: Token,
    ) -> Option<Opened<'nodes>> {
        let parent: &Node = recorder.current;
        let Child {
            node,
            kind: kind_of_call,
        } = recorder.find_step(route)?;
        let kind: FrameKind = match task.as_deref() {
            None => kind_of_call,
            Some(task) if task.holds_guards() => return None,
            Some(_) => route.kind_of_poll(),
        };
        if task.is_some() && kind == FrameKind::Poll {
            node.polls.get()?;
        }
        if (KEEPS || task.is_some()) && recorder.listings.needs_restock {
            return None;
        }
        let is_ready: bool = match R::DETAIL {
            Detail::Full => recorder.stack.pushes() < recorder.check_at,
            detail => kind_of_call == FrameKind::Call || parent.is_joined_to(node, detail),
        };
        let pace = &node.paces[kind.pace()];
        if !is_ready || !pace.allows(R::DETAIL) {
            return None;
        }
        let Recorder {
            meter,
            window,
            resets,
            notices,
            ..
        } = recorder;
        let instruments = Instruments {
            meter,
            window,
            resets,
            notices: *notices,
            node: parent,
        };
        let token: Token = recorder.stack.try_push(
            name,
            #[inline(always)]
            |frame| {
                (frame.node, frame.resume, frame.kind, frame.detail) =
                    (node, parent, kind, R::DETAIL);
                let now: u64 = R::read::<KEEPS>(instruments)?;
                if R::DETAIL.reads_clock() {
                    frame.start = now;
                }
                Some(())
            },
        )?;
        pace.take(R::DETAIL);
        recorder.current = node;
        if R::COUNTS_INSTRUCTIONS {
            recorder.changes += u64::from(KEEPS);
            if task.is_some() && recorder.counts_task(name) {
                (recorder.meter).count_task(
                    kind == FrameKind::Poll,
                    &node.amounts,
                    &parent.amounts,
                );
            }
        }
        Some(Opened {
            token,
            node,
            kind_of_call,
            detail: R::DETAIL,
        })
    }

    #[inline(always)]
    fn close<'nodes>(
        recorder: &mut Recorder<'nodes>,
        token: Token,
        task: Option<&mut Task>,
    ) -> Option<Closed<'nodes>> {
        let node: &Node = recorder.current;
        let ends_call: Option<bool> = task.as_deref().map(Task::ends_call);
        if !R::DETAIL.reads_clock() && task.is_some_and(|task| recorder.needs_clock_to_end(task)) {
            return None;
        }
        let Recorder {
            meter,
            window,
            resets,
            notices,
            stack,
            ..
        } = recorder;
        let check = || {
            let (depth, frame): (usize, &Frame) = stack.top_if(token)?;
            let needs_table: bool =
                R::DETAIL.reads_clock() && ends_call.unwrap_or(frame.kind == FrameKind::Call);
            // Only a reading moves a thread to another CPU's nodes, and that stamps the clockless frames.
            let is_here: bool = !R::DETAIL.reads_clock() || std::ptr::eq(frame.node, node);
            let has_room: bool = !needs_table || node.call_times.table().is_some();
            (frame.detail == R::DETAIL && is_here && has_room).then_some((depth, frame))
        };
        let instruments = Instruments {
            meter,
            window,
            resets,
            notices: *notices,
            node,
        };
        let ((depth, &frame), now) = R::read_at_exit::<KEEPS, _>(instruments, check)?;
        recorder.current = frame.resume;
        recorder.stack.pop_to(depth);
        recorder.changes += u64::from(R::COUNTS_INSTRUCTIONS && KEEPS);
        Some(Closed {
            frame: Frame {
                node,
                detail: R::DETAIL,
                ..frame
            },
            ticks: now.wrapping_sub(frame.start),
        })
    }
}

/// Which way a thread's next edge is to try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct WayCode(pub(crate) u8);

impl WayCode {
    // The codes from 1 to 6 are for a lone group of that many registers.
    pub(crate) const SOFTWARE: u8 = 7;
    pub(crate) const CLOCK_ONLY: u8 = 8;
    pub(crate) const CLOCKLESS: u8 = 9;
    pub(crate) const SIMULATED: u8 = 10;
    pub(crate) const GENERAL: u8 = 11;
    /// Added to any but the last two, for a way that keeps single calls or samples.
    pub(crate) const KEEPS: u8 = 0x10;

    pub(super) fn new(code: u8, keeps: bool) -> WayCode {
        WayCode(if keeps && code < WayCode::SIMULATED {
            code | WayCode::KEEPS
        } else {
            code
        })
    }

    pub(super) fn reads_registers(self) -> bool {
        self.0 & !WayCode::KEEPS < WayCode::SOFTWARE
    }
}
