//! Turns the kernel's refusal of an event into its cause and its remedy.

use std::io;

use crate::event::Class;
use crate::machine::Machine;
use crate::sys::descriptors;

pub(crate) const NO_PMU: &str = "this machine exposes no hardware counters (virtual machine?); \
    use bare metal, or an instance type or hypervisor setting with a virtual PMU";

pub(crate) const NEEDS_KERNEL: &str = "counting in the kernel is not permitted; \
    allow it with `sysctl kernel.perf_event_paranoid=1`, or grant CAP_PERFMON";

pub(crate) const UNTRUSTWORTHY_PMU: &str = "the hardware counters are untrustworthy: they open, \
    but barely counted a loop of known length; check the hypervisor's virtual PMU";

pub(super) const OFFLINE: &str = "every CPU that has this event is offline";

pub(crate) const NO_INHERIT_THREAD: &str =
    "counting threads without child processes takes Linux 5.13 or later";

pub(super) const SYSTEM_ONLY: &str =
    "this event belongs to no thread, so only `system_scope` can count it";

/// Why not even the simplest event opens.
pub(super) fn of_everything(error: &io::Error, machine: &Machine) -> String {
    match (error.raw_os_error(), machine.paranoid()) {
        (Some(libc::EACCES), Some(level @ 3..)) => format!(
            "kernel.perf_event_paranoid is {level}, which refuses every event; \
             allow them with `sysctl kernel.perf_event_paranoid=2`"
        ),
        (Some(libc::EACCES), _) => "perf_event_open was denied (EACCES); \
            `sysctl kernel.perf_event_paranoid=2` allows it, unless an SELinux, AppArmor or \
            seccomp policy forbids it"
            .to_owned(),
        (Some(libc::EPERM), _) => "perf_event_open is blocked (EPERM), as by a container's \
            seccomp profile; allow the call there, or run with `--cap-add PERFMON`"
            .to_owned(),
        (Some(libc::ENOSYS), _) => "this kernel or sandbox has no perf_event_open (ENOSYS); \
            use a kernel built with CONFIG_PERF_EVENTS, or a runtime that passes the call on"
            .to_owned(),
        (None, _) if error.kind() == io::ErrorKind::Unsupported => {
            "events are counted only on 64-bit Linux".to_owned()
        }
        _ => of_resources(error),
    }
}

/// Why one event does not open, when others do.
pub(super) fn of_event(error: &io::Error, class: Class, machine: &Machine) -> String {
    let is_hardware: bool = matches!(class, Class::Core | Class::Topdown);
    match error.raw_os_error() {
        Some(_) if is_hardware && machine.core_pmus().is_empty() => NO_PMU.to_owned(),
        // The paranoid level refuses with EACCES. EPERM comes from the PMU's driver.
        Some(libc::EPERM) if is_hardware => {
            "the processor's driver refuses the event (EPERM); try it without modifiers \
             such as `:u`, or grant CAP_PERFMON"
                .to_owned()
        }
        Some(libc::EACCES | libc::EPERM) if machine.paranoid() >= Some(2) => {
            NEEDS_KERNEL.to_owned()
        }
        Some(libc::EACCES | libc::EPERM) => of_cpu_wide(),
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV) if is_hardware => {
            "this processor does not have the event, or its hypervisor hides it".to_owned()
        }
        Some(libc::ENOSPC) if class == Class::Breakpoint => {
            "the processor has no more breakpoint registers; ask for fewer".to_owned()
        }
        Some(libc::EINVAL | libc::ENOENT | libc::EOPNOTSUPP | libc::E2BIG) => {
            format!("the kernel does not accept the event as it is written ({error})")
        }
        _ => of_resources(error),
    }
}

/// What counting a whole CPU takes.
pub(crate) fn of_cpu_wide() -> String {
    "counting whole CPUs is not permitted; \
     allow it with `sysctl kernel.perf_event_paranoid=0`, or grant CAP_PERFMON"
        .to_owned()
}

/// Why an event that is known to be valid did not open.
pub(crate) fn of_resources(error: &io::Error) -> String {
    if error.kind() == io::ErrorKind::QuotaExceeded {
        format!(
            "perfscope keeps to 1/{} of the descriptor limit, which is too few; raise `ulimit -n`",
            descriptors::SHARE
        )
    } else if error.raw_os_error() == Some(libc::EMFILE) {
        "the process has run out of descriptors; raise `ulimit -n`".to_owned()
    } else if error.raw_os_error() == Some(libc::EBUSY) {
        "another program has exclusive use of the counters (EBUSY); run when it has ended"
            .to_owned()
    } else {
        format!("perf_event_open failed: {error}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::fake;

    #[test]
    fn each_refusal_of_a_hardware_event_has_its_own_cause() {
        let files = fake::zen4().file("proc/sys/kernel/perf_event_paranoid", "2");
        for (code, cause) in [
            (libc::EACCES, "perf_event_paranoid=1"),
            (libc::EPERM, "without modifiers"),
            (libc::EBUSY, "exclusive use"),
            (libc::ENOENT, "does not have the event"),
            (libc::EINVAL, "as it is written"),
            (libc::EMFILE, "ulimit -n"),
        ] {
            let error = io::Error::from_raw_os_error(code);
            let message = of_event(&error, Class::Core, &files.machine());
            assert!(message.contains(cause), "{error}: {message}");
        }
    }
}
