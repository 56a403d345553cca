//! The function, inlined frames, file and line of an address.

use std::borrow::Cow;
use std::ops::Range;

use addr2line::Loader;
use object::{Object, ObjectSymbol, SymbolKind};
use perfscope_profile::profile::samples::SourceFrame;

use super::binary::Binary;
use super::inlined::Definitions;
use super::plt::Stubs;

pub(super) struct Symbols<'a> {
    /// In the order of their addresses.
    functions: Vec<(Range<u64>, &'a str)>,
    stubs: Stubs,
    debug_information: Option<Loader>,
    definitions: Definitions,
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
        let with_code = files
            .iter()
            .find(|file| file.has(".text"))
            .and_then(|file| file.parse());
        let with_lines = files.iter().find(|file| file.has(".debug_info"));
        Symbols {
            functions,
            stubs: with_code.as_ref().map(Stubs::read).unwrap_or_default(),
            definitions: Definitions::default(),
            debug_information: with_lines.and_then(|file| Loader::new(&file.path).ok()),
        }
    }

    /// The innermost first. Empty if the files have no name for the address.
    pub(super) fn frames_at(&mut self, address: u64) -> Vec<SourceFrame> {
        let mut frames: Vec<SourceFrame> = self
            .frames_by_debug_information(address)
            .unwrap_or_default();
        // The symbol names the outermost frame, since with line tables alone, debug information has
        // only its bare name.
        if let Some(function) = self
            .symbol_at(address)
            .or_else(|| self.stubs.name_at(address))
        {
            let place: Option<SourceFrame> = frames.pop();
            frames.push(SourceFrame {
                function,
                line: place.as_ref().and_then(|frame| frame.line),
                file: place.and_then(|frame| frame.file),
            });
        }
        if frames.last().is_some_and(|it| it.function.is_empty()) {
            frames.clear();
        }
        frames.retain(|frame| !frame.function.is_empty());
        (frames.iter_mut().rev().skip(1)).for_each(|frame| self.definitions.qualify(frame));
        frames
    }

    fn symbol_at(&self, address: u64) -> Option<String> {
        let after: usize = (self.functions).partition_point(|(range, _)| range.start <= address);
        let start: u64 = self.functions.get(after.checked_sub(1)?)?.0.start;
        let first: usize = (self.functions).partition_point(|(range, _)| range.start < start);
        let symbols: &[(Range<u64>, &str)] = &self.functions[first..after];
        symbols[0].0.contains(&address).then(|| name_of(symbols))
    }

    fn frames_by_debug_information(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let mut found = self.debug_information.as_ref()?.find_frames(address).ok()?;
        let mut frames: Vec<SourceFrame> = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let name: Option<Cow<str>> = frame.function.as_ref().and_then(|it| it.demangle().ok());
            let place: Option<&addr2line::Location> = frame.location.as_ref();
            frames.push(SourceFrame {
                function: name.unwrap_or_default().into_owned(),
                file: place.and_then(|place| place.file).map(str::to_owned),
                line: place.and_then(|place| place.line).filter(|&line| line > 0),
            });
        }
        Some(frames)
    }
}

/// The name for the symbols at one address. The compiler and the linker merge functions with the
/// same code, so further Rust or C++ names are mentioned. Further C names are only aliases, and the
/// first is the best known.
fn name_of(symbols: &[(Range<u64>, &str)]) -> String {
    let demangled = symbols
        .iter()
        .map(|(_, name)| addr2line::demangle_auto(Cow::Borrowed(name), None));
    let mut names: Vec<Cow<str>> = demangled.collect();
    let first: Cow<str> = names.remove(0);
    names.retain(|name| name.contains("::") && first.contains("::") && *name != first);
    names.sort();
    names.dedup();
    match &names[..] {
        [] => first.into_owned(),
        [other] => format!("{first} [or {other}, which has the same code]"),
        others => format!(
            "{first} [or {} others, which have the same code]",
            others.len()
        ),
    }
}
