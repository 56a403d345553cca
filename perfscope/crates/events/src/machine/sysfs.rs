//! Reading the kernel's small text files under `/sys` and `/proc`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// A sysfs attribute is at most a page. One page of `/proc/cpuinfo` covers the fields of the first
/// CPU that matter here, and spares the kernel from describing all the others.
const READ_LIMIT: usize = 4096;

/// A directory of kernel files, which need not exist.
#[derive(Clone, Debug)]
pub struct KernelDir(PathBuf);

impl KernelDir {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, relative: &str) -> Self {
        Self(self.0.join(relative))
    }

    pub fn has(&self, relative: &str) -> bool {
        self.0.join(relative).exists()
    }

    /// A file's first page, without surrounding white space.
    pub(crate) fn try_read(&self, relative: &str) -> io::Result<String> {
        let mut bytes = Vec::with_capacity(READ_LIMIT);
        File::open(self.0.join(relative))?
            .take(READ_LIMIT as u64)
            .read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    pub fn read(&self, relative: &str) -> Option<String> {
        self.try_read(relative).ok()
    }

    pub fn parse<T: std::str::FromStr>(&self, relative: &str) -> Option<T> {
        self.read(relative)?.parse().ok()
    }

    /// The names in a subdirectory, sorted.
    pub(crate) fn try_list(&self, relative: &str) -> io::Result<Vec<String>> {
        let mut names: Vec<String> = fs::read_dir(self.0.join(relative))?
            .map_while(Result::ok)
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        names.sort_unstable();
        Ok(names)
    }

    pub fn list(&self, relative: &str) -> Vec<String> {
        self.try_list(relative).unwrap_or_default()
    }
}
