use std::io::{BufRead, BufReader, Lines};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, ExitStatus, Stdio};

use super::*;

/// The command, in a process group of its own, once its program is ready.
struct Started {
    command: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Started {
    fn new(place: &Place, options: &[&str], part: &str) -> Started {
        let mut command = place.command(options, &format!("exec {}", playing(part)));
        command.process_group(0).stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        // A shell's background job inherits SIGINT ignored.
        let restore = || {
            // SAFETY: the call takes no pointer.
            unsafe {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::signal(libc::SIGTSTP, libc::SIG_DFL);
            }
            Ok(())
        };
        // SAFETY: `signal` is allowed between `fork` and `exec`.
        let mut command = unsafe { command.pre_exec(restore) }.spawn().unwrap();
        let lines = BufReader::new(command.stdout.take().unwrap()).lines();
        let mut started = Started { command, lines };
        started.await_line("ready");
        started
    }

    fn await_line(&mut self, wanted: &str) {
        assert!(
            self.lines.any(|line| line.unwrap().ends_with(wanted)),
            "no {wanted}"
        );
    }

    fn signal(&self, signal: i32, whole_group: bool) {
        let id = self.command.id() as i32;
        // SAFETY: the call takes no pointer.
        let result = unsafe { libc::kill(if whole_group { -id } else { id }, signal) };
        assert_eq!(result, 0);
    }

    fn await_stop(&self) -> Option<i32> {
        let mut status = 0;
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::waitpid(self.command.id() as i32, &mut status, libc::WUNTRACED) };
        ExitStatus::from_raw(status).stopped_signal()
    }

    fn end(mut self) -> ExitStatus {
        self.command.wait().unwrap()
    }
}

#[test]
fn a_signal_ends_the_program_and_then_the_command_with_a_report() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        for whole_group in [false, true] {
            let place = Place::new();
            let started = Started::new(&place, &[], "serve");
            started.signal(signal, whole_group);
            assert_eq!(started.end().signal(), Some(signal));
            assert_eq!(place.calls(), 3);
        }
    }
}

#[test]
fn the_program_gets_each_signal_once_and_decides_the_status() {
    for whole_group in [false, true] {
        let place = Place::new();
        let mut started = Started::new(&place, &[], "count-signals");
        // Signals are passed on in turn, so the answer to one shows that the command is past the
        // one before.
        for (signal, whole_group, answer) in [
            (libc::SIGUSR1, false, "usr"),
            (libc::SIGINT, whole_group, "int"),
            (libc::SIGUSR1, false, "usr"),
        ] {
            started.signal(signal, whole_group);
            started.await_line(answer);
        }
        assert_eq!(started.end().code(), Some(1));
        assert_eq!(place.calls(), 1);
    }
}

#[test]
fn killing_the_command_kills_the_program() {
    let place = Place::new();
    let mut started = Started::new(&place, &[], "serve");
    started.signal(libc::SIGKILL, false);
    // The program never closes its output, so the end of that is the end of the program.
    assert!(started.lines.next().is_none());
    assert_eq!(started.end().signal(), Some(libc::SIGKILL));
}

#[test]
fn a_crash_is_passed_on() {
    let place = Place::new();
    let output = place
        .command(&[], &format!("exec {}", playing("killed")))
        .output()
        .unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGKILL));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        stderr.contains("entered regions but ended with no final report"),
        "{stderr}"
    );
    assert!(!stderr.contains("no region was entered"), "{stderr}");
}

#[test]
fn the_program_starts_with_the_signals_as_it_would_without_the_command() {
    let show = "grep -E '^Sig(Blk|Ign)' /proc/self/status";
    let script = format!("trap '' HUP; {show}; '{COMMAND}' run -- {show}");
    let lines = run(Place::new().command(&[], &script)).exits(0);
    let (direct, beneath) = lines.split_at(lines.len() / 2);
    assert!(direct.starts_with("SigBlk:\t0000000000000000"), "{lines}");
    assert_eq!(direct, beneath);
}

#[test]
fn ignored_signals_and_closed_streams_are_inherited() {
    let inherit = || {
        // SAFETY: the calls take no pointer.
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
            libc::close(0);
        }
        Ok(())
    };
    let place = Place::new();
    let output = |program: &[&str]| {
        let mut command = command(place.dir.path(), &[&["run", "--"], program].concat());
        // SAFETY: the calls are allowed between `fork` and `exec`.
        unsafe { command.pre_exec(inherit) };
        run(command).exits(0)
    };
    let line = output(&["grep", "^SigIgn", "/proc/self/status"]);
    let ignored = u64::from_str_radix(line["SigIgn:".len()..].trim(), 16).unwrap();
    for signal in [libc::SIGPIPE, libc::SIGCHLD] {
        assert_eq!((ignored >> (signal - 1)) & 1, 1, "{line}");
    }
    output(&["test", "!", "-e", "/proc/self/fd/0"]);
}

#[test]
fn the_command_stops_and_continues_with_the_program() {
    for whole_group in [false, true] {
        let place = Place::new();
        let started = Started::new(&place, &[], "stop");
        assert_eq!(started.await_stop(), Some(libc::SIGTSTP));
        started.signal(libc::SIGCONT, whole_group);
        assert_eq!((started.end().code(), place.calls()), (Some(0), 1));

        let started = Started::new(&place, &[], "serve");
        started.signal(libc::SIGTSTP, whole_group);
        assert_eq!(started.await_stop(), Some(libc::SIGTSTP));
        started.signal(libc::SIGCONT, whole_group);
        started.signal(libc::SIGTERM, false);
        assert_eq!(
            (started.end().signal(), place.calls()),
            (Some(libc::SIGTERM), 3)
        );
    }
}
