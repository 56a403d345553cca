//! Turns the kernel's refusal of an event into its cause and its remedy.

use std::io;

use perfscope_events::event::Class;
use perfscope_events::machine::Machine;
use perfscope_events::reason::{Cause, Reason};

use crate::sys::descriptors;

/// From this level on, Debian's and Ubuntu's kernels refuse all who lack CAP_SYS_ADMIN.
const PARANOID_REFUSES_ALL: i32 = 3;

const KERNEL_DENIED: &str = "counting in the kernel is not permitted";
const ALLOW_KERNEL: &str =
    "allow it with `sysctl kernel.perf_event_paranoid=1`, or grant CAP_PERFMON";

pub fn no_pmu() -> Reason {
    Reason::unsupported("this machine exposes no hardware counters (virtual machine?)")
        .with_remedy("use `perfscope run --simulate`, bare metal, or a virtual PMU")
}

pub(super) fn untrustworthy_pmu() -> Reason {
    let explanation = "the hardware counters are untrustworthy: they open, \
        but barely counted a loop of known length";
    Reason::new(Cause::Untrustworthy, explanation).with_remedy("check the hypervisor's virtual PMU")
}

const SILENT_REMEDY: &str = "check that the processor has it, and that no hypervisor filters it";

pub(super) fn silent_event() -> Reason {
    let explanation = "the event opens, but counted nothing in work that must raise it";
    Reason::new(Cause::Untrustworthy, explanation).with_remedy(SILENT_REMEDY)
}

/// For a count of 0, of an event that [`super::PlannedEvent::may_be_silent`].
pub fn doubtful_zero() -> Reason {
    let explanation = "an event that has never counted may be one that does not work here";
    Reason::new(Cause::Untrustworthy, explanation).with_remedy(SILENT_REMEDY)
}

pub(crate) const HEAP_OF_REGIONS_ONLY: &str =
    "it comes from samples of the heap, which only regions have";

pub(crate) fn heap_of_regions_only() -> Reason {
    Reason::unsupported(HEAP_OF_REGIONS_ONLY)
        .with_remedy("use `peak-bytes`, or `allocated-bytes` and `freed-bytes`")
}

pub(crate) fn no_allocator() -> Reason {
    if !cfg!(feature = "enabled") {
        return Reason::unsupported("the allocator is compiled out")
            .with_remedy("turn on perfscope's `enabled` feature");
    }
    Reason::unsupported("the program's global allocator is not perfscope's").with_remedy(
        "add `#[global_allocator]` and `static ALLOCATOR: perfscope::Allocator<std::alloc::System> \
         = perfscope::Allocator::new(std::alloc::System);`",
    )
}

pub(super) fn no_scheduler_figures() -> Reason {
    Reason::unsupported("this system does not show a thread's waits")
        .with_remedy("use Linux with CONFIG_SCHED_INFO, and with /proc mounted")
}

/// `turn_on` is a shell command.
pub fn registers_off(turn_on: &str) -> Reason {
    Reason::unsupported("register reads are turned off")
        .with_remedy(&format!("as root, run `{turn_on}`"))
}

pub(super) fn offline() -> Reason {
    Reason::unsupported("every CPU that has this event is offline")
}

pub(super) fn system_only() -> Reason {
    let explanation = "this event belongs to no thread, so only `system_scope` can count it";
    Reason::new(Cause::SystemOnly, explanation)
}

pub(super) fn only_in_kernel() -> Reason {
    Reason::unsupported("this event happens only in the kernel, which `:u` leaves out")
}

/// For a count that must be whole.
pub fn of_kernel_share() -> Reason {
    Reason::new(Cause::Errno(libc::EACCES), KERNEL_DENIED).with_remedy(&format!(
        "write `:u` after the event to count user space alone, or {ALLOW_KERNEL}"
    ))
}

pub(super) fn by_setting() -> Reason {
    Reason::new(
        Cause::NotCalled,
        "perf_event_open is turned off by a setting",
    )
    .with_remedy("remove PERFSCOPE_PERF_EVENT or `Config::perf_event`")
}

pub(super) fn fatal_call() -> Reason {
    let explanation = "a seccomp filter would kill the program for calling perf_event_open";
    Reason::new(Cause::NotCalled, explanation)
        .with_remedy("allow the call there, as with systemd's `SystemCallFilter=perf_event_open`")
}

