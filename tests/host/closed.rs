//! A program that closes the library's descriptors gets no count that is only a part, or a guess.

use std::sync::{Arc, Barrier};
use std::thread;

use perfscope::scope;

use crate::require;
use crate::support::*;

fn work(pages: usize) {
    let _guard = scope!("work");
    touch_pages(pages);
    thread::sleep(std::time::Duration::from_millis(2));
}

#[test]
fn a_thread_whose_descriptors_were_closed_is_not_estimated_from_another() {
    child().check_everywhere(|_| {
        require!(has_perf_event(), "perf_event_open is refused");
        let barrier = Arc::new(Barrier::new(2));
        let theirs = Arc::clone(&barrier);
        // It is still running at the snapshot, and has had no reason to look at its descriptors.
        thread::spawn(move || {
            work(1);
            // SAFETY: nothing but the library has a descriptor in this range.
            unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
            work(10_000);
            (0..2).for_each(|_| _ = theirs.wait());
        });
        barrier.wait();
        let cause = "the program closed perfscope's descriptors";
        assert!(totals().unavailable(FAULTS).unwrap().contains(cause));

        work(100);
        drop(scope!("elsewhere"));
        let profile = totals();
        assert_eq!(
            (
                row(&profile, &["work"]).calls(),
                row(&profile, &["work"]).count(FAULTS)
            ),
            (3, None)
        );
        assert_calls_and_faults(&profile, &["elsewhere"], (1, 0));
        let report = profile
            .to_string()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(
            report.contains(cause) && !report.contains("shared a counter"),
            "{profile}"
        );
    });
}
