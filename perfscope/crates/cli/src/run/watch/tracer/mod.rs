//! Samples any program where perf_event is refused.
//!
//! Each new thread is made to start a timer on its own CPU clock. The timer's signal stops the thread
//! for its tracer, which reads its registers and stack, and lets it go on without the signal. So the
//! program needs no handler, and no system call of its is interrupted.

mod inject;
mod ptrace;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perfscope_events::reason::Reason;
use perfscope_os::seccomp::{self, RiskyCall};
use perfscope_record::record::sampling::{OutsideSampler, read_mappings};
use perfscope_record::sys::jiffies;
use perfscope_record::sys::sampling::record::{Mapping, Record, Sample, Thread};
use perfscope_record::sys::sampling::timer::{self, STACK_WORDS};
use perfscope_record::sys::threads::Status;
use ptrace::{Stop, Tracee};

/// Reading a process's mappings takes at most one part in this many of the time.
const MAPPINGS_SHARE: u32 = 20;

/// It outlasts a run, since a daemon that is left behind is still traced.
#[derive(Default)]
pub(crate) struct Tracer {
    sampler: Option<(Arc<OutsideSampler>, u64)>,
    threads: HashMap<u32, TracedThread>,
    processes: HashMap<u32, TracedProcess>,
    /// Whether the last thread to end had lived for less than a tick.
    has_brief_threads: bool,
    last_pause: Option<Instant>,
}

#[derive(Clone, Copy)]
struct TracedThread {
    process: u32,
    timer: ThreadTimer,
    /// When `timer` was last set.
    since: Instant,
}

impl TracedThread {
    fn new(process: u32, timer: ThreadTimer) -> TracedThread {
        let since = Instant::now();
        TracedThread {
            process,
            timer,
            since,
        }
    }
}

fn is_within_a_tick(moment: Instant) -> bool {
    moment.elapsed() < Duration::from_nanos(jiffies::step_ns())
}

#[derive(Clone, Copy, PartialEq)]
enum ThreadTimer {
    /// It has no timer yet. It is stopped at each system call, until one allows calls to be
    /// injected.
    Due,
    Started(i32),
    Impossible,
}

#[derive(Default)]
struct TracedProcess {
    /// Those of threads that have ended. Only a thread of the process can delete them.
    spent_timers: Vec<i32>,
    mappings: Vec<Mapping>,
    mappings_due: Option<Instant>,
}