pub(super) fn untried_call(error: &io::Error) -> Reason {
    let explanation = format!(
        "a seccomp filter may kill the program for calling perf_event_open, \
         which could not be tried in a child process: {error}"
    );
    Reason::new(Cause::NotCalled, explanation)
        .with_remedy("if the filter allows the call, set PERFSCOPE_PERF_EVENT=on")
}

/// Why not even the simplest event opens.
pub(super) fn of_everything(error: &io::Error, machine: &Machine) -> Reason {
    let refusing_level = (machine.paranoid()).filter(|&level| level >= PARANOID_REFUSES_ALL);
    let because = |explanation: &str| Reason::new(cause_of(error), explanation);
    const BLOCKED: &str = "perf_event_open is blocked (EPERM), as by a container's seccomp profile";
    // Podman's default profile used to refuse the call to all who lacked CAP_SYS_ADMIN.
    const UNBLOCK: &str = "run with `--cap-add PERFMON`, or allow the call in a profile given with \
        `--security-opt seccomp=FILE`, which Podman from before late 2025 needs even with that \
        capability";
    match (error.raw_os_error(), refusing_level) {
        (Some(libc::EACCES), Some(level)) => because(&format!(
            "kernel.perf_event_paranoid is {level}, which refuses every event"
        ))
        .with_remedy(
            "allow them with `sysctl kernel.perf_event_paranoid=2`, or grant CAP_SYS_ADMIN: \
             CAP_PERFMON is not enough at this level",
        ),
        (Some(libc::EACCES), None) => because("perf_event_open was denied (EACCES)").with_remedy(
            "`sysctl kernel.perf_event_paranoid=2` allows it, unless an SELinux, AppArmor or \
             seccomp policy forbids it",
        ),
        (Some(libc::EPERM), None) => because(BLOCKED).with_remedy(UNBLOCK),
        (Some(libc::EPERM), Some(level)) => because(BLOCKED).with_remedy(&format!(
            "{UNBLOCK}, and either way lower the host's \
             kernel.perf_event_paranoid from {level} to 2"
        )),
        (Some(libc::ENOSYS), _) => {
            because("this kernel or sandbox has no perf_event_open (ENOSYS)").with_remedy(
                "use a kernel built with CONFIG_PERF_EVENTS, or a runtime and a seccomp profile \
                 that pass the call on",
            )
        }
        (Some(libc::ENODEV), _) => {
            because("this sandbox has no perf events (ENODEV), as under gVisor")
                .with_remedy("use a runtime that passes the call on to Linux, such as runc")
        }
        (None, _) if error.kind() == io::ErrorKind::Unsupported => {
            because("events are counted only on 64-bit Linux")
        }
        _ => of_resources(error),
    }
}

/// Why one event does not open, when others do.
pub fn of_event(error: &io::Error, class: Class, machine: &Machine) -> Reason {
    let is_hardware: bool = matches!(class, Class::Core | Class::Topdown);
    let because = |explanation: &str| Reason::new(cause_of(error), explanation);
    match error.raw_os_error() {
        Some(_) if is_hardware && machine.core_pmus().is_empty() => {
            no_pmu().with_cause(cause_of(error))
        }
        // The paranoid level refuses with EACCES. EPERM comes from the PMU's driver.
        Some(libc::EPERM) if is_hardware => {
            because("the processor's driver refuses the event (EPERM)")
                .with_remedy("try it without modifiers such as `:u`, or grant CAP_PERFMON")
        }
        Some(libc::EACCES | libc::EPERM) if machine.paranoid() >= Some(2) => {
            because(KERNEL_DENIED).with_remedy(ALLOW_KERNEL)
        }
        Some(libc::EACCES | libc::EPERM) => of_whole_cpu(error),
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV) if is_hardware => {
            because("this processor does not have the event, or its hypervisor hides it")
        }
        Some(libc::ENOSPC) if class == Class::Breakpoint => {
            because("the processor has no more breakpoint registers").with_remedy("ask for fewer")
        }
        Some(libc::EINVAL | libc::ENOENT | libc::EOPNOTSUPP | libc::E2BIG) => because(&format!(
            "the kernel does not accept the event as it is written ({error})"
        )),
        _ => of_resources(error),
    }
}

