//! A recorder's writes against a snapshot's reads, in every order that the memory model allows.

use loom::sync::Arc;
use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::node::{Ending, Node, NodeFigures};
use super::reset::{NodesEpoch, Resets};
use super::stack::FrameKind;
use crate::counters::{Amounts, Location};

fn node() -> Arc<Node> {
    Arc::new(Node::new(None, Location::Anywhere, 0, None, 2))
}

fn amounts(each: u64) -> Amounts {
    Amounts {
        running_ticks: 0,
        switched_ticks: each,
        slots: vec![each; 2],
        ..Amounts::default()
    }
}

/// Reads `node` while another thread runs `write`, and again afterwards.
fn read_during(node: Arc<Node>, write: fn(&Node)) -> [(NodeFigures, Amounts); 2] {
    let read = || {
        let mut amounts = Amounts::zero(2);
        (node.read(&mut amounts), amounts)
    };
    let theirs = Arc::clone(&node);
    let writer = loom::thread::spawn(move || write(&theirs));
    let during = read();
    writer.join().unwrap();
    [during, read()]
}

fn model(test: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(test);
}

#[test]
fn a_charge_is_seen_whole_or_not_at_all() {
    model(|| {
        let [(_, during), (_, after)] = read_during(node(), |node| node.charge(&amounts(7)));
        assert!(during == amounts(0) || during == amounts(7), "{during:?}");
        assert_eq!(after, amounts(7));
    });
}

#[test]
fn a_call_is_never_closed_before_it_is_opened_or_timed() {
    model(|| {
        let [(during, _), (after, _)] = read_during(node(), |node| {
            node.open_call(FrameKind::Call);
            node.close_call(Ending::Timed(5));
        });
        assert!(during.closed <= during.calls);
        assert_eq!(during.call_range, (during.closed == 1).then_some((5, 5)));
        assert_eq!((after.calls, after.closed), (1, 1));
    });
}

#[test]
fn a_reset_keeps_an_open_call_exactly_once() {
    model(|| {
        let node = node();
        node.open_call(FrameKind::Call);
        node.charge(&amounts(7));
        // A snapshot treats a thread as reset whether or not it has got round to it.
        for (figures, seen) in read_during(node, Node::reset) {
            assert_eq!(figures.after_reset().carried, 1);
            assert_eq!(seen, amounts(7 * figures.calls));
        }
    });
}

/// What one thread and a snapshot share about resets.
///
/// A single word stands for the thread's nodes. The tests above show that a node is read whole, and
/// with a real one here the orders would be too many to try.
struct Thread {
    amount: AtomicU64,
    resets: Resets,
    epoch: NodesEpoch,
    /// Stands for the reading that a reset leaves for the thread.
    remote_reading: AtomicU64,
}

impl Thread {
    fn with_seven_charged() -> Arc<Thread> {
        Arc::new(Thread {
            amount: AtomicU64::new(7),
            resets: Resets::default(),
            epoch: NodesEpoch::new(0),
            remote_reading: AtomicU64::new(0),
        })
    }

    /// The owner's part, as in `Recorder::end_interval`. It charges 1, and gives its new epoch.
    fn edge(&self, mut epoch: u64) -> u64 {
        if self.resets.epoch() != epoch {
            epoch = self.resets.acquire_epoch();
            assert!(self.remote_reading.load(Relaxed) >= epoch);
            self.epoch.catch_up(epoch, || self.amount.store(0, Relaxed));
        }
        self.amount.store(self.amount.load(Relaxed) + 1, Relaxed);
        epoch
    }

    fn reset(&self, number: u64) {
        self.remote_reading.store(number, Relaxed);
        self.resets.begin_epoch(0);
    }

    /// As in `ThreadRecord::collect_into`.
    fn snapshot(&self) -> u64 {
        let is_behind = self.epoch.is_behind(&self.resets);
        let amount = self.amount.load(Relaxed);
        if is_behind { 0 } else { amount }
    }
}

#[test]
fn nothing_from_before_a_reset_is_seen_after_it() {
    loom::model(|| {
        let thread = Thread::with_seven_charged();
        let theirs = Arc::clone(&thread);
        let owner = loom::thread::spawn(move || theirs.edge(0));
        thread.reset(1);
        let during = thread.snapshot();
        let epoch = owner.join().unwrap();
        assert!(during <= epoch, "{during} in epoch {epoch}");
        assert_eq!(thread.edge(epoch), 1);
        assert_eq!(thread.snapshot(), 1 + epoch);
    });
}

#[test]
fn a_reset_during_the_clearing_for_another_is_not_lost() {
    loom::model(|| {
        let thread = Thread::with_seven_charged();
        thread.reset(1);
        let theirs = Arc::clone(&thread);
        let owner = loom::thread::spawn(move || theirs.edge(0));
        thread.reset(2);
        let during = thread.snapshot();
        // What the owner charged in the first epoch belongs to neither snapshot.
        let kept = u64::from(owner.join().unwrap() == 2);
        assert!(during <= kept, "{during}");
        assert_eq!(thread.snapshot(), kept);
    });
}
