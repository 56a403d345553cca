//! Why a value is missing: a cause that code can match on, and the words that people read.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const BEFORE_REMEDY: &str = "; ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The kernel answered with this errno.
    Errno(i32),
    /// The library's share of the descriptor limit is used up.
    DescriptorShare,
    /// perf_event_open(2) is not called: by a setting, or because a seccomp filter may kill for it.
    NotCalled,
    /// The machine or the system has no such thing.
    Unsupported,
    /// The counter can be read, but fails to count work that is known to have been done.
    Untrustworthy,
    /// The event belongs to no thread or process.
    SystemOnly,
    /// It never had a counter for long enough. Adding up rows can end this.
    TooBrief,
    /// Some of the work, or some of the merged runs, went without it.
    Incomplete,
    /// Merged runs counted it in ways that cannot be added.
    Unlike,
    /// A mistake in a name or a formula.
    Mistake,
    /// A metric needs an event, which is missing for this reason.
    Needs(Reason),
    /// Only the words are known, as in a saved profile.
    Unknown,
}

/// Reasons that read the same are equal, so that a report gives each once. The text is shared, since
/// one is copied to every event and metric that it affects.
#[derive(Clone)]
pub struct Reason(Arc<Content>);

struct Content {
    cause: Cause,
    /// The explanation and any remedy in one piece, because the public interface lends it out.
    text: String,
    explanation_length: usize,
}

impl Reason {
    pub fn new(cause: Cause, explanation: impl Into<String>) -> Reason {
        let text: String = explanation.into();
        Reason::of_parts(cause, text.len(), text)
    }

    fn of_parts(cause: Cause, explanation_length: usize, text: String) -> Reason {
        Reason(Arc::new(Content {
            cause,
            text,
            explanation_length,
        }))
    }

    pub fn unsupported(explanation: impl Into<String>) -> Reason {
        Reason::new(Cause::Unsupported, explanation)
    }

    /// Adds what the user can do about it.
    pub fn with_remedy(self, remedy: &str) -> Reason {
        let text: String = format!("{self}{BEFORE_REMEDY}{remedy}");
        Reason::of_parts(self.cause().clone(), self.0.explanation_length, text)
    }

    pub fn with_cause(self, cause: Cause) -> Reason {
        Reason::of_parts(cause, self.0.explanation_length, self.0.text.clone())
    }

    /// The reason of a metric that needs `event`, which is missing for this one.
    pub fn passed_on_from(&self, event: &str) -> Reason {
        let lead: String = format!("needs {event}: ");
        let explanation_length: usize = lead.len() + self.0.explanation_length;
        Reason::of_parts(
            Cause::Needs(self.clone()),
            explanation_length,
            lead + self.as_str(),
        )
    }

    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// The event's own reason, if this one was passed on. Otherwise this one.
    pub fn root(&self) -> &Reason {
        match self.cause() {
            Cause::Needs(reason) => reason.root(),
            _ => self,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The explanation, and the remedy if there is one.
    pub fn parts(&self) -> (&str, Option<&str>) {
        let (explanation, rest) = self.0.text.split_at(self.0.explanation_length);
        (explanation, rest.get(BEFORE_REMEDY.len()..))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

/// A profile shows the same whether or not it has been through a file.
impl fmt::Debug for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0.text, f)
    }
}

impl PartialEq for Reason {
    fn eq(&self, other: &Reason) -> bool {
        self.0.text == other.0.text
    }
}

impl Eq for Reason {}

impl PartialOrd for Reason {
    fn partial_cmp(&self, other: &Reason) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Reason {
    fn cmp(&self, other: &Reason) -> Ordering {
        self.0.text.cmp(&other.0.text)
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.text)
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Reason, D::Error> {
        String::deserialize(deserializer).map(|text| Reason::new(Cause::Unknown, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_that_is_passed_on_keeps_its_errno_and_its_remedy() {
        let denied = Reason::new(Cause::Errno(13), "denied; twice").with_remedy("ask; politely");
        let of_metric: Reason = denied.passed_on_from("cycles");
        assert_eq!(*of_metric.root().cause(), Cause::Errno(13));
        assert_eq!(
            of_metric.parts(),
            ("needs cycles: denied; twice", Some("ask; politely"))
        );
        assert_eq!(Reason::unsupported("a; b").parts(), ("a; b", None));
    }
}
