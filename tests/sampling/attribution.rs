//! Each sample goes to the region that was current, and the counts stay exact.

use std::future::Future;
use std::io::Read;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use perfscope::{Profile, scope, scope_future};

use crate::require_sampling;
use crate::stacks::*;
use crate::support::*;

#[inline(never)]
fn compute(millions: u64) {
    run_instructions(millions * 1_000_000);
}

fn faults_in(name: &str, faults: usize) {
    let _region = perfscope::scope_named(name);
    touch_pages(faults);
}

#[test]
fn the_faults_of_one_function_split_exactly_between_its_regions() {
    require_sampling!();
    sampling(FAULTS).check_everywhere(|_| {
        let outer = scope!("outer");
        for _ in 0..100 {
            faults_in("light", 3);
            touch_pages(1);
            faults_in("heavy", 9);
        }
        drop(outer);
        touch_pages(50);
        let profile: Profile = totals();
        assert_calls_and_faults(&profile, &["outer", "light"], (100, 300));
        assert_calls_and_faults(&profile, &["outer", "heavy"], (100, 900));
        assert_calls_and_faults(&profile, &["outer"], (1, 1300));
        let stacks = Stacks::of(&profile);
        let weights = [&["light"][..], &["heavy"], &["outer"], &[]].map(|it| stacks.weight(it));
        assert_eq!(weights, [300, 900, 1300, 1300], "{stacks:?}");
    });
}

#[test]
fn the_nodes_that_are_made_for_a_new_cpu_are_in_no_regions_samples() {
    require_sampling!();
    crate::require!(allowed_cpus().len() > 1, "it needs two CPUs");
    let child = sampling(FAULTS).env("PERFSCOPE_AGGREGATE", "cpu");
    child.check(|_| {
        let cpus = allowed_cpus();
        pin_to(cpus[0]);
        let names = Vec::from_iter((0..60).map(|depth| format!("level-{depth}")));
        let mut open = Vec::with_capacity(names.len());
        open.extend(names.iter().map(|name| perfscope::scope_named(name)));
        let innermost = scope!("innermost");
        pin_to(cpus[1]);
        touch_pages(10);
        drop(innermost);
        let stacks = Stacks::of(&totals());
        assert_eq!(stacks.weight(&["level-59"]), 10, "{stacks:?}");
    });
}

#[test]
fn the_time_of_one_function_splits_as_its_regions_exact_times_do() {
    require_sampling!();
    sampling("task-clock").ordinary_user().check(|_| {
        for _ in 0..20 {
            for (name, millions) in [("light", 40), ("heavy", 120)] {
                let _region = perfscope::scope_named(name);
                compute(millions);
            }
            let _region = scope!("asleep");
            std::thread::sleep(Duration::from_millis(5));
        }
        let profile: Profile = totals();
        let stacks = Stacks::of(&profile);
        let share = |[light, heavy]: [u64; 2]| 100.0 * light as f64 / (light + heavy) as f64;
        let names: [&str; 2] = ["light", "heavy"];
        let sampled: f64 = share(names.map(|name| stacks.weight(&[name, "::compute"])));
        let exact: f64 = share(names.map(|it| row(&profile, &[it]).count("task-clock").unwrap()));
        measured(&format!(
            "a quarter of the work has {sampled:.1}% of the samples and {exact:.1}% of the time"
        ));
        assert!((sampled - exact).abs() < 3.0, "{stacks:?}");
        assert!(stacks.weight(&["asleep"]) < stacks.weight(&[]) / 50);
    });
}

#[test]
fn a_sample_belongs_to_the_task_that_was_being_polled() {
    require_sampling!();
    sampling(FAULTS).check(|_| {
        let faulting = |faults: usize| {
            std::future::poll_fn(move |_| {
                touch_pages(faults);
                Poll::<()>::Pending
            })
        };
        let mut context = Context::from_waker(Waker::noop());
        let mut first = pin!(scope_future!("first", faulting(2)));
        let mut second = pin!(scope_future!("second", faulting(5)));
        for _ in 0..10 {
            assert!(first.as_mut().poll(&mut context).is_pending());
            touch_pages(1);
            assert!(second.as_mut().poll(&mut context).is_pending());
        }
        let stacks = Stacks::of(&totals());
        let weights = [&["first"][..], &["second"], &[]].map(|it| stacks.weight(it));
        assert_eq!(weights, [20, 50, 70]);
    });
}

