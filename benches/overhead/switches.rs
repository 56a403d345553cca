//! What counting adds to a context switch: two threads on one CPU pass a byte back and forth.

use std::io::{PipeReader, PipeWriter, Read, Write, pipe};

use perfscope::scope;

use crate::sandbox;
use crate::timing::{best_times, case};

const OFF: &str = "pipe: PERFSCOPE=off";
const NO_EDGE: &str = "pipe: counters open, and no edge";
const REGIONS: &str = "pipe: a region around each read";
const ORDINARY: &str = "pipe: the same, as an ordinary user";
const REFUSED: &str = "pipe: the same, with perf_event_open refused";
const WAITS: &str = "pipe: a region around each read, with waits";
const NO_BUDGET: &str = "pipe: a region around each read, in full";

/// Each case has a process of its own, so they take turns this often to share the noise.
const TURNS: usize = 3;

fn receive(from: &mut PipeReader, in_region: bool) -> bool {
    let _guard = in_region.then(|| scope!("read"));
    from.read_exact(&mut [0]).is_ok()
}

fn send(to: &mut PipeWriter) {
    to.write_all(&[0]).expect("the other thread is reading");
}

pub fn run_if_named(name: &str) -> bool {
    match name {
        ORDINARY => sandbox::become_ordinary_user(),
        REFUSED => sandbox::refuse_call(libc::SYS_perf_event_open, libc::EPERM),
        OFF | NO_EDGE | REGIONS | WAITS | NO_BUDGET => {}
        _ => return false,
    }
    crate::unmarked::work::pin_to(crate::unmarked::work::allowed_cpus()[0]);
    let in_region: bool = name != NO_EDGE;
    let (mut requests, mut to_requests) = pipe().expect("a pipe can be made");
    let (mut replies, mut to_replies) = pipe().expect("a pipe can be made");
    std::thread::spawn(move || {
        let _thread = scope!("server");
        while receive(&mut requests, in_region) {
            send(&mut to_replies);
        }
    });
    let _thread = scope!("client");
    let round_trip = case("round trip", move || {
        send(&mut to_requests);
        receive(&mut replies, in_region);
    });
    for (name, ns) in best_times(vec![round_trip]) {
        println!("{ns} {name}");
    }
    true
}

pub fn print_table() {
    let cases: [&str; 7] = [OFF, NO_EDGE, REGIONS, ORDINARY, REFUSED, WAITS, NO_BUDGET];
    let mut best = [f64::INFINITY; 7];
    for _ in 0..TURNS {
        for (name, best) in cases.iter().zip(&mut best) {
            let setting: (&str, &str) = match *name {
                OFF => ("PERFSCOPE", "off"),
                WAITS => ("PERFSCOPE_WAITS", "on"),
                NO_BUDGET => crate::NO_BUDGET,
                _ => ("PERFSCOPE", "on"),
            };
            *best = best.min(crate::times_in_child(name, &[setting])[0].1);
        }
    }
    println!(
        "\n{:<64}{:>9}{:>12}",
        "a round trip, with two switches", "ns", "× off"
    );
    for (name, ns) in cases.iter().zip(best) {
        println!("{name:<64}{ns:>9.0}{:>12.2}", ns / best[0]);
    }
}
