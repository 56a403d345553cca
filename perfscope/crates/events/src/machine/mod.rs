//! What the kernel says about this machine: PMUs, CPU id and topology.
//!
//! Every user's program pays for start-up, so nothing is read until it is asked for.

mod cpu_id;
pub mod cpuid;
#[cfg(any(test, feature = "test-support"))]
pub mod fake;
mod pmu;
pub mod sysfs;
#[cfg(test)]
mod tests;
mod topology;
mod tracefs;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

pub use cpu_id::CpuId;
pub use pmu::TermFormat;
pub(crate) use pmu::{Alias, Pmu};
pub(crate) use topology::parse_cpu_list;
pub use topology::{CpuPosition, Topology};
pub(crate) use tracefs::Tracefs;

use crate::machine::sysfs::KernelDir;
use crate::reason::Reason;

const CPU_DIR: &str = "sys/devices/system/cpu";
const PMU_DIR: &str = "sys/bus/event_source/devices";

/// A handle on the machine's description. Clones share what has been read.
#[derive(Clone, Debug)]
pub struct Machine(Arc<Facts>);

#[derive(Debug)]
struct Facts {
    root: KernelDir,
    cpu_id_override: Option<Result<CpuId, String>>,
    detected_cpu_id: OnceLock<Option<CpuId>>,
    cpuinfo: OnceLock<String>,
    core_pmus: OnceLock<Vec<Pmu>>,
    other_pmus: OnceLock<Vec<Pmu>>,
    topology: OnceLock<Topology>,
    core_count: OnceLock<Option<usize>>,
    /// Keeps a fake machine's files for as long as they can be read.
    #[cfg(any(test, feature = "test-support"))]
    files: OnceLock<Arc<tempfile::TempDir>>,
}

pub struct RegisterSwitch {
    /// `None` if the setting cannot be read. On x86, only root may read it.
    pub is_on: Option<bool>,
    /// A shell command.
    pub turn_on: String,
}

impl Machine {
    pub fn read() -> Self {
        Self::read_with_cpu_id(None)
    }

    /// `cpu_id` is the value of `PERF_CPUID`, which replaces the detected id.
    pub fn read_with_cpu_id(cpu_id: Option<&str>) -> Self {
        Self::under(KernelDir::new("/"), cpu_id)
    }

    fn under(root: KernelDir, cpu_id: Option<&str>) -> Self {
        Self(Arc::new(Facts {
            root,
            cpu_id_override: cpu_id.filter(|id| !id.trim().is_empty()).map(str::parse),
            detected_cpu_id: OnceLock::new(),
            cpuinfo: OnceLock::new(),
            core_pmus: OnceLock::new(),
            other_pmus: OnceLock::new(),
            topology: OnceLock::new(),
            core_count: OnceLock::new(),
            #[cfg(any(test, feature = "test-support"))]
            files: OnceLock::new(),
        }))
    }

    /// Whether this describes the machine that the program runs on.
    pub(crate) fn is_host(&self) -> bool {
        self.0.root.path().as_os_str() == "/"
    }

    /// The PMUs inside the CPU cores, in the order of their first CPUs: none in most virtual
    /// machines, two or more on a hybrid.
    pub fn core_pmus(&self) -> &[Pmu] {
        self.0
            .core_pmus
            .get_or_init(|| pmu::read_core(&self.0.root.join(PMU_DIR)))
    }

    pub fn is_hybrid(&self) -> bool {
        self.core_pmus().len() > 1
    }

    /// Whether a valid event may open and never count. A hypervisor can filter any, and only on
    /// x86 does the kernel know which ones the processor has.
    pub fn may_have_silent_events(&self) -> bool {
        let flags: &str = self.cpuinfo_field("flags").unwrap_or_default();
        self.cpuinfo_field("vendor_id").is_none() || flags.split(' ').any(|it| it == "hypervisor")
    }

