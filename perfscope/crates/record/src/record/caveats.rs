//! What a reader has to know about some rows, gathered while they are collected.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::names::Path;
use super::node::Flags;
use crate::counters::{Gaps, ReadFailure};

/// How many regions a warning names.
const NAMED_REGIONS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Caveat {
    Failed(ReadFailure),
    Torn,
    SpansReset,
    NotSimulated,
    Interleaved,
    LacksCallTimes,
}

/// Each caveat with the name of each region that it applies to.
#[derive(Clone, Default)]
pub(super) struct Caveats(BTreeSet<(Caveat, Arc<str>)>);

impl Caveats {
    pub(super) fn note(
        &mut self,
        path: &Path,
        flags: Flags,
        gaps: Gaps,
        failure: Option<ReadFailure>,
    ) {
        let caveats = [
            failure.map(Caveat::Failed),
            gaps.has(Gaps::TORN).then_some(Caveat::Torn),
            gaps.has_usage().then_some(Caveat::SpansReset),
            (gaps.has(Gaps::NOT_SIMULATED)).then_some(Caveat::NotSimulated),
            (flags.has(Flags::MAY_BE_INTERLEAVED)).then_some(Caveat::Interleaved),
            (flags.has(Flags::LACKS_CALL_TIMES)).then_some(Caveat::LacksCallTimes),
        ];
        for caveat in caveats.into_iter().flatten() {
            self.0.insert((caveat, Arc::clone(&path.name.text)));
        }
    }

    /// Why counts are missing from some rows, if they are.
    pub(super) fn cause_of_missing_counts(&self) -> Option<String> {
        match &self.0.first()?.0 {
            Caveat::Failed(failure) => Some(failure.to_string()),
            caveat @ (Caveat::Torn | Caveat::SpansReset | Caveat::NotSimulated) => {
                Some(caveat.explanation())
            }
            Caveat::Interleaved | Caveat::LacksCallTimes => None,
        }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let all: Vec<&(Caveat, Arc<str>)> = self.0.iter().collect();
        let describe = |alike: &[&(Caveat, Arc<str>)]| {
            let names = alike.iter().take(NAMED_REGIONS).map(|(_, name)| &**name);
            let others: String = match alike.len().saturating_sub(NAMED_REGIONS) {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            let names: String = names.collect::<Vec<&str>>().join(", ");
            format!("in {names}{others}, {}", alike[0].0.explanation())
        };
        all.chunk_by(|one, next| one.0 == next.0)
            .map(describe)
            .collect()
    }
}

impl Caveat {
    fn explanation(&self) -> String {
        match self {
            Caveat::Failed(failure) => return format!("events are not counted: {failure}"),
            Caveat::Torn => {
                "events are not counted, and one call may be missing: \
                 a thread was stopped while it was writing them"
            }
            Caveat::SpansReset => {
                "some events are not counted: reset() could not read another thread's totals \
                 from /proc, as when the process is out of descriptors"
            }
            Caveat::NotSimulated => {
                "events are not counted: Callgrind does not show the counts of a signal handler"
            }
            Caveat::Interleaved => {
                "guards were dropped out of order or made in a coroutine. A guard that is held \
                 across an .await or a yield measures the whole thread, other tasks included; \
                 use #[counted] or scope_future! on the future"
            }
            Caveat::LacksCallTimes => {
                "percentiles are of only some calls: the memory for call times is used up"
            }
        }
        .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caveats_of(regions: usize, caveats: &[Caveat]) -> Caveats {
        let names = (0..regions).map(|number| Arc::from(number.to_string()));
        let pairs = names.flat_map(|name| {
            caveats
                .iter()
                .map(move |it| (it.clone(), Arc::clone(&name)))
        });
        Caveats(pairs.collect())
    }

    #[test]
    fn a_warning_names_the_first_regions_and_counts_the_rest() {
        for (regions, names) in [(5, "0, 1, 2, 3, 4"), (7, "0, 1, 2, 3, 4 and 2 more")] {
            let caveats: Caveats = caveats_of(regions, &[Caveat::Torn, Caveat::Interleaved]);
            let expected = [Caveat::Torn, Caveat::Interleaved]
                .map(|caveat| format!("in {names}, {}", caveat.explanation()));
            assert_eq!(caveats.warnings(), expected);
        }
        assert_eq!(Caveats::default().warnings(), [""; 0]);
    }

    #[test]
    fn only_what_loses_counts_is_given_as_their_cause() {
        for (caveat, words) in [
            (
                Caveat::Failed(ReadFailure::SimulatorLost),
                Some("Valgrind's log"),
            ),
            (Caveat::Torn, Some("a thread was stopped")),
            (Caveat::SpansReset, Some("reset()")),
            (Caveat::NotSimulated, Some("a signal handler")),
            (Caveat::Interleaved, None),
        ] {
            let cause = caveats_of(1, &[caveat, Caveat::LacksCallTimes]).cause_of_missing_counts();
            assert_eq!(cause.is_some(), words.is_some(), "{cause:?}");
            assert!(
                cause
                    .unwrap_or_default()
                    .contains(words.unwrap_or_default())
            );
        }
    }
}
