//! What regions are charged.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc, realloc};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Barrier;

use perfscope::{Format, Profile, counted, scope, scope_named};

use crate::support::*;

const EVENTS: [&str; 4] = ["allocations", "allocated-bytes", "frees", "freed-bytes"];

/// Allocates and frees this many blocks of 100 bytes.
pub fn allocate(count: u64) {
    (0..count).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(100))));
}

fn counting() -> Child {
    child().env(
        "PERFSCOPE_EVENTS",
        &format!("task-clock,{}", EVENTS.join(",")),
    )
}

/// Expects a self count of this many blocks of 100 bytes, all freed.
#[track_caller]
fn assert_blocks(profile: &Profile, path: &[&str], blocks: u64) {
    let counts = EVENTS.map(|event| row(profile, path).self_count(event));
    assert_eq!(
        counts,
        [blocks, 100 * blocks, blocks, 100 * blocks].map(Some),
        "{path:?}"
    );
}

fn descend(depth: u64) {
    let _guard = scope!("recursive");
    allocate(1);
    (depth > 0).then(|| descend(depth - 1));
}

fn check_nested_regions(case: &str) {
    if case == "refused" {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
    }
    let names: Vec<String> = (0..300).map(|number| number.to_string()).collect();
    let outer = scope!("outer");
    allocate(3);
    for name in &names {
        let _inner = scope!("inner");
        allocate(5);
        scope_named(name).items(1);
        let (_, counts) = perfscope::measure(|| descend(40));
        assert_eq!(counts.clone().get("allocations"), Some(41));
        assert_eq!(counts.metric("allocation_size"), Some(100.0));
    }
    std::thread::yield_now();
    allocate(4);
    drop(outer);
    allocate(1000);

    let profile = totals();
    assert_blocks(&profile, &["outer"], 7);
    assert_blocks(&profile, &["outer", "inner"], 1500);
    assert_blocks(&profile, &["outer", "inner", "299"], 0);
    assert_blocks(&profile, &["outer", "inner", "recursive"], 300 * 41);
    assert_eq!(
        row(&profile, &["outer"]).count("allocations"),
        Some(1507 + 300 * 41)
    );
}

#[test]
fn each_region_has_exactly_its_own_from_its_first_entry() {
    counting().check_everywhere(check_nested_regions);
    counting().case("refused").check(check_nested_regions);
    counting()
        .env("PERFSCOPE_SKIP", "nothing")
        .check(check_nested_regions);
    // A group, as hardware events would be, and on a machine with a PMU those too.
    for others in ["alignment-faults", "cycles,instructions"] {
        let events = format!("{},{others}", EVENTS.join(","));
        child()
            .env("PERFSCOPE_EVENTS", &events)
            .check(check_nested_regions);
    }
}

#[test]
fn a_realloc_is_an_allocation_and_a_free_and_a_failure_is_nothing() {
    counting().check(|_| {
        let layout = |size| Layout::from_size_align(size, 8).unwrap();
        // SAFETY: each block is given back with the layout that it has.
        let (block, counts) = perfscope::measure(|| unsafe {
            let block = black_box(realloc(
                black_box(alloc_zeroed(layout(10))),
                layout(10),
                500,
            ));
            assert!(black_box(alloc(layout(1 << 60))).is_null());
            assert!(black_box(realloc(block, layout(500), 1 << 60)).is_null());
            block
        });
        assert_eq!(EVENTS.map(|it| counts.get(it).unwrap()), [2, 510, 1, 10]);
        assert_eq!(counts.metric("net_bytes"), Some(500.0));
        // SAFETY: as above.
        let (_, counts) = perfscope::measure(|| unsafe { dealloc(block, layout(500)) });
        assert_eq!(counts.metric("net_bytes"), Some(-500.0));
        assert_eq!(counts.metric("allocation_size"), None);
    });
}

#[test]
fn two_events_join_the_defaults_and_bytes_are_shown_as_bytes() {
    child().check(|_| {
        let guard = scope!("work");
        allocate(25_000);
        drop(guard);
        let profile = totals();
        let listed = EVENTS.map(|event| profile.events().any(|it| it == event));
        assert_eq!(listed, [true, true, false, false]);
        for format in [Format::Table, Format::Markdown] {
            assert!(
                profile.render(format).contains(" 2.50 MB "),
                "{}",
                profile.render(format)
            );
        }
        let loaded = Profile::from_json(&profile.render(Format::Json)).unwrap();
        assert_eq!(
            row(&loaded, &["work"]).metric("allocation_size"),
            Some(100.0)
        );
    });
}

