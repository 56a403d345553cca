//! Aggregation modes, and the groups that they make.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use perfscope_events::machine::Topology;
use perfscope_events::suggest::nearest;

use crate::error::Error;

/// How a profile's rows are grouped, as with `perf stat --per-thread`, `--per-core` and so on.
///
/// ```
/// assert_eq!("core".parse(), Ok(perfscope::Aggregate::Core));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Aggregate {
    /// One row for each call path.
    #[default]
    Global,
    /// By thread, labelled as `worker-4711`.
    Thread,
    /// By logical CPU, labelled as `CPU1`.
    Cpu,
    /// By physical core, labelled as `S0-D0-C1`.
    Core,
    /// By die, labelled as `S0-D0`.
    Die,
    /// By socket, labelled as `S0`.
    Socket,
    /// By NUMA node, labelled as `N0`.
    Node,
}

impl Aggregate {
    #[doc(hidden)]
    pub const ALL: [Aggregate; 7] = [
        Self::Global,
        Self::Thread,
        Self::Cpu,
        Self::Core,
        Self::Die,
        Self::Socket,
        Self::Node,
    ];

    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Thread => "thread",
            Self::Cpu => "cpu",
            Self::Core => "core",
            Self::Die => "die",
            Self::Socket => "socket",
            Self::Node => "node",
        }
    }

    /// Whether the groups are sets of CPUs.
    #[doc(hidden)]
    pub fn is_by_cpu(self) -> bool {
        !matches!(self, Self::Global | Self::Thread)
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Aggregate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let typed = text.trim().to_ascii_lowercase();
        let names = Self::ALL.map(Self::name);
        Self::ALL
            .into_iter()
            .find(|mode| mode.name() == typed)
            .ok_or_else(|| {
                // perf spells its options as in `--per-core`, so the hint ignores that prefix.
                let hint = match nearest(typed.trim_start_matches("per-"), names) {
                    Some(name) => format!("did you mean `{name}`?"),
                    None => format!("choose from {}", names.join(", ")),
                };
                Error::new(format!(
                    "unknown aggregation mode `{}`; {hint}",
                    text.trim()
                ))
            })
    }
}

/// The group that a row belongs to. `Display` gives perf's label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Global,
    Thread {
        id: u32,
        name: Arc<str>,
    },
    Cpu(u32),
    Core {
        socket: u32,
        die: u32,
        core: u32,
    },
    Die {
        socket: u32,
        die: u32,
    },
    Socket(u32),
    Node(u32),
    /// Counts that belong to one of the mode's groups, but it is not known which.
    Unplaced,
}

impl Place {
    /// For figures that belong to no one group of `mode`.
    pub fn nowhere_in(mode: Aggregate) -> Place {
        match mode {
            Aggregate::Global => Place::Global,
            _ => Place::Unplaced,
        }
    }

    /// The group that `cpu` belongs to in `mode`.
    pub(crate) fn of_cpu(cpu: u32, mode: Aggregate, topology: &Topology) -> Place {
        let locate = || {
            let at = topology.place(cpu)?;
            // Most architectures have no dies, and perf labels those D0.
            let die = at.die.unwrap_or(0);
            match mode {
                Aggregate::Core => Some(Place::Core {
                    socket: at.socket?,
                    die,
                    core: at.core?,
                }),
                Aggregate::Die => Some(Place::Die {
                    socket: at.socket?,
                    die,
                }),
                Aggregate::Socket => at.socket.map(Place::Socket),
                // A kernel without NUMA support names no nodes: its machine is one node.
                Aggregate::Node => at.node.map(Place::Node).or_else(|| {
                    let is_numa = topology.cpus.iter().any(|cpu| cpu.node.is_some());
                    (!is_numa).then_some(Place::Node(0))
                }),
                Aggregate::Global | Aggregate::Thread | Aggregate::Cpu => None,
            }
        };
        match mode {
            Aggregate::Global => Place::Global,
            Aggregate::Cpu => Place::Cpu(cpu),
            _ => locate().unwrap_or(Place::Unplaced),
        }
    }

    /// The mode that makes groups of this kind.
    pub fn mode(&self) -> Option<Aggregate> {
        Some(match self {
            Place::Global => Aggregate::Global,
            Place::Thread { .. } => Aggregate::Thread,
            Place::Cpu(_) => Aggregate::Cpu,
            Place::Core { .. } => Aggregate::Core,
            Place::Die { .. } => Aggregate::Die,
            Place::Socket(_) => Aggregate::Socket,
            Place::Node(_) => Aggregate::Node,
            Place::Unplaced => return None,
        })
    }

    /// The CPUs that make up this group. A thread has none.
    pub fn cpus(&self, topology: &Topology) -> impl Iterator<Item = u32> {
        let mode = self.mode();
        let holds =
            move |&cpu: &u32| mode.is_some_and(|m| Place::of_cpu(cpu, m, topology) == *self);
        topology.cpus.iter().map(|at| at.cpu).filter(holds)
    }

    /// perf's label. The global group has none.
    pub fn label(&self) -> Option<String> {
        (*self != Place::Global).then(|| self.to_string())
    }

    /// The inverse of [`Place::label`].
    pub(crate) fn from_label(label: Option<&str>, mode: Aggregate) -> Option<Place> {
        let Some(label) = label else {
            return (mode == Aggregate::Global).then_some(Place::Global);
        };
        let mut parts = label.split('-');
        let mut number = |prefix| parts.next()?.strip_prefix(prefix)?.parse::<u32>().ok();
        let place = match mode {
            Aggregate::Global => return None,
            _ if label == UNPLACED => Place::Unplaced,
            Aggregate::Thread => {
                let (name, id) = label.rsplit_once('-')?;
                return Some(Place::Thread {
                    id: id.parse().ok()?,
                    name: name.into(),
                });
            }
            Aggregate::Cpu => Place::Cpu(number("CPU")?),
            Aggregate::Core => Place::Core {
                socket: number("S")?,
                die: number("D")?,
                core: number("C")?,
            },
            Aggregate::Die => Place::Die {
                socket: number("S")?,
                die: number("D")?,
            },
            Aggregate::Socket => Place::Socket(number("S")?),
            Aggregate::Node => Place::Node(number("N")?),
        };
        (place == Place::Unplaced || parts.next().is_none()).then_some(place)
    }
}

const UNPLACED: &str = "unplaced";

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Global => Ok(()),
            Place::Thread { id, name } => write!(f, "{name}-{id}"),
            Place::Cpu(cpu) => write!(f, "CPU{cpu}"),
            Place::Core { socket, die, core } => write!(f, "S{socket}-D{die}-C{core}"),
            Place::Die { socket, die } => write!(f, "S{socket}-D{die}"),
            Place::Socket(socket) => write!(f, "S{socket}"),
            Place::Node(node) => write!(f, "N{node}"),
            Place::Unplaced => f.write_str(UNPLACED),
        }
    }
}
