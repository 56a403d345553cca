//! Where the time went: running, ready, blocked and suspended.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use perfscope::{RowView, counted, scope};

use crate::support::*;

const MS: u64 = 1_000_000;

/// With and without perf_event, as root and as an ordinary user, and by CPU too.
fn check_every_way(body: fn(&str)) {
    let child = child().env("PERFSCOPE_WAITS", "on");
    child.clone().check_everywhere(body);
    child.env("PERFSCOPE_PERF_EVENT", "off").check(body);
}

fn split(row: RowView) -> [u64; 3] {
    ["task-clock", "run-queue-time", "blocked-time"].map(|event| row.count(event).unwrap())
}

fn ready_by_the_kernel() -> u64 {
    let line = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_known_sleep_is_blocked_time() {
    check_every_way(|_| {
        let _outer = scope!("outer");
        let (sleep, ready, start) = (scope!("sleep"), ready_by_the_kernel(), Instant::now());
        (0..4).for_each(|_| std::thread::sleep(Duration::from_millis(50)));
        // A sleep may last longer than was asked, and a busy machine adds a wait for a CPU.
        let slept = start.elapsed().as_nanos() as u64 - (ready_by_the_kernel() - ready);
        drop(sleep);
        let profile = totals();
        let sleep = row(&profile, &["outer", "sleep"]);
        assert!(slept >= 199 * MS);
        assert_near(split(sleep)[2], slept, slept / 20);
        assert!((4..=6).contains(&sleep.count("voluntary-switches").unwrap()));
        assert!(
            row(&profile, &["outer"])
                .self_count("blocked-time")
                .unwrap()
                < 10 * MS
        );
    });
}

#[test]
fn known_contention_is_run_queue_time() {
    check_every_way(|_| {
        let (cpu, is_done) = (allowed_cpus()[0], AtomicBool::new(false));
        pin_to(cpu);
        let (mut ready, mut preempted) = (0, 0);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                while !is_done.load(SeqCst) {
                    std::hint::black_box(());
                }
            });
            let _guard = scope!("contend");
            (ready, preempted) = (ready_by_the_kernel(), preemptions());
            spin(Duration::from_millis(150));
            (ready, preempted) = (ready_by_the_kernel() - ready, preemptions() - preempted);
            is_done.store(true, SeqCst);
        });
        let profile = totals();
        let contend = row(&profile, &["contend"]);
        let [_, queued, blocked] = split(contend);
        // The rival gets as much of the CPU as this thread does.
        assert!(ready > 100 * MS, "{ready}");
        assert_near(queued, ready, ready / 20);
        assert!(blocked < ready / 20);
        assert_near(contend.count("involuntary-switches").unwrap(), preempted, 2);
    });
}

#[test]
fn a_reset_cuts_a_wait_in_two() {
    check_every_way(|_| {
        let (sender, receiver) = std::sync::mpsc::channel::<()>();
        let waiter = std::thread::spawn(move || {
            let _guard = scope!("wait");
            receiver.recv().unwrap();
        });
        while totals().row(&["wait"]).is_none() {}
        std::thread::sleep(Duration::from_millis(100));
        perfscope::reset();
        std::thread::sleep(Duration::from_millis(100));
        sender.send(()).unwrap();
        waiter.join().unwrap();
        let profile = totals();
        let wait = row(&profile, &["wait"]);
        assert!(split(wait)[2] >= 95 * MS);
        assert_near(
            split(wait).iter().sum(),
            wait.wall_ns(),
            wait.wall_ns() / 20,
        );
    });
}

#[test]
fn a_process_scope_has_switches_but_no_wait_times() {
    child().env("PERFSCOPE_WAITS", "on").check(|_| {
        let all = perfscope::process_scope("all");
        std::thread::sleep(Duration::from_millis(5));
        drop(all);
        let profile = totals();
        let all = row(&profile, &["all"]);
        assert!(all.count("voluntary-switches") >= Some(1));
        assert_eq!(
            (all.count("blocked-time"), all.count("run-queue-time")),
            (None, None)
        );
    });
}

#[test]
fn the_descriptor_is_neither_leaked_nor_taken_from_the_program() {
    fn held() -> Vec<i32> {
        let is_held = |fd: &i32| {
            std::fs::read_link(format!("/proc/self/fd/{fd}"))
                .is_ok_and(|it| it.ends_with("schedstat"))
        };
        (0..1100).filter(is_held).collect()
    }
    child().env("PERFSCOPE_WAITS", "on").check(|_| {
        let reused = std::thread::spawn(|| {
            let _guard = scope!("closed");
            let [fd] = held()[..] else {
                panic!("{:?}", held())
            };
            // SAFETY: the calls take no pointer.
            unsafe { libc::dup2(0, fd) };
            std::thread::sleep(Duration::from_millis(5));
            fd
        });
        let reused = reused.join().unwrap();
        assert!(std::fs::read_link(format!("/proc/self/fd/{reused}")).is_ok());
        assert_eq!(row(&totals(), &["closed"]).count("blocked-time"), None);
        std::thread::spawn(|| drop(scope!("ended"))).join().unwrap();
        assert_eq!(held(), [0; 0]);

        drop(scope!("parent"));
        let mut status = 0;
        // SAFETY: the harness's other thread only waits, and holds no lock.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(held().len() as i32),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
    });
}

#[counted(name = "future")]
async fn blocks_in_its_second_poll() {
    pause().await;
    std::thread::sleep(Duration::from_millis(40));
    pause().await;
}

#[test]
fn a_future_has_its_polls_and_the_time_between_them() {
    check_every_way(|_| {
        let mut future = std::pin::pin!(blocks_in_its_second_poll());
        let (mut between, mut longest) = (0, 0);
        loop {
            let start = Instant::now();
            let is_ready = poll_once(future.as_mut()).is_ready();
            if between > 0 {
                longest = longest.max(start.elapsed().as_nanos() as u64);
            }
            if is_ready {
                break;
            }
            let start = Instant::now();
            std::thread::sleep(Duration::from_millis(100));
            between += start.elapsed().as_nanos() as u64;
        }
        block_on(perfscope::scope_future!("at once", async {}));
        // To drop a future is no poll.
        let _ = poll_once(std::pin::pin!(perfscope::scope_future!("dropped", pause())));
        drop(scope!("guard"));

        let profile =
            perfscope::Profile::from_json(&totals().render(perfscope::Format::Json)).unwrap();
        let future = row(&profile, &["future"]);
        assert_eq!(future.polls(), Some(3));
        assert!((40 * MS..=longest).contains(&future.longest_poll_ns().unwrap()));
        assert_near(future.suspended_ns().unwrap(), between, between / 20);
        let at_once = row(&profile, &["at once"]);
        assert_eq!(
            (at_once.polls(), at_once.suspended_ns()),
            (Some(1), Some(0))
        );
        assert_eq!(row(&profile, &["dropped"]).polls(), Some(1));
        assert_eq!(row(&profile, &["guard"]).polls(), None);
    });
}