#[counted(name = "task")]
async fn task(blocks: u64) {
    for _ in 0..50 {
        allocate(blocks);
        // Tokio's own `yield_now` may allocate.
        let mut is_woken = false;
        std::future::poll_fn(|context| {
            context.waker().wake_by_ref();
            match std::mem::replace(&mut is_woken, true) {
                true => std::task::Poll::Ready(()),
                false => std::task::Poll::Pending,
            }
        })
        .await;
    }
}

#[test]
fn tasks_keep_their_own_as_they_move_between_workers() {
    counting().check_everywhere(|_| {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(4)
            .build()
            .unwrap();
        let spawn = |blocks: u64| {
            let _kind = scope_named(["even", "odd"][blocks as usize % 2]);
            runtime.spawn(perfscope::context().wrap(task(blocks)))
        };
        runtime.block_on(futures_util::future::join_all(Vec::from_iter(
            (0..40).map(spawn),
        )));
        assert_blocks(&totals(), &["even", "task"], 50 * 380);
        assert_blocks(&totals(), &["odd", "task"], 50 * 400);
    });
}

#[test]
fn counting_a_future_adds_none() {
    #[counted(name = "holding")]
    async fn holding() {
        let _guard = scope!("held");
        pause().await;
    }
    #[counted(name = "boxed")]
    fn boxed() -> Pin<Box<dyn Future<Output = [u8; 100]>>> {
        black_box(Box::pin(Ready([0; 100])))
    }
    struct Ready([u8; 100]);
    impl Future for Ready {
        type Output = [u8; 100];
        fn poll(self: Pin<&mut Self>, _: &mut std::task::Context) -> std::task::Poll<[u8; 100]> {
            self.0.into()
        }
    }
    counting().check(|_| {
        let outer = scope!("outer");
        block_on(holding());
        assert!(poll_once(std::pin::pin!(holding())).is_pending());
        block_on(boxed());
        drop(boxed());
        drop(outer);
        let profile = totals();
        let counts = EVENTS.map(|event| row(&profile, &["outer"]).count(event).unwrap());
        assert_eq!(counts, [2, 200, 2, 200], "{profile}");
    });
}

#[test]
fn threads_count_from_their_first_region_to_their_last_destructor() {
    struct AtThreadEnd;
    impl Drop for AtThreadEnd {
        fn drop(&mut self) {
            let _guard = scope!("destructor");
            allocate(2);
        }
    }
    thread_local!(static AT_END: AtThreadEnd = const { AtThreadEnd });
    counting().check_everywhere(|_| {
        let parent = (scope!("parent"), perfscope::context()).1;
        let work = || {
            AT_END.with(|_| allocate(1000));
            let _in = parent.enter();
            allocate(7);
        };
        std::thread::scope(|threads| {
            [(); 5]
                .map(|()| threads.spawn(work))
                .map(|it| it.join().unwrap())
        });
        assert_blocks(&totals(), &["parent"], 35);
        assert_blocks(&totals(), &["destructor"], 10);
    });
}

#[test]
fn a_process_scope_has_those_of_threads_with_no_region_and_none_of_the_librarys() {
    for case in ["", "refused"] {
        counting()
            .case(case)
            .env("PERFSCOPE_AGGREGATE", "thread")
            .check(|case| {
                if case == "refused" {
                    refuse_call(libc::SYS_perf_event_open, libc::EPERM);
                }
                let barrier = Barrier::new(4);
                let work = |is_marked: bool| {
                    allocate(1000);
                    (0..2).for_each(|_| _ = barrier.wait());
                    let _guard = is_marked.then(|| scope!("marked"));
                    allocate(10_000);
                    (0..2).for_each(|_| _ = barrier.wait());
                    allocate(1000);
                };
                std::thread::scope(|threads| {
                    _ = [true, false, false]
                        .map(|is_marked| threads.spawn(move || work(is_marked)));
                    barrier.wait();
                    let all = perfscope::process_scope("all");
                    allocate(1);
                    (0..2).for_each(|_| _ = barrier.wait());
                    drop(all);
                    barrier.wait();
                });
                assert_blocks(&totals(), &["all"], 30_001);
            });
    }
}

#[test]
fn a_reset_from_another_thread_splits_an_open_region_exactly() {
    counting().check_everywhere(|_| {
        let barrier = Barrier::new(2);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                let _guard = scope!("open");
                allocate(100);
                (0..2).for_each(|_| _ = barrier.wait());
                allocate(3);
            });
            barrier.wait();
            perfscope::reset();
            barrier.wait();
        });
        assert_blocks(&totals(), &["open"], 3);
    });
}

