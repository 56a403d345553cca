//! How a process hands its profile to a `perfscope run` above it.
//!
//! The command only sets `PERFSCOPE_OUTPUT` to a name with `%p` in it, which every release
//! understands. What this file adds lets it tell a process that was killed from one that entered
//! no region. The command and the program may be of different versions, so the names must stay.

use std::fs::{self, File};
use std::time::{SystemTime, UNIX_EPOCH};

use perfscope_os::process;

use super::Destination;

/// How the name of each process's file ends. It begins with the process's id.
pub const ENDING: &str = ".perfscope-run.json";

/// Leaves an empty file where this process's profile is due.
pub fn announce(destinations: &[Destination]) {
    let names = destinations.iter().filter_map(Destination::file);
    for name in names.filter(|name| name.ends_with(ENDING)) {
        let name: String = name.replace("%p", &process::id().to_string());
        // Process ids come round again in a long run, and the earlier profile must be kept.
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let aside: String = format!("{name}.{}{ENDING}", now.unwrap_or_default().as_nanos());
        let _ = fs::rename(&name, aside);
        let _ = File::create_new(name);
    }
}
