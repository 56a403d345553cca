//! The kernel's coarse clock, which steps once a *jiffy*: every 1 to 10 ms.
//!
//! It needs no permission, thread or signal, goes on while the thread is in the kernel or asleep,
//! and adds nothing to a context switch. So it can tell, for one load, that it is time to note
//! which region is running.

use std::ptr::NonNull;

/// `CLOCK_MONOTONIC_COARSE`, and the word from which the vDSO takes its nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Jiffies {
    /// How far the clock steps.
    pub(crate) step_ns: u64,
    word: Option<JiffyWord>,
}

/// A word that the kernel rewrites at each step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JiffyWord(NonNull<u64>);

// SAFETY: the word is a constant, or else in a page that stays mapped in every thread and forked
// child. It is only read.
unsafe impl Send for JiffyWord {}
// SAFETY: as above.
unsafe impl Sync for JiffyWord {}

impl JiffyWord {
    /// One that never changes.
    pub(crate) const STILL: JiffyWord =
        JiffyWord(NonNull::new((&raw const ZERO).cast_mut()).unwrap());

    /// The word counts nanoseconds within a second, so this half changes at every step.
    #[inline(always)]
    pub(crate) fn low_half(self) -> u32 {
        // SAFETY: as in `get`.
        unsafe { self.0.cast::<u32>().add(LOW_HALF).read_volatile() }
    }

    fn get(self) -> u64 {
        // SAFETY: it is aligned, and mapped for as long as the process lives.
        unsafe { self.0.read_volatile() }
    }
}

/// Which of the two `u32` in a `u64` is the less significant.
pub(super) const LOW_HALF: usize = cfg!(target_endian = "big") as usize;

static ZERO: u64 = 0;

impl Jiffies {
    /// `None` where there is no coarse clock.
    pub(crate) fn find() -> Option<Jiffies> {
        Some(Jiffies {
            step_ns: Some(step_ns()).filter(|&ns| ns >= 100_000)?,
            word: platform::find_word(),
        })
    }

    /// The word, unless it has stopped following the clock. That happens in a process which enters
    /// a time namespace.
    pub(crate) fn word(&self) -> Option<JiffyWord> {
        // The clock may step between the two looks, but not at every try.
        (self.word).filter(|word| (0..3).any(|_| word.get() == now_ns() % 1_000_000_000))
    }
}

/// The time between the kernel's ticks, or 0 where there is no coarse clock.
pub fn step_ns() -> u64 {
    platform::step_ns()
}

/// The coarse clock. It costs a call, but no system call.
#[inline(always)]
pub(crate) fn now_ns() -> u64 {
    platform::now_ns()
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod platform {
    use std::io::{BufRead, BufReader};
    use std::ptr::{self, NonNull};

    use super::JiffyWord;

    /// The clocks' data is well within this many words of the page's start.
    const WORDS_SEARCHED: usize = 128;

    #[inline(always)]
    fn ask(call: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> i32) -> u64 {
        // SAFETY: the structure holds only integers.
        let mut time: libc::timespec = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is valid for the call, which leaves the zeros if it fails.
        unsafe { call(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    #[inline(always)]
    pub(super) fn now_ns() -> u64 {
        ask(libc::clock_gettime)
    }

    pub(super) fn step_ns() -> u64 {
        ask(libc::clock_getres)
    }

    /// The layout of the vDSO's data differs between kernels, so the word is found by its value: it
    /// follows the clock's seconds (`struct vdso_timestamp`).
    ///
    /// Only the first page of `[vvar]` is searched. To read the others may raise SIGBUS.
    pub(super) fn find_word() -> Option<JiffyWord> {
        let first: NonNull<u64> = NonNull::new(ptr::with_exposed_provenance_mut(vvar_address()?))?;
        if !is_readable(first) {
            return None;
        }
        // SAFETY: the offsets are within the page, which the kernel has just read.
        let word = |index: usize| JiffyWord(unsafe { first.add(index) });
        let search = |_| {
            let ns: u64 = now_ns();
            let time: (u64, u64) = (ns / 1_000_000_000, ns % 1_000_000_000);
            (1..WORDS_SEARCHED).find(|&at| (word(at - 1).get(), word(at).get()) == time)
        };
        (0..3).find_map(search).map(word)
    }

    fn vvar_address() -> Option<usize> {
        let maps = BufReader::new(std::fs::File::open("/proc/thread-self/maps").ok()?);
        let is_vvar = |line: &Vec<u8>| line.ends_with(b" [vvar]") && !line.contains(&b'/');
        let line: Vec<u8> = maps.split(b'\n').map_while(Result::ok).find(is_vvar)?;
        usize::from_str_radix(str::from_utf8(&line).ok()?.split_once('-')?.0, 16).ok()
    }

    /// Has the kernel read the word, which gives an error where a load would give a signal.
    fn is_readable(word: NonNull<u64>) -> bool {
        const NO_SUCH_OPERATION: libc::c_int = -1;
        // SAFETY: the call copies the set in, refuses the operation, and changes nothing.
        let status = unsafe {
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                NO_SUCH_OPERATION,
                word.as_ptr(),
                0_usize,
                8_usize,
            )
        };
        status < 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod platform {
    pub(super) fn now_ns() -> u64 {
        0
    }

    pub(super) fn step_ns() -> u64 {
        0
    }

    pub(super) fn find_word() -> Option<super::JiffyWord> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_word_steps_with_the_clock() {
        let jiffies = Jiffies::find().unwrap();
        let Some(word) = jiffies.word() else {
            return perfscope_events::tables::test_support::skip("the vDSO's data was not found");
        };
        let (first_word, first_ns) = (word.get(), now_ns());
        while now_ns() == first_ns {}
        assert_ne!(word.get(), first_word);
        assert!(jiffies.word().is_some());
    }
}
