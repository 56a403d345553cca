//! Whoever starts a setuid program must not choose the files that it reads and writes.

use std::path::Path;

use perfscope_os::process;
use perfscope_profile::output::{Destination, parse_destinations};

use crate::config::{Config, SETTINGS};

impl Config {
    /// The caller chooses the working directory, and what the inherited descriptors lead to.
    pub(super) fn leave_out_callers_paths(&mut self) -> Vec<String> {
        let mut warnings: Vec<String> = Vec::new();
        if !process::has_file_privileges() {
            return warnings;
        }
        let mut is_callers = |path: &Path| {
            let is_callers: bool =
                path.is_relative() || path.starts_with("/dev/fd") || path.starts_with("/proc");
            warnings.extend(is_callers.then(|| {
                format!(
                    "`{}` is left out, since the caller of a privileged program chooses where it \
                     leads; give an absolute path to a file",
                    path.display()
                )
            }));
            is_callers
        };
        for field in SETTINGS.iter().filter_map(|it| it.path_to_read) {
            field(self).take_if(|path| is_callers(path));
        }
        if let Some(list) = &mut self.output {
            let is_kept = |part: &&str| match parse_destinations(part).0.first() {
                Some(Destination::File(name)) => !is_callers(Path::new(name)),
                _ => true,
            };
            let kept: String = Vec::from_iter(list.split(',').filter(is_kept)).join(",");
            *list = kept;
        }
        warnings
    }
}
