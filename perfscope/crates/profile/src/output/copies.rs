//! Keeps two copies of the library in one process from replacing each other's files.

use std::path::Path;

use perfscope_os::markers;

use super::{handover, replace};

/// Reserves `name` for this copy. If another has it, returns a name to use instead.
pub fn claim_file(name: &str) -> Option<String> {
    let path = Path::new(name);
    let is_free = |name: &str| markers::claim(&format!("file-{:016x}", fingerprint(name)));
    let can_be_shared = |existing| replace::is_written_in_place(path, &existing);
    // A profile for `perfscope run` gets a unique name anyway.
    if handover::is_address(name) || path.metadata().is_ok_and(can_be_shared) || is_free(name) {
        return None;
    }
    (2..)
        .map(|number| numbered(name, number))
        .find(|name| is_free(name))
}

/// FNV-1a. Unlike the standard hasher, it is the same whichever Rust built each copy.
pub(super) fn fingerprint(name: &str) -> u64 {
    name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// The number goes before every extension, since those choose the format and a flame graph's weight.
pub(super) fn numbered(name: &str, number: u32) -> String {
    let (directory, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
    match file.split_once('.') {
        // The stem may be the weight, as in `page-faults.folded`.
        Some((_, ending)) if ending.eq_ignore_ascii_case("folded") => {
            format!("{directory}{number}.{file}")
        }
        Some((stem, ending)) => format!("{directory}{stem}-{number}.{ending}"),
        None => format!("{name}-{number}"),
    }
}
