//! What a call of an empty function costs under each tool's attribute.
//!
//! A tool may leave work for later or for another thread. So each makes a long run of calls, which is
//! timed whole, by the clock and by the process's CPU time.

use std::hint::black_box;
use std::time::{Duration, Instant};

const CALLS: u32 = 10_000_000;
const TURNS: usize = 5;

#[perfscope::counted]
fn with_perfscope() {}

#[hotpath::measure]
fn with_hotpath() {}

fn cpu_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn time(name: &str, call: impl Fn()) {
    let turn = |_| {
        let (cpu_start, start) = (cpu_time(), Instant::now());
        (0..CALLS).for_each(|_| call());
        let wall: Duration = start.elapsed();
        // Lets another thread catch up.
        std::thread::sleep(Duration::from_millis(200));
        (cpu_time() - cpu_start, wall)
    };
    let (cpu, wall) = (0..TURNS).map(turn).min().unwrap_or_default();
    let [cpu, wall] = [cpu, wall].map(|time| time.as_nanos() as f64 / f64::from(CALLS));
    println!("{name}: {wall:.1} ns, and {cpu:.1} ns of CPU time on all threads");
}

#[hotpath::main]
fn main() {
    time("perfscope", with_perfscope);
    time("hotpath", with_hotpath);
    time("two Instant::now()", || {
        black_box((Instant::now(), Instant::now()));
    });
}
