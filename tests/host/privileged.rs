//! A setuid program takes nothing from its caller.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use perfscope::{Config, Profile, scope};

use crate::require;
use crate::support::*;

const NOBODY: u32 = 65534;
const INSIDE: &str = "PERFSCOPE_TEST_SETUID";
const NOT_HONOURED: i32 = 77;

/// Runs the test again as a setuid-root program that an ordinary user starts, and there runs `body`.
///
/// Returns what it printed, or `None` if that cannot be done here.
fn as_setuid(prepare: impl FnOnce(&mut Command), body: impl FnOnce()) -> Option<String> {
    if std::env::var_os(INSIDE).is_some() {
        if !is_root() {
            std::process::exit(NOT_HONOURED);
        }
        body();
        std::process::exit(0);
    }
    fs::copy(std::env::current_exe().unwrap(), "program").unwrap();
    fs::set_permissions("program", Permissions::from_mode(0o4755)).unwrap();
    // The program writes the receipt before it knows whether it has become root.
    let receipt = std::env::var_os("PERFSCOPE_TEST_RECEIPT").unwrap();
    fs::set_permissions(receipt, Permissions::from_mode(0o666)).unwrap();
    let mut command = Command::new(std::path::absolute("program").unwrap());
    command.args(std::env::args().skip(1)).env(INSIDE, "1");
    prepare(command.uid(NOBODY).gid(NOBODY));
    // SAFETY: `alarm` may be called after a fork. It turns a hang into a failure.
    unsafe {
        command.pre_exec(|| {
            libc::alarm(30);
            Ok(())
        })
    };
    let output = command.output();
    fs::remove_file("program").unwrap();
    let output = output.unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    if output.status.code() == Some(NOT_HONOURED) {
        skip("the setuid bit has no effect here");
        return None;
    }
    assert!(output.status.success(), "{}: {stderr}", output.status);
    Some(stderr.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn it_does_not_run_the_callers_perf() {
    require!(is_root(), "it needs root");
    child().check(|_| {
        let offer_perf = |command: &mut Command| {
            fs::write("perf", "#!/bin/sh\n: >ran").unwrap();
            fs::set_permissions("perf", Permissions::from_mode(0o755)).unwrap();
            command.env("PATH", std::env::current_dir().unwrap());
        };
        let stderr = as_setuid(offer_perf, || {
            let refusal = Config::new().events("inst_retired.any").install();
            eprintln!("{}", refusal.unwrap_err());
        });
        assert!(!fs::exists("ran").unwrap());
        if let Some(stderr) = stderr {
            assert!(stderr.contains("does not run perf"), "{stderr}");
        }
    });
}

#[test]
fn it_uses_no_file_in_the_callers_directory() {
    require!(is_root(), "it needs root");
    child().check(|_| {
        let offer_metric = |_: &mut Command| {
            let metric = r#"[{"MetricName": "planted", "MetricExpr": "1"}]"#;
            fs::write("metrics.json", metric).unwrap();
        };
        let stderr = as_setuid(offer_metric, || {
            let config = Config::new().output("out.json");
            config.metrics_file("metrics.json").install().unwrap();
            drop(scope!("work"));
        });
        assert!(!fs::exists("out.json").unwrap());
        if let Some(stderr) = stderr {
            assert!(
                stderr.contains("`out.json` is left out")
                    && stderr.contains("`metrics.json` is left out")
                    && stderr.contains(" work ")
                    && !stderr.contains("planted"),
                "{stderr}"
            );
        }
    });
}

#[test]
fn it_follows_no_link_of_the_callers_and_ignores_their_umask() {
    require!(is_root(), "it needs root");
    child().check(|_| {
        let plant = |command: &mut Command| {
            fs::write("precious", "kept").unwrap();
            symlink("precious", "link.json").unwrap();
            fs::write("theirs.json", "").unwrap();
            for name in ["link.json", "theirs.json"] {
                lchown(name, Some(NOBODY), Some(NOBODY)).unwrap();
            }
            // SAFETY: `umask` may be called after a fork.
            unsafe {
                command.pre_exec(|| {
                    libc::umask(0);
                    Ok(())
                })
            };
        };
        let names = ["link.json", "theirs.json", "new.json"];
        let ran = as_setuid(plant, || {
            let paths = names.map(|name| std::path::absolute(name).unwrap().display().to_string());
            Config::new().output(paths.join(",")).install().unwrap();
            drop(scope!("work"));
        });
        assert_eq!(fs::read_to_string("precious").unwrap(), "kept");
        for name in names.iter().filter(|_| ran.is_some()) {
            let file = fs::symlink_metadata(name).unwrap();
            assert_eq!((file.uid(), file.mode()), (0, 0o100644), "{name}");
            assert_eq!(row(&Profile::load(name).unwrap(), &["work"]).calls(), 1);
        }
    });
}

#[test]
fn it_does_not_open_the_file_that_its_first_argument_names() {
    require!(is_root(), "it needs root");
    child().check(|_| {
        // Opening a FIFO that has no writer would never return.
        let name_a_fifo = |command: &mut Command| {
            // SAFETY: the name is a C string.
            assert_eq!(unsafe { libc::mkfifo(c"fifo".as_ptr(), 0o666) }, 0);
            command.arg0("./fifo");
        };
        let stderr = as_setuid(name_a_fifo, || drop(scope!("work")));
        assert!(stderr.is_none_or(|stderr| stderr.contains(" work ")));
    });
}

#[test]
fn the_caller_does_not_choose_the_reporting_threads_stack() {
    require!(is_root(), "it needs root");
    child().check(|_| {
        // With one test thread, the harness runs on the main thread if it can start no other.
        let ask_too_much = |command: &mut Command| {
            command.env("RUST_MIN_STACK", (1_u64 << 62).to_string());
        };
        let stderr = as_setuid(ask_too_much, || {
            let config = Config::new().interval(Duration::from_secs(3600));
            config.install().unwrap();
            drop(scope!("work"));
        });
        assert!(stderr.is_none_or(|stderr| !stderr.contains("no thread could be started")));
    });
}