    /// Every PMU, core PMUs first. A large server has hundreds.
    pub fn pmus(&self) -> impl Iterator<Item = &Pmu> {
        let core = self.core_pmus();
        let others = std::iter::once_with(move || {
            self.0
                .other_pmus
                .get_or_init(|| pmu::read_others(&self.0.root.join(PMU_DIR), core))
        });
        core.iter().chain(others.flatten())
    }

    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus().find(|pmu| pmu.name.eq_ignore_ascii_case(name))
    }

    /// The id that selects event tables. On big.LITTLE it is the first online CPU's.
    pub fn cpu_id(&self) -> Option<&CpuId> {
        let detect = || {
            CpuId::from_cpuinfo(|key| self.cpuinfo_field(key))
                .or_else(|| self.midr(&self.online_cpus()))
        };
        match self.cpu_id_override() {
            Some(Ok(id)) => Some(id),
            _ => self.0.detected_cpu_id.get_or_init(detect).as_ref(),
        }
    }

    /// The id of the cores that have this PMU.
    pub(crate) fn cpu_id_of(&self, pmu: &Pmu) -> Option<CpuId> {
        match (self.cpu_id_override(), &pmu.cpus) {
            (None | Some(Err(_)), Some(cpus)) => self.midr(cpus),
            _ => None,
        }
        .or_else(|| self.cpu_id().cloned())
    }

    /// The id that the caller supplied, or why it was ignored.
    pub fn cpu_id_override(&self) -> Option<&Result<CpuId, String>> {
        self.0.cpu_id_override.as_ref()
    }

    /// The processor's name, for people to read.
    pub fn cpu_model(&self) -> Option<String> {
        if let Some(CpuId::Arm { midr }) = self.midr(&[0]) {
            return Some(cpu_id::arm_core_name(midr));
        }
        self.cpuinfo_field("model name").map(str::to_owned)
    }

    /// The CPUs that exist, online or not.
    pub fn present_cpus(&self) -> Vec<u32> {
        topology::read_cpu_list(&self.cpu_dir(), "present").unwrap_or_else(|| self.online_cpus())
    }

    /// The CPUs that are online now. Empty without sysfs.
    pub fn online_cpus(&self) -> Vec<u32> {
        topology::read_cpu_list(&self.cpu_dir(), "online").unwrap_or_default()
    }

    /// The topology when it was first asked for. [`Topology::read`] gives the current one.
    pub fn topology(&self) -> &Topology {
        self.0
            .topology
            .get_or_init(|| Topology::read_under(&self.0.root))
    }

    /// `#num_cpus`: the highest present CPU number, plus one.
    pub fn num_cpus(&self) -> Option<usize> {
        Some(*self.present_cpus().last()? as usize + 1)
    }

    /// `#num_cpus_online`.
    pub fn num_cpus_online(&self) -> Option<usize> {
        Some(self.online_cpus().len()).filter(|&count| count > 0)
    }

    /// `#num_cores`. Counted by sibling lists, because Arm's core ids can repeat in one package.
    pub(crate) fn num_cores(&self) -> Option<usize> {
        *self.0.core_count.get_or_init(|| {
            let dir = self.cpu_dir();
            let siblings = |cpu| dir.read(&format!("cpu{cpu}/topology/thread_siblings_list"));
            count_distinct(self.online_cpus().into_iter().map(siblings))
        })
    }

    /// `#num_dies`.
    pub(crate) fn num_dies(&self) -> Option<usize> {
        let positions = self.topology().cpus.iter();
        count_distinct(positions.map(|position| position.socket.zip(position.die)))
    }

    /// `#num_packages`.
    pub fn num_packages(&self) -> Option<usize> {
        count_distinct(self.topology().cpus.iter().map(|position| position.socket))
    }

    /// `#smt_on`.
    pub fn smt_on(&self) -> bool {
        match self.cpu_dir().parse::<u32>("smt/active") {
            Some(active) => active == 1,
            None => self
                .num_cores()
                .is_some_and(|cores| cores < self.online_cpus().len()),
        }
    }

    /// `#has_pmem`.
    pub(crate) fn has_pmem(&self) -> bool {
        self.0.root.has("sys/firmware/acpi/tables/NFIT")
    }

    /// `#system_tsc_freq`, in Hz. Only Intel processors state it.
    pub(crate) fn tsc_frequency(&self) -> Option<f64> {
        if self.cpuinfo_field("vendor_id")? != "GenuineIntel" {
            return None;
        }
        let stated = self.is_host().then(cpuid::stated_tsc_frequency).flatten();
        stated.or_else(|| {
            let (_, nominal) = self.cpuinfo_field("model name")?.rsplit_once('@')?;
            let gigahertz: f64 = nominal.trim().strip_suffix("GHz")?.parse().ok()?;
            Some((gigahertz * 1e9).round())
        })
    }

    /// `#slots`: the pipeline width that an arm64 core PMU states.
    pub fn slots(&self) -> Option<u64> {
        let width = self.core_pmus().first()?.capability("slots")?;
        parse_number(&width).filter(|&slots| slots > 0)
    }

    /// Whether the NMI watchdog is on, and so holds a hardware counter.
    pub fn nmi_watchdog(&self) -> bool {
        self.0.root.parse::<u32>("proc/sys/kernel/nmi_watchdog") == Some(1)
    }

    /// `kernel.perf_event_paranoid`; absent from kernels built without perf events.
    pub fn paranoid(&self) -> Option<i32> {
        self.0.root.parse("proc/sys/kernel/perf_event_paranoid")
    }

    /// The setting that lets programs read counter registers, if the kernel has one.
    pub fn register_switch(&self) -> Option<RegisterSwitch> {
        let switch = |file: &str, turn_on: String| {
            let is_on = self.0.root.parse::<u32>(file).map(|value| value != 0);
            (self.0.root.has(file)).then_some(RegisterSwitch { is_on, turn_on })
        };
        let on_x86 = format!("{PMU_DIR}/{}/rdpmc", self.core_pmus().first()?.name);
        switch(&on_x86, format!("echo 1 > /{on_x86}")).or_else(|| {
            let turn_on = "sysctl kernel.perf_user_access=1".to_owned();
            switch("proc/sys/kernel/perf_user_access", turn_on)
        })
    }

    /// The list of tracepoints, or why it cannot be read.
    pub fn tracefs(&self) -> Result<Tracefs, Reason> {
        Tracefs::find(&self.0.root)
    }

    fn cpu_dir(&self) -> KernelDir {
        self.0.root.join(CPU_DIR)
    }

    fn cpuinfo_field(&self, key: &str) -> Option<&str> {
        let read = || self.0.root.read("proc/cpuinfo").unwrap_or_default();
        let lines = self.0.cpuinfo.get_or_init(read).lines();
        lines
            .filter_map(|line| line.split_once(':'))
            .find_map(|(name, value)| (name.trim() == key).then(|| value.trim()))
    }

    /// The id of the first of these Arm CPUs that is online.
    fn midr(&self, cpus: &[u32]) -> Option<CpuId> {
        let dir = self.cpu_dir();
        cpus.iter()
            .find_map(|cpu| dir.parse(&format!("cpu{cpu}/regs/identification/midr_el1")))
    }
}

/// A number as the kernel and perf write them: decimal, or hexadecimal after `0x` or `0X`.
pub fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) if digits.starts_with('+') => None,
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// How many different values there are; unknown if any one is.
fn count_distinct<T: Ord>(values: impl Iterator<Item = Option<T>>) -> Option<usize> {
    let distinct: BTreeSet<T> = values.collect::<Option<_>>()?;
    Some(distinct.len()).filter(|&count| count > 0)
}
