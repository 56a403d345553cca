//! The little that sampling needs from an ELF file's program headers.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::loaded::build_id;

/// Real files have a few hundred bytes of notes.
const MOST_NOTE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct ElfHeaders {
    pub(crate) build_id: Option<Vec<u8>>,
    /// Each part of the file that is loaded as code, and the address that its start has there.
    code: Vec<(Range<u64>, u64)>,
}

impl ElfHeaders {
    /// `None` unless it is a 64-bit ELF file.
    pub(crate) fn read(file: &File) -> Option<ElfHeaders> {
        let read = |offset: u64, length: u64| {
            let mut bytes: Vec<u8> = vec![0; length as usize];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let header: Vec<u8> = read(0, 64).filter(|it| it.starts_with(b"\x7fELF\x02"))?;
        let count: u16 = u16::from_ne_bytes(field(&header, 56));
        let entry_bytes: usize = size_of::<libc::Elf64_Phdr>();
        let table: u64 = u64::from_ne_bytes(field(&header, 32));
        let mut headers = ElfHeaders::default();
        for entry in read(table, u64::from(count) * entry_bytes as u64)?.chunks(entry_bytes) {
            let [kind, flags] = [0, 4].map(|at| u32::from_ne_bytes(field(entry, at)));
            let [offset, address, length, alignment] =
                [8, 16, 32, 48].map(|at| u64::from_ne_bytes(field(entry, at)));
            if kind == libc::PT_LOAD && flags & libc::PF_X != 0 {
                (headers.code).push((offset..offset.saturating_add(length), address));
            } else if kind == libc::PT_NOTE && headers.build_id.is_none() {
                let notes: Vec<u8> = read(offset, length.min(MOST_NOTE_BYTES))?;
                headers.build_id = build_id(&notes, alignment).map(<[u8]>::to_vec);
            }
        }
        Some(headers)
    }

    /// The address that the file gives to the code at this offset in it.
    pub(crate) fn address_of(&self, offset: u64) -> u64 {
        let segment = self.code.iter().find(|(range, _)| range.contains(&offset));
        segment.map_or(offset, |(range, start)| {
            start.wrapping_add(offset - range.start)
        })
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    bytes[offset..].first_chunk().copied().unwrap_or([0; N])
}
