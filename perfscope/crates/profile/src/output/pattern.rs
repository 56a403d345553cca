//! The `%` fields in an output's name. They mean what they do in the kernel's `core_pattern`.

use perfscope_os::process;

use super::handover;

/// Each character, and whether it follows a `%`. A `%` at the end is followed by a space.
fn characters(pattern: &str) -> impl Iterator<Item = (char, bool)> {
    let mut rest = pattern.chars();
    std::iter::from_fn(move || match rest.next()? {
        '%' => Some((rest.next().unwrap_or(' '), true)),
        plain => Some((plain, false)),
    })
}

pub fn has_field(pattern: &str, letter: char) -> bool {
    characters(pattern).any(|it| it == (letter, true))
}

pub fn check(pattern: &str) -> Result<(), String> {
    match characters(pattern).find(|&(letter, is_field)| is_field && !"pht%".contains(letter)) {
        Some((letter, _)) if !handover::is_address(pattern) => Err(format!(
            "unknown `{}` in `{pattern}`; use `%p` for the process id, `%h` for the host's name, \
             `%t` for the time, or `%%` for a percent sign",
            format!("%{letter}").trim_end()
        )),
        _ => Ok(()),
    }
}

/// The pattern that stands for exactly this text.
pub fn escape(text: &str) -> String {
    text.replace('%', "%%")
}

pub(super) fn expand(pattern: &str, seconds: u64) -> String {
    let text = |character| match character {
        ('p', true) => process::id().to_string(),
        ('h', true) => process::host_name().replace(['/', '\\'], "_"),
        ('t', true) => seconds.to_string(),
        (plain, _) => String::from(plain),
    };
    characters(pattern).map(text).collect()
}
