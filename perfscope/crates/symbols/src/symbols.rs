//! The function, inlined frames, file and line of an address.

use std::borrow::Cow;
use std::ops::Range;

use addr2line::Loader;
use object::{Object, ObjectSymbol, SymbolKind};
use perfscope_profile::profile::samples::SourceFrame;

use super::binary::Binary;

pub(super) struct Symbols<'a> {
    /// In the order of their addresses, with one name for each.
    functions: Vec<(Range<u64>, &'a str)>,
    debug_information: Option<Loader>,
}

impl<'a> Symbols<'a> {
    /// The files must all be of one build.
    pub(super) fn read(files: &[&'a Binary]) -> Symbols<'a> {
        let mut functions: Vec<(Range<u64>, &str)> = Vec::new();
        for file in files.iter().filter_map(|binary| binary.parse()) {
            // A symbol names only what lies within its size. In a stripped file, the nearest one
            // before an address is usually another function's.
            let symbols = (file.symbols().chain(file.dynamic_symbols()))
                .filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined() && it.size() > 0);
            functions.extend(symbols.filter_map(|symbol| {
                let end: u64 = symbol.address().checked_add(symbol.size())?;
                Some((symbol.address()..end, symbol.name().ok()?))
            }));
        }
        // Of the names for one function, `malloc` is better known than `__libc_malloc`.
        functions.sort_by_key(|&(ref range, name)| {
            (range.start, name.starts_with('_'), name.len(), name)
        });
        functions.dedup_by_key(|(range, _)| range.start);
        let with_lines = files.iter().find(|file| file.has(".debug_info"));
        Symbols {
            functions,
            debug_information: with_lines.and_then(|file| Loader::new(&file.path).ok()),
        }
    }

    /// The innermost first. Empty if the files have no name for the address.
    pub(super) fn frames_at(&self, address: u64) -> Vec<SourceFrame> {
        let mut frames: Vec<SourceFrame> = self
            .frames_by_debug_information(address)
            .unwrap_or_default();
        // With line tables alone, debug information has a function's name without its path.
        if let Some(symbol) = self.symbol_at(address) {
            let place: Option<SourceFrame> = frames.pop();
            frames.push(SourceFrame {
                function: addr2line::demangle_auto(Cow::Borrowed(symbol), None).into_owned(),
                line: place.as_ref().and_then(|frame| frame.line),
                file: place.and_then(|frame| frame.file),
            });
        }
        if frames.last().is_some_and(|it| it.function.is_empty()) {
            frames.clear();
        }
        frames.retain(|frame| !frame.function.is_empty());
        frames
    }

    fn symbol_at(&self, address: u64) -> Option<&'a str> {
        let after: usize = (self.functions).partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.functions.get(after.checked_sub(1)?)?;
        range.contains(&address).then_some(name)
    }

    fn frames_by_debug_information(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let mut found = self.debug_information.as_ref()?.find_frames(address).ok()?;
        let mut frames: Vec<SourceFrame> = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let name: Option<Cow<str>> = frame.function.as_ref().and_then(|it| it.demangle().ok());
            let place: Option<&addr2line::Location> = frame.location.as_ref();
            frames.push(SourceFrame {
                function: without_arguments(&name.unwrap_or_default()).to_owned(),
                file: place.and_then(|place| place.file).map(str::to_owned),
                line: place.and_then(|place| place.line).filter(|&line| line > 0),
            });
        }
        Some(frames)
    }
}

/// With line tables alone, an inlined function has a bare name and all its generic arguments in full,
/// as in `next<core::slice::iter::Iter<u8>>`.
fn without_arguments(name: &str) -> &str {
    match name.split_once('<') {
        Some((bare, _))
            if !bare.is_empty() && !bare.contains([':', ' ']) && name.ends_with('>') =>
        {
            bare
        }
        _ => name,
    }
}
