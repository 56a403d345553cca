//! No top-level module of a crate uses itself by way of others.
//!
//! This reads the `crate::` paths in the source, outside tests and comments.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// For each module, the names that it takes from the crate's root.
type Uses = BTreeMap<String, BTreeSet<String>>;

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).unwrap();
    entries.map(|entry| entry.unwrap().path())
}

/// The names that a file, or all the files in a directory, take from the crate's root.
fn names_used_in(path: &Path) -> BTreeSet<String> {
    let stem: &str = path.file_stem().unwrap().to_str().unwrap();
    if stem.ends_with("tests") || stem == "test_support" {
        BTreeSet::new()
    } else if path.is_dir() {
        entries(path).flat_map(|it| names_used_in(&it)).collect()
    } else if path.extension().is_some_and(|it| it == "rs") {
        root_names(&code_of(&fs::read_to_string(path).unwrap()))
    } else {
        BTreeSet::new()
    }
}

/// The source without its comments and its inline test modules. It must have been through rustfmt,
/// which ends a top-level module with a brace on a line of its own.
fn code_of(source: &str) -> String {
    let mut code = String::new();
    let mut lines = source.lines();
    while let Some(line) = lines.next() {
        if line.ends_with("mod tests {") {
            lines.find(|&line| line == "}");
        } else {
            code += line.split_once("//").map_or(line, |(code, _)| code);
            code.push('\n');
        }
    }
    code
}

/// `a` for `crate::a::b`, and `a` and `c` for `crate::{a::b, c}`.
fn root_names(code: &str) -> BTreeSet<String> {
    let first_name = |text: &str| -> String {
        let letters = text.trim_start().chars();
        letters
            .take_while(|&c| c.is_alphanumeric() || c == '_')
            .collect()
    };
    let mut names = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        names.insert(first_name(path));
        let mut depth: usize = 0;
        for (at, c) in path.char_indices() {
            match c {
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(c, '{' | ',') {
                names.insert(first_name(&path[at + 1..]));
            }
        }
    }
    names.remove("");
    names
}

/// Goes on from the last module of `trail` until one comes up again, and gives that circle.
fn circle_after<'a>(uses: &'a Uses, trail: &[&'a str]) -> Option<Vec<&'a str>> {
    let (last, earlier) = trail.split_last()?;
    if let Some(start) = earlier.iter().position(|it| it == last) {
        return Some(trail[start..].to_vec());
    }
    let mut others = uses.get(*last)?.iter().filter(|next| next != last);
    others.find_map(|next| circle_after(uses, &[trail, &[next]].concat()))
}

fn circle(uses: &Uses) -> Option<Vec<&str>> {
    uses.keys().find_map(|first| circle_after(uses, &[first]))
}

#[test]
fn no_crate_has_a_circle_of_modules() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let outer = ["perfscope", "perfscope-macros"].map(|name| root.join(name));
    for package in entries(&root.join("perfscope/crates")).chain(outer) {
        let mut uses = Uses::new();
        for path in entries(&package.join("src")) {
            let module: String = path.file_stem().unwrap().to_str().unwrap().to_owned();
            uses.entry(module).or_default().extend(names_used_in(&path));
        }
        assert_eq!(circle(&uses), None, "in {}", package.display());
    }
}

#[test]
fn a_circle_is_found_in_code_alone() {
    let uses_with = |source_of_c: &str| -> Uses {
        let a: &str = "use crate::{a::A, x::{c, Y}, b::B};";
        [("a", a), ("b", "crate::c::run();"), ("c", source_of_c)]
            .map(|(module, source)| (module.to_owned(), root_names(&code_of(source))))
            .into()
    };
    let closed: Uses = uses_with("mod tests {\n}\nuse crate::a;");
    assert_eq!(circle(&closed), Some(vec!["a", "b", "c", "a"]));
    let open: Uses = uses_with("/// [`crate::a`]\nmod tests {\n    use crate::a;\n}");
    assert_eq!(circle(&open), None);
}
