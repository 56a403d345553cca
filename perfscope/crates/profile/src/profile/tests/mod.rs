//! Profiles with known counts, for the tests of this module and of the reports.

mod aggregation;
mod estimates;
mod merging;

use perfscope_events::machine::CpuPosition;

pub use super::test_support::*;
use super::*;

/// Names that are markup, syntax or control codes in one format or another.
pub(crate) const HOSTILE_NAMES: [&str; 7] = [
    "a,b;c|d",
    "say \"hi\" \\ 'x'",
    "two\nlines\r\tand a tab",
    "<script>alert(1)</script>",
    "\x1b[2J\x1b]0;title\x07\u{9b}31m",
    "=SUM(A1)",
    "größe 日本語 \u{202e}🦀",
];

pub fn thread(name: &str, id: u32) -> Place {
    Place::Thread {
        id,
        name: name.into(),
    }
}

pub fn ipc() -> MetricSet {
    MetricSet::for_test(&[("IPC", "instructions / cycles", "", 1.0, "")])
}

/// From each CPU's number, socket, die, core and node.
pub fn topology(cpus: &[[u32; 5]]) -> Topology {
    let place = |&[cpu, socket, die, core, node]: &[u32; 5]| CpuPosition {
        cpu,
        core: Some(core),
        die: Some(die),
        socket: Some(socket),
        node: Some(node),
    };
    Topology {
        cpus: cpus.iter().map(place).collect(),
    }
}

/// Any mixture of what a recorder can produce, placed by CPU or by thread.
pub fn random(rng: &mut fastrand::Rng, by_thread: bool) -> Profile {
    let cpus: Vec<[u32; 5]> = (0..rng.u32(1..12))
        .map(|n| {
            [
                n * 3,
                rng.u32(0..2),
                rng.u32(0..2),
                rng.u32(0..3),
                rng.u32(0..3),
            ]
        })
        .collect();
    let rows = (0..rng.usize(1..60)).map(|_| {
        let place = match rng.u32(0..13) {
            id if by_thread => thread(HOSTILE_NAMES[id as usize % 7], id),
            12 => Place::Unplaced,
            n => Place::Cpu(n * 3),
        };
        let mut row = row("", place, rng.u64(1..50 * MS), &[]);
        row.path = (0..rng.usize(1..4))
            .map(|_| HOSTILE_NAMES[rng.usize(..3) * 3].into())
            .collect();
        (row.calls, row.open) = (rng.u64(0..1000), rng.u64(0..8) / 7);
        row.items = rng.bool().then(|| rng.u64(0..100));
        row.is_async = rng.u8(..) < 20;
        (0..rng.usize(0..5)).for_each(|_| row.call_time.record(rng.u64(0..MS), rng.u64(1..9)));
        let mut tally = || {
            let enabled = rng.u64(0..10 * MS);
            let running = [0, enabled, enabled, rng.u64(0..=enabled)][rng.usize(..4)];
            Tally {
                overhead: rng.u64(0..2) * 70,
                ..Tally::scale(rng.u64(0..1 << 40), enabled, running)
            }
        };
        row.counts = (0..2)
            .map(|_| {
                Some(Split {
                    total: tally(),
                    own: tally(),
                })
            })
            .collect();
        row.counts.push(None);
        row
    });
    let mut profile = recorded(&["cycles", "instructions", "branches"], rows.collect());
    profile.topology = topology(&cpus);
    profile.metrics = ipc();
    profile.unavailable.insert(
        "branches".into(),
        perfscope_events::reason::Reason::unsupported("not supported"),
    );
    profile
}

