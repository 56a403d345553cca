//! What the command and a listening process say to each other. They may be of different versions.
//!
//! A connection carries one request, which is a line, and its answer: a line of `ok` and then a body,
//! or a line of `error` and the reason. A profile is in the saved format. A new kind of request needs
//! no new [`VERSION`], since an older library refuses it by name.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::sys::socket::NAME_PREFIX;

const VERSION: &str = "1";

pub(super) const LONGEST_REQUEST: usize = 512;

pub const ANSWERED: &str = "ok\n";
pub const REFUSED: &str = "error ";

/// How the names of a process's sockets begin. `pid` is its id in its own namespace.
pub fn name_prefix(pid: u32) -> String {
    format!("{NAME_PREFIX}{pid}.")
}

#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    /// The totals so far, with no more than this many of the calls in flight.
    Profile { most_in_flight: usize },
    /// Profiles are to have samples of this event until the client hangs up, or `limit` has passed.
    /// The answer has no body.
    Sample { limit: Duration, event: String },
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "perfscope {VERSION} ")?;
        match self {
            Query::Profile { most_in_flight } => write!(f, "profile {most_in_flight}"),
            Query::Sample { limit, event } => write!(f, "sample {} {event}", limit.as_millis()),
        }
    }
}

impl FromStr for Query {
    type Err = String;

    fn from_str(line: &str) -> Result<Query, String> {
        let words: Vec<&str> = line.trim().splitn(5, ' ').collect();
        let query: Option<Query> = match words[..] {
            ["perfscope", VERSION, "profile", most] => {
                (most.parse().ok()).map(|most_in_flight| Query::Profile { most_in_flight })
            }
            ["perfscope", VERSION, "sample", ms, event] => {
                (ms.parse().ok()).map(|ms| Query::Sample {
                    limit: Duration::from_millis(ms),
                    event: event.to_owned(),
                })
            }
            _ => None,
        };
        query.ok_or_else(|| {
            let release: &str = env!("CARGO_PKG_VERSION");
            format!("its perfscope {release} does not know this request; use that version of the command")
        })
    }
}
