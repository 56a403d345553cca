//! Tracepoint names and ids.

use std::io::{self, ErrorKind};

use crate::machine::sysfs::KernelDir;
use crate::reason::{Cause, Reason};

const MOUNT_POINTS: [&str; 2] = ["sys/kernel/tracing", "sys/kernel/debug/tracing"];

/// The `events` directory of a mounted tracefs.
pub struct Tracefs {
    events: KernelDir,
    subsystems: Vec<String>,
}

impl Tracefs {
    pub(super) fn find(root: &KernelDir) -> Result<Self, Reason> {
        let mut refusal = None;
        for mount_point in MOUNT_POINTS {
            let events = root.join(mount_point).join("events");
            match events.try_list("") {
                Ok(subsystems) => return Ok(Self { events, subsystems }),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => refusal = refusal.or(Some(unreadable(&events, &error))),
            }
        }
        Err(refusal.unwrap_or_else(|| {
            Reason::unsupported("tracefs is not mounted")
                .with_remedy("as root, run `mount -t tracefs tracefs /sys/kernel/tracing`")
        }))
    }

    /// `subsystem:event` for every tracepoint in the chosen subsystems.
    pub fn names(&self, in_subsystem: impl Fn(&str) -> bool) -> Vec<String> {
        let mut names = Vec::new();
        for subsystem in self.subsystems.iter().filter(|name| in_subsystem(name)) {
            let mut events = self.events.list(subsystem);
            events.retain(|event| event != "enable" && event != "filter");
            names.extend(events.iter().map(|event| format!("{subsystem}:{event}")));
        }
        names
    }

    /// The id of one of [`Self::names`].
    pub fn id(&self, name: &str) -> Result<u64, Reason> {
        let dir = self.events.join(&name.replacen(':', "/", 1));
        let id = dir
            .try_read("id")
            .map_err(|error| unreadable(&dir, &error))?;
        id.parse()
            .map_err(|_| Reason::unsupported(format!("{} has no valid id", dir.path().display())))
    }
}

fn unreadable(dir: &KernelDir, error: &io::Error) -> Reason {
    let cause = error.raw_os_error().map_or(Cause::Unknown, Cause::Errno);
    let reason = Reason::new(
        cause,
        format!("cannot read {}: {error}", dir.path().display()),
    );
    match error.kind() {
        ErrorKind::PermissionDenied => {
            reason.with_remedy("tracepoints need root, or a tracefs that you may read")
        }
        _ => reason,
    }
}