#[test]
fn the_librarys_own_work_is_in_no_regions_samples() {
    require_sampling!();
    sampling(FAULTS).check(|_| {
        let names: Vec<String> = (0..3000).map(|index| format!("r{index}")).collect();
        let outer = scope!("outer");
        names
            .iter()
            .for_each(|name| drop(perfscope::scope_named(name)));
        std::mem::forget(perfscope::snapshot());
        touch_pages(10);
        drop(outer);
        let profile: Profile = totals();
        let (_, faults) = calls_and_faults(&profile, &["outer"]);
        assert_faults!(faults, 10);
        assert_eq!(Stacks::of(&profile).weight(&[]), 10);
    });
}

#[test]
fn threads_that_have_ended_keep_their_samples_and_their_groups() {
    require_sampling!();
    let by_thread: Child = sampling(FAULTS).env("PERFSCOPE_AGGREGATE", "thread");
    by_thread.check(|_| {
        for (name, faults) in [("one", 100), ("two", 200)] {
            let thread = std::thread::Builder::new().name(name.to_owned());
            let work = move || faults_in("work", faults);
            thread.spawn(work).unwrap().join().unwrap();
        }
        let profile: Profile = perfscope::snapshot();
        let stacks = Stacks::parse(&report(&profile, &["--samples"]));
        assert_eq!(profile.rows().len(), 2);
        for row in profile.rows() {
            let group: String = row.group().unwrap().to_string();
            assert_eq!(Some(stacks.weight(&[&group, "work"])), row.count(FAULTS));
        }
        assert_near(Stacks::of(&profile).weight(&["work"]), 300, 4);
    });
}

#[test]
fn samples_are_subtracted_merged_and_reset_with_the_counts() {
    require_sampling!();
    sampling(FAULTS).check(|_| {
        faults_in("work", 100);
        let earlier: Profile = totals();
        faults_in("work", 30);
        let later: Profile = totals();
        let weight = |profile: &Profile| Stacks::of(profile).weight(&["work"]);
        assert_eq!(weight(&later.since(&earlier).unwrap()), 30);
        assert_eq!(weight(&Profile::merge([earlier, later]).unwrap()), 230);

        let open = scope!("work");
        touch_pages(500);
        perfscope::reset();
        touch_pages(7);
        drop(open);
        assert_eq!(weight(&totals()), 7);
    });
}

#[test]
fn a_period_weighs_each_sample() {
    require_sampling!();
    sampling("page-faults/period=10/").check(|_| {
        // Each CPU has its own part of a period.
        pin_to(allowed_cpus()[0]);
        faults_in("work", 1000);
        assert_eq!(Stacks::of(&totals()).weight(&["work"]), 1000);
        let table: String = prose(&report(&totals(), &[]));
        assert!(table.contains(" work 100 "), "{table}");
    });
}

#[test]
fn a_region_that_is_far_longer_than_its_ring_keeps_its_samples_or_says_how_many_it_lost() {
    require_sampling!();
    sampling(FAULTS).ordinary_user().check(|_| {
        let region = scope!("long");
        (0..100).for_each(|_| touch_pages(1000));
        drop(region);
        // The kernel reports a loss with the next sample that it keeps on that CPU.
        drop(totals());
        for cpu in allowed_cpus() {
            pin_to(cpu);
            touch_pages(1);
        }
        let profile: Profile = totals();
        let stacks = Stacks::of(&profile);
        let lost: u64 = stacks.weight(&["[lost]"]);
        measured(&format!("{lost} of 100,000 faults' samples were lost"));
        assert_calls_and_faults(&profile, &["long"], (1, 100_000));
        assert_eq!(lost > 0, profile.warnings().concat().contains("were lost"));
        // Faults that came after the region, while its ring was still full, are among the lost.
        assert_near(stacks.weight(&["long"]), 100_000, lost.min(100));
        assert!(
            stacks.weight(&["long"]) - lost > 20_000,
            "one ring holds 13,000"
        );
    });
}

