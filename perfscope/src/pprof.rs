//! Profiles in pprof's format, for Pyroscope, Parca and `go tool pprof`.
//!
//! With this feature a program names its own samples, and finds their callers with no frame pointers.

use perfscope_profile::report::Options;

use crate::Profile;

/// The profile as gzipped pprof, with its samples named from the files that are running.
///
/// It reads those files' symbols, which may take some tenths of a second. So an async service should
/// call it where it may block. A collector of profiles expects each to cover only its own period:
///
/// ```
/// let earlier = perfscope::snapshot();
/// drop(perfscope::scope!("work"));
/// let body: Vec<u8> = perfscope::pprof::encode(&perfscope::snapshot().since(&earlier)?);
/// assert_eq!(body[..2], [0x1f, 0x8b]);
/// # Ok::<(), perfscope::Error>(())
/// ```
pub fn encode(profile: &Profile) -> Vec<u8> {
    let mut named: Profile = profile.clone();
    perfscope_symbols::name(&mut named);
    perfscope_symbols::pprof::render(&named, &Options::default(), None)
}
