//! Seeded random texts.

use super::*;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    ",", ",", "/", "/", ":", ":", "{", "}", "=", "'", " ", "-", "*", "?", "[", "]", "!", "\\", "\0",
    "é", "İ", "\u{2003}", "🦀", "0", "8", "0x", "ffffffffffffffff", "18446744073709551616", "r",
    "u", "k", "W", "D", "p", "w", "x", "cycles", "cs", "cpu", "cpu_atom", "msr", "tsc", "slots",
    "L1-dcache", "load", "misses", "mem:", "sched", "sched_switch", "event", "umask", "config",
    "config4", "name", "period", "widgets.any", "cpu/event=1", "mem:0x10/4",
];

#[test]
fn no_text_panics_and_every_result_is_well_formed() {
    let bench = Bench::on(with_tracepoints(fake::alder_lake()));
    let mut random = fastrand::Rng::with_seed(4);
    let (mut resolved, mut refused) = (0, 0);
    for _ in 0..20_000 {
        let pieces = (0..random.usize(1..12)).map(|_| PIECES[random.usize(..PIECES.len())]);
        let text: String = pieces.collect();
        let _ = bench.lookup().event(&text);
        for group in bench.lookup().list(&text) {
            assert!(group.members.len() == 1 || group.braced, "{text:?}");
            assert!(!group.members.is_empty(), "{text:?}");
            for (name, event) in group.members {
                assert!(!name.is_empty(), "{text:?}");
                match event {
                    Ok(event) => {
                        assert!(
                            event.name == name && !event.encodings.is_empty(),
                            "{text:?}"
                        );
                        resolved += 1;
                    }
                    Err(_) => refused += 1,
                }
            }
        }
    }
    assert!(resolved > 100 && refused > 100, "{resolved} and {refused}");
}
