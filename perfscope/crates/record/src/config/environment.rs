//! Reads the `PERFSCOPE` variables, as people type them.

use std::ffi::{OsStr, OsString};

use perfscope_events::suggest::nearest;

use super::{Config, SETTINGS, Setting};

impl Config {
    /// Applies every valid variable, and returns a message for each of the others.
    #[doc(hidden)]
    pub fn apply(
        &mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Vec<String> {
        let mut problems: Vec<String> = Vec::new();
        for (name, value) in variables {
            let (Some(name), value) = (name.to_str(), unwrapped(&value)) else {
                continue;
            };
            match Setting::of_variable(name) {
                _ if value.is_empty() => {}
                Some(setting) => {
                    let cause: Option<String> = setting.apply(self, value).err();
                    problems.extend(cause.map(|cause| format!("{name}: {cause}")));
                }
                None => problems.extend(misspelling(name)),
            }
        }
        problems.sort();
        problems
    }
}

/// Without the spaces and quotes that an environment file leaves in.
fn unwrapped(value: &OsStr) -> &OsStr {
    let Some(text) = value.to_str().map(str::trim) else {
        return value;
    };
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    OsStr::new(inside('"').or_else(|| inside('\'')).unwrap_or(text).trim())
}

/// Other names with the prefix are left to the program, and to this project's tests.
fn misspelling(name: &str) -> Option<String> {
    let setting: String = name
        .to_ascii_uppercase()
        .strip_prefix("PERFSCOPE_")?
        .to_owned();
    let known = SETTINGS
        .iter()
        .filter_map(|known| known.variable.strip_prefix("PERFSCOPE_"));
    let meant: &str = nearest(&setting, known).filter(|_| !setting.starts_with("TEST_"))?;
    Some(format!(
        "{name}: unknown variable; did you mean `PERFSCOPE_{meant}`?"
    ))
}
