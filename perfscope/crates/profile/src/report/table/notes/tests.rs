//! Every note of the table, in a profile that must have it and in a close one that must not.

use perfscope_events::metric::MetricSet;
use perfscope_events::reason::Reason;

use crate::profile::samples::{
    CodeLocation, LocationKind, Module, SampleAmount, SampledStack, Samples,
};
use crate::profile::tests::{MS, ipc, leaf, recorded, row, thread};
use crate::profile::{
    Aggregate, Compensation, Overhead, Place, Polls, ProcessCpu, Profile, Row, Run, Tally,
};
use crate::report::Options;
use crate::report::table::render;

/// A profile that needs no note, and how it is to be shown.
struct Report {
    profile: Profile,
    options: Options,
    mode: Aggregate,
}

type Change = fn(&mut Report);

impl Report {
    fn plain() -> Report {
        let mut main: Row = row("main", thread("main", 1), 100 * MS, &[Some(20), Some(40)]);
        main.wall_ns.own = 50 * MS;
        let work: Row = row("main/work", thread("main", 1), 50 * MS, &[Some(9), Some(9)]);
        let mut profile: Profile = recorded(&["cycles", "instructions"], vec![main, work]);
        profile.metrics = ipc();
        profile.overhead = Some(Overhead {
            region_ns: 50.0,
            inside_ns: 10.0,
            ..Overhead::default()
        });
        Report {
            profile,
            options: Options::default(),
            mode: Aggregate::Global,
        }
    }

    /// The table, with its line breaks undone.
    fn text_after(change: Change) -> String {
        let mut report: Report = Report::plain();
        change(&mut report);
        let table: String = render(
            &report.profile.regroup(report.mode).unwrap(),
            &report.options,
        );
        Vec::from_iter(table.split_whitespace()).join(" ")
    }

    fn work(&mut self) -> &mut Row {
        &mut self.profile.rows[1]
    }

    fn call_work(&mut self, calls: u64, outermost: u64) {
        self.work().calls = calls;
        self.work().call_time.record(50 * MS / outermost, outermost);
    }

    /// Sets `cycles` in each row.
    fn count(&mut self, counts: [Option<u64>; 2]) {
        for (row, count) in self.profile.rows.iter_mut().zip(counts) {
            row.counts[0] = count.map(|count| leaf(Tally::scale(count, MS, MS)));
        }
    }

    fn count_briefly(&mut self, counts: [Option<u64>; 2]) {
        self.count(counts);
        self.options.is_brief = true;
    }

    fn run_counter_for(&mut self, ns: u64) {
        self.work().counts[0] = Some(leaf(Tally::scale(9, 50 * MS, ns)));
    }

    fn mark_ipc_where(&mut self, threshold: &str) {
        let metric = ("IPC", "instructions / cycles", threshold, 1.0, "");
        self.profile.metrics = MetricSet::for_test(&[metric]);
    }

    fn spend_outside(&mut self, total_ms: u64, outside_ms: u64) {
        self.profile.process_cpu = Some(ProcessCpu {
            total_ns: total_ms * MS,
            outside_ns: outside_ms * MS,
        });
    }

    fn repeat(&mut self, runs: usize) {
        let run = Run {
            started_us: 0,
            events: Vec::new(),
            rows: Vec::new(),
        };
        self.profile.runs = vec![run; runs];
    }

    fn simulate(&mut self) {
        for event in &mut self.profile.events {
            (event.simulated, event.user_only) = (true, true);
        }
    }

    fn count_waits(&mut self) {
        let keys = ["task-clock", "run-queue-time", "blocked-time"];
        let rows = vec![row("work", Place::Global, 3 * MS, &[Some(MS); 3])];
        self.profile = recorded(&keys, rows);
    }

