//! Reads a saved profile, or says why it cannot be read.

use perfscope_events::tables::without_position;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::assemble::{RowReader, SavedProfile};
use super::one_pass;
use super::refusals::{check_format, damaged, foreign};
use crate::error::{Error, ErrorKind};
use crate::profile::Profile;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Profile {
    /// Reads a profile that was rendered as [`Format::Json`](crate::report::Format::Json).
    ///
    /// ```
    /// drop(perfscope::scope!("work"));
    /// let json = perfscope::snapshot().render(perfscope::Format::Json);
    /// assert!(perfscope::Profile::from_json(&json)?.row(&["work"]).is_some());
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text is cut short, damaged, not a profile, or in a newer version's format.
    pub fn from_json(json: &str) -> Result<Profile, Error> {
        parse(json.as_bytes())
    }
}

/// Refuses what is plainly something else by its first bytes, however much follows.
pub(crate) fn check_start(start: &[u8]) -> Result<(), Error> {
    match start
        .strip_prefix(BYTE_ORDER_MARK)
        .unwrap_or(start)
        .trim_ascii_start()
    {
        [] | [b'{', ..] => Ok(()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(Error::of(
            ErrorKind::InvalidProfile,
            "the file is in UTF-16; convert it to UTF-8",
        )),
        _ => Err(foreign("it is not a JSON object")),
    }
}

pub fn parse(json: &[u8]) -> Result<Profile, Error> {
    check_start(json)?;
    let json = json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json);
    let profile = one_pass::read(json).map_or_else(|| in_two_passes(json), Ok)?;
    let aggregate = profile.aggregate;
    profile.regroup(aggregate)
}

fn in_two_passes(json: &[u8]) -> Result<Profile, Error> {
    let mut saved: SavedProfile =
        serde_json::from_slice(json).map_err(|error| diagnose(json, &error))?;
    let mut reader = RowReader::new(&mut saved, json.len())?;
    for (index, text) in saved.rows.iter().enumerate() {
        serde_json::from_str(text.get())
            .map_err(|error| without_position(&error))
            .and_then(|row| reader.push(&row))
            .map_err(|cause| damaged(format!("row {}: {cause}", index + 1)))?;
        reader.check_room(saved.rows.len() - index - 1)?;
    }
    Ok(reader.finish(saved))
}

/// Looks past the parser's complaint, which for a newer or a foreign file is only a symptom.
fn diagnose(json: &[u8], error: &serde_json::Error) -> Error {
    #[derive(Deserialize)]
    struct Marks {
        format: Option<serde_json::Value>,
        rows: Option<IgnoredAny>,
    }
    if json.trim_ascii().is_empty() {
        return Error::of(ErrorKind::InvalidProfile, "the file is empty");
    }
    let marks = match serde_json::Deserializer::from_slice(json)
        .into_iter::<Marks>()
        .next()
    {
        Some(Ok(marks)) => marks,
        Some(Err(error)) if error.is_eof() || stops_within_a_number(json, &error) => {
            return Error::of(
                ErrorKind::InvalidProfile,
                format!(
                    "the profile is truncated: it stops short, in line {}",
                    error.line()
                ),
            );
        }
        Some(Err(error)) => return damaged(format!("it is not valid JSON: {error}")),
        None => return damaged(error),
    };
    match marks
        .format
        .and_then(|format| format.as_u64())
        .map(check_format)
    {
        None => foreign("it has no `format` number"),
        Some(Err(unknown_format)) => unknown_format,
        Some(Ok(())) if marks.rows.is_none() => foreign("it has no `rows`"),
        Some(Ok(())) => damaged(error),
    }
}

/// The parser calls `1.` an invalid number, even where the text ends there.
fn stops_within_a_number(json: &[u8], error: &serde_json::Error) -> bool {
    let lines = || json.split(|&byte| byte == b'\n');
    matches!(json.last(), Some(b'.' | b'e' | b'E' | b'-' | b'+'))
        && (error.line(), Some(error.column()))
            == (lines().count(), lines().next_back().map(<[u8]>::len))
}
