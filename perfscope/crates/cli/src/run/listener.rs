//! The command's end of the pipe on which processes report [`failures`].

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use perfscope_profile::output::failures::{self, LONGEST_LINE};

/// Why each file could not be written, by its name.
pub(super) type WriteFailures = BTreeMap<String, String>;

/// The command writes this in place of a file's name to stop its own reading
/// thread.
const LAST: &str = "/";

/// The pipe is removed when this is dropped.
pub(super) struct FailureListener {
    pub(super) key: String,
    path: PathBuf,
    pipe: File,
    /// It reads all along, since a full pipe would hold the processes up.
    reader: Option<JoinHandle<WriteFailures>>,
}

impl FailureListener {
    pub(super) fn beside(directory: &Path) -> Option<FailureListener> {
        let path: PathBuf = failures::pipe_beside(directory);
        let mut listener = FailureListener {
            key: format!("{:016x}", RandomState::new().hash_one(&path)),
            pipe: make_pipe(&path)?,
            path,
            reader: None,
        };
        let (pipe, key) = (listener.pipe.try_clone().ok()?, listener.key.clone());
        listener.reader = Some(
            thread::Builder::new()
                .spawn(move || read(pipe, &key))
                .ok()?,
        );
        Some(listener)
    }

    /// All that has been reported so far. Nothing is read afterwards.
    pub(super) fn finish(&mut self) -> WriteFailures {
        // The first line break ends whatever another writer has left unfinished.
        let last: String = format!("\n{} {LAST} \n", self.key);
        let reader = (self.reader.take()).filter(|_| self.pipe.write_all(last.as_bytes()).is_ok());
        reader.and_then(|it| it.join().ok()).unwrap_or_default()
    }
}

impl Drop for FailureListener {
    fn drop(&mut self) {
        self.finish();
        let _ = fs::remove_file(&self.path);
    }
}

fn read(pipe: File, key: &str) -> WriteFailures {
    let (mut pipe, mut found) = (BufReader::new(pipe), WriteFailures::new());
    loop {
        let mut line: Vec<u8> = Vec::new();
        let Ok(1..) = (&mut pipe)
            .take(LONGEST_LINE as u64)
            .read_until(b'\n', &mut line)
        else {
            return found;
        };
        match failures::parse(&String::from_utf8_lossy(&line), key) {
            Some((LAST, _)) => return found,
            Some((name, "")) => drop(found.remove(name)),
            Some((name, cause)) => drop(found.insert(name.to_owned(), cause.to_owned())),
            None => {}
        }
    }
}

/// It is opened for writing too, so that it does not end when a process closes it.
#[cfg(unix)]
fn make_pipe(path: &Path) -> Option<File> {
    use std::os::unix::fs::PermissionsExt;
    let name = std::ffi::CString::new(path.to_str()?).ok()?;
    // SAFETY: the name ends in a zero.
    (unsafe { libc::mkfifo(name.as_ptr(), 0o600) } == 0).then_some(())?;
    (File::options().read(true).write(true).open(path))
        .and_then(|pipe| {
            pipe.set_permissions(fs::Permissions::from_mode(0o622))
                .map(|()| pipe)
        })
        .inspect_err(|_| _ = fs::remove_file(path))
        .ok()
}

#[cfg(not(unix))]
fn make_pipe(_path: &Path) -> Option<File> {
    None
}
