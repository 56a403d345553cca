//! Which file each address of a process lies in, as libraries come and go.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use perfscope_profile::profile::samples::FileAddress;

use super::files::{FileId, Files};
use crate::sys::sampling::record::Mapping;

/// The mappings of code, in the order of their addresses. Each has its file once that has been asked for.
#[derive(Clone, Default)]
pub(super) struct AddressSpace(Vec<(Arc<Mapping>, Option<FileId>)>);

/// What a process has mapped as code now. Any of its threads stands for it.
pub fn read_mappings(thread: u32) -> Option<Vec<Mapping>> {
    let text: Vec<u8> = std::fs::read(format!("/proc/{thread}/maps")).ok()?;
    let lines = text.split(|&byte| byte == b'\n');
    // A process that is exiting has none.
    Some(Vec::from_iter(lines.filter_map(parse_line))).filter(|it| !it.is_empty())
}

/// A line has the range, the rights, the offset, the device, the inode and the path.
fn parse_line(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    next().filter(|rights| rights.contains('x'))?;
    Some(Mapping {
        start: hex(start)?,
        end: hex(end)?,
        offset: hex(next()?)?,
        inode: next().and_then(|_device| next())?.parse().ok()?,
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}

impl AddressSpace {
    /// `mappings` are in order, and do not overlap.
    pub(super) fn new(mappings: Vec<Mapping>) -> AddressSpace {
        AddressSpace(Vec::from_iter(
            mappings.into_iter().map(|it| (Arc::new(it), None)),
        ))
    }

    /// It takes the place of whatever was mapped there.
    pub(super) fn add(&mut self, new: Mapping) {
        let first: usize = self.0.partition_point(|(it, _)| it.end <= new.start);
        let end: usize = self.0.partition_point(|(it, _)| it.start < new.end);
        let remnant = |(old, file): &(Arc<Mapping>, Option<FileId>), start: u64, end: u64| {
            let part = || Mapping {
                start,
                end,
                offset: old.offset.wrapping_add(start - old.start),
                ..Mapping::clone(old)
            };
            (start < end).then(|| (Arc::new(part()), *file))
        };
        let covered = &self.0[first..end];
        let before = covered
            .first()
            .and_then(|it| remnant(it, it.0.start, new.start));
        let after = covered.last().and_then(|it| remnant(it, new.end, it.0.end));
        // Code that is made at run time has no file, and there may be no end to its mappings.
        let new = Files::can_name(&new).then(|| (Arc::new(new), None));
        self.0
            .splice(first..end, [before, new, after].into_iter().flatten());
    }

    /// `thread` is one of the process's, through which its files may be reached.
    pub(super) fn find(
        &mut self,
        address: u64,
        thread: u32,
        files: &mut Files,
    ) -> Option<FileAddress> {
        let at: usize = self.0.partition_point(|(it, _)| it.end <= address);
        let (mapping, file) = self.0.get_mut(at).filter(|(it, _)| it.start <= address)?;
        if file.is_none() {
            *file = files.id_of(mapping, thread);
        }
        Some(files.address_in(
            (*file)?,
            mapping.offset.wrapping_add(address - mapping.start),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_cuts_its_place_out_of_earlier_ones() {
        let mapping = |line: &str| parse_line(line.as_bytes()).unwrap();
        let mut space = AddressSpace::new(vec![mapping("10-50 r-xp 100 fe:00 7    /a b")]);
        space.add(mapping("20-30 r-xp 0 fe:00 8 /c"));
        space.add(mapping("28-40 rwxp 0 00:00 0"));
        let expected: [Mapping; 3] = [
            "10-20 r-xp 100 fe:00 7 /a b",
            "20-28 r-xp 0 fe:00 8 /c",
            "40-50 r-xp 130 fe:00 7 /a b",
        ]
        .map(mapping);
        assert!(space.0.iter().map(|(it, _)| &**it).eq(&expected));
        assert_eq!(parse_line(b"10-20 rw-p 0 fe:00 7 /a"), None);
    }
}
