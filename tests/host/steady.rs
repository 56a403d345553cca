//! What regions do, and leave alone, once a thread is running.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use perfscope::scope;

use crate::allocator::allocations;
use crate::require;
use crate::support::*;

/// Allocates nothing, unlike `thread_figure`.
fn figure_in(file: &File, label: &str) -> u64 {
    let mut bytes = [0; 4096];
    let length = file.read_at(&mut bytes, 0).unwrap();
    let text = std::str::from_utf8(&bytes[..length]).unwrap();
    number_after(text, label)
}

/// The most `read()` calls that regions may make while the kernel schedules a thread's events so often.
fn read_limit(per_cpu: bool, cpus: u64, schedulings: u64, switches: u64) -> u64 {
    let reads = match (per_cpu, schedulings, switches) {
        (false, ..) => schedulings,
        // The group that follows the thread, and that of its CPU.
        (true, 1, 1) => 2,
        // One may interrupt the reading for another, and then every CPU is read.
        (true, ..) => (2 + cpus) * schedulings,
    };
    // A reading that the machine held up is repeated, at most twice. The simulated kernel checks
    // that no other is.
    3 * reads
}

#[test]
fn a_million_regions_allocate_nothing_and_call_the_kernel_only_when_rescheduled() {
    let events = "task-clock,page-faults,context-switches,cpu-migrations";
    for budget in ["off", "5%"] {
        let child = child().env("PERFSCOPE_EVENTS", events);
        child
            .env("PERFSCOPE_BUDGET", budget)
            .case(budget)
            .check_everywhere(|budget| {
                require!(has_perf_event(), "perf_event_open is refused");
                let Ok(io) = File::open("/proc/thread-self/io") else {
                    return skip("this kernel does not count a thread's reads");
                };
                let status = File::open("/proc/thread-self/status").unwrap();
                let switches = || {
                    figure_in(&status, "\nvoluntary_ctxt_switches:")
                        + figure_in(&status, "nonvoluntary_ctxt_switches:")
                };
                let per_cpu = std::env::var("PERFSCOPE_AGGREGATE").unwrap() == "cpu";
                // SAFETY: the call has no preconditions.
                let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as u64;
                let schedulings = Schedulings::watch();
                let regions = |count| (0..count).for_each(|_| drop(scope!("empty")));
                // A first visit to another CPU would need a row of its own.
                pin_to(allowed_cpus()[0]);
                regions(1);

                allow_only(&[
                    libc::SYS_ioctl,
                    libc::SYS_read,
                    libc::SYS_getrusage,
                    libc::SYS_pread64,
                ]);
                let allocated = allocations();
                // Short batches, so that most have no excuse for any call at all.
                for _ in 0..1000 {
                    let start = schedulings.after_undisturbed(|| regions(1));
                    let before = (switches(), figure_in(&io, "syscr:"));
                    regions(1000);
                    // One is this test's own.
                    let reads = figure_in(&io, "syscr:") - before.1 - 1;
                    let switched = switches() - before.0;
                    let scheduled = schedulings.count() - start;
                    // A budget may put off the reading for an earlier one until a call is drawn.
                    let scheduled = scheduled + u64::from(budget != "off");
                    assert!(
                        reads <= read_limit(per_cpu, cpus, scheduled, switched),
                        "{reads} reads for {scheduled} schedulings, {switched} of them switches"
                    );
                }
                assert_eq!(allocations() - allocated, 0, "allocations");
                // SAFETY: the process just ends. The report would need calls that are now forbidden.
                unsafe { libc::_exit(0) };
            });
    }
}

#[test]
fn errno_is_left_as_it_was() {
    child().check_everywhere(|_| {
        let keeps = |work: &mut dyn FnMut()| {
            // SAFETY: the location is valid for as long as the thread lives.
            unsafe { *libc::__errno_location() = libc::ENOTTY };
            work();
            assert_eq!(
                std::io::Error::last_os_error().raw_os_error(),
                Some(libc::ENOTTY)
            );
        };
        keeps(&mut || drop(scope!("first")));
        keeps(&mut || drop(perfscope::scope_named("new")));
        keeps(&mut || drop(perfscope::measure(|| ())));
        keeps(&mut || drop(perfscope::process_scope("all")));
        keeps(&mut || drop(perfscope::system_scope("box")));
        keeps(&mut || drop(perfscope::snapshot()));
        keeps(&mut perfscope::reset);
    });
}

#[test]
fn a_signal_handler_can_interrupt_a_region_with_one_of_its_own() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(_: i32) {
        let _guard = scope!("handler");
        HANDLED.fetch_add(1, Relaxed);
    }
    child().check(|_| {
        let region = |inside: fn()| {
            let _guard = scope!("work");
            inside();
        };
        // The rows exist before any signal, since making one allocates.
        handler(0);
        region(|| handler(0));
        // SAFETY: the handler touches only an atomic and the library.
        let this = unsafe {
            libc::signal(libc::SIGUSR1, handler as extern "C" fn(i32) as usize);
            libc::pthread_self()
        };
        std::thread::spawn(move || {
            loop {
                // SAFETY: that thread lives until the process exits.
                unsafe { libc::pthread_kill(this, libc::SIGUSR1) };
                std::thread::sleep(Duration::from_micros(50));
            }
        });
        let mut calls = 1;
        while HANDLED.load(Relaxed) < 300 {
            region(|| ());
            calls += 1;
        }
        let profile = totals();
        assert_eq!(
            (
                row(&profile, &["work"]).calls(),
                row(&profile, &["work"]).open()
            ),
            (calls, 0)
        );
    });
}
