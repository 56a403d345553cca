//! Threads, tasks, forks, resets, snapshots and descriptor shortages at random, with every count
//! checked against the work that was done.
//!
//! `PERFSCOPE_TEST_SOAK` is the number of rounds for each mode. A round's number is its seed.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use perfscope::{Profile, counted, scope, scope_named};

use crate::support::*;

const ROUNDS: u64 = 40;
const WORKERS: usize = 3;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Calls and faults, by path.
#[derive(Default)]
struct Truth(BTreeMap<Vec<&'static str>, (u64, u64)>);

impl Truth {
    fn add(&mut self, path: &[&'static str], calls: u64, faults: usize) {
        let (all_calls, all_faults) = self.0.entry(path.to_vec()).or_default();
        (*all_calls, *all_faults) = (*all_calls + calls, *all_faults + faults as u64);
    }

    fn absorb(&mut self, other: Truth) {
        for (path, (calls, faults)) in other.0 {
            self.add(&path, calls, faults as usize);
        }
    }

    fn check(&self, profile: &Profile, round: u64) {
        for (path, &(calls, faults)) in &self.0 {
            let row = row(profile, path);
            assert_eq!(
                (row.calls(), row.open()),
                (calls, 0),
                "round {round}: {path:?}"
            );
            if has_exact_faults(&row) {
                assert_faults!(row.self_count(FAULTS), faults, "round {round}: {path:?}");
            }
        }
        assert_eq!(
            profile.rows().len(),
            self.0.len(),
            "round {round}: {profile}"
        );
    }
}

/// Without perf_event, faults are estimated wherever the budget spares readings.
fn has_exact_faults(row: &perfscope::RowView) -> bool {
    !row.is_estimated() || std::env::var("PERFSCOPE_TEST_CASE").unwrap() == "allowed"
}

#[counted(name = "task")]
async fn task(before: usize, after: usize) {
    touch_pages(before);
    pause().await;
    touch_pages(after);
}

#[counted(name = "recursive")]
fn recurse(depth: u64, pages: usize) {
    if depth > 1 {
        return recurse(depth - 1, pages);
    }
    touch_pages(pages);
}

/// Does some marked work, and leaves tasks half done for another thread.
fn work(seed: u64) -> (Truth, Vec<Task>) {
    // A new thread's stack would otherwise fault inside the regions.
    std::hint::black_box([1_u8; 64 * 1024]);
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut truth, mut tasks) = (Truth::default(), Vec::<Task>::new());
    for _ in 0..30 {
        let (first, second) = (random.usize(..8), random.usize(..8));
        match random.u32(..5) {
            0 => {
                let outer = scope!("outer");
                touch_pages(first);
                let inner = scope_named("inner");
                touch_pages(second);
                drop((inner, outer));
                truth.add(&["outer"], 1, first);
                truth.add(&["outer", "inner"], 1, second);
            }
            1 => {
                recurse(4, first);
                truth.add(&["recursive"], 4, first);
            }
            2 => {
                let sleeper = scope!("sleeper");
                thread::sleep(std::time::Duration::from_micros(20));
                drop(sleeper);
                truth.add(&["sleeper"], 1, 0);
            }
            3 => {
                (0..50).for_each(|_| drop(scope!("empty")));
                touch_pages(first);
                truth.add(&["empty"], 50, 0);
            }
            _ => {
                let mut started: Task = Box::pin(task(first, second));
                assert!(poll_once(started.as_mut()).is_pending());
                tasks.push(started);
                truth.add(&["task"], 1, first + second);
            }
        }
    }
    (truth, tasks)
}

/// A child starts with nothing, and counts its own work.
fn fork_and_check(seed: u64) {
    // SAFETY: the child only does marked work, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: the call takes only an integer. It turns a hang into a failure.
        unsafe { libc::alarm(60) };
        let passed = std::panic::catch_unwind(|| {
            assert_eq!(totals().rows().len(), 0);
            work_after_fork(seed);
        });
        // SAFETY: the process just ends.
        unsafe { libc::_exit(passed.is_err().into()) };
    }
    let mut status = 0;
    // SAFETY: the pointer is valid for the call.
    let waited = unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!((waited, status), (child, 0));
}

/// Every page that is written after a fork faults once more, so only the calls are known.
fn work_after_fork(seed: u64) {
    let (truth, _unfinished) = work(seed);
    let profile = totals();
    for (path, &(calls, _)) in &truth.0 {
        assert_eq!(row(&profile, path).calls(), calls);
    }
}

