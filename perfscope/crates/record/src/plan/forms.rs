//! The other forms of an event, which the kernel may accept when it refuses the first.

use std::io;

use perfscope_events::event::{Encoding, by_own_type};
use perfscope_events::machine::Machine;

use crate::sys::perf::Attributes;

/// The first form of `wanted` that `opens`. If permission is denied, it is tried for user space
/// alone. If a generic event is unknown, it is tried under the name that its PMU has for it.
pub(crate) fn first_accepted_form(
    wanted: Attributes,
    may_leave_out_kernel: bool,
    machine: &Machine,
    opens: impl Fn(&Attributes) -> io::Result<()>,
) -> io::Result<Attributes> {
    let at_some_level = |mut event: Attributes| match opens(&event) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && may_leave_out_kernel => {
            (event.exclude_kernel, event.exclude_hv) = (true, true);
            opens(&event).map(|()| event)
        }
        answer => answer.map(|()| event),
    };
    at_some_level(wanted.clone()).or_else(|error| {
        let own: Encoding = (error.raw_os_error() == Some(libc::ENOENT))
            .then(|| by_own_type(machine, wanted.kind, wanted.config[0]))
            .flatten()
            .ok_or(error)?;
        let mut event: Attributes = wanted;
        (event.kind, event.config[0]) = (own.kind, own.config);
        at_some_level(event)
    })
}
