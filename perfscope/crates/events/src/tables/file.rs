//! One JSON file of events or metrics, in perf's form.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_json::value::RawValue;

/// Many times the largest file in Linux's tables.
const LARGEST_FILE: u64 = 32 << 20;

#[derive(Clone, Debug)]
pub(crate) struct TableFile {
    pub path: PathBuf,
    /// On big.LITTLE, the core PMU that entries without a `Unit` belong to.
    pub pmu: Option<String>,
    pub entries: Vec<TableEntry>,
}

/// One object of a file: an event, a metric, or something that is neither.
#[derive(Clone, Debug, Default)]
pub struct TableEntry {
    /// The line of its opening brace; 0 if it came from `perf list`.
    pub line: usize,
    pub fields: BTreeMap<String, Value>,
}

impl TableEntry {
    /// A field that is a string, and not an empty one.
    pub fn text(&self, key: &str) -> Option<&str> {
        Some(self.fields.get(key)?.as_str()?.trim()).filter(|text| !text.is_empty())
    }
}

impl TableFile {
    /// An error gives the path, the line and the cause.
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = read_text(path)?;
        let objects: Vec<&RawValue> =
            serde_json::from_str(&text).map_err(|error| describe(path, 1, &error))?;
        let mut entries = Vec::with_capacity(objects.len());
        let (mut line, mut counted_up_to) = (1, 0);
        for object in objects {
            // The raw value borrows from `text`, so its address gives its position.
            let start = (object.get().as_ptr().addr()).saturating_sub(text.as_ptr().addr());
            let passed = text.get(counted_up_to..start).unwrap_or_default();
            line += passed.bytes().filter(|&byte| byte == b'\n').count();
            counted_up_to = start;
            let fields =
                serde_json::from_str(object.get()).map_err(|error| describe(path, line, &error))?;
            entries.push(TableEntry { line, fields });
        }
        Ok(Self {
            path: path.to_owned(),
            pmu: None,
            entries,
        })
    }

    /// `path:line`, to begin a message about an entry.
    pub fn locate(&self, entry: &TableEntry) -> String {
        match entry.line {
            0 => self.path.display().to_string(),
            line => format!("{}:{line}", self.path.display()),
        }
    }
}

/// A regular file's text. Anything else, such as a pipe, could block for ever.
pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let problem = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
    let metadata = fs::metadata(path).map_err(|error| problem(&error))?;
    if !metadata.is_file() {
        return Err(problem(&"not a regular file"));
    }
    if metadata.len() > LARGEST_FILE {
        return Err(problem(&format!("larger than {} MiB", LARGEST_FILE >> 20)));
    }
    let bytes = fs::read(path).map_err(|error| problem(&error))?;
    // Descriptions in some vendors' files are not UTF-8, and editors add byte order marks.
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// serde_json's message, less the line and column, which mislead when a file is parsed in pieces.
pub fn without_position(error: &serde_json::Error) -> String {
    let mut message: String = error.to_string();
    message.truncate(message.rfind(" at line ").unwrap_or(message.len()));
    message
}

/// Restates an error in JSON that begins at `first_line` of a file.
fn describe(path: &Path, first_line: usize, error: &serde_json::Error) -> String {
    let message: String = without_position(error);
    // serde_json's two messages for this do not say what is wrong.
    let cause: &str = match &*message {
        "unexpected end of hex escape" | "lone leading surrogate in hex escape" => {
            "a `\\u` escape is half of a surrogate pair"
        }
        cause => cause,
    };
    let line = first_line + error.line().saturating_sub(1);
    format!("{}:{line}: {cause}", path.display())
}