/// Takes now the faults that a fork has left in store for the first write to each page.
fn make_memory_writable() -> bool {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let populate = |line: &str| {
        let range = line.split_once(' ').unwrap().0.split_once('-').unwrap();
        let [start, end] = [range.0, range.1].map(|at| usize::from_str_radix(at, 16).unwrap());
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_POPULATE_WRITE) == 0 }
    };
    let writable = maps.lines().filter(|line| line.contains(" rw-p "));
    writable.filter(|line| populate(line)).count() > 0
}

struct Worker {
    seeds: Sender<u64>,
    results: Receiver<(Truth, Vec<Task>)>,
}

impl Worker {
    fn start() -> Worker {
        let ((seeds, their_seeds), (their_results, results)) = (channel(), channel());
        thread::spawn(move || {
            their_seeds
                .iter()
                .try_for_each(|seed| their_results.send(work(seed)))
                .is_ok()
        });
        Worker { seeds, results }
    }
}

/// Runs work on long-lived and new threads, beside `disturb`.
fn run_work(workers: &[Worker], random: &mut fastrand::Rng, disturb: impl FnOnce()) -> Truth {
    workers
        .iter()
        .for_each(|worker| worker.seeds.send(random.u64(..)).unwrap());
    let seeds: Vec<u64> = (0..random.u32(..3)).map(|_| random.u64(..)).collect();
    let threads: Vec<_> = (seeds.into_iter())
        .map(|seed| thread::spawn(move || work(seed)))
        .collect();
    disturb();
    let of_workers = workers.iter().map(|worker| worker.results.recv().unwrap());
    let mut all = Truth::default();
    for (truth, tasks) in of_workers.chain(threads.into_iter().map(|thread| thread.join().unwrap()))
    {
        all.absorb(truth);
        tasks.into_iter().for_each(block_on);
    }
    all
}

/// The kernel compacts memory in bursts of seconds, in which any page may fault. A run that is
/// repeated for that reason would otherwise meet the same burst.
fn wait_until_no_page_is_being_moved() {
    let moved = || {
        let figures = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
        let mut lines = figures.lines();
        lines
            .find(|line| line.starts_with("pgmigrate_success"))
            .map(str::to_owned)
    };
    for pause in [100].into_iter().chain([1000; 20]) {
        let before = moved();
        thread::sleep(std::time::Duration::from_millis(pause));
        if moved() == before {
            return;
        }
    }
}

fn soak(case: &str) {
    wait_until_no_page_is_being_moved();
    if case == "refused" {
        refuse_call(libc::SYS_perf_event_open, libc::EPERM);
    }
    limit_descriptors(512);
    let rounds = std::env::var("PERFSCOPE_TEST_SOAK").map_or(ROUNDS, |rounds| {
        rounds.trim().parse().expect("a number of rounds")
    });
    let workers: Vec<Worker> = (0..WORKERS).map(|_| Worker::start()).collect();
    let mut truth = Truth::default();
    for round in 0..rounds {
        let mut random = fastrand::Rng::with_seed(round);
        let hoard =
            || std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect::<Vec<_>>();
        let files = if random.u32(..3) == 0 {
            hoard()
        } else {
            Vec::new()
        };
        let (choice, seed) = (random.u32(..8), random.u64(..));
        let done = run_work(&workers, &mut random, || match choice {
            0 => fork_and_check(seed),
            1 => (0..10).for_each(|_| perfscope::reset()),
            _ => assert!(totals().rows().all(|row| row.open() <= row.calls())),
        });
        drop(files);
        if choice == 0 && !make_memory_writable() {
            return skip("the rest needs MADV_POPULATE_WRITE, from Linux 5.14");
        }
        match choice {
            // The fork made the other threads' next write to each page a fault.
            0 => {
                perfscope::reset();
                truth = Truth::default();
            }
            1 => {
                // What came before the last reset is gone, and no more than the work can be left.
                for row in totals().rows() {
                    let (calls, faults) = done.0[&row.path()];
                    assert!(
                        row.calls() <= calls && row.open() == 0,
                        "round {round}: {row:?}"
                    );
                    if let Some(own) = row.self_count(FAULTS).filter(|_| has_exact_faults(&row)) {
                        assert_faults!(own, 0..=faults, "round {round}: {row:?}");
                    }
                }
                perfscope::reset();
                truth = Truth::default();
            }
            _ => {
                truth.absorb(done);
                truth.check(&totals(), round);
            }
        }
    }
}

#[test]
fn every_count_is_right_whatever_else_the_program_does() {
    child().case("allowed").check_everywhere(soak);
    for budget in ["", "off"] {
        (child().case("refused").env("PERFSCOPE_BUDGET", budget)).check(soak);
    }
}
