//! What the command and the report say about a machine that has a PMU.

use std::os::fd::AsRawFd;
use std::process::ExitCode;

use crate::support::*;
use crate::{require, require_pmu};

#[test]
fn every_read_path_passes_verification() {
    require_pmu!();
    child().check(|_| {
        let output = std::fs::File::create("verified").unwrap();
        // SAFETY: the call takes only integers.
        unsafe { libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO) };
        let status = perfscope_cli::run(["perfscope", "doctor", "--verify"].map(Into::into));
        let text: String = std::fs::read_to_string("verified").unwrap();
        assert_eq!(status, ExitCode::SUCCESS, "{text}");

        let passed = |workload: &str| text.matches(&format!("ok       {workload}")).count();
        assert_eq!(passed("page-faults"), 3, "{text}");
        // A real machine may pass over its registers for being slow, or have counters to spare.
        let paths = 1 + usize::from(may_read_registers());
        match guest() {
            Some(_) => assert_eq!(
                [passed("instructions"), passed("the worst")],
                [paths; 2],
                "{text}"
            ),
            None => assert!(passed("instructions") > 0, "{text}"),
        }
    });
}

#[test]
fn at_paranoid_level_3_the_remedy_names_the_capability_that_works() {
    const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
    const CAP_SYS_ADMIN: u32 = 21;
    const CAP_PERFMON: u32 = 38;
    require!(
        guest().is_some() && is_root(),
        "it changes a sysctl, so it needs root in the guest"
    );
    for capability in [CAP_PERFMON, CAP_SYS_ADMIN] {
        child().case(&capability.to_string()).check(|capability| {
            let before: String = std::fs::read_to_string(PARANOID).unwrap();
            let capability: u32 = capability.parse().unwrap();
            std::fs::write(PARANOID, "3").unwrap();
            let counting = std::thread::spawn(move || {
                keep_only(capability);
                perfscope::measure(|| run_instructions(1_000)).1
            });
            let counts = counting.join();
            std::fs::write(PARANOID, before).unwrap();
            let reason = counts.as_ref().unwrap().unavailable("instructions");
            let names_it = reason.map(|reason| reason.contains("grant CAP_SYS_ADMIN"));
            assert_eq!(
                names_it,
                (capability == CAP_PERFMON).then_some(true),
                "{reason:?}"
            );
        });
    }
}

/// Takes every other capability from the calling thread.
fn keep_only(capability: u32) {
    const VERSION_3: u32 = 0x2008_0522;
    let header: [u32; 2] = [VERSION_3, 0];
    // The effective, permitted and inheritable sets, for each 32 capabilities.
    let mut sets = [[0u32; 3]; 2];
    sets[capability as usize / 32][..2].fill(1 << (capability % 32));
    // SAFETY: both arrays have the layout that capset(2) reads.
    let outcome = unsafe { libc::syscall(libc::SYS_capset, &header, &sets) };
    assert_eq!(outcome, 0);
}
