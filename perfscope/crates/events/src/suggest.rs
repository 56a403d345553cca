//! "Did you mean" for mistyped names.

/// Longer text is not a mistyped name, and would be slow to compare.
const LONGEST_NAME: usize = 128;

/// The known name closest to `typed`, ignoring case, if one is close enough to be what was meant.
///
/// Of equally close names, the first wins.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.is_empty() || typed.len() > LONGEST_NAME {
        return None;
    }
    let typed = typed.to_lowercase();
    let tolerance = typed.len().div_ceil(3).min(5);
    known
        .into_iter()
        .filter_map(|name| Some((distance(&typed, &name.to_lowercase(), tolerance)?, name)))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}

/// The end of a message: "; did you mean `x`?", or nothing if no name is close.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}

fn distance(typed: &str, name: &str, tolerance: usize) -> Option<usize> {
    let length_gap = typed.len().abs_diff(name.len());
    let edits = (length_gap <= tolerance)
        .then(|| strsim::osa_distance(typed, name))
        .filter(|&edits| edits <= tolerance);
    // An abbreviation ranks behind every misspelling, and shorter completions come first.
    let abbreviated = typed.len() >= 3 && name.starts_with(typed);
    edits.or(abbreviated.then_some(tolerance + length_gap))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [&str; 5] = ["cycles", "instructions", "page-faults", "cpu", "IPC"];

    #[test]
    fn finds_misspellings_and_abbreviations() {
        for (typed, meant) in [
            ("cylces", "cycles"),
            ("PAGE_FAULT", "page-faults"),
            ("instr", "instructions"),
            ("icp", "IPC"),
            ("cpus", "cpu"),
        ] {
            assert_eq!(nearest(typed, KNOWN), Some(meant), "{typed}");
        }
    }

    #[test]
    fn offers_nothing_far_fetched() {
        for typed in ["", "x", "bananas", &"cycles".repeat(1000)] {
            assert_eq!(nearest(typed, KNOWN), None);
        }
    }
}
