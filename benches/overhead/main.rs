//! What one empty region costs, beside its peers, in one run.
//!
//! ```sh
//! cargo bench --bench overhead [regions] [shares] [switches] [unmarked]
//! ```
//!
//! Settings belong to a process, so each configuration runs in a child of its own. Every child also
//! times two `Instant::now()` calls between its batches, and ratios are taken within a child.

#[cfg(target_os = "linux")]
mod peers;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/sandbox.rs"]
mod sandbox;
#[cfg(target_os = "linux")]
mod shares;
mod spans;
#[cfg(target_os = "linux")]
mod switches;
mod timing;
#[cfg(target_os = "linux")]
mod unmarked;

use std::cell::Cell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::process::Command;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use perfscope::{Guard, counted, scope, scope_named};
use timing::{Case, best_times, case};

const CONFIGURATION: &str = "PERFSCOPE_TEST_CONFIGURATION";
const SOFTWARE: &str = "task-clock,page-faults,context-switches,cpu-migrations";
const INSTANT: &str = "two Instant::now()";
const REGION: &str = "perfscope";
const REFUSED: &str = "with perf_event_open refused";

const IN_FULL: &str = "in full";
const NO_BUDGET: (&str, &str) = ("PERFSCOPE_BUDGET", "off");
const LISTEN: (&str, &str) = ("PERFSCOPE_LISTEN", "on");
const HARDWARE: &str = "task-clock,page-faults,context-switches,cpu-migrations,cycles,instructions";

/// Each configuration's name, and what it sets beyond the four software events.
const CONFIGURATIONS: [(&str, &[(&str, &str)]); 19] = [
    ("default", &[]),
    ("among 1,000 siblings", &[]),
    ("on two threads at once", &[]),
    ("per CPU", &[("PERFSCOPE_AGGREGATE", "cpu")]),
    (REFUSED, &[]),
    ("with tracing", &[]),
    ("with waits", &[("PERFSCOPE_WAITS", "on")]),
    ("listening", &[LISTEN]),
    ("keeping the slowest", &[("PERFSCOPE_SLOWEST", "10")]),
    ("with a timeline", &[("PERFSCOPE_TIMELINE", "on")]),
    ("skipped", &[("PERFSCOPE_SKIP", "*empty*")]),
    ("turned off", &[("PERFSCOPE", "off")]),
    (
        "with cycles and instructions",
        &[("PERFSCOPE_EVENTS", HARDWARE)],
    ),
    (IN_FULL, &[NO_BUDGET]),
    ("with perf_event_open refused, in full", &[NO_BUDGET]),
    ("listening, in full", &[NO_BUDGET, LISTEN]),
    ("with tracing, in full", &[NO_BUDGET]),
    (
        "keeping the slowest, in full",
        &[NO_BUDGET, ("PERFSCOPE_SLOWEST", "10")],
    ),
    (
        "with cycles and instructions, in full",
        &[NO_BUDGET, ("PERFSCOPE_EVENTS", HARDWARE)],
    ),
];

#[counted]
async fn empty_future() {}

#[counted]
async fn endless_future() {
    std::future::pending().await
}

fn region_and_clock() -> Vec<Case> {
    vec![
        case(REGION, || drop::<Guard>(scope!("empty"))),
        case(INSTANT, || _ = black_box((Instant::now(), Instant::now()))),
    ]
}

fn named_region() -> Case {
    case("perfscope, scope_named", || {
        drop(scope_named(black_box("empty")))
    })
}

fn future_polled_once() -> Case {
    case("perfscope, a future polled once", || {
        _ = pin!(empty_future()).poll(&mut Context::from_waker(Waker::noop()));
    })
}

/// It keeps its waker between the two, as one that waits for anything does.
fn future_polled_twice() -> Case {
    case("perfscope, a future that is woken once", || {
        let kept: Cell<Option<Waker>> = Cell::new(None);
        let mut is_first: bool = true;
        let mut future = pin!(perfscope::scope_future!(
            "woken",
            poll_fn(|context| {
                if !std::mem::take(&mut is_first) {
                    return Poll::Ready(());
                }
                kept.set(Some(context.waker().clone()));
                Poll::Pending
            })
        ));
        while (future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop())))
        .is_pending()
        {
            kept.take().into_iter().for_each(Waker::wake);
        }
    })
}

fn later_poll() -> Case {
    let mut pending = Box::pin(endless_future());
    case("perfscope, a later poll", move || {
        _ = (pending.as_mut()).poll(&mut Context::from_waker(Waker::noop()));
    })
}

