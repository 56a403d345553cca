//! Names the stubs through which a file calls other files' functions. They have no symbols.

use std::collections::HashMap;
use std::ops::Range;

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// For what lies in those sections and leads to no function that is known by name.
const ANY_STUB: &str = "[plt]";

#[derive(Default)]
pub(super) struct Stubs {
    /// Each section's addresses, the length of its entries, and its code.
    sections: Vec<(Range<u64>, u64, Vec<u8>)>,
    /// The function whose address the dynamic linker puts in each slot.
    slots: HashMap<u64, String>,
    is_arm: bool,
}

impl Stubs {
    pub(super) fn read(file: &object::File) -> Stubs {
        let section = |name: &str| {
            let section = file.section_by_name(name)?;
            let (start, code): (u64, &[u8]) = (section.address(), section.data().ok()?);
            let is_short: bool = name == ".plt.got" && code.first() == Some(&0xff);
            Some((
                start..start.checked_add(section.size())?,
                if is_short { 8 } else { 16 },
                code.to_vec(),
            ))
        };
        let symbols = file.dynamic_symbol_table();
        let name_of = |(slot, relocation): (u64, object::Relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                return None;
            };
            Some((
                slot,
                symbols
                    .as_ref()?
                    .symbol_by_index(index)
                    .ok()?
                    .name()
                    .ok()?
                    .to_owned(),
            ))
        };
        Stubs {
            sections: SECTIONS.into_iter().filter_map(section).collect(),
            slots: file
                .dynamic_relocations()
                .into_iter()
                .flatten()
                .filter_map(name_of)
                .collect(),
            is_arm: file.architecture() == Architecture::Aarch64,
        }
    }

    /// As in `memcpy@plt`.
    pub(super) fn name_at(&self, address: u64) -> Option<String> {
        let (range, length, code) = self
            .sections
            .iter()
            .find(|(range, ..)| range.contains(&address))?;
        let offset: u64 = (address - range.start) / length * length;
        let entry: &[u8] = code
            .get(offset as usize..(offset + length) as usize)
            .unwrap_or_default();
        let slot: Option<u64> = match self.is_arm {
            true => slot_on_arm(entry, range.start + offset),
            false => slot_on_x86(entry, range.start + offset),
        };
        let function = slot.and_then(|slot| self.slots.get(&slot));
        let demangled = function.map(|name| addr2line::demangle_auto(name.into(), None));
        Some(demangled.map_or(ANY_STUB.to_owned(), |name| format!("{name}@plt")))
    }
}

/// The entry has `jmp *distance(%rip)`.
fn slot_on_x86(entry: &[u8], address: u64) -> Option<u64> {
    let jump: usize = entry.windows(2).position(|bytes| bytes == [0xff, 0x25])?;
    let distance = i32::from_le_bytes(*entry[jump + 2..].first_chunk()?);
    (address + jump as u64 + 6).checked_add_signed(distance.into())
}

/// The entry begins with `adrp x16, page` and `ldr x17, [x16, offset]`.
fn slot_on_arm(entry: &[u8], address: u64) -> Option<u64> {
    let (adrp, rest) = entry.split_first_chunk()?;
    let (adrp, load) = (
        u32::from_le_bytes(*adrp),
        u32::from_le_bytes(*rest.first_chunk()?),
    );
    (adrp & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211).then_some(())?;
    let pages: i32 = ((adrp >> 5 << 13 | (adrp >> 29 & 3) << 11) as i32) >> 11;
    (address & !0xfff)
        .checked_add_signed(i64::from(pages) * 4096 + i64::from(load >> 10 & 0xfff) * 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_gives_the_slot_that_it_jumps_through() {
        let x86: [u8; 10] = [0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, 0xf6, 0x0f, 0, 0];
        assert_eq!(slot_on_x86(&x86, 0x1000), Some(0x2000));
        let arm: Vec<u8> = [0xf000_00f0_u32, 0xf940_0a11]
            .map(u32::to_le_bytes)
            .concat();
        assert_eq!(slot_on_arm(&arm, 0x1620), Some(0x20010));
        assert_eq!((slot_on_x86(&arm, 0), slot_on_arm(&x86, 0)), (None, None));
    }
}