/// A small program's run with the eight default events, and some of everything that a report shows.
pub(crate) fn showcase() -> Profile {
    let keys = [
        "task-clock",
        "page-faults",
        "context-switches",
        "cpu-migrations",
        "cycles",
        "instructions",
        "branches",
        "branch-misses",
        "LLC-loads",
    ];
    // Path, calls, self time in microseconds, faults, and instructions in a hundred cycles.
    let regions = [
        ("app::main", 1, 9_200, 12, 110),
        ("app::main/app::load", 3, 41_000, 9_800, 45),
        (
            "app::main/app::load/app::json::parse_record",
            200_000,
            212_000,
            31_400,
            290,
        ),
        (
            "app::main/app::<Index as Extend>::extend",
            16,
            88_000,
            5_120,
            62,
        ),
        (
            "app::main/app::<Index as Extend>::extend/app::hash",
            1_250_000,
            21_000,
            0,
            340,
        ),
        ("app::main/db::query", 40, 3_100, 0, 80),
    ];
    let rows = regions.iter().map(|&(path, calls, _, _, _)| {
        let figures = |&(_, _, micros, faults, ipc): &(&str, u64, u64, u64, u64)| {
            let (ns, cycles) = (micros * 1000, micros * 3100);
            let instructions = cycles * ipc / 100;
            [
                ns,
                ns / 100 * 97,
                faults,
                micros / 4000,
                micros / 80_000,
                cycles,
                instructions,
                instructions / 5,
                cycles / 400,
            ]
        };
        let own = figures(regions.iter().find(|region| region.0 == path).unwrap());
        let within = || {
            regions
                .iter()
                .filter(|region| region.0.starts_with(path))
                .map(figures)
        };
        let total: [u64; 9] = std::array::from_fn(|at| within().map(|figures| figures[at]).sum());
        // The last two events share a counter.
        let tally = |of: [u64; 9], at: usize| {
            let share = if at >= 7 { 2 } else { 1 };
            Tally::scale(of[at] / share, of[0], of[0] / share)
        };
        let mut row = row(path, Place::Cpu(0), 0, &[]);
        (row.calls, row.wall_ns) = (
            calls,
            Split {
                total: total[0],
                own: own[0],
            },
        );
        row.counts = (1..9)
            .map(|at| {
                Some(Split {
                    total: tally(total, at),
                    own: tally(own, at),
                })
            })
            .collect();
        row.counts.push(None);
        row.open = u64::from(path == "app::main");
        row.is_async = path.ends_with("query");
        row.items = path.ends_with("load").then_some(200_000);
        if row.open == 0 {
            row.call_time.record(total[0] / calls * 9 / 10, calls - 1);
            row.call_time
                .record(total[0] / calls * 9 / 10 + total[0] / 10, 1);
        }
        row
    });
    let mut profile = recorded(&keys, rows.collect());
    let whole = Row {
        scope: Scope::Process,
        path: vec!["solve".into()],
        ..profile.rows[2].clone()
    };
    profile.rows.push(Row {
        calls: 1,
        call_time: Histogram::default(),
        ..whole
    });
    profile.events[5].compensation = Some(Compensation {
        per_call: 31,
        per_child: 212,
    });
    profile.metrics = MetricSet::for_test(&[
        ("IPC", "instructions / cycles", "IPC < 1", 1.0, ""),
        ("GHz", "cycles / task\\-clock", "", 1.0, ""),
        (
            "CPUs_utilized",
            "task\\-clock / 1e9 / duration_time",
            "",
            1.0,
            "CPUs",
        ),
        (
            "branch_miss_rate",
            "branch\\-misses / branches",
            "",
            100.0,
            "%",
        ),
        ("LLC_loads_per_cycle", "LLC\\-loads / cycles", "", 1.0, ""),
    ]);
    profile.unavailable.insert(
        "LLC-loads".into(),
        perfscope_events::reason::Reason::unsupported("this CPU has no such event"),
    );
    profile
        .warnings
        .push("PERFSCOPE_AGGREGATE: unknown aggregation mode `cups`; did you mean `cpu`?".into());
    profile.overhead = Some(Overhead {
        system_call: None,
        budget: None,
        region_ns: 24.5,
        inside_ns: 11.25,
        read_path: "registers".into(),
    });
    profile.host = Host {
        simulator: String::new(),
        hostname: "builder".into(),
        kernel: "6.12.0".into(),
        cpu: "Example CPU".into(),
        command: vec!["target/release/app".into(), "orders.json".into()],
        command_digest: None,
        pid: 4711,
    };
    profile.topology = topology(&[[0, 0, 0, 0, 0], [1, 0, 0, 0, 0]]);
    profile
}