    /// Has another thread work for `main`, in these calls of its own.
    fn help(&mut self, calls: u64) {
        let mut helper: Row = row("main", thread("pool", 2), 0, &[Some(1), Some(1)]);
        helper.calls = calls;
        self.profile.rows.push(helper);
        self.mode = Aggregate::Thread;
    }

    fn place_work(&mut self, place: Place) {
        self.profile.rows[0].place = Place::Cpu(0);
        (self.work().place, self.mode) = (place, Aggregate::Cpu);
    }

    /// Adds so many regions, each with samples at one address, and shows them as standard error does.
    fn sample(&mut self, regions: usize, is_looked_up: bool) {
        let rows =
            (0..regions).map(|name| row(&name.to_string(), Place::Global, MS, &[Some(1); 2]));
        let rows: Vec<Row> = rows.collect();
        let stack = |row: &Row| SampledStack {
            is_cut: false,
            place: Place::Global,
            path: row.path.clone(),
            kind: LocationKind::User,
            locations: vec![0],
            unchecked: None,
            amount: SampleAmount::new(1, 1),
        };
        self.profile.samples = Some(Samples {
            unseen: 0,
            by_timer: false,
            event: "cycles".into(),
            is_clock: false,
            user_only: false,
            threads: 1,
            is_partial: false,
            is_looked_up,
            modules: vec![Module {
                path: "app".into(),
                build_id: None,
                stamp: None,
            }],
            locations: vec![CodeLocation {
                module: 0,
                address: 16,
                source: None,
            }],
            stacks: rows.iter().map(stack).collect(),
        });
        self.profile.rows.extend(rows);
        self.options.is_brief = true;
    }
}

