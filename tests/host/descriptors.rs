//! Descriptors, mappings and memory.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Barrier};

use perfscope::scope;

use crate::allocator::live_bytes;
use crate::require;
use crate::support::*;

fn work() {
    let _guard = scope!("work");
    touch_pages(10);
}

#[test]
fn two_hundred_threads_leave_the_program_its_descriptors() {
    child().check_everywhere(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        limit_descriptors(256);
        let barrier = Arc::new(Barrier::new(201));
        for _ in 0..200 {
            let barrier = Arc::clone(&barrier);
            let thread = std::thread::Builder::new().name("worker".into());
            thread
                .spawn(move || (work(), barrier.wait(), barrier.wait()))
                .unwrap();
        }
        barrier.wait();
        assert!((1..=64).contains(&open_events()));
        let files: Vec<File> = (0..180).map(|_| File::open("/dev/null").unwrap()).collect();
        drop(files);

        let profile = totals();
        let (calls, faults) = calls_and_faults(&profile, &["work"]);
        assert_eq!(calls, 200);
        assert_faults!(faults, near(2000, 20));
        let warning = profile
            .warnings()
            .iter()
            .find(|warning| warning.contains("fell back"))
            .unwrap();
        assert!(
            warning.contains("worker-") && warning.contains("ulimit -n"),
            "{warning}"
        );
    });
}

#[test]
fn ten_thousand_short_threads_leave_nothing_behind() {
    for mode in ["global", "cpu"] {
        child().env("PERFSCOPE_AGGREGATE", mode).check(|_| {
            let run = |threads| (0..threads).for_each(|_| std::thread::spawn(work).join().unwrap());
            // Each CPU's row is made once.
            for cpu in allowed_cpus() {
                std::thread::spawn(move || (pin_to(cpu), work()))
                    .join()
                    .unwrap();
            }
            run(100);
            let mapped = mapped_events();
            let (calls, before) = (row(&totals(), &["work"]).calls(), live_bytes());
            run(10_000);
            assert_eq!((open_events(), mapped_events()), (0, mapped));
            // Histograms widen as slower calls turn up.
            let growth = live_bytes() - before;
            assert!(
                growth < 4096 * (allowed_cpus().len() as isize + 1),
                "{growth} bytes"
            );
            assert_eq!(row(&totals(), &["work"]).calls(), calls + 10_000);
        });
    }
}

#[test]
fn the_programs_descriptors_stay_low_enough_for_select() {
    for limit in ["1024", "8192"] {
        child().case(limit).check(|limit| {
            require!(has_perf_event(), "perf_event_open is refused");
            let limit: u64 = limit.parse().unwrap();
            require!(limit <= hard_descriptor_limit(), "`ulimit -Hn` is too low");
            limit_descriptors(limit);
            let next_numbers = || {
                let files: Vec<File> = (0..700).map(|_| File::open("/").unwrap()).collect();
                files.iter().map(File::as_raw_fd).collect::<Vec<i32>>()
            };
            let before = next_numbers();
            let barrier = Arc::new(Barrier::new(301));
            for _ in 0..300 {
                let barrier = Arc::clone(&barrier);
                std::thread::spawn(move || (work(), barrier.wait(), barrier.wait()));
            }
            barrier.wait();
            assert!(open_events() > 200);
            assert_eq!(next_numbers(), before);
        });
    }
}

#[test]
fn the_library_never_keeps_the_number_of_a_closed_stream() {
    for case in ["room", "no high number left"] {
        child().case(case).check(|case| {
            require!(has_perf_event(), "perf_event_open is refused");
            limit_descriptors(256);
            // SAFETY: the calls take only integers, and nothing owns these descriptors.
            unsafe {
                for number in (192..256).filter(|_| case != "room") {
                    libc::dup2(2, number);
                }
                libc::close(0);
                libc::close(1);
            }
            work();
            assert!(open_events() > 0);
            let files = [File::open("/").unwrap(), File::open("/").unwrap()];
            assert_eq!(files.each_ref().map(File::as_raw_fd), [0, 1]);
        });
    }
}

/// The kernel takes milliseconds to open an event after a second in which none was open.
#[test]
fn events_stay_open_between_threads_but_take_no_descriptor() {
    child().check(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        std::thread::spawn(work).join().unwrap();
        assert_eq!(open_events(), 0);
        assert!((1..=8).contains(&mapped_events()));
    });
}

#[test]
fn a_thread_that_cannot_map_its_counters_reads_them() {
    child().check_everywhere(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        work();
        let mapped = mapped_events();
        let unmapped = move || {
            refuse_shared_mappings();
            let descriptors = open_events();
            let _outer = scope!("unmapped");
            work();
            assert!(open_events() > descriptors && mapped_events() == mapped);
        };
        std::thread::spawn(unmapped).join().unwrap();
        assert_calls_and_faults(&totals(), &["unmapped", "work"], (1, 10));
    });
}

#[test]
fn descriptors_do_not_survive_exec() {
    use std::os::unix::process::CommandExt;
    for mode in ["global", "cpu"] {
        let ended = child().env("PERFSCOPE_AGGREGATE", mode).check(|_| {
            let _guards = (scope!("work"), perfscope::process_scope("all"));
            assert_eq!(open_events() > 0, has_perf_event());
            panic!(
                "{}",
                std::process::Command::new("sh")
                    .args(["-c", "ls -l /proc/$$/fd >&2"])
                    .exec()
            );
        });
        assert!(
            ended.stderr.contains("/dev/null") && !ended.stderr.contains("perf_event"),
            "{}",
            ended.stderr
        );
    }
}

#[test]
fn a_program_that_closes_every_descriptor_keeps_the_files_that_it_then_opens() {
    child().check_everywhere(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        // Low enough for the program's files to get the numbers that the library had.
        limit_descriptors(200);
        std::fs::write("data", [7; 200]).unwrap();
        let daemon = || {
            work();
            // SAFETY: nothing but the library has a descriptor in this range.
            (3..200).for_each(|fd| _ = unsafe { libc::close(fd) });
            let files: Vec<File> = (0..190).map(|_| File::open("data").unwrap()).collect();
            let _guard = scope!("afterwards");
            std::thread::sleep(std::time::Duration::from_millis(2));
            files
        };
        for file in std::thread::spawn(daemon).join().unwrap() {
            assert_eq!(std::io::read_to_string(file).unwrap().len(), 200);
        }
        assert_eq!(row(&totals(), &["afterwards"]).count(FAULTS), None);
    });
}

#[test]
fn counters_that_the_program_disables_are_not_shown_as_zero() {
    child().check(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        let guard = scope!("disabled");
        // SAFETY: the call takes only integers.
        unsafe { libc::prctl(libc::PR_TASK_PERF_EVENTS_DISABLE) };
        touch_pages(10);
        spin(std::time::Duration::from_millis(10));
        drop(guard);
        assert_eq!(row(&totals(), &["disabled"]).count(FAULTS), None);
    });
}

#[test]
fn counters_that_stop_answering_are_not_shown_as_zero() {
    child().check(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        let sandboxed = || {
            work();
            refuse_call(libc::SYS_read, libc::EPERM);
            let _guard = scope!("sandboxed");
            touch_pages(10);
            std::thread::sleep(std::time::Duration::from_millis(2));
        };
        std::thread::spawn(sandboxed).join().unwrap();
        let profile = totals();
        assert_eq!(row(&profile, &["sandboxed"]).count(FAULTS), None);
        assert!(
            profile
                .warnings()
                .iter()
                .any(|warning| warning.contains("sandbox"))
        );
    });
}
