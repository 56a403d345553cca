//! Cutting users' text to a length.

/// The longest start of `text` that has at most `bytes` bytes, and no part of a character.
///
/// `str::floor_char_boundary` does this from Rust 1.91.
#[inline]
pub(crate) fn start_within(text: &str, bytes: usize) -> &str {
    let mut ends = (0..=bytes.min(text.len())).rev();
    ends.find_map(|end| text.get(..end)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_is_kept_whole_or_left_out() {
        let starts = [0, 1, 2, 3, 4, 5, 99].map(|bytes| start_within("a€b", bytes));
        assert_eq!(starts, ["", "a", "a", "a", "a€", "a€b", "a€b"]);
    }
}
