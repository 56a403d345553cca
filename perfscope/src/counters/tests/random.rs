//! Seeded schedules of work, faults, sleeps and moves, with the thread also moved inside the edges.

use super::*;

const SEEDS: u64 = 4;

/// Runs calls of two regions, and returns each with its true number of faults.
fn run(thread: &mut Thread, seed: u64, longest_ns: u64, preempts: bool) -> [(Region, u64); 2] {
    let cpus: u32 = kernel(|kernel| kernel.setup.cpus);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut scheduler: fastrand::Rng = random.fork();
    let preempt = move |kernel: &mut Kernel, _: Call| {
        if preempts && scheduler.u32(..40) == 0 {
            kernel.switch(scheduler.u64(..MS), scheduler.u32(..cpus));
        }
    };
    kernel(|kernel| kernel.interrupt = Some(Box::new(preempt)));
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
