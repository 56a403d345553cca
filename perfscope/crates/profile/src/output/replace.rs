//! Writes a file so that a reader sees the old content or the new, and never a part.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use perfscope_os::files::{self, Stream};
use perfscope_os::process;

use super::handover;

/// The kernel's own limit on a chain of symbolic links.
const MOST_LINKS: usize = 40;

const BUFFER_BYTES: usize = 64 << 10;

/// Writes what a file is to hold, piece by piece.
pub(super) type Content<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// Replaces a regular file. Pipes, devices and files that the process has open are written in place.
pub(super) fn write(path: &Path, content: Content) -> io::Result<()> {
    // In a directory such as /tmp, the caller of a privileged program could have put a link or a
    // file of their own here, or could do so at any moment. The name itself is replaced then.
    if process::has_file_privileges()
        && !fs::symlink_metadata(path).is_ok_and(|found| files::has_trusted_owner(&found))
    {
        return replace(path, None, content);
    }
    let existing = match fs::metadata(path) {
        Ok(existing) => existing,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return replace(&follow_links(path), None, content);
        }
        Err(error) => return Err(error),
    };
    // Replacing the file behind /dev/stdout would take the program's own output with it.
    if let Some(stream) = Stream::leading_to(&existing) {
        return pour(content, &|bytes| stream.write(bytes));
    }
    // Opening it also refuses a read-only file, which a rename would replace regardless.
    let file = files::open_in_place(path)?;
    if is_written_in_place(path, &existing) {
        return pour(content, &|bytes| files::write_file(&file, bytes));
    }
    drop(file);
    replace(&follow_links(path), Some(&existing), content)
}

pub fn is_written_in_place(path: &Path, existing: &Metadata) -> bool {
    !existing.is_file()
        || path.starts_with("/dev/fd")
        || path.starts_with("/proc")
        || Stream::leading_to(existing).is_some()
}

fn replace(target: &Path, existing: Option<&Metadata>, content: Content) -> io::Result<()> {
    let mode: u32 = match existing {
        // Whoever opened the draft before it had the old file's permissions could read it afterwards.
        Some(_) => 0o600,
        // A privileged program's caller chooses its umask, and must not get a writable file by that.
        None if process::has_file_privileges() => 0o644,
        None => 0o666,
    };
    // `perfscope run` reads a hand-over at once, so each process need not wait for the disk.
    let is_lasting: bool = !target.to_str().is_some_and(handover::is_temporary);
    let (draft_path, draft) = create_beside(target, mode)?;
    let outcome = existing
        .map_or(Ok(()), |existing| files::copy_access(existing, &draft))
        .and_then(|()| pour(content, &|bytes| files::write_file(&draft, bytes)))
        // Some file systems find out only now that they are full.
        .and_then(|()| if is_lasting { draft.sync_all() } else { Ok(()) })
        .and_then(|()| fs::rename(&draft_path, target));
    if outcome.is_err() {
        let _ = fs::remove_file(&draft_path);
    } else if is_lasting {
        // Other processes compare this time with their own start, to tell whether the file is of
        // their run. The kernel's own stamp is too early: it precedes the sync, and its clock is
        // coarse.
        let _ = draft.set_modified(SystemTime::now());
    }
    outcome
}

/// Passes the content to `write_all` in large pieces.
pub(super) fn pour(
    content: Content,
    write_all: &dyn Fn(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    struct Outlet<'a>(&'a dyn Fn(&[u8]) -> io::Result<()>);

    impl Write for Outlet<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0(bytes).map(|()| bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut buffer = BufWriter::with_capacity(BUFFER_BYTES, Outlet(write_all));
    let outcome: io::Result<()> = content(&mut buffer).and_then(|()| buffer.flush());
    // Dropping the buffer would write again what has failed.
    drop(buffer.into_parts());
    outcome
}

/// Unlike `fs::canonicalize`, this also follows a link whose target does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(target);
    }
    path
}

fn create_beside(target: &Path, mode: u32) -> io::Result<(PathBuf, File)> {
    static DRAFTS: AtomicU32 = AtomicU32::new(0);
    loop {
        let serial = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let path = target.with_file_name(format!(".perfscope-{}-{serial}.tmp", process::id()));
        match files::create(&path, mode) {
            // Containers that share a directory can share process ids too.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map(|file| (path, file)),
        }
    }
}
