//! What this machine offers, and what the kernel says about this process.

use perf_event::Builder;
use perf_event::events::{Hardware, Software};

/// The guest's shape, if this is the guest.
pub fn guest() -> Option<String> {
    std::env::var("PERFSCOPE_TEST_GUEST").ok()
}

pub fn has_perf_event() -> bool {
    Builder::new(Software::DUMMY).build().is_ok()
}

pub fn may_count_kernel() -> bool {
    Builder::new(Software::DUMMY)
        .include_kernel()
        .build()
        .is_ok()
}

/// The guest always has one, so its tests fail and are never skipped.
pub fn has_pmu() -> bool {
    guest().is_some() || Builder::new(Hardware::INSTRUCTIONS).build().is_ok()
}

pub fn has_perf() -> bool {
    guest().is_some()
        || std::process::Command::new("perf")
            .arg("--version")
            .output()
            .is_ok_and(|output| output.status.success())
}

pub fn may_read_registers() -> bool {
    let switches = [
        "/proc/sys/kernel/perf_user_access",
        "/sys/devices/cpu/rdpmc",
        "/sys/devices/cpu_core/rdpmc",
    ];
    switches
        .iter()
        .any(|path| std::fs::read_to_string(path).is_ok_and(|value| value.trim() != "0"))
}

/// How many perf_event descriptors the process has.
pub fn open_events() -> usize {
    let links = std::fs::read_dir("/proc/self/fd").unwrap();
    let targets = links.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    targets
        .filter(|target| target.to_string_lossy().contains("perf_event"))
        .count()
}

pub fn mapped_events() -> usize {
    std::fs::read_to_string("/proc/self/maps")
        .unwrap()
        .matches("perf_event")
        .count()
}

/// The number after `label` in one of the thread's files in procfs.
pub fn thread_figure(file: &str, label: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/thread-self/{file}")).unwrap();
    number_after(&text, label)
}

/// How often the kernel has switched this thread out against its will.
pub fn preemptions() -> u64 {
    thread_figure("status", "nonvoluntary_ctxt_switches:")
}

/// How often this thread has been switched out, for any reason.
pub fn switches() -> u64 {
    // SAFETY: the structure is plain integers, and the pointer is valid for the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage
    };
    (usage.ru_nvcsw + usage.ru_nivcsw) as u64
}

pub fn number_after(text: &str, label: &str) -> u64 {
    let (_, rest) = text.split_once(label).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

/// Lets the process grow by only so many more bytes.
pub fn limit_memory(resource: &str, room: u64) {
    let (resource, label) = match resource {
        "address space" => (libc::RLIMIT_AS, "VmSize:"),
        _ => (libc::RLIMIT_DATA, "VmData:"),
    };
    let bytes = thread_figure("status", label) * 1024 + room;
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: the pointer is valid for the call.
    assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
}