/// Begins to trace a child of the calling thread's that has yet to `exec`.
pub(super) fn seize(process: u32) -> io::Result<()> {
    match seccomp::is_survivable(RiskyCall::Ptrace) {
        true => Tracee(process).seize(),
        false => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

impl Tracer {
    pub(super) fn sample_for(&mut self, sampler: Arc<OutsideSampler>, period_ns: u64) {
        self.sampler = Some((sampler, period_ns));
        (self.processes.values_mut()).for_each(|process| process.mappings.clear());
    }

    fn add(&self, record: Record) {
        if let Some((sampler, _)) = &self.sampler {
            sampler.add(record);
        }
    }

    /// Takes what `waitpid` gave, and gives the status that a parent which was not tracing would have had.
    pub(crate) fn handle(&mut self, id: u32, status: i32) -> Option<i32> {
        let tracee = Tracee(id);
        let Some(stop) = Stop::of(status) else {
            if !libc::WIFCONTINUED(status) {
                self.note_end(id);
            }
            return Some(status);
        };
        let mut signal: i32 = 0;
        match stop {
            Stop::Group(signal) if tracee.listen().is_ok() => {
                return Some(libc::W_STOPCODE(signal));
            }
            // It is a child that is not traced, or has just been killed.
            Stop::Signal(_) if tracee.signal_info().is_err() => return Some(status),
            Stop::Signal(its) => signal = self.take_signal(tracee, its),
            Stop::Exec => self.note_exec(id),
            Stop::Start | Stop::SystemCall => {
                if let Err(status) = self.start_timer_if_due(tracee, stop) {
                    return self.handle(id, status);
                }
            }
            Stop::Group(_) | Stop::Other => {}
        }
        let is_due: bool = (self.threads.get(&id)).is_some_and(|it| it.timer == ThreadTimer::Due);
        tracee.resume(signal, is_due);
        None
    }

    fn note_exec(&mut self, process: u32) {
        // Its timers and its other threads are gone.
        self.threads.retain(|_, thread| thread.process != process);
        self.processes.remove(&process);
        self.threads
            .insert(process, TracedThread::new(process, ThreadTimer::Due));
        let name: Option<String> =
            Status::of(process).and_then(|it| Some(it.field("Name")?.to_owned()));
        self.add(Record::Renamed {
            thread: Thread {
                process,
                id: process,
            },
            name: name.unwrap_or_default(),
            by_exec: true,
        });
    }

    fn note_end(&mut self, id: u32) {
        let Some(thread @ TracedThread { process, timer, .. }) = self.threads.remove(&id) else {
            return;
        };
        self.has_brief_threads = is_within_a_tick(thread.since);
        self.add(Record::Ended(Thread { process, id }));
        // A process's first thread is reported after all its others.
        if id == process {
            self.processes.remove(&process);
        } else if let ThreadTimer::Started(timer) = timer {
            self.processes
                .entry(process)
                .or_default()
                .spent_timers
                .push(timer);
        }
    }

    /// An error is a wait status that came in the middle, which the caller must handle.
    fn start_timer_if_due(&mut self, tracee: Tracee, stop: Stop) -> Result<(), i32> {
        let (Tracee(id), Some((sampler, period_ns))) = (tracee, self.sampler.clone()) else {
            return Ok(());
        };
        let known: Option<TracedThread> = self.threads.get(&id).copied();
        if known.is_some_and(|it| it.timer != ThreadTimer::Due) {
            return Ok(());
        }
        let Some((process, status)) = Status::of(id).and_then(|it| Some((it.number("Tgid")?, it)))
        else {
            return Ok(());
        };
        if known.is_none() {
            let (thread, parent) = (Thread { process, id }, Thread { process, id: 0 });
            sampler.add(Record::Started { thread, parent });
        }
        let mut record =
            |timer: ThreadTimer| self.threads.insert(id, TracedThread::new(process, timer));
        record(ThreadTimer::Due);
        let outcome: io::Result<i32> = if has_own_filter(&status) {
            Err(io::Error::other(
                "it has a seccomp filter of its own, which a timer might break",
            ))
        } else if inject::is_possible(tracee, stop) {
            let spent: &mut Vec<i32> = &mut self.processes.entry(process).or_default().spent_timers;
            inject::start_timer(
                tracee,
                status.number("NSpid").unwrap_or(id),
                period_ns,
                spent,
            )?
        } else if tracee.registers().is_ok() {
            return Ok(());
        } else {
            Err(io::Error::other("it is not a 64-bit program"))
        };
        record(outcome.map_or_else(
            |cause| {
                sampler.note_unsampled_thread(Reason::unsupported(format!(
                    "no timer could be started: {cause}"
                )));
                ThreadTimer::Impossible
            },
            ThreadTimer::Started,
        ));
        Ok(())
    }

    /// Gives the signal that the thread is to get, or 0.
    fn take_signal(&mut self, tracee: Tracee, signal: i32) -> i32 {
        let periods: Option<u64> = tracee
            .signal_info()
            .ok()
            .as_ref()
            .and_then(timer::periods_in);
        let Ok(mut registers) = tracee.registers() else {
            return signal;
        };
        // Without the tracer, neither a timer's signal nor an ignored one would have reached the
        // thread. So a system call that either has interrupted is restarted.
        if let Some(again) = registers.restarting_call()
            && (periods.is_some() || is_ignored(tracee, signal))
        {
            registers = again;
            let _ = tracee.set_registers(&registers);
        }
        let Some(periods) = periods else {
            return signal;
        };
        let (Tracee(id), Some((sampler, period_ns))) = (tracee, &self.sampler) else {
            return 0;
        };
        let process: u32 = self.threads.get(&id).map_or(id, |it| it.process);
        if let Some(mappings) = self.processes.entry(process).or_default().new_mappings(id) {
            sampler.set_mappings(process, mappings);
        }
        let (registers, mut stack) = (registers.for_unwinding(), vec![0; STACK_WORDS]);
        let words: usize = timer::copy_stack(id, registers.stack, &mut stack);
        sampler.add(Record::Sample(Sample {
            thread: Thread { process, id },
            cpu: last_cpu(process, id).unwrap_or(0),
            weight: periods.saturating_mul(*period_ns),
            registers: Some(registers),
            stack: &stack[..words],
            ..Sample::default()
        }));
        self.break_step(id);
        0
    }

    /// Brief threads that follow one another can fall into step with the tick, and each would then be
    /// sampled at the same point of its work. A random pause after a sample shifts those that follow.
    /// It holds up every thread that is stopped meanwhile, so there is at most one for each tick.
    fn break_step(&mut self, id: u32) {
        let is_young: bool = (self.threads.get(&id)).is_some_and(|it| is_within_a_tick(it.since));
        if self.has_brief_threads && is_young && !self.last_pause.is_some_and(is_within_a_tick) {
            self.last_pause = Some(Instant::now());
            let pause_ns: u64 = fastrand::u64(0..=jiffies::step_ns() / 4);
            std::thread::sleep(Duration::from_nanos(pause_ns));
        }
    }
}

impl TracedProcess {
    /// Its mappings, if they have changed.
    fn new_mappings(&mut self, thread: u32) -> Option<Vec<Mapping>> {
        let start = Instant::now();
        self.mappings_due
            .is_none_or(|due| due <= start)
            .then_some(())?;
        let mappings: Option<Vec<Mapping>> = read_mappings(thread);
        self.mappings_due = Some(start + start.elapsed() * MAPPINGS_SHARE);
        (mappings.filter(|it| *it != self.mappings)).inspect(|it| self.mappings.clone_from(it))
    }
}

/// Whether the thread has more seccomp filters than the command, whose own allow timers.
fn has_own_filter(status: &Status) -> bool {
    let filters = |status: &Status| status.number("Seccomp_filters");
    // Before Linux 5.9 they are not counted, so any filter may be the thread's own.
    if filters(status).is_none() {
        return status.number("Seccomp") > Some(0);
    }
    filters(status) > Status::of(std::process::id()).as_ref().and_then(filters)
}

fn is_ignored(Tracee(id): Tracee, signal: i32) -> bool {
    let by_default: bool = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH].contains(&signal);
    Status::of(id).is_some_and(|status| {
        status.has_signal("SigIgn", signal) == Some(true)
            || by_default && status.has_signal("SigCgt", signal) == Some(false)
    })
}

fn last_cpu(process: u32, thread: u32) -> Option<u32> {
    let stat: Vec<u8> = std::fs::read(format!("/proc/{process}/task/{thread}/stat")).ok()?;
    // The name comes second, in parentheses, and may itself hold any bytes. The CPU is field 39.
    let stat = String::from_utf8_lossy(&stat);
    stat.rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(36)?
        .parse()
        .ok()
}
