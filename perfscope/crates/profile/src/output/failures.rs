//! How a process tells a `perfscope run` above it that it could not hand its profile over.
//!
//! The profiles' directory may be full, or closed to a process that has changed its user. So the
//! command reads a named pipe beside it, which takes no room and which any user may write. It
//! believes only lines that begin with a key from `PERFSCOPE_OUTPUT`, which other users cannot read.

use std::path::{Path, PathBuf};

use super::handover::ENDING;

/// Stands before the key in a file's name. An older command gives no key, and reads no pipe.
const KEY_MARK: &str = ".key";

/// POSIX's least `PIPE_BUF`: a write of this many bytes is atomic.
pub const LONGEST_LINE: usize = 512;

/// The value of `PERFSCOPE_OUTPUT` that leads to `directory`.
pub fn address(directory: &Path, key: &str) -> PathBuf {
    directory.join(format!("%p{KEY_MARK}{key}{ENDING}"))
}

pub fn pipe_beside(directory: &Path) -> PathBuf {
    directory.with_extension("failures")
}

/// The file's name and the cause, which is empty once a later write has succeeded.
pub fn parse<'a>(line: &'a str, key: &str) -> Option<(&'a str, &'a str)> {
    line.trim_end_matches('\n')
        .strip_prefix(key)?
        .strip_prefix(' ')?
        .split_once(' ')
}

/// `None` if nobody was told.
pub(super) fn send(file: &Path, cause: &str) -> Option<()> {
    let name: &str = file.file_name()?.to_str()?;
    let (key, _) = name.split_once(KEY_MARK)?.1.split_once('.')?;
    let pipe = perfscope_os::files::open_in_place(&pipe_beside(file.parent()?)).ok()?;
    // Once the command has ended, anyone could put a link to another file in its place.
    #[cfg(unix)]
    std::os::unix::fs::FileTypeExt::is_fifo(&pipe.metadata().ok()?.file_type()).then_some(())?;
    let mut line: Vec<u8> = format!("{key} {name} {cause}").into_bytes();
    line.truncate(LONGEST_LINE - 1);
    line.push(b'\n');
    perfscope_os::files::write_file(&pipe, &line).ok()
}
