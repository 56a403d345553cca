//! Hardened services, whose seccomp filters kill for calls that a report would otherwise make.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use libc::SECCOMP_RET_KILL_PROCESS;
use perfscope::scope;

use crate::require;
use crate::support::*;

const STRANGER: u32 = 4711;

/// Has the report at exit replace a file, under a filter that kills for the calls in `case`.
fn replace_a_file(case: &str) {
    std::fs::write("out.json", "").unwrap();
    std::fs::set_permissions("out.json", PermissionsExt::from_mode(0o640)).unwrap();
    for word in case.split(' ') {
        let call = match word {
            "stranger's" => {
                chown("out.json", Some(STRANGER), Some(STRANGER)).unwrap();
                continue;
            }
            "fchown" => libc::SYS_fchown,
            "memfd_create" => libc::SYS_memfd_create,
            "clone" => libc::SYS_clone,
            _ => libc::SYS_reboot,
        };
        filter_call(call, SECCOMP_RET_KILL_PROCESS);
    }
    let _guard = scope!("work");
    touch_pages(100);
}

/// Gives the new file's owner.
fn check(child: Child) -> u32 {
    let ended = (child.env("PERFSCOPE_OUTPUT", "out.json")).check(replace_a_file);
    let profile = ended.profile("out.json");
    assert_calls_and_faults(&profile, &["work"], (1, 100));
    assert_eq!(ended.files().len(), 1);
    let file = ended.files()[0].metadata().unwrap();
    assert_eq!(file.mode() & 0o777, 0o640);
    file.uid()
}

#[test]
fn a_file_is_written_without_the_calls_that_kill() {
    for case in ["fchown", "memfd_create"] {
        check(child().case(case));
    }
}

#[test]
fn with_a_setting_those_calls_are_not_even_tried() {
    let child = child().env("PERFSCOPE_PERF_EVENT", "off");
    check(child.case("fchown memfd_create clone"));
}

#[test]
fn a_file_keeps_its_owner_unless_that_would_kill() {
    require!(is_root(), "it needs root");
    assert_eq!(check(child().case("stranger's reboot")), STRANGER);
    assert_eq!(check(child().case("stranger's fchown")), 0);
}
