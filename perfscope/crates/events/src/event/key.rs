//! Finds a count's key by any of its event's names.

use super::generic_code;

/// The position of the key that `wanted` stands for: itself, or else the first that differs only in
/// its case, by being an alias, or in the order of its modifiers.
pub fn position_of_key<'a>(
    mut keys: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Option<usize> {
    (keys.clone().position(|key| key == wanted))
        .or_else(|| keys.position(|key| is_same_count(key, wanted)))
}

fn is_same_count(first: &str, second: &str) -> bool {
    let ((name, modifiers, copy), (other, other_modifiers, other_copy)) =
        (split(first), split(second));
    let is_alias = || generic_code(name).is_some_and(|code| Some(code) == generic_code(other));
    let is_within = |some: &str, all: &str| some.chars().all(|letter| all.contains(letter));
    copy == other_copy
        && (name.eq_ignore_ascii_case(other) || is_alias())
        && is_within(modifiers, other_modifiers)
        && is_within(other_modifiers, modifiers)
}

/// Splits `cycles:u#2` into its name, its modifiers and its number as a repeat.
fn split(key: &str) -> (&str, &str, &str) {
    let (event, copy) = key.rsplit_once('#').unwrap_or((key, ""));
    let (name, modifiers) = (event.rsplit_once([':', '/']))
        .filter(|(_, tail)| super::modifiers::Modifiers::parse(tail).is_ok())
        .unwrap_or((event, ""));
    (name, modifiers, copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_finds_its_event_and_no_other() {
        let keys = [
            "page-faults",
            "faults",
            "cs",
            "cs#2",
            "cycles:uk",
            "l1d-loads",
            "msr/tsc/",
            "sched:sched_switch",
            "instructions:H",
        ];
        for (wanted, found) in [
            ("faults", Some(1)),
            ("Page-Faults", Some(0)),
            ("context-switches", Some(2)),
            ("context-switches#2", Some(3)),
            ("cpu-cycles:ku", Some(4)),
            ("L1-dcache-loads", Some(5)),
            ("MSR/TSC/", Some(6)),
            ("context-switches#3", None),
            ("minor-faults", None),
            ("faults:u", None),
            ("cycles", None),
            ("instructions:h", None),
            ("sched:switch_sched", None),
            ("", None),
        ] {
            assert_eq!(position_of_key(keys.into_iter(), wanted), found, "{wanted}");
        }
    }
}
