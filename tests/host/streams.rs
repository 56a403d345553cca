//! Standard streams that are stalled, closed or redirected.

use std::fs::{self, File};
use std::os::fd::IntoRawFd;

use perfscope::{scope, scope_named};

use crate::support::*;

fn redirect(from: i32, to: i32) {
    // SAFETY: the call takes only integers.
    assert_eq!(unsafe { libc::dup2(from, to) }, to);
}

/// The writing end of something that nobody will read.
fn unread(kind: &str) -> i32 {
    let mut ends = [0; 2];
    let [reader, writer] = ends.each_mut().map(std::ptr::from_mut);
    // SAFETY: there is room for both descriptors, and the other pointers may be null.
    let status = unsafe {
        match kind {
            "pipe" => libc::pipe(ends.as_mut_ptr()),
            "socket" => libc::socketpair(libc::AF_UNIX, libc::SOCK_STREAM, 0, ends.as_mut_ptr()),
            _ => {
                let (no_name, no_mode) = (std::ptr::null_mut(), std::ptr::null());
                libc::openpty(reader, writer, no_name, no_mode, std::ptr::null())
            }
        }
    };
    assert_eq!(status, 0);
    ends[1]
}

#[test]
fn a_reader_that_has_stopped_does_not_keep_the_program_from_ending() {
    let check = |kind: &str| {
        let child = child().env("PERFSCOPE_OUTPUT", "/dev/stderr,stderr,out.json");
        let ended = child.case(kind).check(|kind| {
            // The table is larger than any of them holds.
            (0..3000).for_each(|number| drop(scope_named(&number.to_string())));
            redirect(unread(kind), 1);
            redirect(1, 2);
            // SAFETY: the call takes only an integer. It turns a hang into a failure.
            unsafe { libc::alarm(60) };
        });
        assert_eq!(ended.profile("out.json").rows().len(), 3000);
    };
    if let Ok(kind) = std::env::var("PERFSCOPE_TEST_CASE") {
        return check(&kind);
    }
    // Each waits out the limit, so they do it together.
    let test = std::thread::current().name().unwrap().to_owned();
    std::thread::scope(|threads| {
        for kind in ["pipe", "socket", "terminal"] {
            let thread = std::thread::Builder::new().name(test.clone());
            thread.spawn_scoped(threads, move || check(kind)).unwrap();
        }
    });
}

#[test]
fn a_file_that_gets_the_number_of_a_closed_stream_is_untouched() {
    for case in ["Rust early", "Rust late", "C early", "C late"] {
        let child = child().env(
            "PERFSCOPE_OUTPUT",
            "stderr,/dev/stderr,/dev/stdout,out.json",
        );
        let ended = child.case(case).check(|case| {
            if case.ends_with("late") {
                drop(scope!("before"));
            }
            // SAFETY: the standard streams belong to nobody.
            (0..3).for_each(|fd| _ = unsafe { libc::close(fd) });
            for (number, name) in (0..).zip(["in", "index", "data"]) {
                fs::write(name, "the program's").unwrap();
                let file = File::options().append(true).open(name).unwrap();
                assert_eq!(file.into_raw_fd(), number);
                if case.starts_with('C') {
                    // SAFETY: the call takes only integers.
                    unsafe { libc::fcntl(number, libc::F_SETFD, 0) };
                }
            }
            drop(scope!("work"));
        });
        for name in ["index", "data"] {
            let text = fs::read_to_string(ended.directory.path().join(name)).unwrap();
            assert_eq!(text, "the program's", "{case}");
        }
        assert_eq!(row(&ended.profile("out.json"), &["work"]).calls(), 1);
    }
}

#[test]
fn a_log_that_the_program_redirects_its_streams_to_gets_the_table() {
    for case in ["standard error", "both"] {
        let child = child().env("PERFSCOPE_OUTPUT", "stderr");
        let ended = child.case(case).check(|case| {
            drop(scope!("work"));
            redirect(File::create("log").unwrap().into_raw_fd(), 2);
            if case == "both" {
                redirect(2, 1);
            }
        });
        let log = fs::read_to_string(ended.directory.path().join("log")).unwrap();
        assert!(log.contains("work"), "{case}: {log}");
    }
}