#[test]
fn with_no_thread_to_collect_them_the_loss_is_stated_and_has_its_region() {
    require_sampling!();
    // Trying the call in a child would need `clone` too.
    let child: Child = sampling(FAULTS).env("PERFSCOPE_PERF_EVENT", "on");
    child.check(|_| {
        refuse_call(libc::SYS_clone3, libc::EAGAIN);
        refuse_call(libc::SYS_clone, libc::EAGAIN);
        pin_to(allowed_cpus()[0]);
        faults_in("long", 40_000);
        let warnings: String = totals().warnings().concat();
        assert!(
            warnings.contains("lost: no thread could be started"),
            "{warnings}"
        );

        faults_in("next", 10);
        let profile: Profile = totals();
        let stacks = Stacks::of(&profile);
        assert!(stacks.weight(&["long", "[lost]"]) > 10_000);
        assert_near(stacks.weight(&["long"]), 40_000, 100);
        assert_eq!(stacks.weight(&["next"]), 10);
        assert!(profile.warnings().concat().contains("samples were lost"));
    });
}

#[test]
fn the_table_tells_a_region_in_the_kernel_from_one_in_user_space() {
    require_sampling!();
    sampling("task-clock").check_everywhere(|_| {
        pin_to(allowed_cpus()[0]);
        let busy = |name: &str, work: &mut dyn FnMut()| {
            let (_region, end) = (
                perfscope::scope_named(name),
                cpu_time() + Duration::from_millis(400),
            );
            while cpu_time() < end {
                work();
            }
        };
        let mut zeros = std::fs::File::open("/dev/zero").unwrap();
        let mut buffer: Vec<u8> = vec![1; 1 << 20];
        busy("reading", &mut || {
            zeros.read_exact(&mut buffer).unwrap();
            run_instructions(20_000);
        });
        busy("computing", &mut || compute(2));
        let table: String = report(&totals(), &[]);
        let (_, samples) = table.split_once("its top functions").unwrap();
        let share = |name: &str| -> u32 {
            let line: &str = samples.lines().find(|it| it.starts_with(name)).unwrap();
            let cell: &str = line.split_whitespace().last().unwrap();
            assert_eq!(cell.starts_with('~'), !may_count_kernel(), "{table}");
            cell.trim_matches(['~', '<', '%']).parse().unwrap()
        };
        assert!(share("reading") > 50 && share("computing") < 25, "{table}");
    });
}

#[test]
fn a_process_scope_does_not_count_the_collector() {
    require_sampling!();
    let by_thread: Child = sampling(FAULTS).env("PERFSCOPE_AGGREGATE", "thread");
    by_thread.check(|_| {
        let all = perfscope::process_scope("all");
        faults_in("work", 20_000);
        drop(all);
        let profile: Profile = perfscope::snapshot();
        let groups = profile.rows().map(|row| row.group().unwrap().to_string());
        let groups: Vec<String> = groups.collect();
        assert!(
            !groups.iter().any(|it| it.starts_with("perfscope")),
            "{groups:?}"
        );
        assert_faults!(calls_and_faults(&totals(), &["all"]).1, near(20_000, 20));
    });
}

#[test]
fn an_ordinary_users_process_scope_lacks_the_collectors_switches() {
    require_sampling!();
    let child: Child = sampling(FAULTS).env("PERFSCOPE_EVENTS", "context-switches");
    child.ordinary_user().check(|_| {
        faults_in("start", 1);
        let all = perfscope::process_scope("all");
        std::thread::sleep(std::time::Duration::from_secs(1));
        drop(all);
        // The collector wakes about a hundred times meanwhile.
        let switches: Option<u64> = row(&totals(), &["all"]).count("context-switches");
        assert!(matches!(switches, Some(0..20)), "{switches:?}");
    });
}
