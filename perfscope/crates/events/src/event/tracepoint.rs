//! Tracepoints: `subsystem:event`.

use super::syntax::{glob, is_glob};
use super::{Class, Encoding, EventError, kind};
use crate::machine::{Machine, Tracefs};
use crate::suggest::did_you_mean;

pub(super) fn encode(
    machine: &Machine,
    subsystem: &str,
    event: &str,
) -> Result<Encoding, EventError> {
    if is_glob(subsystem) || is_glob(event) {
        let message = "a pattern stands for several events, and one is needed here";
        return Err(EventError::invalid(message.to_owned()));
    }
    let tracefs = machine.tracefs().map_err(EventError::Unsupported)?;
    let typed = format!("{subsystem}:{event}");
    let names = tracefs.names(|name| name.eq_ignore_ascii_case(subsystem));
    let name = names.iter().find(|name| name.eq_ignore_ascii_case(&typed));
    let name = name.ok_or_else(|| unknown(&tracefs, &typed))?;
    Ok(Encoding {
        kind: kind::TRACEPOINT,
        class: Class::Tracepoint,
        config: tracefs.id(name).map_err(EventError::Unsupported)?,
        ..Encoding::default()
    })
}

/// The names that a pattern matches, of which there is at least one.
pub(super) fn matching(
    machine: &Machine,
    subsystem: &str,
    event: &str,
) -> Result<Vec<String>, EventError> {
    let (subsystems, whole) = (glob(subsystem)?, glob(&format!("{subsystem}:{event}"))?);
    let tracefs = machine.tracefs().map_err(EventError::Unsupported)?;
    let mut names = tracefs.names(|name| subsystems.is_match(name));
    names.retain(|name| whole.is_match(name));
    if names.is_empty() {
        return Err(EventError::invalid("no tracepoint matches".to_owned()));
    }
    Ok(names)
}

fn unknown(tracefs: &Tracefs, typed: &str) -> EventError {
    let names = tracefs.names(|_| true);
    let hint = did_you_mean(typed, names.iter().map(String::as_str));
    EventError::in_name(typed, format!("unknown tracepoint `{typed}`"), &hint)
}
