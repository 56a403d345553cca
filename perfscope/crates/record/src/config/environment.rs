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
                    let cause: Option<String> = setting.apply(self, &value).err();
                    problems.extend(cause.map(|cause| format!("{name}: {cause}")));
                }
                None => problems.extend(misspelling(name)),
            }
        }
        problems.sort();
        problems
    }
}

/// Without the spaces and quotes that an environment file leaves in, around the whole value or
/// around the items of a comma list.
pub fn unwrapped(value: &OsStr) -> OsString {
    let Some(mut rest) = value.to_str().map(str::trim) else {
        return value.to_owned();
    };
    let mut items: Vec<&str> = Vec::new();
    loop {
        let plain = || rest.split_at(rest.find(',').unwrap_or(rest.len()));
        let (item, after) = split_quoted(rest).unwrap_or_else(plain);
        items.push(item);
        match after.strip_prefix(',') {
            Some(next) => rest = next,
            None => return items.join(",").into(),
        }
    }
}

/// What is inside the quotes of the first item, and the text from the comma after it.
fn split_quoted(list: &str) -> Option<(&str, &str)> {
    ['"', '\''].into_iter().find_map(|quote| {
        let opened: &str = list.trim_start().strip_prefix(quote)?;
        let (inside, after) = opened.split_once(quote)?;
        match after.trim_start() {
            after if after.is_empty() || after.starts_with(',') => Some((inside.trim(), after)),
            // That quote is part of the value, as in `'cycles/name='a'/'`.
            _ => Some((opened.strip_suffix(quote)?.trim(), "")),
        }
    })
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
