//! The list in `PERFSCOPE_OUTPUT`.

use std::path::Path;

use perfscope_events::suggest::nearest;

use crate::report::Format;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Stderr,
    /// A [pattern](super::pattern), filled in by the process that writes it, which may be a forked child.
    File(String),
}

impl Destination {
    pub fn is_timeline(&self) -> bool {
        (self.file()).is_some_and(|name| Format::for_path(Path::new(name)) == Ok(Format::Trace))
    }

    pub fn file(&self) -> Option<&str> {
        match self {
            Destination::Stderr => None,
            Destination::File(name) => Some(name),
        }
    }
}

/// The valid parts of a comma list, and a message for each of the others.
///
/// A list with nothing valid in it means standard error, so that a typo does not lose the run.
pub fn parse_destinations(list: &str) -> (Vec<Destination>, Vec<String>) {
    let (mut destinations, mut problems) = (Vec::new(), Vec::new());
    for part in list
        .split(',')
        .map(str::trim)
        .filter(|part| !part.is_empty())
    {
        match parse(part) {
            Ok(None) => {}
            Ok(Some(destination)) if destinations.contains(&destination) => {}
            Ok(Some(destination)) => destinations.push(destination),
            Err(problem) => problems.push(problem),
        }
    }
    if destinations.is_empty() && !has_none(list) {
        destinations.push(Destination::Stderr);
    }
    (destinations, problems)
}

/// Whether the list turns off the table that is printed by default.
pub fn has_none(list: &str) -> bool {
    list.split(',').any(|part| parse(part.trim()) == Ok(None))
}

fn parse(part: &str) -> Result<Option<Destination>, String> {
    let word = part.to_ascii_lowercase();
    match word.as_str() {
        "none" => Ok(None),
        "stderr" => Ok(Some(Destination::Stderr)),
        // A bare word is far more likely a mistyped keyword than a file's name.
        _ if !part.contains(['.', '/', '\\']) => {
            let hint = match nearest(&word, ["stderr", "none"]) {
                _ if word == "stdout" => "did you mean `/dev/stdout`?".to_owned(),
                Some(keyword) => format!("did you mean `{keyword}`?"),
                None => "give `stderr`, `none` or a file with an extension, such as `profile.json`"
                    .to_owned(),
            };
            Err(format!("unknown destination `{part}`; {hint}"))
        }
        _ => match Format::for_path(Path::new(part)) {
            Ok(_) => super::pattern::check(part).map(|()| Some(Destination::File(part.to_owned()))),
            Err(error) => Err(error.to_string()),
        },
    }
}