fn run_configuration(name: &str) {
    #[cfg(target_os = "linux")]
    if switches::run_if_named(name) || unmarked::run_if_named(name) || shares::run_if_named(name) {
        return;
    }
    let name: &str = name.trim_end_matches(", in full");
    #[cfg(target_os = "linux")]
    if name == REFUSED {
        sandbox::refuse_call(libc::SYS_perf_event_open, libc::EPERM);
    }
    let _parent: Guard = scope!("parent");
    let mut cases: Vec<Case> = region_and_clock();
    match name {
        "default" => {
            cases.extend([
                named_region(),
                future_polled_once(),
                later_poll(),
                future_polled_twice(),
            ]);
            cases.push(case("perfscope, measure", || {
                drop(perfscope::measure(|| ()))
            }));
            #[cfg(target_os = "linux")]
            cases.extend(peers::all());
        }
        #[cfg(target_os = "linux")]
        REFUSED => cases.extend(peers::longer_regions()),
        "skipped" => {
            cases.extend([named_region(), future_polled_once()]);
            cases.push(case("perfscope, another region", || drop(scope!("other"))));
        }
        IN_FULL => cases.extend([
            named_region(),
            future_polled_once(),
            later_poll(),
            future_polled_twice(),
        ]),
        "with waits" => cases.extend([future_polled_once(), later_poll(), future_polled_twice()]),
        "keeping the slowest" | "listening" => {
            cases.extend([future_polled_once(), later_poll(), future_polled_twice()]);
            cases.push(case("perfscope, with a label", || {
                scope!("labelled").label(black_box(4711))
            }));
        }
        "with tracing" | "with a timeline" => {
            cases.push(future_polled_once());
            cases.extend(spans::all());
        }
        "among 1,000 siblings" => {
            (0..999).for_each(|number| drop(scope_named(&number.to_string())))
        }
        // The neighbour is in the same region throughout.
        "on two threads at once" => drop(std::thread::spawn(|| {
            let _parent: Guard = scope!("parent");
            loop {
                drop(scope!("empty"));
            }
        })),
        "with cycles and instructions" if perfscope::measure(|| ()).1.get("cycles").is_none() => {
            return;
        }
        #[cfg(target_os = "linux")]
        "with cycles and instructions" => cases.extend(peers::hardware_group()),
        _ => {}
    }
    for (name, ns) in best_times(cases) {
        println!("{ns} {name}");
    }
}

fn times_in_child(name: &str, settings: &[(&str, &str)]) -> Vec<(String, f64)> {
    let output = (Command::new(std::env::current_exe().expect("this program has a path"))
        .env_clear())
    .envs([
        (CONFIGURATION, name),
        ("PERFSCOPE_OUTPUT", "none"),
        ("PERFSCOPE_EVENTS", SOFTWARE),
    ])
    .envs(settings.iter().copied())
    .output()
    .expect("this program can be run");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let parse = |line: &str| {
        line.split_once(' ')
            .and_then(|(ns, name)| Some((name.to_owned(), ns.parse().ok()?)))
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(parse)
        .collect()
}

fn main() {
    if let Ok(name) = std::env::var(CONFIGURATION) {
        return run_configuration(&name);
    }
    // Cargo passes `--bench`, and then any words that choose tables.
    let chosen: Vec<String> = std::env::args()
        .skip(1)
        .filter(|it| !it.starts_with('-'))
        .collect();
    let tables: &[(&str, fn())] = &[
        ("regions", print_table),
        #[cfg(target_os = "linux")]
        ("shares", shares::print_table),
        #[cfg(target_os = "linux")]
        ("switches", switches::print_table),
        #[cfg(target_os = "linux")]
        ("unmarked", unmarked::print_table),
    ];
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|it| it == name);
    (tables.iter().filter(|(name, _)| is_chosen(name))).for_each(|(_, print)| print());
}

fn print_table() {
    println!(
        "{:<64}{:>9}{:>12}{:>13}",
        "one empty region", "ns", "× Instant", "× perfscope"
    );
    let mut default_ratio: Option<f64> = None;
    for (configuration, settings) in CONFIGURATIONS {
        let times: Vec<(String, f64)> = times_in_child(configuration, settings);
        let by_name: HashMap<&str, f64> = times
            .iter()
            .map(|(name, ns)| (name.as_str(), *ns))
            .collect();
        let (Some(clock), Some(region)) = (by_name.get(INSTANT), by_name.get(REGION)) else {
            println!("{REGION}, {configuration}: skipped, since this machine cannot count them");
            continue;
        };
        let is_default: bool = default_ratio.is_none();
        let default_ratio: f64 = *default_ratio.get_or_insert(region / clock);
        for (name, ns) in times
            .iter()
            .filter(|(name, _)| is_default || name != INSTANT)
        {
            let label: String = if is_default {
                name.clone()
            } else {
                format!("{name}, {configuration}")
            };
            println!(
                "{label:<64}{ns:>9.1}{:>12.3}{:>13.2}",
                ns / clock,
                ns / clock / default_ratio
            );
        }
    }
}
