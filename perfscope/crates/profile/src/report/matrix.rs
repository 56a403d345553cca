//! Every mode, on every kind of machine, with and without multiplexing, in every format.
//!
//! What is expected comes from the tables below and plain sums, never from the code under test.

mod read_back;

use std::collections::BTreeMap;

use super::{FORMATS, Format, Options};
use crate::profile::tests::{MS, ipc, recorded, row, thread, topology};
use crate::profile::{Aggregate, Place, Profile, Split, Tally};

/// Each group's label, and its CPUs.
type Groups = &'static [(&'static str, &'static [u32])];

struct Machine {
    name: &'static str,
    /// Each CPU's number, socket, die, core and node.
    cpus: &'static [[u32; 5]],
    cores: Groups,
    dies: Groups,
    sockets: Groups,
    nodes: Groups,
}

#[rustfmt::skip]
const MACHINES: [Machine; 5] = [
    Machine {
        name: "one CPU",
        cpus: &[[0, 0, 0, 0, 0]],
        cores: &[("S0-D0-C0", &[0])],
        dies: &[("S0-D0", &[0])],
        sockets: &[("S0", &[0])],
        nodes: &[("N0", &[0])],
    },
    Machine {
        name: "SMT",
        cpus: &[[0, 0, 0, 0, 0], [1, 0, 0, 1, 0], [2, 0, 0, 0, 0], [3, 0, 0, 1, 0]],
        cores: &[("S0-D0-C0", &[0, 2]), ("S0-D0-C1", &[1, 3])],
        dies: &[("S0-D0", &[0, 1, 2, 3])],
        sockets: &[("S0", &[0, 1, 2, 3])],
        nodes: &[("N0", &[0, 1, 2, 3])],
    },
    Machine {
        name: "two sockets with dies and nodes, whose core ids repeat",
        cpus: &[
            [0, 0, 0, 0, 0], [1, 1, 0, 0, 2], [2, 0, 1, 0, 1], [3, 1, 1, 0, 2],
            [4, 0, 0, 1, 0], [5, 1, 0, 0, 2], [6, 0, 1, 0, 1], [7, 1, 1, 1, 2],
        ],
        cores: &[
            ("S0-D0-C0", &[0]), ("S0-D0-C1", &[4]), ("S0-D1-C0", &[2, 6]),
            ("S1-D0-C0", &[1, 5]), ("S1-D1-C0", &[3]), ("S1-D1-C1", &[7]),
        ],
        dies: &[("S0-D0", &[0, 4]), ("S0-D1", &[2, 6]), ("S1-D0", &[1, 5]), ("S1-D1", &[3, 7])],
        sockets: &[("S0", &[0, 2, 4, 6]), ("S1", &[1, 3, 5, 7])],
        nodes: &[("N0", &[0, 4]), ("N1", &[2, 6]), ("N2", &[1, 3, 5, 7])],
    },
    Machine {
        name: "hybrid: two cores with SMT and two without",
        cpus: &[
            [0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [2, 0, 0, 4, 0], [3, 0, 0, 4, 0],
            [4, 0, 0, 8, 0], [5, 0, 0, 9, 0],
        ],
        cores: &[("S0-D0-C0", &[0, 1]), ("S0-D0-C4", &[2, 3]), ("S0-D0-C8", &[4]), ("S0-D0-C9", &[5])],
        dies: &[("S0-D0", &[0, 1, 2, 3, 4, 5])],
        sockets: &[("S0", &[0, 1, 2, 3, 4, 5])],
        nodes: &[("N0", &[0, 1, 2, 3, 4, 5])],
    },
    Machine {
        name: "sparse after hotplug",
        cpus: &[[0, 0, 0, 0, 0], [3, 0, 0, 3, 0], [10, 2, 0, 3, 4], [130, 2, 0, 3, 4]],
        cores: &[("S0-D0-C0", &[0]), ("S0-D0-C3", &[3]), ("S2-D0-C3", &[10, 130])],
        dies: &[("S0-D0", &[0, 3]), ("S2-D0", &[10, 130])],
        sockets: &[("S0", &[0, 3]), ("S2", &[10, 130])],
        nodes: &[("N0", &[0, 3]), ("N4", &[10, 130])],
    },
];

/// The true self cycles and instructions of the region `outer` on a machine's `n`th CPU. `inner`,
/// which it calls, has twice the cycles. No two sets of CPUs have the same sum, and every sum is
/// small enough for the table to show exactly.
fn work(n: usize) -> (u64, u64) {
    (12 << n, 60 * (8 - n as u64))
}

/// What a format says of one region in one group. A format leaves out what it does not show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct StatedFigures {
    calls: Option<u64>,
    cycles: Option<u64>,
    self_cycles: Option<u64>,
    ipc: Option<f64>,
}

/// By group label, which is empty for the global group, and region name.
type StatedRows = BTreeMap<(String, String), StatedFigures>;

