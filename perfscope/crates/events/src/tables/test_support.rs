//! For tests over Linux's own tables, here and in the crates that use this one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Resolver;

/// Writes past the harness's capture, which would hide the line of a test that passes.
pub fn skip(why: &str) {
    let test = std::thread::current();
    let line = format!("skipped: {}: {why}\n", test.name().unwrap_or("test"));
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

/// The copy that `PERFSCOPE_TEST_PMU_EVENTS` points to. With none, the test is skipped.
pub fn linux_tables() -> Option<PathBuf> {
    let root = std::env::var_os("PERFSCOPE_TEST_PMU_EVENTS").filter(|root| !root.is_empty());
    if root.is_none() {
        skip("set PERFSCOPE_TEST_PMU_EVENTS to Linux's pmu-events/arch directory");
    }
    root.map(PathBuf::from)
}

/// The vendor's metrics for the resolver's CPU, as a user's file of metrics.
pub fn vendor_metrics_as_json(resolver: &Resolver) -> String {
    let entries = (resolver.vendor_files().iter()).flat_map(|file| &file.entries);
    let metrics = entries.filter(|entry| entry.text("MetricExpr").is_some());
    let objects = Vec::from_iter(metrics.map(|entry| {
        let keys = entry.fields.keys();
        BTreeMap::from_iter(keys.filter_map(|key| Some((key, entry.text(key)?))))
    }));
    serde_json::to_string(&objects).unwrap()
}
