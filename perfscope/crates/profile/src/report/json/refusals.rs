//! Why a file cannot be read as a profile.

use super::FORMAT;
use crate::error::{Error, ErrorKind};

pub(super) fn check_format(format: u64) -> Result<(), Error> {
    match format {
        0 => Err(foreign("there is no format 0")),
        1..=FORMAT => Ok(()),
        _ => Err(Error::of(
            ErrorKind::NewerFormat,
            format!(
                "the profile is in format {format}, which is newer than this version's format {FORMAT}; upgrade perfscope"
            ),
        )),
    }
}

pub(super) fn foreign(cause: &str) -> Error {
    Error::of(
        ErrorKind::InvalidProfile,
        format!("not a perfscope profile: {cause}"),
    )
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::of(
        ErrorKind::InvalidProfile,
        format!("the profile is damaged: {cause}"),
    )
}
