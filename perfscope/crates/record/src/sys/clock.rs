//! The cheapest monotonic clock that this machine has.

use std::time::{Duration, Instant};

use super::hibernation::Continuity;

/// A monotonic clock that counts in ticks of its own, the same on every CPU.
///
/// Every reading is ordered: it is taken only when the instructions before it have finished.
/// Otherwise a region whose loads are still on their way would end early, and its caller pay.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    kind: ClockKind,
    ns_per_tick: f64,
}

#[derive(Clone, Copy, Debug)]
enum ClockKind {
    CpuCounter(&'static Continuity),
    /// Ticks are nanoseconds since this instant, for want of a usable CPU counter.
    Portable(Instant),
    /// Always 0.
    Stopped,
}

/// A clock whose rate is still being measured. Start-up work fills the wait.
pub struct Calibrating(Option<(u64, Instant)>);

/// Each end of the measurement is good to about 10 ns, so this gives 5 parts in a million.
const CALIBRATION_TIME: Duration = Duration::from_millis(2);

/// Not 1, so that tests notice ticks that are taken for nanoseconds.
#[cfg(test)]
const FAKE_TICKS_PER_NS: u64 = 4;

#[cfg(test)]
thread_local! {
    /// The fake time at which the CPU counter last started from 0.
    pub(crate) static FAKE_RESET_NS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

impl Clock {
    pub fn calibrate() -> Calibrating {
        Calibrating(cpu_counter::is_trusted().then(simultaneous_reading))
    }

    /// A clock that needs no calibration.
    pub(crate) fn portable() -> Clock {
        Clock {
            kind: ClockKind::Portable(Instant::now()),
            ns_per_tick: 1.0,
        }
    }

    /// For the simulator. Its time is not the program's, and code that took another branch from one
    /// run to the next would leave the simulated caches and predictor in another state.
    pub fn stopped() -> Clock {
        Clock {
            kind: ClockKind::Stopped,
            ns_per_tick: 1.0,
        }
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        match self.kind {
            ClockKind::CpuCounter(_) => cpu_ticks(),
            ClockKind::Portable(zero) => ns_since(zero),
            ClockKind::Stopped => 0,
        }
    }

    /// What to add to [`Clock::now`] for ticks that carry on when hibernation resets the counter.
    /// It costs a reading of the system's clock.
    pub fn offset(&self) -> u64 {
        match self.kind {
            ClockKind::CpuCounter(continuity) => continuity.offset(self.ns_per_tick, || {
                let ns: u64 = ns_since(continuity.zero);
                (ns, cpu_ticks())
            }),
            ClockKind::Portable(_) | ClockKind::Stopped => 0,
        }
    }

    /// [`Clock::now`] with the [`Clock::offset`].
    pub fn continuous_now(&self) -> u64 {
        self.offset().wrapping_add(self.now())
    }

    /// Whether hibernation has reset the counter.
    pub(crate) fn was_reset(&self) -> bool {
        self.offset() != 0
    }

    fn of_cpu_counter(ns_per_tick: f64) -> Clock {
        let clock = Clock {
            kind: ClockKind::CpuCounter(Box::leak(Box::new(Continuity::new()))),
            ns_per_tick,
        };
        // The first look at the two clocks is what later ones are compared with.
        clock.offset();
        clock
    }

    /// The CPU counter of a fake kernel.
    #[cfg(test)]
    pub fn fake() -> Clock {
        Clock::of_cpu_counter(1.0 / FAKE_TICKS_PER_NS as f64)
    }

    /// Whether [`cpu_ticks`] may stand in for [`Clock::now`].
    pub fn is_cpu_counter(&self) -> bool {
        matches!(self.kind, ClockKind::CpuCounter(_))
    }

    pub fn to_ns(self, ticks: u64) -> u64 {
        (ticks as f64 * self.ns_per_tick + 0.5) as u64
    }

    pub(crate) fn to_ticks(self, ns: u64) -> u64 {
        (ns as f64 / self.ns_per_tick + 0.5) as u64
    }
}

/// [`Clock::now`] without the branch, for a clock that [`Clock::is_cpu_counter`].
#[inline(always)]
pub(crate) fn cpu_ticks() -> u64 {
    #[cfg(test)]
    if let Some(ns) = super::kernel::fake::now_ns() {
        return (ns - FAKE_RESET_NS.get()) * FAKE_TICKS_PER_NS;
    }
    cpu_counter::read()
}

#[inline(always)]
fn ns_since(zero: Instant) -> u64 {
    #[cfg(test)]
    if let Some(ns) = super::kernel::fake::now_ns() {
        return ns;
    }
    zero.elapsed().as_nanos() as u64
}

impl Calibrating {
    pub fn finish(self) -> Clock {
        let Some((first_tick, start)) = self.0 else {
            return Clock::portable();
        };
        let ns_per_tick: f64 = cpu_counter::stated_ns_per_tick().unwrap_or_else(|| {
            std::thread::sleep(CALIBRATION_TIME.saturating_sub(start.elapsed()));
            let (last_tick, end) = simultaneous_reading();
            (end - start).as_nanos() as f64 / last_tick.saturating_sub(first_tick) as f64
        });
        if !ns_per_tick.is_normal() {
            return Clock::portable();
        }
        Clock::of_cpu_counter(ns_per_tick)
    }
}

/// Both clocks at one moment: the tightest of several tries, since any one may be interrupted.
fn simultaneous_reading() -> (u64, Instant) {
    let attempt = || {
        let before: u64 = cpu_counter::read();
        let instant = Instant::now();
        let spread: u64 = cpu_counter::read().wrapping_sub(before);
        (spread, before.wrapping_add(spread / 2), instant)
    };
    let (_, tick, instant) = (0..16).fold(attempt(), |best, _| best.min(attempt()));
    (tick, instant)
}

/// The kernel withdraws a clock source from this list when it finds it unstable.
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
fn kernel_trusts(source: &str) -> bool {
    std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource")
        .is_ok_and(|sources| sources.split_whitespace().any(|name| name == source))
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod cpu_counter {
    pub(super) fn is_trusted() -> bool {
        super::kernel_trusts("tsc")
    }

    pub(super) fn stated_ns_per_tick() -> Option<f64> {
        None
    }

    #[inline(always)]
    pub(super) fn read() -> u64 {
        // `lfence` waits for earlier instructions, as in the kernel's `rdtsc_ordered`. Stores that
        // have retired may still be on their way, as they would be in unmarked code. Waiting for
        // those too would charge a few scattered stores many times what they cost the program.
        // SAFETY: every x86-64 processor has both instructions, and they touch no memory. `rdtsc`
        // faults after `prctl(PR_SET_TSC, PR_TSC_SIGSEGV)`, as the C library's own clocks then do.
        unsafe {
            std::arch::x86_64::_mm_lfence();
            std::arch::x86_64::_rdtsc()
        }
    }
}

#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
mod cpu_counter {
    use std::arch::asm;

    pub(super) fn is_trusted() -> bool {
        super::kernel_trusts("arch_sys_counter")
    }

    pub(super) fn stated_ns_per_tick() -> Option<f64> {
        let hertz: u64;
        // SAFETY: Linux lets user space read this register, or emulates the read.
        unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nostack, preserves_flags)) };
        (hertz != 0).then(|| 1e9 / hertz as f64)
    }

    #[inline(always)]
    pub(super) fn read() -> u64 {
        let ticks: u64;
        // `dsb` waits for earlier loads, and `isb` keeps the counter from being read before that.
        // SAFETY: Linux lets user space read this register, or emulates the read.
        unsafe {
            asm!("dsb nshld", "isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        }
        ticks
    }
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod cpu_counter {
    pub(super) fn is_trusted() -> bool {
        false
    }

    pub(super) fn stated_ns_per_tick() -> Option<f64> {
        None
    }

    pub(super) fn read() -> u64 {
        0
    }
}
