//! Times that span hibernation, across which the CPU's counter starts again from 0.

use super::*;
use crate::counters::Extent;
use crate::record::{PollOutcome, Task};
use crate::sys::clock::FAKE_RESET_NS;

/// What the fake system calls around the work may add.
const TOLERANCE: u64 = 20 * US;

const WARNING: &str = "clock started again";

/// The thread is frozen first, and the monotonic clock leaves the hibernation out.
fn hibernate(kernel: &mut Kernel) {
    kernel.sleep(0);
    FAKE_RESET_NS.set(kernel.now_ns());
}

fn poll(thread: &mut Thread, task: &mut Task, work_ns: u64, outcome: PollOutcome) {
    thread.recorder().lend(|recorder| {
        let route = task.route();
        let token = (recorder.enter::<Hot>(route, Some(task), Token::NONE))
            .or_else(|| recorder.enter::<General>(route, Some(task), Token::NONE))
            .unwrap();
        kernel(|kernel| kernel.work(work_ns));
        task.outcome = outcome;
        (recorder.exit::<Hot>(token, Some(task)))
            .or_else(|| recorder.exit::<General>(token, Some(task)));
    });
}

#[test]
fn a_region_keeps_the_time_on_both_sides() {
    let process = Process::new();
    let mut thread = process.thread();
    thread.call("before", |kernel| kernel.work(MS));
    assert!(!process.profile().warnings().concat().contains(WARNING));
    thread.call("across", |kernel| {
        kernel.work(30 * MS);
        hibernate(kernel);
        kernel.work(20 * MS);
    });
    thread.call("after", |kernel| kernel.work(2 * MS));

    let profile = process.profile();
    for (name, ns) in [("before", MS), ("across", 50 * MS), ("after", 2 * MS)] {
        let row = profile.row(&[name]).unwrap();
        assert_near(Some(row.wall_ns()), ns, TOLERANCE);
        assert_near(row.call_time_ns(1.0), ns, TOLERANCE);
        assert_near(row.count("task-clock"), ns, TOLERANCE);
    }
    assert_warns_once(&profile, WARNING);
}

#[test]
fn a_future_keeps_its_wait_whichever_thread_finishes_it() {
    static TASK: Site = Site::named("task");
    for finisher in ["the same thread", "an older thread", "a newer thread"] {
        FAKE_RESET_NS.set(0);
        let process = Process::new();
        let (older, mut first) = (process.thread(), process.thread());
        let mut task = Task::call(&TASK);
        let start_ns = kernel(|kernel| kernel.now_ns());
        poll(&mut first, &mut task, 3 * MS, PollOutcome::Pending);
        kernel(|kernel| {
            kernel.sleep(30 * MS);
            hibernate(kernel);
            kernel.sleep(20 * MS);
        });
        let mut last = match finisher {
            "the same thread" => first,
            "an older thread" => older,
            _ => process.thread(),
        };
        poll(&mut last, &mut task, 2 * MS, PollOutcome::Ready);
        let call_ns = kernel(|kernel| kernel.now_ns()) - start_ns;

        let profile = process.profile();
        let row = profile.row(&["task"]).unwrap();
        assert_eq!((row.calls(), row.open()), (1, 0), "{finisher}");
        assert_near(row.call_time_ns(1.0), call_ns, TOLERANCE);
        assert_near(Some(row.wall_ns()), 5 * MS, TOLERANCE);
    }
}

#[test]
fn a_process_scope_keeps_the_time_on_both_sides() {
    let process = Process::new();
    let token = process.recording.open_wide(Extent::Process, "all");
    kernel(|kernel| {
        kernel.work(30 * MS);
        hibernate(kernel);
        kernel.work(20 * MS);
    });
    let while_open = process.profile();
    process.recording.close_wide(token);

    for profile in [while_open, process.profile()] {
        let row = profile.row(&["all"]).unwrap();
        assert_near(Some(row.wall_ns()), 50 * MS, TOLERANCE);
        assert_near(row.count("task-clock"), 50 * MS, TOLERANCE);
        assert_warns_once(&profile, WARNING);
    }
}

#[test]
fn a_process_scope_that_starts_after_hibernation_has_only_its_own_time() {
    let process = Process::new();
    let restarted = process.recording.open_wide(Extent::Process, "restarted");
    kernel(hibernate);
    process.recording.reset();
    let new = process.recording.open_wide(Extent::Process, "new");
    kernel(|kernel| kernel.work(7 * MS));
    process.recording.close_wide(new);
    process.recording.close_wide(restarted);

    let profile = process.profile();
    for name in ["new", "restarted"] {
        let wall_ns = profile.row(&[name]).map(|row| row.wall_ns());
        assert_near(wall_ns, 7 * MS, 2 * TOLERANCE);
    }
}
