//! How a process hands its profile to a `perfscope run` above it.
//!
//! The command only sets `PERFSCOPE_OUTPUT` to a name with `%p` in it, which every release
//! understands. What this file adds lets it tell a process that was killed from one that entered
//! no region. The command and the program may be of different versions, so the names must stay.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfscope_os::{files, process};

/// How the name of each process's file ends. It begins with the process's id.
pub const ENDING: &str = ".perfscope-run.json";

/// The same for what a process has recorded so far. Its own file stays empty until it ends, which is
/// how every release of the command knows to wait for it.
const PART_ENDING: &str = ".perfscope-run.part.json";

/// Where the process whose profile is due in `file` keeps its latest part.
pub fn part_beside(file: &Path) -> PathBuf {
    file.with_extension("part.json")
}

/// Whether only a `perfscope run` reads the file, and then removes it.
pub(super) fn is_temporary(name: &str) -> bool {
    is_address(name) || name.ends_with(PART_ENDING)
}

/// Whether an output's name leads to a `perfscope run`.
pub fn is_address(name: &str) -> bool {
    name.ends_with(ENDING)
}

/// The directory of the `perfscope run` that an output's name leads to.
pub fn directory_of(name: &str) -> Option<&Path> {
    Path::new(name).parent().filter(|_| is_address(name))
}

/// Leaves an empty file where this process's profile is due, and returns its name.
pub(super) fn announce(address: &str, started: Duration) -> String {
    // An older command does not escape a `%` in its directory's name, so only `%p` is a field.
    // All ids get one length, since under the simulator this string's size moves the program's heap.
    let name: String = address.replace("%p", &format!("{:07}", process::id()));
    let stem: &str = name.strip_suffix(ENDING).unwrap_or(&name);
    // Processes can share an id. Older releases replace a name that has only the id and a small
    // number, so the time goes in too.
    let mut serial: u128 = started.as_nanos();
    loop {
        let file: String = format!("{stem}.{serial}{ENDING}");
        match files::create(Path::new(&file), 0o666) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => serial += 1,
            _ => return file,
        }
    }
}
