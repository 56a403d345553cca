//! Real criterion benchmarks, measured in counters.
//!
//! Criterion reads the process's arguments, so this binary is also the benchmark that it runs.

mod baselines;
mod counts;
mod notes;
mod project;
mod refusals;
mod subjects;
#[path = "../support/mod.rs"]
mod support;
#[path = "../formats/tools.rs"]
mod tools;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($module:ident::{$($test:ident),* $(,)?})*) => {
        vec![$($(Trial::test(concat!(stringify!($module), "::", stringify!($test)), || {
            let passed = support::passes_undisturbed(support::pages_taken, $module::$test);
            passed.then_some(()).ok_or_else(|| "it panicked".into())
        })),*),*]
    };
}

fn main() -> ExitCode {
    if std::env::var_os(subjects::COUNTER).is_some() {
        if std::env::args_os().nth(1).is_some_and(|it| it == "run") {
            return perfscope_cli::run(std::env::args_os());
        }
        subjects::main();
        return ExitCode::SUCCESS;
    }
    // A test that is missing here is reported as dead code.
    let trials = trials! {
        counts::{
            sixteen_faults_twice_and_then_seventeen,
            the_set_up_of_a_batch_is_not_counted,
            zero_is_reported_and_does_not_change,
            the_first_fault_is_a_regression,
            quick_mode,
            throughput_is_per_byte_and_per_element,
            other_events_and_ratios_come_beside,
            all_threads,
            earlier_versions_count_all_threads_and_a_suite_is_one_comparison,
            a_fallback_does_not_stop_a_simulated_run,
            allocations_are_exact,
            a_peak_is_that_of_one_iteration,
            regions_inside_keep_working,
            the_settings_of_regions_do_not_apply,
            custom_loops_use_a_clone,
            the_bencher_format_has_whole_counts,
        }
        baselines::{
            each_event_has_its_own,
            a_shared_directory_refuses_a_clash,
            named_baselines_keep_a_shared_directory_apart,
            a_fallback_has_its_own,
            a_discarded_run_says_that_it_has_no_profile,
        }
        notes::{
            a_profile_that_cannot_be_saved_is_not_pointed_to,
            counters_that_cannot_be_opened_are_explained,
        }
        refusals::{
            an_event_that_cannot_be_counted,
            mistakes_are_named_and_never_fall_back,
            a_sample_of_another_counter,
            counters_that_were_stopped_do_not_report_zero,
        }
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
