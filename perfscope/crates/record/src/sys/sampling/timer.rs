//! Timers on threads' CPU clocks, which sample where perf_event is refused.
//!
//! The kernel notices that such a timer has expired at its tick, and raises the signal only as that
//! thread returns to user space. So no system call is interrupted.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::{io, mem};

use once_cell::race::OnceBox;
use perfscope_os::process::SavedErrno;

use super::record::{self, Registers, Sample, Thread};
use crate::sys::page::OwnHeader;
use crate::sys::{jiffies, kernel, signal, threads, usage};

/// Its default is to be ignored, so it is harmless after an `exec` or once the handler is gone.
/// Hardly any program uses it.
pub const SIGNAL: i32 = libc::SIGURG;

/// Comes with the signal, to tell it from any other.
pub const MARK: usize = 0x7065_7266;

pub const STACK_WORDS: usize = 4096;

/// Moves at each sample, as a ring's head does.
pub(crate) static HEADER: OwnHeader = OwnHeader::new();

/// Has the signal sent to `thread` alone.
pub fn notification(thread: u32) -> libc::sigevent {
    // SAFETY: the structure holds only integers, and a pointer that may be null.
    let mut event: libc::sigevent = unsafe { mem::zeroed() };
    (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
    event.sigev_notify_thread_id = thread as i32;
    event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(MARK);
    event
}

/// It starts at a random point of its period, so that a short thread is sampled as readily as a long one.
pub fn schedule(thread: u32, period_ns: u64) -> libc::itimerspec {
    // A timer expires only at a tick, which adds a random delay of its own. So a tick comes off the
    // range.
    let first_ns: u64 = fastrand::Rng::with_seed(thread.into())
        .u64(1..=period_ns.saturating_sub(jiffies::step_ns()).max(1));
    // SAFETY: the structure holds only integers.
    let mut times: libc::itimerspec = unsafe { mem::zeroed() };
    for (time, ns) in [
        (&mut times.it_value, first_ns),
        (&mut times.it_interval, period_ns),
    ] {
        (time.tv_sec, time.tv_nsec) = ((ns / 1_000_000_000) as _, (ns % 1_000_000_000) as _);
    }
    times
}

/// How many periods a signal stands for, if it is from one of these timers.
pub fn periods_in(info: &libc::siginfo_t) -> Option<u64> {
    // SAFETY: a timer's signal has these fields. Its overruns lie where others have a user's id.
    let (mark, overruns) = unsafe { (info.si_value().sival_ptr.addr(), info.si_uid()) };
    (info.si_signo == SIGNAL && info.si_code == libc::SI_TIMER && mark == MARK)
        .then_some(1 + u64::from(overruns))
}

/// Copies as much of a process's memory from `address` up as is mapped, and gives how many words.
pub fn copy_stack(process: u32, address: u64, words: &mut [u64]) -> usize {
    let range = |iov_base: *mut c_void| libc::iovec {
        iov_base,
        iov_len: size_of_val(words),
    };
    let remote: libc::iovec = range(std::ptr::without_provenance_mut(address as usize));
    let mut local: libc::iovec = range(std::ptr::null_mut());
    local.iov_base = words.as_mut_ptr().cast();
    // SAFETY: the kernel writes only to `words`, and checks the other range itself.
    let bytes: isize = unsafe { libc::process_vm_readv(process as i32, &local, 1, &remote, 1, 0) };
    bytes.max(0) as usize / 8
}

/// One thread's timer, by the kernel's id for it.
pub(crate) struct Timer(i32);

impl Timer {
    pub(crate) fn start(thread: u32, period_ns: u64) -> io::Result<Timer> {
        let (event, times, mut id) = (notification(thread), schedule(thread, period_ns), 0_i32);
        let check = |result: i64| {
            (result == 0)
                .then_some(())
                .ok_or_else(io::Error::last_os_error)
        };
        // SAFETY: the pointers are valid for the calls.
        unsafe {
            check(libc::syscall(
                libc::SYS_timer_create,
                usage::clock_of(thread),
                &event,
                &mut id,
            ))?;
            let timer = Timer(id);
            check(libc::syscall(
                libc::SYS_timer_settime,
                id,
                0,
                &times,
                0_usize,
            ))
            .map(|()| timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the call takes only an integer.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

const FREE: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

/// Where the handler leaves a sample for the collector.
struct Slot {
    state: AtomicU8,
    taken: UnsafeCell<Taken>,
}

// SAFETY: `taken` belongs to the handler that made the state `FILLING`, and once that is `FULL` to
// the one reader.
unsafe impl Sync for Slot {}

struct Taken {
    time: u64,
    thread: Thread,
    cpu: u32,
    periods: u64,
    registers: Registers,
    stack_words: usize,
    stack: [u64; STACK_WORDS],
}

static SLOTS: OnceBox<Vec<Slot>> = OnceBox::new();

/// The signals that found no slot free.
static MISSED: AtomicU64 = AtomicU64::new(0);

/// The installed handler. There is at most one at a time, and only its owner reads the samples.
pub(crate) struct Handler(());

impl Handler {
    /// `None` if the program has a use of its own for the signal.
    pub(crate) fn install(slot_count: usize) -> Option<Handler> {
        let slots: &[Slot] = SLOTS
            .get_or_init(|| Box::new(Vec::from_iter((0..slot_count).map(|_| Slot::paged_in()))));
        // A forked child has its parent's samples.
        (slots.iter()).for_each(|slot| slot.state.store(FREE, Ordering::Release));
        MISSED.store(0, Ordering::Relaxed);
        // The first call reads a file, which a handler must not.
        record::now();
        let mut action: libc::sigaction = signal::action_for(Handler::address());
        action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO | libc::SA_ONSTACK;
        if signal::action(SIGNAL).sa_sigaction == libc::SIG_DFL {
            signal::replace_action(SIGNAL, libc::SIG_DFL, &action);
        }
        Some(Handler(())).filter(Handler::is_in_place)
    }

    fn address() -> libc::sighandler_t {
        take_sample as signal::Handler as libc::sighandler_t
    }

    pub(crate) fn is_in_place(&self) -> bool {
        signal::action(SIGNAL).sa_sigaction == Handler::address()
    }

    /// Gives each sample from before `until` with its time, and then how many were lost.
    pub(crate) fn drain(
        &mut self,
        until: u64,
        period_ns: u64,
        mut each: impl FnMut(u64, Sample),
    ) -> u64 {
        let slots = SLOTS.get().into_iter().flatten();
        for slot in slots.filter(|slot| slot.state.load(Ordering::Acquire) == FULL) {
            // SAFETY: the slot is full, and this is the one reader.
            let taken: &Taken = unsafe { &*slot.taken.get() };
            if taken.time <= until {
                let sample = Sample {
                    thread: taken.thread,
                    cpu: taken.cpu,
                    weight: taken.periods.saturating_mul(period_ns),
                    registers: Some(taken.registers),
                    stack: &taken.stack[..taken.stack_words],
                    ..Sample::default()
                };
                each(taken.time, sample);
                slot.state.store(FREE, Ordering::Release);
            }
        }
        MISSED.swap(0, Ordering::Relaxed)
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        if self.is_in_place() {
            signal::replace_action(
                SIGNAL,
                Handler::address(),
                &signal::action_for(libc::SIG_DFL),
            );
        }
    }
}

impl Slot {
    /// The stack is filled with ones so that its pages are touched now. A fault in the handler
    /// would be charged to a region.
    fn paged_in() -> Slot {
        Slot {
            state: AtomicU8::new(FREE),
            taken: UnsafeCell::new(Taken {
                time: 0,
                thread: Thread::default(),
                cpu: 0,
                periods: 0,
                registers: Registers::default(),
                stack_words: 0,
                stack: [u64::MAX; STACK_WORDS],
            }),
        }
    }

    fn claim(&self) -> bool {
        (self
            .state
            .compare_exchange(FREE, FILLING, Ordering::Acquire, Ordering::Relaxed))
        .is_ok()
    }
}

extern "C" fn take_sample(_signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, though a handler that chains to this one may pass null.
    let (info, context) = unsafe { (info.as_ref(), context.cast::<libc::ucontext_t>().as_ref()) };
    let Some((periods, context)) = info.and_then(periods_in).zip(context) else {
        return;
    };
    let Some(slot) = SLOTS.get().into_iter().flatten().find(|slot| slot.claim()) else {
        MISSED.fetch_add(1, Ordering::Relaxed);
        return;
    };
    let _errno = SavedErrno::save();
    // SAFETY: the slot has been claimed.
    let taken: &mut Taken = unsafe { &mut *slot.taken.get() };
    (taken.time, taken.periods) = (record::now(), periods);
    (taken.thread.process, taken.thread.id) = (std::process::id(), threads::thread_id());
    taken.cpu = kernel::current_cpu().unwrap_or(0);
    taken.registers = registers_in(&context.uc_mcontext);
    taken.stack_words = copy_stack(taken.thread.id, taken.registers.stack, &mut taken.stack);
    slot.state.store(FULL, Ordering::Release);
    HEADER.advance();
}

#[cfg(target_arch = "x86_64")]
fn registers_in(context: &libc::mcontext_t) -> Registers {
    let register = |index: i32| context.gregs[index as usize] as u64;
    Registers {
        instruction: register(libc::REG_RIP),
        stack: register(libc::REG_RSP),
        frame: register(libc::REG_RBP),
        link: 0,
    }
}

#[cfg(target_arch = "aarch64")]
fn registers_in(context: &libc::mcontext_t) -> Registers {
    Registers {
        instruction: context.pc,
        stack: context.sp,
        frame: context.regs[29],
        link: context.regs[30],
    }
}

/// Never reached: timers are not planned elsewhere.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn registers_in(_context: &libc::mcontext_t) -> Registers {
    Registers::default()
}
