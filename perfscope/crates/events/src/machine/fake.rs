//! Machines for tests, built from sysfs trees in temporary directories.
//!
//! `fake::skylake().machine()` is a whole one; `.file(..)` and `.without(..)` vary it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::{CPU_DIR, Machine, PMU_DIR};
use crate::machine::sysfs::KernelDir;

type Files<'a> = &'a [(&'a str, &'a str)];

const X86_FORMATS: Files = &[
    ("event", "config:0-7"),
    ("umask", "config:8-15"),
    ("edge", "config:18"),
    ("inv", "config:23"),
    ("cmask", "config:24-31"),
];
const INTEL_FORMATS: Files = &[
    ("pc", "config:19"),
    ("offcore_rsp", "config1:0-63"),
    ("ldlat", "config1:0-15"),
    ("frontend", "config1:0-23"),
];
const INTEL_ALIASES: Files = &[
    ("cpu-cycles", "event=0x3c"),
    ("instructions", "event=0xc0"),
    ("ref-cycles", "event=0x00,umask=0x03"),
    ("mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
];
const TOPDOWN_LEVEL_1: Files = &[
    ("slots", "event=0x00,umask=0x4"),
    ("topdown-retiring", "event=0x00,umask=0x80"),
    ("topdown-bad-spec", "event=0x00,umask=0x81"),
    ("topdown-fe-bound", "event=0x00,umask=0x82"),
    ("topdown-be-bound", "event=0x00,umask=0x83"),
];
const TOPDOWN_LEVEL_2: Files = &[
    ("topdown-heavy-ops", "event=0x00,umask=0x84"),
    ("topdown-br-mispredict", "event=0x00,umask=0x85"),
    ("topdown-fetch-lat", "event=0x00,umask=0x86"),
    ("topdown-mem-bound", "event=0x00,umask=0x87"),
];
const ATOM_TOPDOWN: Files = &[
    ("topdown-retiring", "event=0xc2,umask=0x0"),
    ("topdown-bad-spec", "event=0x73,umask=0x0"),
    ("topdown-fe-bound", "event=0x71,umask=0x0"),
    ("topdown-be-bound", "event=0x74,umask=0x0"),
];
const ENERGY: Files = &[
    ("energy-pkg", "event=0x02"),
    ("energy-pkg.scale", "2.3283064365386962890625e-10"),
    ("energy-pkg.unit", "Joules"),
];

/// A tree of kernel files under construction.
pub struct FakeMachine(Arc<TempDir>);

impl FakeMachine {
    /// A kernel with perf events, and no CPUs yet.
    pub fn empty() -> Self {
        Self(Arc::new(TempDir::new().unwrap()))
            .file("proc/sys/kernel/perf_event_paranoid", "2")
            .file("proc/sys/kernel/nmi_watchdog", "0")
            .pmu("software", 1)
            .pmu("tracepoint", 2)
            .pmu("breakpoint", 5)
    }

    pub fn machine(&self) -> Machine {
        self.machine_with_cpu_id(None)
    }

    pub(crate) fn machine_with_cpu_id(&self, cpu_id: Option<&str>) -> Machine {
        let machine = Machine::under(KernelDir::new(self.root()), cpu_id);
        machine.0.files.set(Arc::clone(&self.0)).unwrap();
        machine
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, given by its path from the root.
    pub fn file(self, path: &str, text: &str) -> Self {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
        self
    }

    /// Removes a file or a directory.
    pub fn without(self, path: &str) -> Self {
        let path = self.root().join(path);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
        self
    }

    pub fn pmu(self, name: &str, kind: u32) -> Self {
        self.pmu_files(name, &[("type", &kind.to_string())])
    }

    /// Writes files into a PMU's directory, such as `cpu` or `cpu/events`.
    pub fn pmu_files(self, dir: &str, files: Files) -> Self {
        files.iter().fold(self, |fake, (name, text)| {
            fake.file(&format!("{PMU_DIR}/{dir}/{name}"), text)
        })
    }

    /// Replaces the CPUs. Each socket is one node, and sibling threads have adjacent numbers.
    pub fn cpus(mut self, sockets: u32, cores: u32, threads: u32) -> Self {
        let range = |index: u32, size: u32| format!("{}-{}", index * size, (index + 1) * size - 1);
        let count = sockets * cores * threads;
        for cpu in 0..count {
            let (core, socket) = (cpu / threads, cpu / threads / cores);
            let node_list = format!("sys/devices/system/node/node{socket}/cpulist");
            let file = |name| format!("{CPU_DIR}/cpu{cpu}/topology/{name}");
            self = self
                .file(&file("core_id"), &(core % cores).to_string())
                .file(&file("physical_package_id"), &socket.to_string())
                .file(&file("thread_siblings_list"), &range(core, threads))
                .file(&node_list, &range(socket, cores * threads));
        }
        let smt = if threads > 1 { "1" } else { "0" };
        self.file(&format!("{CPU_DIR}/present"), &range(0, count))
            .file(&format!("{CPU_DIR}/online"), &range(0, count))
            .file(&format!("{CPU_DIR}/smt/active"), smt)
    }

    /// Replaces the x86 CPU id.
    pub fn x86(self, vendor: &str, family: u32, model: u32) -> Self {
        let cpuinfo = format!(
            "processor\t: 0\nvendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
             model name\t: Test CPU @ 2.10GHz\nstepping\t: 1"
        );
        self.file("proc/cpuinfo", &cpuinfo)
            .pmu("msr", 12)
            .pmu_files("msr/format", &[("event", "config:0-63")])
            .pmu_files("msr/events", &[("tsc", "event=0x00")])
    }

    pub(crate) fn intel_core(self, name: &str, kind: u32) -> Self {
        self.pmu(name, kind)
            .pmu_files(&format!("{name}/format"), X86_FORMATS)
            .pmu_files(&format!("{name}/format"), INTEL_FORMATS)
            .pmu_files(&format!("{name}/events"), INTEL_ALIASES)
    }

    fn uncore(self, name: &str, kind: u32, cpumask: &str) -> Self {
        self.pmu(name, kind)
            .pmu_files(name, &[("cpumask", cpumask)])
            .pmu_files(&format!("{name}/format"), X86_FORMATS)
    }

    fn arm_core(mut self, name: &str, kind: u32, cpus: [u32; 2], midr: u64) -> Self {
        for cpu in cpus[0]..=cpus[1] {
            let file = format!("{CPU_DIR}/cpu{cpu}/regs/identification/midr_el1");
            self = self.file(&file, &format!("{midr:#018x}"));
        }
        let files = [
            ("cpus", &*format!("{}-{}", cpus[0], cpus[1])),
            ("format/event", "config:0-15"),
            ("format/long", "config1:0"),
            ("format/rdpmc", "config1:1"),
            ("events/cpu_cycles", "event=0x0011"),
            ("events/inst_retired", "event=0x0008"),
            ("caps/slots", "0x00000000"),
        ];
        self.pmu(name, kind).pmu_files(name, &files)
    }
}

/// A virtual machine: two CPUs, no core PMU.
pub fn no_pmu() -> FakeMachine {
    FakeMachine::empty()
        .cpus(1, 2, 1)
        .x86("AuthenticAMD", 25, 0x11)
}

/// Two cores of two threads. For another Intel model: `.x86("GenuineIntel", 6, model)`.
pub fn skylake() -> FakeMachine {
    intel(0x5e).pmu_files("cpu/format", &[("any", "config:21")])
}

pub fn icelake() -> FakeMachine {
    intel(0x7e).pmu_files("cpu/events", TOPDOWN_LEVEL_1)
}

/// Two sockets, with two `uncore_cha` and two `uncore_imc` instances.
pub fn sapphire_rapids() -> FakeMachine {
    let mut fake = intel(0x8f)
        .cpus(2, 2, 2)
        .pmu_files("cpu/events", TOPDOWN_LEVEL_1)
        .pmu_files("cpu/events", TOPDOWN_LEVEL_2)
        .pmu_files("power", &[("cpumask", "0,4")])
        .uncore("uncore_imc_free_running_0", 40, "0,4");
    for instance in 0..2 {
        let cha = format!("uncore_cha_{instance}");
        let imc = format!("uncore_imc_{instance}");
        let reads = [
            ("events/cas_count_read", "event=0x05,umask=0xcf"),
            ("events/cas_count_read.scale", "6.103515625e-5"),
            ("events/cas_count_read.unit", "MiB"),
        ];
        fake = fake
            .uncore(&cha, 20 + instance, "0,4")
            .pmu_files(&cha, &[("format/umask", "config:8-15,32-63")])
            .uncore(&imc, 30 + instance, "0,4")
            .pmu_files(&imc, &reads);
    }
    fake
}

/// A hybrid: `cpu_core` (type 4) on CPUs 0 to 3, `cpu_atom` (type 10) on 4 to 7.
pub fn alder_lake() -> FakeMachine {
    FakeMachine::empty()
        .cpus(1, 4, 2)
        .x86("GenuineIntel", 6, 0x97)
        .intel_core("cpu_core", 4)
        .pmu_files("cpu_core", &[("cpus", "0-3")])
        .pmu_files("cpu_core/events", TOPDOWN_LEVEL_1)
        .pmu_files("cpu_core/events", TOPDOWN_LEVEL_2)
        .intel_core("cpu_atom", 10)
        .pmu_files("cpu_atom", &[("cpus", "4-7")])
        .pmu_files("cpu_atom/events", ATOM_TOPDOWN)
}

pub fn zen3() -> FakeMachine {
    amd(25, 0x21)
}

pub fn zen4() -> FakeMachine {
    amd(25, 0x11)
}

pub fn neoverse_n1() -> FakeMachine {
    arm(0x414f_d0c1, 0)
}

/// Four Arm cores with this MIDR, whose PMU `armv8_pmuv3_0` (type 8) states this width.
pub fn arm(midr: u64, slots: u32) -> FakeMachine {
    FakeMachine::empty()
        .cpus(1, 4, 1)
        .arm_core("armv8_pmuv3_0", 8, [0, 3], midr)
        .pmu_files(
            "armv8_pmuv3_0/caps",
            &[("slots", &format!("{slots:#010x}"))],
        )
}

/// Cortex-A55 (type 8) on CPUs 0 and 1, Cortex-A76 (type 9) on 2 and 3.
pub fn big_little() -> FakeMachine {
    FakeMachine::empty()
        .cpus(1, 4, 1)
        .arm_core("armv8_cortex_a55", 8, [0, 1], 0x412f_d050)
        .arm_core("armv8_cortex_a76", 9, [2, 3], 0x414f_d0b0)
}

pub fn intel(model: u32) -> FakeMachine {
    FakeMachine::empty()
        .cpus(1, 2, 2)
        .x86("GenuineIntel", 6, model)
        .intel_core("cpu", 4)
        .uncore("power", 13, "0")
        .pmu_files("power/events", ENERGY)
}

pub fn amd(family: u32, model: u32) -> FakeMachine {
    FakeMachine::empty()
        .cpus(1, 2, 2)
        .x86("AuthenticAMD", family, model)
        .pmu("cpu", 4)
        .pmu_files("cpu/format", X86_FORMATS)
        .pmu_files("cpu/format", &[("event", "config:0-7,32-35")])
        .pmu_files("cpu/events", &[("cpu-cycles", "event=0x76")])
}
