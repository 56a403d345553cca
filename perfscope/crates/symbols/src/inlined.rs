//! Tells apart the inlined functions of a build with line tables alone, which have bare names.

use std::collections::HashMap;
use std::path::Path;

use perfscope_profile::profile::samples::{SourceFrame, short_file};

/// No source file that a person wrote is larger.
const MOST_SOURCE_BYTES: u64 = 16 << 20;

/// For each source file, the lines on which functions of each name are defined.
#[derive(Default)]
pub(super) struct Definitions(HashMap<String, HashMap<String, Vec<u32>>>);

impl Definitions {
    /// Makes `parse<u8>` into `parse (app/src/json.rs)`. If that file defines several functions of
    /// the name, the line of this one's definition follows.
    pub(super) fn qualify(&mut self, frame: &mut SourceFrame) {
        let Some(file) = frame.file.as_deref().filter(|file| file.ends_with(".rs")) else {
            return;
        };
        let bare: &str = frame.function.split('<').next().unwrap_or_default();
        if bare.is_empty() || bare.contains([':', ' ']) {
            return;
        }
        let lines = (self.0.entry(file.to_owned()))
            .or_insert_with(|| read(Path::new(file)).unwrap_or_default());
        let definition: Option<&u32> = (lines.get(bare).filter(|lines| lines.len() > 1))
            .and_then(|lines| lines.iter().rfind(|&&line| Some(line) <= frame.line));
        frame.function = match definition {
            Some(line) => format!("{bare} ({}:{line})", short_file(file)),
            None => format!("{bare} ({})", short_file(file)),
        };
    }
}

fn read(file: &Path) -> Option<HashMap<String, Vec<u32>>> {
    // The path is from a binary, and reading a pipe or a device might never end.
    (file.metadata().ok()).filter(|found| found.is_file() && found.len() <= MOST_SOURCE_BYTES)?;
    let mut lines: HashMap<String, Vec<u32>> = HashMap::new();
    for (number, line) in (1..).zip(std::fs::read_to_string(file).ok()?.lines()) {
        let code: &str = line.split("//").next().unwrap_or_default();
        let mut words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
        if let Some(name) = words
            .position(|word| word == "fn")
            .and_then(|_| words.next())
        {
            lines.entry(name.to_owned()).or_default().push(number);
        }
    }
    Some(lines)
}
