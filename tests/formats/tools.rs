//! Finds the outside programs that some tests need.

use std::io::Write;
use std::path::PathBuf;

/// The first of `names` on `PATH`. Without one the test is skipped, or fails if tools are required.
pub fn find(names: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = (names.iter())
        .flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)))
        .find(|program| program.is_file());
    if found.is_none() {
        let why = format!("{} is not on PATH", names[0]);
        let is_required =
            std::env::var("PERFSCOPE_TEST_REQUIRE_TOOLS").is_ok_and(|value| value == "1");
        assert!(!is_required, "{why}; .ci/reports or .ci/tools installs it");
        // `eprintln!` would be hidden, since the test passes.
        let test = std::thread::current();
        let line = format!("skipped {}: {why}\n", test.name().unwrap_or_default());
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    found
}
