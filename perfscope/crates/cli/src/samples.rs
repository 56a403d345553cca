//! The outputs that are made from named samples.

use std::path::Path;
use std::time::SystemTime;

use perfscope_profile::error::Error;
use perfscope_profile::profile::{Profile, Scope};
use perfscope_profile::report::{Options, folded};
use perfscope_symbols::pprof;
pub(super) use perfscope_symbols::{name, name_with};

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

    /// `ended` is when the recording did, if that is known.
    pub(super) fn render(
        self,
        profile: &Profile,
        options: &Options,
        ended: Option<SystemTime>,
    ) -> Result<Vec<u8>, Error> {
        match (self, &profile.samples) {
            (Export::Pprof, _) => pprof::render(profile, options, ended)
                .map_err(|cause| Error::new(format!("cannot compress the profile: {cause}"))),
            (Export::Stacks, Some(samples)) => Ok(folded::render_samples(profile, samples).into()),
            (Export::Stacks, None) => {
                let cause = profile.warnings.iter().find(|it| it.contains("sampled"));
                let advice: &str = "record them with `perfscope run --sample task-clock`, or with \
                    PERFSCOPE_SAMPLE";
                let cause: &str = cause.map_or(advice, String::as_str);
                Err(Error::new(format!("the profile has no samples; {cause}")))
            }
        }
    }
}

/// Drops the samples of regions whose rows have been filtered out.
pub(super) fn keep_those_of_rows(profile: &mut Profile) {
    if let Some(samples) = &mut profile.samples {
        samples.stacks.retain(|stack| {
            let key = (Scope::Thread, &stack.place, &stack.path[..]);
            (profile.rows.binary_search_by(|row| row.key().cmp(&key))).is_ok()
        });
        *samples = samples.tidied();
    }
}
