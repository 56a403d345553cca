//! Repeats a test whose count of faults the kernel may have spoilt.
//!
//! When the kernel moves or reclaims a page, the next use of it is a real fault, which a test that
//! expects an exact number cannot foresee. No other failure has that excuse.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Once;

/// Repeats, at most twice, a run that failed on a number of faults while the kernel took pages away.
///
/// `failure` gives what a failed run printed when it panicked.
pub fn undisturbed<T>(mut run: impl FnMut() -> T, failure: impl Fn(&T) -> Option<&str>) -> T {
    for _ in 0..2 {
        let before = pages_taken();
        let result = run();
        if !failure(&result).is_some_and(is_about_a_fault_count) || pages_taken() == before {
            return result;
        }
        super::show("note: a count of faults was off while the kernel moved pages; repeating");
    }
    run()
}

/// Runs a test in this process, and gives its panic as the standard hook prints it.
pub fn caught(test: fn()) -> Result<(), String> {
    thread_local!(static PANIC: RefCell<String> = const { RefCell::new(String::new()) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANIC.set(panic.to_string());
            print(panic);
        }));
    });
    std::panic::catch_unwind(test).map_err(|_| PANIC.take())
}

fn pages_taken() -> String {
    let figures = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let names = [
        "pgmigrate_",
        "pgsteal_",
        "numa_pte_updates",
        "thp_collapse_alloc",
    ];
    let is_wanted = |line: &&str| names.iter().any(|name| line.starts_with(name));
    figures.lines().filter(is_wanted).collect()
}

/// Whether the first panic in `log` is from an assertion that names faults, over a number that
/// was there but was not the one expected.
pub fn is_about_a_fault_count(log: &str) -> bool {
    let Some((_, panic)) = log.split_once("panicked at ") else {
        return false;
    };
    let mut lines = panic.lines();
    let statement = lines.next().and_then(statement_at).unwrap_or_default();
    let message = lines.next().unwrap_or_default();
    let words = format!("{statement} {message}").to_lowercase();
    if !words.replace("default", "").contains("fault") || message.contains("unwrap()") {
        return false;
    }
    let side = |label: &str| panic.lines().find_map(|line| line.strip_prefix(label));
    let Some((left, right)) = side("  left: ").zip(side(" right: ")) else {
        return statement.contains("assert");
    };
    let shape = |side: &str| side.replace(|letter: char| letter.is_ascii_digit(), "");
    let calls = |pair: &str| pair.split_once(',').map(|(calls, _)| calls.to_owned());
    shape(left) == shape(right)
        && (!statement.contains("calls_and_faults") || calls(left) == calls(right))
}

/// The source from `file:line:column` to the end of its statement.
fn statement_at(location: &str) -> Option<String> {
    let mut parts = location.split(':');
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(parts.next()?);
    let first: usize = parts.next()?.parse().ok()?;
    let source = std::fs::read_to_string(file).ok()?;
    let rest: String = source.lines().skip(first - 1).collect();
    rest.split(';').next().map(str::to_owned)
}