#[test]
fn each_cpu_has_those_that_were_made_on_it() {
    crate::require!(allowed_cpus().len() > 1, "there is only one CPU");
    counting().env("PERFSCOPE_AGGREGATE", "cpu").check(|_| {
        let cpus = allowed_cpus();
        for (&cpu, blocks) in cpus.iter().zip([3, 40]) {
            pin_to(cpu);
            let _guard = scope!("pinned");
            allocate(blocks);
        }
        let moving = scope!("moving");
        pin_to(cpus[0]);
        allocate(500);
        drop(moving);
        let profile = perfscope::snapshot();
        let count = |name: &str, group: &str| {
            let is_wanted =
                |row: &perfscope::RowView| row.name() == name && row.group().unwrap() == group;
            profile.rows().find(is_wanted).unwrap().count("allocations")
        };
        assert_eq!(count("pinned", &format!("CPU{}", cpus[0])), Some(3));
        assert_eq!(count("pinned", &format!("CPU{}", cpus[1])), Some(40));
        assert_eq!(count("moving", "unplaced"), Some(500));
    });
}

#[test]
fn an_estimated_regions_are_exact() {
    counting().env("PERFSCOPE_BUDGET", "1%").check(|_| {
        let outer = scope!("outer");
        for _ in 0..50_000 {
            let _tiny = scope!("tiny");
            allocate(1);
        }
        drop(outer);
        assert!(row(&totals(), &["outer", "tiny"]).is_estimated());
        assert_blocks(&totals(), &["outer", "tiny"], 50_000);
        assert_blocks(&totals(), &["outer"], 0);
    });
}

#[test]
fn they_are_still_counted_once_the_counters_have_failed() {
    crate::require!(has_perf_event(), "perf_event_open is refused");
    counting().check(|_| {
        let guard = scope!("work");
        refuse_call(libc::SYS_read, libc::EPERM);
        std::thread::sleep(std::time::Duration::from_millis(1));
        drop((guard, scope!("later")));
        let guard = scope!("last");
        allocate(6);
        drop(guard);
        assert_eq!(row(&totals(), &["last"]).count("task-clock"), None);
        assert_blocks(&totals(), &["last"], 6);
    });
}

#[test]
fn the_report_of_seven_regions_with_allocations_and_waits_fits_in_30_lines() {
    let child = child().env("PERFSCOPE_WAITS", "on");
    let ended = child.env("PERFSCOPE_OUTPUT", "stderr").check(|_| {
        // The regions of examples/pipeline.rs.
        let enter = |name: &str| {
            let guard = scope_named(&format!("pipeline::{name}"));
            allocate(100);
            touch_pages(20);
            guard
        };
        let _run = enter("run");
        for name in ["generate", "parse", "sort"] {
            drop(enter(name));
        }
        let _build = enter("Index::build");
        let parent = perfscope::context();
        std::thread::scope(|threads| {
            threads.spawn(|| {
                let _in = parent.enter();
                (0..50).for_each(|_| drop(enter("Index::of_chunk")));
            });
        });
        drop(enter("Index::merge"));
    });
    let report = &ended.stderr;
    for shown in ["of_chunk", "spent", "allocations", "page-faults"] {
        assert!(report.contains(shown), "no {shown} in\n{report}");
    }
    // A PMU adds columns of its own.
    if has_pmu() {
        return skip("the count of lines, on a machine with a PMU");
    }
    assert!(report.lines().count() <= 30, "{report}");
}

#[test]
fn a_call_that_is_stuck_on_another_thread_has_its_allocations() {
    counting().check(|_| {
        let barrier: &Barrier = Box::leak(Box::new(Barrier::new(2)));
        std::thread::spawn(|| {
            let _outer = scope!("outer");
            allocate(3);
            let _inner = scope!("inner");
            allocate(5);
            barrier.wait();
            barrier.wait();
            allocate(2);
            barrier.wait();
            barrier.wait();
        });
        barrier.wait();
        assert_blocks(&totals(), &["outer"], 3);
        assert_blocks(&totals(), &["outer", "inner"], 5);
        perfscope::reset();
        assert_blocks(&totals(), &["outer", "inner"], 0);
        barrier.wait();
        barrier.wait();
        assert_blocks(&totals(), &["outer", "inner"], 2);
    });
}
