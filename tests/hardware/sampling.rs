//! Samples of a hardware event.

use perfscope::Profile;

use crate::stacks::*;
use crate::support::*;
use crate::{INSTRUCTIONS, require_optimised, require_pmu, tolerance};

const STRETCH: u64 = 20_000;

/// The emulated PMU notices that a period has ended only when the kernel is next entered, for `perf`
/// too. So this enters it often.
#[inline(never)]
fn shared(instructions: u64) {
    for _ in 0..instructions / STRETCH {
        run_instructions(STRETCH);
        std::hint::black_box(std::os::unix::process::parent_id());
    }
}

#[inline(never)]
fn caller(instructions: u64) {
    shared(std::hint::black_box(instructions));
    std::hint::black_box(());
}

const WORK: [(&str, u64); 2] = [("light", 10_000_000), ("heavy", 30_000_000)];

fn profile_of_work() -> Profile {
    for (name, instructions) in WORK.repeat(10) {
        let _region = perfscope::scope_named(name);
        caller(instructions);
    }
    totals()
}

#[test]
fn sampled_instructions_split_as_the_work_of_one_function_does() {
    require_pmu!();
    require_optimised!();
    for event in ["instructions", INSTRUCTIONS, "instructions/period=300007/u"] {
        let child: Child = sampling(event).env("PERFSCOPE_EVENTS", INSTRUCTIONS);
        child.case(event).check(|event| {
            let profile: Profile = profile_of_work();
            assert_eq!(profile.warnings(), [""; 0]);
            let stacks = Stacks::of(&profile);
            let [light, heavy] = WORK.map(|(name, _)| stacks.weight(&[name, "::shared"]) as f64);
            let (share, whole): (f64, f64) = (100.0 * light / (light + heavy), light + heavy);
            measured(&format!(
                "{event}: a quarter of 400M has {share:.1}% of {:.1}M sampled",
                whole / 1e6
            ));
            assert!((share - 25.0).abs() < 3.0, "{stacks:?}");
            assert!(whole > 360e6 && whole > 0.95 * stacks.weight(&[]) as f64);
        });
    }
}

#[test]
fn instructions_are_counted_exactly_while_they_are_sampled() {
    require_pmu!();
    require_optimised!();
    let child: Child = sampling(INSTRUCTIONS).env("PERFSCOPE_EVENTS", INSTRUCTIONS);
    child.check(|_| {
        for _ in 0..10 {
            let _region = perfscope::scope!("loop");
            run_instructions(20_000_000);
        }
        let profile: Profile = totals();
        let counted: u64 = row(&profile, &["loop"]).count(INSTRUCTIONS).unwrap();
        measured(&format!(
            "{counted} instructions are counted while 200M are sampled"
        ));
        assert_near(counted, 200_000_000, tolerance(10 * 30, 200_000_000));
        assert!(Stacks::of(&profile).weight(&["loop"]) > 0);
    });
}

#[test]
fn a_sampled_event_that_has_to_share_its_counter_says_so() {
    require_pmu!();
    let many: String = [INSTRUCTIONS; 40].join(",");
    sampling(INSTRUCTIONS)
        .env("PERFSCOPE_EVENTS", &many)
        .check(|_| {
            let warnings: String = profile_of_work().warnings().concat();
            assert!(
                warnings.contains("sampled for only part of the time"),
                "{warnings}"
            );
        });
}
