//! Which regions are not measured: the forms of `PERFSCOPE_SKIP` and `PERFSCOPE_BUDGET`.

use std::sync::atomic::{AtomicBool, Ordering};

use glob::Pattern;

/// One item of `PERFSCOPE_SKIP`.
#[derive(Debug)]
pub struct SkipGlob {
    pattern: Pattern,
    has_matched: AtomicBool,
}

impl SkipGlob {
    /// A name such as `<[u8] as app::Scan>::find` matches itself, though it reads as a pattern.
    pub fn matches(&self, name: &str) -> bool {
        let matches: bool = self.as_str() == name || self.pattern.matches(name);
        self.has_matched.fetch_or(matches, Ordering::Relaxed);
        matches
    }

    pub(crate) fn has_matched(&self) -> bool {
        self.has_matched.load(Ordering::Relaxed)
    }

    pub fn as_str(&self) -> &str {
        self.pattern.as_str()
    }
}

/// The globs of a comma list, and a message for each that is left out.
pub fn parse_globs(list: &str) -> (Vec<SkipGlob>, Vec<String>) {
    // The commas in a name such as `Map<K, V>::get` separate nothing.
    let mut depth: usize = 0;
    let is_separator = |letter: char| {
        match letter {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter == '\n' || (letter == ',' && depth == 0)
    };
    let items = list.split(is_separator).map(str::trim);
    let (mut globs, mut mistakes): (Vec<SkipGlob>, Vec<String>) = (Vec::new(), Vec::new());
    for item in items.filter(|item| !item.is_empty()) {
        match Pattern::new(item) {
            Ok(pattern) => globs.push(SkipGlob {
                pattern,
                has_matched: AtomicBool::new(false),
            }),
            Err(_) if item.contains("**") => {
                mistakes.push(format!("`{item}` is not a glob: one `*` matches `::` too"));
            }
            Err(_) => mistakes.push(format!("`{item}` is not a glob: a `[` is not closed")),
        }
    }
    (globs, mistakes)
}

/// A share from a percentage such as `5%`.
pub(super) fn parse_budget(typed: &str) -> Result<f64, String> {
    let number: &str = typed.strip_suffix('%').unwrap_or(typed);
    match super::parse_decimal(number) {
        Some(fraction) if number == typed && fraction > 0.0 && fraction < 1.0 => Err(format!(
            "`{typed}` could be a share or a percentage; write it with a `%`, as in `5%`"
        )),
        Some(percent) => check_budget(percent / 100.0)
            .map_err(|_| format!("`{typed}` is not above 0% and at most 100%")),
        None => Err(format!("expected a share such as `5%`, not `{typed}`")),
    }
}

pub(super) fn check_budget(share: f64) -> Result<f64, String> {
    (share > 0.0 && share <= 1.0)
        .then_some(share)
        .ok_or_else(|| format!("{share} is not above 0 and at most 1; 5% is 0.05"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_split_only_between_names() {
        let (globs, mistakes) = parse_globs(" app::Map<K, V>::*,, lex?r ,a[,**x\n<[u8] as T>::f,");
        let texts: Vec<&str> = globs.iter().map(SkipGlob::as_str).collect();
        assert_eq!(texts, ["app::Map<K, V>::*", "lex?r", "<[u8] as T>::f"]);
        assert_eq!(mistakes.len(), 2, "{mistakes:?}");
        assert!(globs[0].matches("app::Map<K, V>::get::inner") && !globs[0].matches("app::Map"));
        assert!(globs[1].matches("lexer") && !globs[1].matches("app::lexer"));
        assert!(globs[2].matches("<[u8] as T>::f"));
    }

    #[test]
    fn a_budget_is_a_percentage() {
        for (typed, share) in [("5%", 0.05), ("5", 0.05), ("0,5 %", 0.005), ("100%", 1.0)] {
            assert_eq!(parse_budget(typed), Ok(share), "{typed}");
        }
        for typed in ["0.05", "0%", "-5%", "101%", "NaN%", "five", "5%%", "5ms"] {
            assert!(
                parse_budget(typed).is_err_and(|it| it.contains(typed)),
                "{typed}"
            );
        }
    }
}
