//! Which core, die, socket and node each CPU belongs to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CPU_DIR;
use crate::machine::sysfs::KernelDir;

const NODE_DIR: &str = "sys/devices/system/node";

/// Far above any kernel's `NR_CPUS`; it bounds what a CPU list can expand to.
const HIGHEST_CPU: u32 = 65_535;

/// One CPU's position. `None` is unknown. Ids are the kernel's: a core id is unique only within its
/// die, and a die id only within its socket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuPosition {
    pub cpu: u32,
    pub core: Option<u32>,
    pub die: Option<u32>,
    pub socket: Option<u32>,
    pub node: Option<u32>,
}

/// The positions of the CPUs that have been seen online. CPU numbers may have gaps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub cpus: Vec<CpuPosition>,
}

impl Topology {
    /// The CPUs that are online now. The kernel does not describe the others.
    pub fn read() -> Self {
        Self::read_under(&KernelDir::new("/"))
    }

    pub(super) fn read_under(root: &KernelDir) -> Self {
        let cpu_dir = root.join(CPU_DIR);
        let nodes = read_nodes(&root.join(NODE_DIR));
        let position = |cpu| {
            let dir = cpu_dir.join(&format!("cpu{cpu}/topology"));
            // Firmware that describes no packages or dies leaves -1, which means there is one.
            let id = |file| dir.parse::<i64>(file).map(|id| id.try_into().unwrap_or(0));
            // In this order, a CPU that goes offline midway is not mistaken for one without dies.
            let (die, socket) = (id("die_id"), id("physical_package_id"));
            CpuPosition {
                cpu,
                core: dir.parse("core_id"),
                // Many kernels have no `die_id`; perf labels those CPUs D0.
                die: die.or(socket.map(|_| 0)),
                socket,
                // A kernel built without NUMA lists no nodes.
                node: nodes.get(&cpu).copied().or(nodes.is_empty().then_some(0)),
            }
        };
        let online = read_cpu_list(&cpu_dir, "online").unwrap_or_default();
        Self {
            cpus: online.into_iter().map(position).collect(),
        }
    }

    pub fn place(&self, cpu: u32) -> Option<&CpuPosition> {
        // Without gaps in the numbering, a CPU sits at its own index.
        let at_index = self
            .cpus
            .get(cpu as usize)
            .filter(|position| position.cpu == cpu);
        at_index.or_else(|| self.cpus.iter().find(|position| position.cpu == cpu))
    }

    /// Adds what a later reading knows, and keeps the CPUs that have since gone offline.
    pub fn absorb(&mut self, newer: Topology) {
        let mut positions = BTreeMap::new();
        for new in self.cpus.iter().chain(&newer.cpus) {
            let known: &mut CpuPosition = positions.entry(new.cpu).or_default();
            *known = CpuPosition {
                cpu: new.cpu,
                core: new.core.or(known.core),
                die: new.die.or(known.die),
                socket: new.socket.or(known.socket),
                node: new.node.or(known.node),
            };
        }
        self.cpus = positions.into_values().collect();
    }
}

/// Each CPU's node.
fn read_nodes(dir: &KernelDir) -> BTreeMap<u32, u32> {
    let mut nodes = BTreeMap::new();
    for name in dir.list("") {
        if let Some(Ok(node)) = name.strip_prefix("node").map(str::parse::<u32>) {
            let cpus = read_cpu_list(dir, &format!("{name}/cpulist")).unwrap_or_default();
            nodes.extend(cpus.into_iter().map(|cpu| (cpu, node)));
        }
    }
    nodes
}

pub(super) fn read_cpu_list(dir: &KernelDir, file: &str) -> Option<Vec<u32>> {
    parse_cpu_list(&dir.read(file)?)
}

/// The CPUs of a list such as `0-3,8`, in order.
pub(crate) fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in text.split(',').filter(|range| !range.trim().is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || last > HIGHEST_CPU || cpus.len() > HIGHEST_CPU as usize {
            return None;
        }
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    cpus.dedup();
    Some(cpus)
}
