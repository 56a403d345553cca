//! A recorder's writes against a snapshot's reads, in every order that the memory model allows.

use loom::sync::Arc;

use super::node::{Figures, Node};
use crate::counters::{Amounts, Location};

fn node() -> Arc<Node> {
    Arc::new(Node::new(None, Location::Anywhere, 0, None, 2))
}

fn amounts(each: u64) -> Amounts {
    Amounts {
        steady_ticks: 0,
        other_ticks: each,
        slots: vec![each; 2],
    }
}

/// Reads `node` while another thread runs `write`, and again afterwards.
fn read_during(node: Arc<Node>, write: fn(&Node)) -> [(Figures, Amounts); 2] {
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
        let [(_, during), (_, after)] = read_during(node(), |node| node.ledger.charge(&amounts(7)));
        assert!(during == amounts(0) || during == amounts(7), "{during:?}");
        assert_eq!(after, amounts(7));
    });
}

#[test]
fn a_call_is_never_closed_before_it_is_opened_or_timed() {
    model(|| {
        let [(during, _), (after, _)] = read_during(node(), |node| {
            node.open_call();
            node.close_call(Some(5));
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
        node.open_call();
        node.ledger.charge(&amounts(7));
        // A snapshot treats a thread as reset whether or not it has got round to it.
        for (figures, seen) in read_during(node, Node::reset) {
            assert_eq!(figures.after_reset().carried, 1);
            assert_eq!(seen, amounts(7 * figures.calls));
        }
    });
}
