//! A thread's slices, packed into bytes. There can be 200,000, inside a program that has not
//! planned for them, and as plain values they would take ten times the memory.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An index into the names, the kind, the start and the length in nanoseconds, the counts, and the
/// label. It is saved as an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice(
    pub usize,
    pub SliceKind,
    pub u64,
    pub u64,
    pub Box<[Option<u64>]>,
    pub Box<str>,
);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SliceKind {
    Call,
    /// One poll of a future, or one entry of a span.
    Poll,
    /// Work for a region that is open on another thread.
    Context,
}

const KINDS: [SliceKind; 3] = [SliceKind::Call, SliceKind::Poll, SliceKind::Context];

/// Each number takes seven bits to a byte, lowest first, and the top bit says that more follow.
#[derive(Clone, Debug, Default)]
pub struct Slices {
    bytes: Vec<u8>,
    count: usize,
}

impl Slices {
    pub fn push(&mut self, Slice(name, kind, start_ns, length_ns, counts, label): &Slice) {
        let sizes = [*name, *kind as usize, counts.len(), label.len()].map(|it| it as u128);
        let times = [*start_ns, *length_ns].map(u128::from);
        let counts = (counts.iter()).map(|count| count.map_or(0, |it| u128::from(it) + 1));
        for mut number in sizes.into_iter().chain(times).chain(counts) {
            while number >= 0x80 {
                self.bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.bytes.push(number as u8);
        }
        self.bytes.extend_from_slice(label.as_bytes());
        self.count += 1;
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Each slice, after the position at which [`Slices::at`] finds it again.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, Slice)> {
        let mut rest: &[u8] = &self.bytes;
        std::iter::from_fn(move || Some((self.bytes.len() - rest.len(), take_slice(&mut rest)?)))
    }

    pub(crate) fn at(&self, position: usize) -> Option<Slice> {
        take_slice(&mut self.bytes.get(position..)?)
    }

    pub(super) fn retain(&mut self, mut is_kept: impl FnMut(&Slice) -> bool) {
        let all: Slices = std::mem::take(self);
        (all.iter().filter(|(_, slice)| is_kept(slice))).for_each(|(_, slice)| self.push(&slice));
    }
}

fn take_slice(bytes: &mut &[u8]) -> Option<Slice> {
    let mut size = || take_number(bytes).map(|it| it as usize);
    let (name, kind, events, label_bytes) = (size()?, *KINDS.get(size()?)?, size()?, size()?);
    let (start_ns, length_ns) = (take_number(bytes)? as u64, take_number(bytes)? as u64);
    let count = |_| Some(take_number(bytes)?.checked_sub(1)? as u64);
    let counts: Box<[Option<u64>]> = (0..events).map(count).collect();
    let label: &str = str::from_utf8(bytes.split_off(..label_bytes)?).ok()?;
    Some(Slice(name, kind, start_ns, length_ns, counts, label.into()))
}

fn take_number(bytes: &mut &[u8]) -> Option<u128> {
    let (mut number, mut shift): (u128, u32) = (0, 0);
    loop {
        let byte: u8 = *bytes.split_off_first()?;
        number |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

impl Serialize for Slices {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(|(_, slice)| slice))
    }
}

impl<'de> Deserialize<'de> for Slices {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Slices, D::Error> {
        struct Packer;

        impl<'de> Visitor<'de> for Packer {
            type Value = Slices;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of slices")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Slices, A::Error> {
                let mut slices = Slices::default();
                while let Some(slice) = list.next_element()? {
                    slices.push(&slice);
                }
                Ok(slices)
            }
        }

        deserializer.deserialize_seq(Packer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_slice_is_saved_as_it_was_read() {
        let saved = r#"[[0,"call",0,0,[],""],[300,"poll",127,128,[null,0,18446744073709551615],"é"],[1,"context",18446744073709551615,1,[null],"x"]]"#;
        let slices: Slices = serde_json::from_str(saved).unwrap();
        assert_eq!(serde_json::to_string(&slices).unwrap(), saved);
        assert_eq!(slices.count(), 3);
        for (position, slice) in slices.iter() {
            assert_eq!(slices.at(position), Some(slice));
        }
    }
}
