//! A profile of a thread that has been stopped in the middle of writing a node.

use super::*;

#[test]
fn a_node_that_stays_half_written_is_marked_and_so_is_its_callers_total() {
    let process = Process::new();
    let mut thread = process.thread();
    let caller = thread.enter("caller");
    thread.call("sibling", |kernel| kernel.fault(3));
    thread.call("stuck", |kernel| kernel.fault(5));
    let stuck = thread.enter("stuck");
    let during =
        (thread.recorder()).lend(|recorder| recorder.current.amounts.write(|| process.profile()));
    thread.exit(stuck);
    thread.exit(caller);

    let faults = |profile: &Profile| {
        [
            &["caller"][..],
            &["caller", "sibling"],
            &["caller", "stuck"],
        ]
        .map(|path| profile.row(path).unwrap().count("page-faults"))
    };
    assert_eq!(faults(&during), [None, Some(3), None]);
    assert_warns_once(&during, "in stuck, events are not counted");

    // The mark is the reader's, and goes when the writer moves on.
    let after = process.profile();
    assert_eq!(faults(&after), [Some(8), Some(3), Some(5)]);
    assert!(!after.warnings().concat().contains("not counted"));
}