/// Why an event that is known to be valid did not open for a whole CPU.
pub(crate) fn of_whole_cpu(error: &io::Error) -> Reason {
    if error.kind() != io::ErrorKind::PermissionDenied {
        return of_resources(error);
    }
    Reason::new(cause_of(error), "counting whole CPUs is not permitted")
        .with_remedy("allow it with `sysctl kernel.perf_event_paranoid=0`, or grant CAP_PERFMON")
}

/// Why an event that is known to be valid did not open for a thread and those that it starts.
pub fn of_process(error: &io::Error) -> Reason {
    if !lacks_inherit_thread(error) {
        return of_resources(error);
    }
    let explanation = "this kernel cannot count new threads without child processes";
    Reason::new(cause_of(error), explanation).with_remedy("use Linux 5.13 or later")
}

/// The events themselves are known to open, so EINVAL can only mean that the kernel does not know
/// `inherit_thread`.
pub(crate) fn lacks_inherit_thread(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EINVAL)
}

/// Why an event that is known to be valid did not open.
pub fn of_resources(error: &io::Error) -> Reason {
    let because = |explanation: &str| Reason::new(cause_of(error), explanation);
    match cause_of(error) {
        Cause::DescriptorShare => because(&format!(
            "perfscope keeps to 1/{} of the descriptor limit, which is too few",
            descriptors::SHARE
        ))
        .with_remedy("raise `ulimit -n`"),
        Cause::Errno(libc::EMFILE) => {
            because("the process has run out of descriptors").with_remedy("raise `ulimit -n`")
        }
        Cause::Errno(libc::EBUSY) => {
            because("another program has exclusive use of the counters (EBUSY)")
                .with_remedy("run when it has ended")
        }
        _ => because(&format!("perf_event_open failed: {error}")),
    }
}

fn cause_of(error: &io::Error) -> Cause {
    match (error.raw_os_error(), error.kind()) {
        (Some(errno), _) => Cause::Errno(errno),
        (None, io::ErrorKind::QuotaExceeded) => Cause::DescriptorShare,
        (None, io::ErrorKind::Unsupported) => Cause::Unsupported,
        (None, _) => Cause::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use perfscope_events::machine::fake;

    use super::*;

    fn at_level(paranoid: &str) -> Machine {
        let files = fake::zen4().file("proc/sys/kernel/perf_event_paranoid", paranoid);
        files.machine()
    }

    #[test]
    fn each_refusal_of_a_hardware_event_has_its_own_cause() {
        for (code, words) in [
            (libc::EACCES, "perf_event_paranoid=1"),
            (libc::EPERM, "without modifiers"),
            (libc::EBUSY, "exclusive use"),
            (libc::ENOENT, "does not have the event"),
            (libc::EINVAL, "as it is written"),
            (libc::EMFILE, "ulimit -n"),
        ] {
            let error = io::Error::from_raw_os_error(code);
            let reason: Reason = of_event(&error, Class::Core, &at_level("2"));
            assert!(reason.as_str().contains(words), "{error}: {reason}");
            assert_eq!(*reason.cause(), Cause::Errno(code));
        }
    }

    #[test]
    fn each_refusal_of_everything_has_a_remedy_that_works_at_that_level() {
        for (code, level, words) in [
            (libc::EACCES, "3", "CAP_SYS_ADMIN"),
            (libc::EACCES, "4", "CAP_SYS_ADMIN"),
            (libc::EPERM, "2", "--cap-add PERFMON"),
            (libc::EPERM, "4", "perf_event_paranoid from 4 to 2"),
            (libc::EPERM, "2", "--security-opt seccomp="),
            (libc::EPERM, "4", "--security-opt seccomp="),
            (libc::ENOSYS, "2", "seccomp profile"),
            (libc::ENODEV, "2", "runc"),
        ] {
            let reason = of_everything(&io::Error::from_raw_os_error(code), &at_level(level));
            let (_, remedy) = reason.parts();
            assert!(remedy.unwrap().contains(words), "{reason}");
            assert_eq!(*reason.cause(), Cause::Errno(code));
        }
    }
}
