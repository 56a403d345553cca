//! The outputs that are made from named samples.

use std::path::Path;
use std::time::SystemTime;

use perfscope_profile::error::Error;
use perfscope_profile::profile::samples::Samples;
use perfscope_profile::profile::{Profile, Scope};
use perfscope_profile::report::{Options, folded};
use perfscope_symbols::pprof;
pub(super) use perfscope_symbols::{name, name_with};

use super::select;

/// An output that the command writes, and the library does not.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Export {
    /// The sampled call chains, as folded stacks.
    Stacks,
    Pprof,
}

impl Export {
    pub(super) fn for_path(path: &Path) -> Option<Export> {
        let name: String = path.to_string_lossy().to_ascii_lowercase();
        match name.ends_with(".pb.gz") || name.ends_with(".pprof") {
            true => Some(Export::Pprof),
            false => folded::is_named_for_samples(path).then_some(Export::Stacks),
        }
    }

    /// `event` chooses among the sampled ones. `ended` is when the recording did, if that is known.
    pub(super) fn render(
        self,
        profile: &Profile,
        options: &Options,
        event: Option<&str>,
        ended: Option<SystemTime>,
    ) -> Result<Vec<u8>, Error> {
        match self {
            Export::Pprof => Ok(pprof::render(profile, options, ended)),
            Export::Stacks => Ok(folded::render_samples(profile, chosen(profile, event)?).into()),
        }
    }
}

/// The samples of the event that the user has typed, or else the first.
fn chosen<'a>(profile: &'a Profile, typed: Option<&str>) -> Result<&'a Samples, Error> {
    let events: Vec<&str> = profile
        .sample_sets()
        .map(|samples| &*samples.event)
        .collect();
    let event =
        (typed.filter(|_| !events.is_empty())).map(|typed| select::name("--event", typed, &events));
    let event: Option<&str> = event.transpose()?;
    (profile
        .sample_sets()
        .find(|samples| event.is_none_or(|it| it == samples.event)))
    .ok_or_else(|| why_none(profile))
}

pub(super) fn why_none(profile: &Profile) -> Error {
    let cause = profile.warnings.iter().find(|it| it.contains("sampled"));
    let advice: &str =
        "record them with `perfscope run --sample task-clock`, or with PERFSCOPE_SAMPLE";
    let cause: &str = cause.map_or(advice, String::as_str);
    Error::new(format!("the profile has no samples; {cause}"))
}

/// Drops the samples of regions whose rows have been filtered out.
pub(super) fn keep_those_of_rows(profile: &mut Profile) {
    for samples in profile.samples.iter_mut().chain(&mut profile.heap) {
        samples.stacks.retain(|stack| {
            let key = (Scope::Thread, &stack.place, &stack.path[..]);
            (profile.rows.binary_search_by(|row| row.key().cmp(&key))).is_ok()
        });
        *samples = samples.tidied();
    }
}
