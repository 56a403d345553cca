//! How truly a hot loop's time is divided: ten regions of about 2 ns, one of arithmetic, and one
//! that misses the cache. The true shares come from timing the parts apart.

use std::hint::black_box;
use std::time::Instant;

use perfscope::{Profile, counted, scope};

use crate::sandbox;

const DEFAULT: &str = "default";
const ORDINARY: &str = "as an ordinary user";
const REFUSED: &str = "where perf_event_open is refused";
const NO_BUDGET: &str = "PERFSCOPE_BUDGET=off";
const PREFIX: &str = "shares: ";

const TURNS: u64 = 200_000;
const ROUNDS: usize = 40;
const LINKS: usize = 32 << 20;

/// Each part needs the result of the one before, so that the processor cannot overlap them.
/// `black_box` keeps the compiler from moving one out of its region.
#[inline(always)]
fn chain<const STEPS: usize>(value: u64) -> u64 {
    black_box((0..STEPS).fold(black_box(value), |value, _| value.wrapping_mul(value | 1)))
}

#[inline(always)]
fn miss(links: &[u64], link: &mut u64, value: u64) -> u64 {
    *link = links[(*link + (value & black_box(0))) as usize % LINKS];
    black_box(*link | 1)
}

#[counted(name = "tiny")]
fn marked_tiny(value: u64) -> u64 {
    chain::<1>(value)
}

#[counted(name = "arithmetic")]
fn marked_arithmetic(value: u64) -> u64 {
    chain::<60>(value)
}

#[counted(name = "miss")]
fn marked_miss(links: &[u64], link: &mut u64, value: u64) -> u64 {
    miss(links, link, value)
}

fn ns_for_a_turn(mut turn: impl FnMut(u64) -> u64) -> f64 {
    let start = Instant::now();
    black_box((0..TURNS).fold(black_box(3), |value, _| turn(value)));
    start.elapsed().as_nanos() as f64 / TURNS as f64
}

pub fn run_if_named(name: &str) -> bool {
    match name.strip_prefix(PREFIX) {
        None => return false,
        Some(ORDINARY) => sandbox::become_ordinary_user(),
        Some(REFUSED) => sandbox::refuse_call(libc::SYS_perf_event_open, libc::EPERM),
        Some(_) => {}
    }
    // Sattolo's shuffle, which leaves one cycle through all the links.
    let (mut links, mut random): (Vec<u64>, _) =
        ((0..LINKS as u64).collect(), fastrand::Rng::with_seed(5));
    (1..LINKS)
        .rev()
        .for_each(|at| links.swap(at, random.usize(..at)));
    let link: &mut u64 = &mut 0;
    let ten = |value: u64, tiny: fn(u64) -> u64| (0..10).fold(value, |value, _| tiny(value));
    // The three parts, all of them unmarked, and all of them marked.
    let mut sums = [0.0; 5];
    for _ in 0..ROUNDS {
        let round: [f64; 5] = [
            ns_for_a_turn(|value| ten(value, chain::<1>)),
            ns_for_a_turn(chain::<60>),
            ns_for_a_turn(|value| miss(&links, link, value)),
            ns_for_a_turn(|value| miss(&links, link, chain::<60>(ten(value, chain::<1>)))),
            {
                let _loop = scope!("loop");
                ns_for_a_turn(|value| {
                    marked_miss(&links, link, marked_arithmetic(ten(value, marked_tiny)))
                })
            },
        ];
        sums = std::array::from_fn(|at| sums[at] + round[at]);
    }
    let profile: Profile = perfscope::snapshot();
    let row = |path: &[&str]| profile.row(path).expect("it was entered");
    let paths: [&[&str]; 4] = [
        &["loop", "tiny"],
        &["loop", "arithmetic"],
        &["loop", "miss"],
        &["loop"],
    ];
    let parts: f64 = sums[..3].iter().sum();
    println!("{} ratio", sums[4] / sums[3]);
    for (path, truth) in paths.into_iter().zip([sums[0], sums[1], sums[2], 0.0]) {
        let share: f64 = row(path).self_wall_ns() as f64 / row(&["loop"]).wall_ns() as f64;
        println!("{} reported\n{} true", 100.0 * share, 100.0 * truth / parts);
    }
    true
}

pub fn print_table() {
    println!(
        "\n{:<36}{:>11}{:>12}{:>12}{:>12}{:>12}{:>8}",
        "a loop's shares, reported and true",
        "× unmarked",
        "tiny calls",
        "arithmetic",
        "the miss",
        "the loop",
        "worst"
    );
    for name in [DEFAULT, ORDINARY, REFUSED, NO_BUDGET] {
        let budget: &str = if name == NO_BUDGET { "off" } else { "" };
        let figures =
            crate::times_in_child(&format!("{PREFIX}{name}"), &[("PERFSCOPE_BUDGET", budget)]);
        let pairs = || figures[1..].chunks(2).map(|pair| (pair[0].1, pair[1].1));
        let shares: String = pairs()
            .map(|(found, truth)| format!("{found:>7.1}{truth:>5.1}"))
            .collect();
        let worst: f64 = pairs()
            .map(|(found, truth)| (found - truth).abs())
            .fold(0.0, f64::max);
        println!("{name:<36}{:>11.2}{shares}{worst:>8.1}", figures[0].1);
    }
}
