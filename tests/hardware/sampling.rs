//! Samples of a hardware event.

use perfscope::Profile;

use crate::stacks::*;
use crate::support::*;
use crate::{INSTRUCTIONS, require_optimised, require_pmu, tolerance};

#[inline(never)]
fn shared(instructions: u64) {
    run_instructions(instructions);
}

#[inline(never)]
fn caller(instructions: u64) {
    shared(std::hint::black_box(instructions));
    std::hint::black_box(());
}

#[test]
fn sampled_instructions_split_as_the_work_does_and_the_counts_stay_exact() {
    require_pmu!();
    require_optimised!();
    for event in ["instructions", INSTRUCTIONS, "instructions/period=100003/u"] {
        let child: Child = sampling(event).env("PERFSCOPE_EVENTS", INSTRUCTIONS);
        child.case(event).check(|event| {
            let work: [(&str, u64); 2] = [("light", 10_000_000), ("heavy", 30_000_000)];
            for (name, instructions) in work.repeat(10) {
                let _region = perfscope::scope_named(name);
                caller(instructions);
            }
            let profile: Profile = totals();
            let stacks = Stacks::of(&profile);
            for (name, instructions) in work {
                let whole: u64 = 10 * instructions;
                let counted: u64 = row(&profile, &[name]).count(INSTRUCTIONS).unwrap();
                let sampled: u64 = stacks.weight(&[name, "::caller", "::shared"]);
                measured(&format!(
                    "{event}: {counted} counted and {sampled} sampled of {whole}"
                ));
                assert_near(counted, whole, tolerance(10 * 30, whole));
                // Three points of all the work.
                assert_near(sampled, whole, 12_000_000);
            }
        });
    }
}