/// Some words of a note, a change that must bring it, and one that must not.
#[rustfmt::skip]
const NOTES: &[(&str, Change, Change)] = &[
    ("no regions were recorded", |it| it.profile.rows.clear(), |it| it.profile.rows.truncate(1)),
    ("of the time on a CPU went on measuring", |it| it.call_work(300_000, 300_000), |it| it.call_work(150_000, 150_000)),
    ("more rows", |it| it.sample(30, true), |it| it.sample(1, true)),
    ("use --all", |it| it.options.is_brief = true, |it| (it.options.is_brief, it.profile.rows) = (true, Vec::new())),
    ("warning: take care", |it| it.profile.warn("take care".into()), |_| ()),

    ("spent: █ running", Report::count_waits, |it| { it.count_waits(); it.profile.rows[0].counts[1] = None }),
    ("suspended between polls", |it| { it.count_waits(); it.profile.rows[0].is_async = true; it.profile.rows[0].polls = Some(Polls { count: 2, suspended_ns: MS, ..Polls::default() }) }, Report::count_waits),
    ("(stopped) 1 row(s) were too short", |it| it.work().is_stopped = true, |it| it.work().estimated.clockless = 1),
    ("those with no caller", |it| it.profile.rows[0].is_stopped = true, |it| it.work().is_stopped = true),
    ("≥ still open", |it| it.work().open = 1, |it| (it.work().open, it.work().is_stopped) = (1, true)),
    ("~ estimated: the event shared a counter", |it| it.run_counter_for(MS), |it| it.run_counter_for(MS - 1)),
    ("- not counted here", |it| it.run_counter_for(MS - 1), |it| it.run_counter_for(MS)),
    ("- not counted here", |it| it.count([Some(1), None]), |it| it.count([None, None])),
    ("~ estimated in 1 row(s)", |it| it.work().estimated.clock_only = 1, |it| it.run_counter_for(MS)),
    ("wall time ±10.0% at worst", |it| (it.work().estimated.clockless, it.work().estimated.wall_error_ns) = (1, leaf(5 * MS)), |it| it.work().estimated.clockless = 1),
    ("Call times are from a sample", |it| it.work().estimated.clockless = 1, |it| it.work().estimated.clock_only = 1),
    ("(overhead) most of its self time", |it| it.call_work(700_000, 700_000), |it| it.call_work(600_000, 600_000)),
    ("* too short to trust", |it| it.call_work(510_000, 510_000), |it| it.call_work(490_000, 490_000)),
    ("! past the metric's threshold: IPC", |it| it.mark_ipc_where("IPC < 1.5"), |it| it.mark_ipc_where("IPC < 1")),

    ("75% of the process's CPU time, 750 ms, lay outside every region", |it| it.spend_outside(1000, 750), |_| ()),
    ("lay outside every region", |it| it.spend_outside(100, 20), |it| it.spend_outside(101, 20)),
    ("lay outside every region", |it| it.spend_outside(40, 20), |it| it.spend_outside(40, 19)),
    ("0 in every row: cycles", |it| it.count_briefly([Some(0); 2]), |it| it.count_briefly([Some(1), Some(0)])),
    ("0 in every row: cycles", |it| it.count_briefly([Some(0); 2]), |it| it.count_briefly([Some(0), None])),
    ("the counts are Callgrind's", Report::simulate, |it| it.profile.events[0].user_only = true),
    ("without the kernel: cycles", |it| it.profile.events[0].user_only = true, Report::simulate),
    ("totals are sums over", |it| it.repeat(2), |it| it.repeat(1)),
    ("not counted: no PMU", |it| { it.count([None; 2]); it.profile.unavailable.insert("cycles".into(), Reason::unsupported("no PMU")); }, |it| it.count([None; 2])),
    ("no value for IPC", |it| it.count([Some(0); 2]), |it| it.count([Some(1), Some(0)])),
    ("no value for IPC", |it| it.count([Some(0), None]), |it| it.count([None; 2])),
    ("own instructions were subtracted: 3 for each call, and 7", |it| it.profile.events[1].compensation = Some(Compensation { per_call: 3, per_child: 7 }), |_| ()),
    ("a future's wall time covers its polls", |it| it.work().is_async = true, |it| { it.work().is_async = true; it.simulate() }),
    ("is that of an outermost call", |it| it.call_work(3, 2), |it| it.call_work(2, 2)),
    ("wall time adds up over threads", |it| it.work().wall_ns = leaf(52 * MS), |it| it.work().wall_ns = leaf(50 * MS + 1000)),
    ("began on another thread", |it| it.help(0), |it| it.help(1)),
    // As in the period between two snapshots, if the call was open at the first.
    ("began on another thread", |it| it.help(0), |it| (it.profile.rows[0].calls, it.mode) = (0, Aggregate::Thread)),
    ("[unplaced] holds the counts whose CPU is not known", |it| it.place_work(Place::Unplaced), |it| it.place_work(Place::Cpu(1))),

    ("no sample of cycles was taken", |it| it.sample(0, true), |it| it.sample(1, true)),
    ("the compiler merges", |it| { it.sample(1, true); it.options.is_brief = false }, |it| it.sample(1, true)),
    ("1 more note", |it| { it.count_briefly([Some(1); 2]); (1..=4).for_each(|n| it.profile.warn(n.to_string())) }, |it| { it.count_briefly([Some(1); 2]); (1..=3).for_each(|n| it.profile.warn(n.to_string())) }),
    ("to name these addresses", |it| it.sample(1, false), |it| it.sample(1, true)),
];

#[test]
fn each_note_appears_where_it_is_true_and_only_there() {
    let plain: String = Report::text_after(|_| ());
    assert!(!plain.contains("note:"), "{plain}");
    let mut mistakes: Vec<String> = Vec::new();
    for &(words, with, without) in NOTES {
        let texts = [
            Report::text_after(with),
            Report::text_after(without),
            plain.clone(),
        ];
        for (text, is_due) in texts.into_iter().zip([true, false, false]) {
            if text.contains(words) != is_due {
                let mistake: &str = if is_due { "missing from" } else { "wrongly in" };
                mistakes.push(format!("`{words}` is {mistake}: {text}"));
            }
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n\n"));
}