impl Machine {
    /// One thread works on each CPU. Multiplexed, each CPU runs its counters for another share.
    fn record(&self, by_thread: bool, multiplexed: bool) -> Profile {
        let mut rows = Vec::new();
        for (n, &[cpu, ..]) in self.cpus.iter().enumerate() {
            let place = if by_thread {
                thread("pool-a", 1000 + cpu)
            } else {
                Place::Cpu(cpu)
            };
            let divisor = if multiplexed { [2, 1, 4, 3][n % 4] } else { 1 };
            let tally = |count| Tally::scale(count / divisor, 12 * MS, 12 * MS / divisor);
            let split = |total, own| {
                Some(Split {
                    total: tally(total),
                    own: tally(own),
                })
            };
            let (cycles, instructions) = work(n);
            let [mut outer, mut inner] =
                ["outer", "outer/inner"].map(|path| row(path, place.clone(), 12 * MS, &[]));
            outer.counts = vec![
                split(3 * cycles, cycles),
                split(2 * instructions, instructions),
            ];
            inner.counts = vec![
                split(2 * cycles, 2 * cycles),
                split(instructions, instructions),
            ];
            inner.calls = 5;
            rows.extend([inner, outer]);
        }
        let mut profile = recorded(&["cycles", "instructions"], rows);
        (profile.topology, profile.metrics) = (topology(self.cpus), ipc());
        profile
    }

    fn expected(&self, mode: Aggregate) -> StatedRows {
        let cpus: Vec<u32> = self.cpus.iter().map(|cpu| cpu[0]).collect();
        let listed = |groups: Groups| {
            groups
                .iter()
                .map(|(label, cpus)| (label.to_string(), cpus.to_vec()))
                .collect()
        };
        let groups: Vec<(String, Vec<u32>)> = match mode {
            Aggregate::Global => vec![(String::new(), cpus.clone())],
            Aggregate::Thread => cpus
                .iter()
                .map(|&cpu| (format!("pool-a-{}", 1000 + cpu), vec![cpu]))
                .collect(),
            Aggregate::Cpu => cpus
                .iter()
                .map(|&cpu| (format!("CPU{cpu}"), vec![cpu]))
                .collect(),
            Aggregate::Core => listed(self.cores),
            Aggregate::Die => listed(self.dies),
            Aggregate::Socket => listed(self.sockets),
            Aggregate::Node => listed(self.nodes),
        };
        let mut rows = StatedRows::new();
        for (label, members) in groups {
            let shares = members
                .iter()
                .map(|member| work(cpus.iter().position(|cpu| cpu == member).unwrap()));
            let (cycles, instructions) =
                shares.fold((0, 0), |sum, share| (sum.0 + share.0, sum.1 + share.1));
            for (region, calls, total, own, retired) in
                [("outer", 1, 3, 1, 2), ("inner", 5, 2, 2, 1)]
            {
                let figures = StatedFigures {
                    calls: Some(calls * members.len() as u64),
                    cycles: Some(total * cycles),
                    self_cycles: Some(own * cycles),
                    ipc: Some((retired * instructions) as f64 / (total * cycles) as f64),
                };
                rows.insert((label.clone(), region.to_owned()), figures);
            }
        }
        rows
    }
}

fn check(profile: &Profile, expected: &StatedRows, case: &str) {
    let formats = FORMATS.iter().map(|entry| entry.format);
    for format in formats.filter(|&format| format != Format::Trace) {
        let text = format.render(
            profile,
            &Options {
                weight: Some(0),
                width: Some(200),
                ..Options::default()
            },
        );
        let found = read_back::rows(format, &text);
        let context = format!("{case}, {format:?}:\n{text}");
        assert!(found.keys().eq(expected.keys()), "{context}");
        for (found, expected) in found.values().zip(expected.values()) {
            let shown = match format {
                Format::Folded => StatedFigures {
                    self_cycles: expected.self_cycles,
                    ..StatedFigures::default()
                },
                Format::Markdown | Format::PerfCsv | Format::PerfJson => StatedFigures {
                    self_cycles: None,
                    ..*expected
                },
                _ => *expected,
            };
            assert_eq!(
                StatedFigures {
                    ipc: None,
                    ..*found
                },
                StatedFigures { ipc: None, ..shown },
                "{context}"
            );
            let (found, exact) = (found.ipc.unwrap_or(0.0), shown.ipc.unwrap_or(0.0));
            let last_digit = match format {
                Format::Table | Format::Markdown if exact >= 9.995 => 0.1,
                Format::Table | Format::Markdown => 0.01,
                _ => 1e-6,
            };
            assert!(
                (found - exact).abs() <= 0.501 * last_digit,
                "IPC {found} for {exact} in {context}"
            );
        }
    }
}

#[test]
fn every_mode_topology_and_format_shows_the_known_counts() {
    for machine in &MACHINES {
        for multiplexed in [false, true] {
            for mode in Aggregate::ALL {
                let case = format!("{}, by {mode}, multiplexed: {multiplexed}", machine.name);
                let by_thread = mode == Aggregate::Thread;
                let recording = machine.record(by_thread, multiplexed);
                let expected = machine.expected(mode);
                check(&recording.clone().regroup(mode).unwrap(), &expected, &case);

                // The same again from a file, as on another machine.
                let finest = recording
                    .regroup(if by_thread { mode } else { Aggregate::Cpu })
                    .unwrap();
                let loaded = Profile::from_json(&finest.render(Format::Json)).unwrap();
                check(
                    &loaded.aggregate(mode).unwrap(),
                    &expected,
                    &format!("{case}, from a file"),
                );
            }
        }
    }
}
