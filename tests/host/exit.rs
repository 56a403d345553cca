//! The report at exit, when memory is short or the allocator is locked.

use std::time::Duration;

use perfscope::{Profile, scope, scope_named};

use crate::allocator::{exit_at_next_allocation, with_allocator_locked};
use crate::support::*;

#[test]
fn however_little_memory_is_left_the_status_is_the_programs() {
    let rooms = [0, 1, 3, 5, 8, 12, 200].map(|room| ("address space", room));
    for (resource, room) in rooms.into_iter().chain([("data", 1), ("data", 200)]) {
        let child = child()
            .env("PERFSCOPE_OUTPUT", "out.json")
            // A thread's own arena has address space in reserve.
            .env("MALLOC_ARENA_MAX", "1");
        let ended = child.case(&format!("{resource}={room}")).run(|case| {
            (0..3000).for_each(|number| drop(scope_named(&number.to_string())));
            let (resource, room) = case.split_once('=').unwrap();
            limit_memory(resource, room.parse::<u64>().unwrap() << 20);
            std::process::exit(3);
        });
        let context = format!("{room} MiB of {resource}: {}", ended.stderr);
        assert_eq!(ended.status.code(), Some(3), "{context}");
        assert!(!ended.stderr.contains("allocation of"), "{context}");
        if ended.files().is_empty() {
            assert!(room < 200 && ended.stderr.contains("ulimit"), "{context}");
        } else {
            assert!(room > 0, "{context}");
            assert_eq!(ended.profile("out.json").rows().len(), 3000);
        }
    }
}

#[test]
fn a_report_at_an_interval_that_does_not_fit_leaves_the_program_running() {
    let child = child()
        .env("PERFSCOPE_OUTPUT", "out.json")
        .env("PERFSCOPE_INTERVAL", "300ms")
        .env("MALLOC_ARENA_MAX", "1");
    let ended = child.check(|_| {
        drop(scope!("start"));
        limit_memory("address space", 512 << 10);
        let log = std::fs::File::open("/proc/self/fd/2").unwrap();
        while log.metadata().unwrap().len() == 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    assert!(ended.stderr.contains("ulimit"), "{}", ended.stderr);
}

#[test]
fn reports_after_a_copy_of_the_process_say_that_it_added_faults() {
    let child = child()
        .env("PERFSCOPE_OUTPUT", "out.json")
        .env("PERFSCOPE_INTERVAL", "100ms");
    let ended = child.check(|_| {
        limit_memory("address space", 500 << 20);
        drop(scope!("work"));
        while !std::fs::exists("out.json").unwrap() {
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    let warnings = ended.profile("out.json").warnings().join("\n");
    assert!(warnings.contains("faults are overstated"), "{warnings}");
}

#[test]
fn exit_from_a_signal_handler_never_waits_for_the_allocator() {
    extern "C" fn leave(_: i32) {
        // SAFETY: it is what many C programs do, and what is being tested.
        unsafe { libc::exit(3) };
    }
    for case in ["locked", "free"] {
        let child = child().env("PERFSCOPE_OUTPUT", "out.json");
        let ended = child.case(case).run(|case| {
            drop(scope!("work"));
            // SAFETY: the handler is a plain function, and the alarm turns a hang into a failure.
            let interrupt = || unsafe {
                libc::alarm(30);
                libc::signal(libc::SIGUSR1, leave as extern "C" fn(i32) as usize);
                libc::raise(libc::SIGUSR1);
            };
            match case {
                "locked" => with_allocator_locked(interrupt),
                _ => interrupt(),
            }
        });
        assert_eq!(ended.status.code(), Some(3), "{}", ended.stderr);
        let saved = Profile::load(ended.directory.path().join("out.json"));
        assert_eq!(saved.is_ok(), case == "free");
        assert_eq!(ended.stderr.contains("no report"), case == "locked");
    }
}

#[test]
fn exit_from_the_allocator_during_a_report_does_not_wait_for_that_report() {
    let child = child()
        .env("PERFSCOPE_OUTPUT", "out.json")
        .env("PERFSCOPE_INTERVAL", "100ms");
    let ended = child.run(|_| {
        drop(scope!("work"));
        while !std::fs::exists("out.json").unwrap() {
            std::thread::sleep(Duration::from_millis(10));
        }
        exit_at_next_allocation();
        loop {
            std::thread::sleep(Duration::from_secs(1));
        }
    });
    assert_eq!(ended.status.code(), Some(3));
    assert!(
        ended.stderr.contains("in the middle of one"),
        "{}",
        ended.stderr
    );
}
