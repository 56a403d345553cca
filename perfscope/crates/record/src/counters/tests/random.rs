//! Seeded schedules of work, faults, sleeps and moves, with the thread also moved inside the edges.

use super::*;

const SEEDS: u64 = 4;

/// Enough for an edge to read the clock and the group of each of eight CPUs.
const EDGE_NS: u64 = 8_000;

/// Switches the thread out before one in `odds` of its readings, of the clock or of a counter.
fn preempt_at_random(mut random: fastrand::Rng, odds: u32) {
    let preempt = move |kernel: &mut Kernel, _: KernelCall| {
        if random.u32(..odds) == 0 {
            kernel.switch(random.u64(..10 * MS), random.u32(..kernel.setup.cpus));
        }
    };
    kernel(|kernel| kernel.interrupt = Some(Box::new(preempt)));
}

/// Runs calls of two regions, and returns each with its true number of faults.
fn run(thread: &mut Thread, seed: u64, longest_ns: u64, preempts: bool) -> [(Region, u64); 2] {
    let cpus: u32 = kernel(|kernel| kernel.setup.cpus);
    let mut random = fastrand::Rng::with_seed(seed);
    let scheduler: fastrand::Rng = random.fork();
    if preempts {
        preempt_at_random(scheduler, 40);
    }
    let mut act = |kernel: &mut Kernel| {
        let before: u64 = kernel.truth.faults;
        for _ in 0..random.u32(..4) {
            match random.u32(..8) {
                0 => kernel.migrate(random.u32(..cpus)),
                1 => kernel.sleep(random.u64(..5 * MS)),
                2 => kernel.fault(random.u64(..50)),
                _ => kernel.work(random.u64(..longest_ns)),
            }
        }
        kernel.truth.faults - before
    };
    let mut regions = [(thread.new_region(), 0), (thread.new_region(), 0)];
    for call in 0..120 {
        let (region, faults) = &mut regions[call % 2];
        thread.call(region, || *faults += kernel(&mut act));
        kernel(&mut act);
    }
    regions
}

fn for_each_machine(check: impl Fn(&Rig, bool, u64)) {
    let [skylake, neoverse] = Rig::both();
    let rigs = [
        skylake.clone().reading(),
        skylake,
        neoverse,
        Rig::alder_lake(),
        Rig::big_little(),
    ];
    for (index, rig) in rigs.iter().enumerate() {
        for (per_cpu, seed) in (0..SEEDS).map(|seed| (seed % 2 == 1, seed)) {
            println!("machine {index}, seed {seed}");
            check(rig, per_cpu, seed);
        }
    }
}

#[test]
fn counts_that_are_not_multiplexed_are_exact() {
    for_each_machine(|rig, per_cpu, seed| {
        let mut thread: Thread = rig.start("page-faults,cycles,instructions", per_cpu);
        for (region, faults) in run(&mut thread, seed, MS, !per_cpu) {
            region.assert_exact("instructions");
            region.assert_exact("cycles");
            assert_eq!(region.value("page-faults"), Some(faults));
            for (cpu, &truth) in (0..).zip(&region.instructions).filter(|_| per_cpu) {
                assert_eq!(region.value_on("instructions", cpu), Some(truth));
            }
        }
    });
}

/// A CPU's clock and its counters are read one after the other. A move between the two cannot be
/// told from a few microseconds without a counter, so coverage may fall just short.
#[test]
fn a_move_inside_an_edge_loses_no_count_and_misplaces_none() {
    for_each_machine(|rig, _, seed| {
        let mut thread: Thread = rig.count_per_cpu("page-faults,instructions");
        for (region, faults) in run(&mut thread, seed, MS, true) {
            assert_eq!(region.value("page-faults"), Some(faults));
            let tally: Tally = region.tally("instructions");
            assert!(tally.coverage() > 0.999, "{tally:?}");
            for (cpu, &truth) in (0..).zip(&region.instructions) {
                let tally = region.tally_where("instructions", |at| at == Location::Cpu(cpu));
                assert_eq!(tally.unwrap().raw, truth);
            }
        }
    });
}

#[test]
fn multiplexed_counts_are_close() {
    let events = "{cycles,instructions,branches},{cache-misses,bus-cycles,branch-misses},\
        {cycles,instructions,branches}";
    for_each_machine(|rig, per_cpu, seed| {
        let mut thread: Thread = rig.start(events, per_cpu);
        for (region, _) in run(&mut thread, seed, 60 * MS, true) {
            region.assert_estimated("instructions");
            region.assert_estimated("cache-misses");
        }
    });
}

#[test]
fn software_counts_lie_between_the_truth_inside_and_outside_the_edges() {
    const EVENTS: [&str; 3] = ["task-clock", "context-switches", "cpu-migrations"];
    let truth = || {
        let truth = kernel(|kernel| kernel.truth.clone());
        [truth.cpu_ns, truth.switches, truth.migrations]
    };
    for_each_machine(|rig, per_cpu, seed| {
        let mut thread: Thread = rig.start(&(EVENTS.join(",") + ",page-faults,cycles"), per_cpu);
        let mut random = fastrand::Rng::with_seed(seed);
        preempt_at_random(random.fork(), 25);
        for _ in 0..100 {
            let mut region: Region = thread.new_region();
            let (before, mut start, mut end) = (truth(), [0; 3], [0; 3]);
            thread.call(&mut region, || {
                start = truth();
                kernel(|kernel| kernel.work(random.u64(..MS)));
                kernel(|kernel| kernel.fault(random.u64(..2)));
                end = truth();
            });
            let after: [u64; 3] = truth();
            for (index, key) in EVENTS.into_iter().enumerate() {
                // CPUs' clocks are read in turn, so part of an edge may fall on either side of it.
                let skew: u64 = if per_cpu && index == 0 { EDGE_NS } else { 0 };
                let bounds = (end[index] - start[index]).saturating_sub(skew)
                    ..=after[index] - before[index] + skew;
                let count: u64 = region.value(key).unwrap();
                assert!(bounds.contains(&count), "{key}: {count}, not {bounds:?}");
            }
        }
    });
}
