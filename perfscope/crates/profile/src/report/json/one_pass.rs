//! The quick way to read a file that is laid out as we write it, with its rows last.
//!
//! Rows can only be converted once the events and the mode are known, so a file in any other order
//! takes a pass of its own to find those. That way also says what is wrong with a bad file.

use std::fmt;

use serde::de::value::MapDeserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::assemble::{RowReader, SavedProfile};
use crate::profile::Profile;

/// The profile with its rows as they come, unless the file is in another order or at fault.
pub(super) fn read(json: &[u8]) -> Option<Profile> {
    let mut parser = serde_json::Deserializer::from_str(str::from_utf8(json).ok()?);
    let profile = parser.deserialize_map(RowsLast { bytes: json.len() });
    parser.end().and(profile).ok()
}

struct RowsLast {
    bytes: usize,
}

impl<'de> Visitor<'de> for RowsLast {
    type Value = Profile;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a profile")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Profile, A::Error> {
        let no_rows: &RawValue = serde_json::from_str("[]").map_err(Error::custom)?;
        let mut fields = Vec::from([("rows", no_rows)]);
        loop {
            match map.next_key()?.ok_or(Error::missing_field("rows"))? {
                "rows" => break,
                key => fields.push((key, map.next_value()?)),
            }
        }
        let fields = MapDeserializer::<_, serde_json::Error>::new(fields.into_iter());
        let mut saved = SavedProfile::deserialize(fields).map_err(Error::custom)?;
        if saved.metric_definitions.is_none() {
            return Err(Error::missing_field("metric_definitions"));
        }
        let mut reader = RowReader::new(&mut saved, self.bytes).map_err(Error::custom)?;
        map.next_value_seed(&mut reader)?;
        // The parser refuses an object of which fields are left unread.
        Ok(reader.finish(saved))
    }
}

impl<'de> DeserializeSeed<'de> for &mut RowReader {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, rows: D) -> Result<(), D::Error> {
        rows.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut RowReader {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element()? {
            self.push(&row).map_err(Error::custom)?;
            self.check_room(0).map_err(Error::custom)?;
        }
        Ok(())
    }
}
