//! The calls that were open when a profile was made.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Profile;

/// One call that had begun and not ended, from [`Profile::in_flight`].
///
/// ```
/// for call in perfscope::snapshot().in_flight().unwrap_or_default() {
///     println!("{:?} has been open for {} ns", call.path(), call.age_ns());
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallInFlight {
    #[doc(hidden)]
    pub path: Arc<[Arc<str>]>,
    #[doc(hidden)]
    pub label: Option<String>,
    #[doc(hidden)]
    pub age_ns: u64,
    #[doc(hidden)]
    pub state: CallState,
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
}

impl CallInFlight {
    /// The names of the regions from the root down to its own.
    pub fn path(&self) -> Vec<&str> {
        self.path.iter().map(|name| &**name).collect()
    }

    /// The label that it was given last.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The nanoseconds since it began. Within the budget, that may be off by a tick of the kernel.
    pub fn age_ns(&self) -> u64 {
        self.age_ns
    }

    /// What it was doing.
    pub fn state(&self) -> CallState {
        self.state
    }

    /// The thread that was inside it, as `worker-4711`.
    pub fn thread(&self) -> Option<&str> {
        self.thread.as_deref()
    }
}

/// What a [`CallInFlight`] was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallState {
    /// A thread was inside it, and had a CPU or was waiting for one.
    Running,
    /// A thread was inside it, and asleep.
    Blocked,
    /// It was between two polls.
    Suspended,
    /// It had been woken, and not yet polled. This is known only while `executor-queue-time` is counted.
    Queued,
    /// One that a later version wrote.
    #[doc(hidden)]
    #[serde(other)]
    Unknown,
}

impl CallState {
    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        match self {
            CallState::Running => "running",
            CallState::Blocked => "blocked",
            CallState::Suspended => "suspended",
            CallState::Queued => "queued",
            CallState::Unknown => "unknown",
        }
    }
}

impl Profile {
    /// The calls that were open, the oldest first. `None` unless `PERFSCOPE_LISTEN` was on.
    ///
    /// ```
    /// perfscope::Config::new().listen(true).install()?;
    /// let _guard = perfscope::scope!("work");
    /// let profile = perfscope::snapshot();
    /// assert_eq!(profile.in_flight().unwrap()[0].path(), ["work"]);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn in_flight(&self) -> Option<&[CallInFlight]> {
        self.in_flight.as_deref()
    }
}

/// Takes the calls of all those `parts` that list them.
pub(super) fn take_all(parts: &mut [Profile]) -> Option<Vec<CallInFlight>> {
    let lists = parts.iter_mut().filter_map(|part| part.in_flight.take());
    let mut calls: Vec<CallInFlight> = lists.reduce(|mut all, more| {
        all.extend(more);
        all
    })?;
    calls.sort_by_key(|call| Reverse(call.age_ns));
    Some(calls)
}
