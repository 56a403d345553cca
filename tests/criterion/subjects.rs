//! The benchmark program that the tests run. Two variables choose its counter and its work.

use std::alloc::System;
use std::env::var;
use std::hint::black_box;
use std::sync::mpsc::sync_channel;

use criterion::measurement::Measurement;
use criterion::{BatchSize, Criterion, Throughput, criterion_group};
use perfscope::counted;
use perfscope::criterion::Counter;

use crate::support::{Pages, limit_descriptors, refuse_call, touch_pages};

/// Words that build the counter, such as `new=instructions fallback=task-clock shared`.
pub const COUNTER: &str = "PERFSCOPE_TEST_COUNTER";
/// How many pages an iteration touches.
pub const PAGES: &str = "PERFSCOPE_TEST_PAGES";

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);

fn has_word(word: &str) -> bool {
    var(COUNTER).unwrap().split(' ').any(|given| given == word)
}

fn pages() -> usize {
    var(PAGES).unwrap().parse().unwrap()
}

fn build_counter() -> Counter {
    let mut counter = Counter::new("page-faults");
    for word in var(COUNTER).unwrap().split(' ') {
        counter = match word.split_once('=') {
            Some(("new", event)) => Counter::new(event),
            Some(("fallback", event)) => counter.fallback(event),
            Some(("events", list)) => counter.events(list),
            Some(("metrics", list)) => counter.metrics(list),
            _ => counter,
        };
    }
    // All threads are the default.
    match has_word("all-threads") {
        true => counter,
        false => counter.this_thread(),
    }
}

thread_local! {
    static SHARED: Counter = build_counter();
}

fn configured() -> Criterion<Counter> {
    let counter = match has_word("keep-a-clone") {
        true => SHARED.with(Counter::clone),
        false => build_counter(),
    };
    match has_word("shared") {
        true => Criterion::default().with_measurement(counter),
        false => counter.into_criterion(),
    }
}

fn plain<M: Measurement + 'static>(criterion: &mut Criterion<M>) {
    let (pages, delays) = (pages(), if has_word("slower") { 3 } else { 0 });
    criterion.bench_function("plain", |bencher| {
        bencher.iter(|| {
            (0..delays).for_each(|_| touch_pages(0));
            touch_pages(black_box(pages))
        })
    });
}

fn allocating(criterion: &mut Criterion<Counter>) {
    let blocks = pages();
    criterion.bench_function("allocating", |bencher| {
        bencher.iter(|| (0..blocks).for_each(|_| drop(black_box(Box::new([0_u8; 1000])))))
    });
}

fn batched(criterion: &mut Criterion<Counter>) {
    let count = pages();
    let set_up = || {
        touch_pages(5);
        Pages::new(count)
    };
    let mut group = criterion.benchmark_group("batched");
    for (name, size) in [
        ("each", BatchSize::PerIteration),
        ("small", BatchSize::SmallInput),
    ] {
        let touch = |pages: Pages| (0..count).for_each(|page| pages.touch(page));
        group.bench_function(name, |bencher| bencher.iter_batched(set_up, touch, size));
    }
}

fn throughput(criterion: &mut Criterion<Counter>) {
    let pages = pages();
    let mut group = criterion.benchmark_group("throughput");
    group.throughput(Throughput::ElementsAndBytes {
        elements: 4,
        bytes: 64_000,
    });
    group.bench_function("a \"name\": <é>", |bencher| {
        bencher.iter(|| touch_pages(pages))
    });
}

/// Has a new thread touch pages, and waits for that.
fn worker() -> impl Fn(usize) {
    let ((ask, asked), (answer, answered)) = (sync_channel(1), sync_channel(1));
    std::thread::spawn(move || {
        asked.iter().try_for_each(|pages| {
            touch_pages(pages);
            answer.send(())
        })
    });
    move |pages: usize| {
        ask.send(pages).unwrap();
        answered.recv().unwrap()
    }
}

/// Four pages are touched here, and the others by one thread that is older than the counter's
/// first sample and by one that is younger.
fn pool(criterion: &mut Criterion<Counter>) {
    let (pages, older, younger) = (pages(), worker(), std::cell::OnceCell::new());
    criterion.bench_function("pool", |bencher| {
        let work = |()| {
            touch_pages(4);
            older(pages / 2);
            younger.get_or_init(worker)(pages / 2);
        };
        bencher.iter_batched(|| touch_pages(5), work, BatchSize::PerIteration)
    });
}

fn marked(criterion: &mut Criterion<Counter>) {
    #[counted(name = "inner")]
    fn inner(pages: usize) {
        touch_pages(pages);
    }
    let pages = pages();
    criterion.bench_function("marked", |bencher| bencher.iter(|| inner(pages)));
}

fn custom(criterion: &mut Criterion<Counter>) {
    let (pages, counter) = (pages(), SHARED.with(Counter::clone));
    criterion.bench_function("custom", |bencher| {
        bencher.iter_custom(|iterations| {
            touch_pages(5);
            counter.start();
            (0..iterations).for_each(|_| touch_pages(pages));
            counter.end(())
        })
    });
}

fn disabling(criterion: &mut Criterion<Counter>) {
    criterion.bench_function("disabling", |bencher| {
        // SAFETY: the call takes only an integer, and affects only this thread's own events.
        unsafe { libc::prctl(libc::PR_TASK_PERF_EVENTS_DISABLE) };
        bencher.iter(|| touch_pages(16))
    });
}

criterion_group! {
    name = in_counters;
    config = configured();
    targets = plain, allocating, batched, throughput, pool, marked, custom, disabling
}

criterion_group!(in_wall_time, plain);

/// A group for an earlier criterion, whose work is done on another thread.
macro_rules! earlier_version {
    ($group:ident, $criterion:ident) => {
        fn $group() {
            let counter = perfscope::$criterion::Counter::new("page-faults");
            let mut criterion = counter.into_criterion().configure_from_args();
            let (pages, worker) = (pages(), worker());
            let mut group = criterion.benchmark_group("earlier");
            group.throughput($criterion::Throughput::Elements(4));
            group.bench_function("worker", |bencher| bencher.iter(|| worker(pages)));
        }
    };
}
earlier_version!(in_0_5, criterion_0_5);
earlier_version!(in_0_6, criterion_0_6);
earlier_version!(in_0_7, criterion_0_7);

/// As `criterion_main!` does it.
pub fn main() {
    // A kernel that reclaims idle pages would add real faults of this program's own code. Locking
    // may be over an ordinary user's limit, which leaves only that small chance.
    // SAFETY: the call takes only an integer.
    unsafe { libc::mlockall(libc::MCL_CURRENT) };
    if has_word("forbidden") {
        refuse_call(libc::SYS_perf_event_open, libc::EACCES);
    }
    if has_word("few-descriptors") {
        // The library keeps to a quarter of them.
        limit_descriptors(12);
    }
    if has_word("wall-time") {
        in_wall_time();
    } else if has_word("0.5") {
        in_0_5();
    } else if has_word("0.6") {
        in_0_6();
    } else if has_word("0.7") {
        in_0_7();
    } else {
        in_counters();
    }
    Criterion::default().configure_from_args().final_summary();
}
