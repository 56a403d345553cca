//! Gives programs that are to be compared the same layout of memory.
//!
//! The arguments and the environment lie at the top of the stack, so their size moves every frame.
//! A program that copies its own path also moves its heap. Either changes its work a little: which
//! copies are aligned, and whether `realloc` can grow a block in place.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Sizes are rounded up to these, which few paths and environments exceed.
const PATH_BYTES: usize = 256;
const STACK_BYTES: usize = 32 * 1024;

const PADDING: &str = "PERFSCOPE_PADDING";

/// The same file, with as many slashes before its name as give the path a fixed length. A bare name
/// stays as it is, since that is looked for in `PATH`.
pub(super) fn padded(path: impl AsRef<Path>) -> PathBuf {
    let path: &Path = path.as_ref();
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if cfg!(unix) && parent.is_dir() => {
            let length: usize = parent.as_os_str().len() + name.len();
            let slashes: String = "/".repeat((length + 1).next_multiple_of(PATH_BYTES) - length);
            OsString::from_iter([parent.as_os_str(), slashes.as_ref(), name]).into()
        }
        _ => path.to_owned(),
    }
}

/// Adds a variable that brings the environment and the `arguments` to a fixed size.
pub(super) fn pad_environment(command: &mut Command, arguments: &[OsString]) {
    // A shell between the command and the program would correct this, and so change the size.
    if let Ok(directory) = std::env::current_dir() {
        let named = std::env::var_os("PWD").and_then(|it| Path::new(&it).canonicalize().ok());
        if named.as_ref() != Some(&directory) {
            command.env("PWD", directory);
        }
    }
    command.env(PADDING, "");
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    let given = command.get_envs();
    variables.extend(given.filter_map(|(name, value)| Some((name.into(), value?.into()))));
    // Each string has a terminator and a pointer.
    let size = |text: &OsStr| text.len() + 1 + size_of::<usize>();
    let of_variables = (variables.iter()).map(|(name, value)| name.len() + 1 + size(value));
    let used: usize = (of_variables.chain(arguments.iter().map(|it| size(it)))).sum();
    command.env(
        PADDING,
        " ".repeat(used.next_multiple_of(STACK_BYTES) - used),
    );
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_padded_path_is_the_same_file() {
        for path in ["./a", "/bin/sh", "/sh", "src/../src/lib.rs"].map(Path::new) {
            assert_eq!(padded(path), path);
            assert_eq!(padded(path).as_os_str().len(), PATH_BYTES);
        }
        assert_eq!(padded("cargo").as_os_str(), "cargo");
    }
}
