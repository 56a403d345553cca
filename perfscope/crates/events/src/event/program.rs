//! The names of the events that a program counts for itself.

use super::lookup::Lookup;
use super::{Encoding, Event, EventError, generic, kind};

/// Takes a PMU's place in `program/NAME/`, which is how a name is told from one of perf's.
pub(super) const PMU: &str = "program";

/// The figures of a row that a formula may name as it does events.
const OF_ROWS: [&str; 3] = ["calls", "items", "duration_time"];

/// Whether the plain name means something else.
fn is_taken(name: &str) -> bool {
    !matches!(generic::find(name), Ok(None))
        || OF_ROWS.iter().any(|it| it.eq_ignore_ascii_case(name))
}

impl Lookup<'_> {
    /// For the NAME of `program/NAME/`.
    pub(super) fn of_program(&self, name: &str) -> Result<Encoding, EventError> {
        let names = || self.program_counts.iter();
        let position: Option<usize> = (names().position(|known| known == name))
            .or_else(|| names().position(|known| known.eq_ignore_ascii_case(name)));
        let absent = || EventError::unsupported(format!("the program has no `count!` of `{name}`"));
        Ok(Encoding::plain(
            kind::PROGRAM,
            position.ok_or_else(absent)? as u64,
        ))
    }

    pub(super) fn of_program_unless_taken(&self, name: &str) -> Option<Encoding> {
        self.of_program(name).ok().filter(|_| !is_taken(name))
    }

    pub fn program_events(&self) -> Vec<Event> {
        let event = |(position, name): (u64, &String)| Event {
            name: match is_taken(name) {
                true => format!("{PMU}/{name}/"),
                false => name.clone(),
            },
            encodings: vec![Encoding::plain(kind::PROGRAM, position)],
            unit: String::new(),
            scale: 1.0,
        };
        (0..).zip(self.program_counts).map(event).collect()
    }
}
