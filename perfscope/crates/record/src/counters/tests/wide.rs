//! Process and system scopes.

use perfscope_profile::profile::{Aggregate, Place};

use super::*;
use crate::counters::WideCounters;

struct Scope {
    counters: WideCounters,
    plan: &'static Plan,
    /// The true instructions when it began, by CPU.
    start: Vec<u64>,
    _fake_kernel: FakeKernelGuard,
}

fn instructions() -> Vec<u64> {
    kernel(|kernel| Vec::from_iter((0..kernel.setup.cpus).map(|cpu| kernel.instructions_on(cpu))))
}

impl Scope {
    fn open(rig: &Rig, events: &str, open: impl FnOnce(&'static Plan) -> WideCounters) -> Scope {
        let (fake_kernel, plan) = rig.plan(events);
        Scope {
            counters: open(plan),
            plan,
            start: instructions(),
            _fake_kernel: fake_kernel,
        }
    }

    fn process(rig: &Rig, events: &str, mode: Aggregate) -> Scope {
        Scope::open(rig, events, |plan| {
            WideCounters::of_process(plan, &rig.machine, mode)
        })
    }

    fn system(rig: &Rig, events: &str) -> Scope {
        Scope::open(rig, events, |plan| {
            WideCounters::of_system(plan, &rig.machine, &[])
        })
    }

    /// The sum over one place, or over all that have the event.
    fn tally(&self, key: &str, place: Option<Place>) -> Option<Tally> {
        let mut events = self.plan.events.iter();
        let event: usize = events.position(|event| event.info.key == key).expect(key);
        (self.counters.read(self.plan.events.len()).into_iter())
            .filter(|(at, _)| place.as_ref().is_none_or(|place| place == at))
            .filter_map(|(_, tallies)| tallies[event])
            .reduce(|mut sum, tally| {
                sum.add(&tally);
                sum
            })
    }

    fn value(&self, key: &str) -> Option<u64> {
        self.tally(key, None)?.value()
    }

    fn value_on(&self, key: &str, cpu: u32) -> Option<u64> {
        self.tally(key, Some(Place::Cpu(cpu)))?.value()
    }

    fn truth_on(&self, key: &str, cpu: u32) -> u64 {
        (instructions()[cpu as usize] - self.start[cpu as usize]) * per_instruction(key)
    }

    fn truth(&self, key: &str) -> u64 {
        (0..self.start.len() as u32)
            .map(|cpu| self.truth_on(key, cpu))
            .sum()
    }
}

/// The last CPU is of the second kind on a hybrid.
fn work_on_first_and_last_cpu() -> u32 {
    kernel(|kernel| {
        kernel.work(60 * MS);
        kernel.migrate(kernel.setup.cpus - 1);
        kernel.work(140 * MS);
        kernel.cpu()
    })
}

fn machines() -> [Rig; 4] {
    [
        Rig::skylake(),
        Rig::neoverse(),
        Rig::alder_lake(),
        Rig::big_little(),
    ]
}

fn sapphire_rapids() -> Rig {
    Rig::new(fake::sapphire_rapids(), RegisterStyle::X86, &[(8, 2)])
}

#[test]
fn a_process_is_counted_exactly_on_every_kind_of_core() {
    for rig in machines() {
        for mode in [Aggregate::Global, Aggregate::Thread, Aggregate::Cpu] {
            let scope = Scope::process(&rig, "page-faults,{cycles,instructions}", mode);
            let last: u32 = work_on_first_and_last_cpu();
            let tally: Tally = scope.tally("cycles", None).unwrap();
            assert_eq!(
                (tally.value(), tally.coverage()),
                (Some(scope.truth("cycles")), 1.0)
            );
            for cpu in [0, 1, last].into_iter().filter(|_| mode == Aggregate::Cpu) {
                assert_eq!(
                    scope.value_on("cycles", cpu),
                    Some(scope.truth_on("cycles", cpu))
                );
            }
        }
    }
}

#[test]
fn a_multiplexed_process_is_scaled_for_each_kind_of_core() {
    let events = format!("{0},{0}", HARDWARE.join(","));
    for rig in machines() {
        for mode in [Aggregate::Global, Aggregate::Cpu] {
            let scope = Scope::process(&rig, &events, mode);
            work_on_first_and_last_cpu();
            // Each look below reads every counter again, which would add idle time to the scope.
            kernel(|kernel| kernel.setup.read_ns = 0);
            for key in HARDWARE {
                assert_close(scope.value(key), scope.truth(key));
            }
        }
    }
}

#[test]
fn a_short_turn_on_the_counters_does_not_pass_for_the_whole() {
    for (rig, mode) in [
        (Rig::skylake(), Aggregate::Cpu),
        (Rig::alder_lake(), Aggregate::Global),
    ] {
        let scope = Scope::process(&rig, "instructions", mode);
        kernel(|kernel| {
            kernel.work(10_000);
            kernel.hold(8);
            kernel.work(150_000);
        });
        assert_eq!(scope.value("instructions"), None);
    }
}

#[test]
fn a_process_event_of_one_pmu_counts_only_there() {
    let key = "cpu_atom/instructions/";
    let scope = Scope::process(&Rig::alder_lake(), key, Aggregate::Global);
    let last: u32 = work_on_first_and_last_cpu();
    let rate: u64 =
        fake_kernel::per_instruction(scope.plan.groups[0].members[0].attributes.config[0]);
    assert_eq!(
        scope.value(key),
        Some(scope.truth_on("instructions", last) * rate)
    );
}

#[test]
fn every_cpu_of_the_system_is_counted_by_its_own_pmu() {
    for rig in machines() {
        let scope = Scope::system(&rig, "{cycles,instructions}");
        let last: u32 = work_on_first_and_last_cpu();
        for cpu in 0..=last {
            assert_eq!(
                scope.value_on("cycles", cpu),
                Some(scope.truth_on("cycles", cpu))
            );
        }
    }
}

#[test]
fn uncore_events_are_counted_once_a_socket_over_all_their_units() {
    let (energy, memory) = ("power/energy-pkg/", "uncore_imc/cas_count_read/");
    let rig: Rig = sapphire_rapids().with(|setup| setup.read_ns = 0);
    let scope = Scope::system(&rig, &format!("{energy},{memory}"));
    kernel(|kernel| kernel.work(10 * MS));
    for cpu in 0..8 {
        let truth = |kinds: &[u32]| {
            let rates = kinds
                .iter()
                .map(|&kind| fake_kernel::uncore_rate(kind, cpu));
            matches!(cpu, 0 | 4).then(|| rates.sum::<u64>() * 10 * MS)
        };
        assert_eq!(scope.value_on(energy, cpu), truth(&[13]));
        assert_eq!(scope.value_on(memory, cpu), truth(&[30, 31]));
    }
    let unit = |event: usize| {
        let info = &scope.plan.events[event].info;
        (info.unit.as_str(), info.scale)
    };
    assert_eq!(unit(0), ("Joules", 1.0 / (1u64 << 32) as f64));
    assert_eq!(unit(1), ("MiB", 64.0 / f64::from(1 << 20)));
}

#[test]
fn an_uncore_event_is_not_counted_for_a_thread_or_a_process() {
    let energy = "power/energy-pkg/";
    let mut thread: Thread = sapphire_rapids().count(energy);
    assert_eq!(thread.region(|kernel| kernel.work(MS)).value(energy), None);
    assert!(
        thread.plan.unavailable[energy]
            .as_str()
            .contains("system_scope")
    );
    drop(thread);
    let scope = Scope::process(&sapphire_rapids(), energy, Aggregate::Global);
    assert_eq!(scope.value(energy), None);
}

#[test]
fn one_socket_does_not_pass_for_two() {
    // The CPU that the PMU named at start-up has gone offline since.
    let fake = fake::sapphire_rapids().file("sys/devices/system/cpu/online", "0-3,5-7");
    let scope = Scope::system(
        &Rig::new(fake, RegisterStyle::X86, &[(8, 2)]),
        "power/energy-pkg/",
    );
    kernel(|kernel| kernel.sleep(10 * MS));
    assert_eq!(scope.value("power/energy-pkg/"), None);
    assert!(scope.counters.problems[0].describe("").contains("CPU4"));
}

#[test]
fn a_cpu_that_goes_offline_keeps_what_it_counted() {
    let scope = Scope::system(&Rig::skylake(), "{cycles,instructions}");
    let start: u64 = kernel(|kernel| kernel.now_ns());
    work_on_first_and_last_cpu();
    kernel(|kernel| kernel.take_offline(0));
    kernel(|kernel| kernel.work(50 * MS));
    assert_eq!(
        scope.value("instructions"),
        Some(scope.truth("instructions"))
    );
    let elapsed_ns: u64 = kernel(|kernel| kernel.now_ns()) - start;
    assert_eq!(
        scope.counters.cpus_counted_throughout(elapsed_ns),
        [1, 2, 3]
    );
}

#[test]
fn the_members_of_a_pinned_group_that_lost_its_counters_are_not_counted() {
    let rig: Rig = Rig::skylake();
    let opens: [&dyn Fn(&str) -> Scope; 2] = [&|events| Scope::system(&rig, events), &|events| {
        Scope::process(&rig, events, Aggregate::Global)
    }];
    for open in opens {
        let scope: Scope = open("{cycles,instructions}:D");
        kernel(|kernel| kernel.work(10 * MS));
        kernel(|kernel| kernel.hold(3));
        kernel(|kernel| kernel.work(10 * MS));
        assert_eq!(
            (scope.value("cycles"), scope.value("instructions")),
            (None, None)
        );
    }
}

#[test]
fn a_scope_whose_first_reading_failed_is_not_counted() {
    let mut scope = Scope::process(&Rig::skylake(), "instructions", Aggregate::Global);
    kernel(|kernel| kernel.work(10 * MS));
    kernel(|kernel| kernel.tamper = Some(Box::new(Vec::clear)));
    scope.counters.restart();
    kernel(|kernel| kernel.tamper = None);
    assert_eq!(scope.value("instructions"), None);
}

#[test]
fn a_scope_that_the_program_disables_is_not_counted() {
    let mut scope = Scope::process(
        &Rig::skylake(),
        "page-faults,instructions",
        Aggregate::Global,
    );
    kernel(|kernel| kernel.disable_all());
    scope.counters.restart();
    kernel(|kernel| kernel.work(10 * MS));
    assert_eq!(
        (scope.value("page-faults"), scope.value("instructions")),
        (None, None)
    );
}

#[test]
fn an_ordinary_user_is_told_what_a_system_scope_takes() {
    let rig: Rig = Rig::skylake().with(|setup| setup.is_privileged = false);
    let scope = Scope::system(&rig, "instructions");
    assert_eq!(scope.value("instructions"), None);
    assert!(
        scope.counters.problems[0]
            .describe("")
            .contains("perf_event_paranoid=0")
    );
}

#[test]
fn a_kernel_that_cannot_leave_child_processes_out_is_named() {
    let rig: Rig = Rig::skylake().with(|setup| setup.has_inherit_thread = false);
    let scope = Scope::process(&rig, "instructions", Aggregate::Cpu);
    assert_eq!(scope.value("instructions"), None);
    let problems = &scope.counters.problems[..];
    assert!(
        matches!(problems, [only] if only.describe("").contains("Linux 5.13")),
        "{problems:?}"
    );
}
