//! Keeps other processes off a name while its file is being written.
//!
//! A reservation is a hidden lock file beside the report, since an empty file under the report's
//! own name would look like a damaged report. The lock ends with its process, so a file that a
//! killed process left reserves nothing.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use perfscope_os::files;

use super::copies;

pub(super) struct Reservation(Option<(PathBuf, File)>);

impl Reservation {
    /// `None` if another process has the name reserved.
    pub(super) fn of(file: &Path) -> Option<Reservation> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let path: PathBuf = file.with_file_name(format!(
            ".perfscope-{:016x}.lock",
            copies::fingerprint(&name)
        ));
        let (lock, is_new): (File, bool) = match files::create(&path, 0o600) {
            Ok(lock) => (lock, true),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                (files::open_lock(&path).ok()?, false)
            }
            // The report cannot be written either, and that says why.
            Err(_) => return Some(Reservation(None)),
        };
        // Some file systems have no locks.
        let is_held: bool = files::try_lock(&lock, &path).unwrap_or(is_new);
        is_held.then(|| Reservation(Some((path, lock))))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}
