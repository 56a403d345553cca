//! Reads Callgrind's answer to `status internal`.
//!
//! ```text
//! events: Ir Bc Bcm Bi Bim
//! current-tid: 2
//! events-1: 166985 31934 3553 703 197
//! events-1-0: 40376 5489 433 440 70      one of that thread's frames
//! events-2: 512 80                       trailing zeros may be left out
//! ```

/// Callgrind's names for what it counts. Those from `Dr` on are there only if it simulates caches.
pub(crate) const COLUMNS: [&str; 13] = [
    "Ir", "Bc", "Bcm", "Bi", "Bim", "Dr", "Dw", "I1mr", "D1mr", "D1mw", "ILmr", "DLmr", "DLmw",
];

/// Positions in [`COLUMNS`].
pub(crate) mod column {
    pub(crate) const INSTRUCTIONS: usize = 0;
    pub(crate) const CONDITIONAL: usize = 1;
}

/// A count for each of [`COLUMNS`].
pub(crate) type Costs = [u64; COLUMNS.len()];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Status {
    /// Of the thread that asked.
    pub(crate) thread: Costs,
    /// Of all threads, those that have ended included.
    pub(crate) process: Costs,
    pub(crate) is_counted: [bool; COLUMNS.len()],
}

impl Status {
    pub(crate) fn parse(text: &str) -> Option<Status> {
        let mut status = Status::default();
        let mut positions: Vec<Option<usize>> = Vec::new();
        let (mut current, mut has_current): (&str, bool) = ("", false);
        for (key, values) in text.lines().filter_map(|line| line.split_once(':')) {
            let words = values.split_ascii_whitespace();
            match (key, key.strip_prefix("events-")) {
                ("current-tid", _) => current = values.trim(),
                ("events", _) => {
                    let position = |name: &str| COLUMNS.iter().position(|known| *known == name);
                    positions = words.map(position).collect();
                    (positions.iter().flatten()).for_each(|&at| status.is_counted[at] = true);
                }
                (_, Some(thread)) if !thread.contains('-') => {
                    let mut costs = Costs::default();
                    for (index, word) in words.enumerate() {
                        if let Some(at) = *positions.get(index)? {
                            costs[at] = word.parse().ok()?;
                            status.process[at] = status.process[at].checked_add(costs[at])?;
                        }
                    }
                    if thread == current {
                        (status.thread, has_current) = (costs, true);
                    }
                }
                _ => {}
            }
        }
        (has_current && status.is_counted[column::INSTRUCTIONS]).then_some(status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "instrumentation: on\nevents: Ir Dr Ge Bc\ncurrent-tid: 2\n";

    #[test]
    fn threads_are_told_from_frames_and_columns_go_by_name() {
        let body =
            "events-1: 100 7 9 20\nevents-1-0: 50 1 1 1\nfunction-1-0: a::b\nevents-2: 5 3\n";
        let status = Status::parse(&[HEAD, body].concat()).unwrap();
        assert_eq!(status.thread[..6], [5, 0, 0, 0, 0, 3]);
        assert_eq!(status.process[..6], [105, 20, 0, 0, 0, 10]);
        assert_eq!(status.is_counted[..3], [true, true, false]);
    }

    #[test]
    fn another_layout_gives_no_counts() {
        for body in [
            "",
            "events-1: 1\n",
            "events-2: 1,000\n",
            "events-2: 1 2 3 4 5\n",
        ] {
            assert_eq!(Status::parse(&[HEAD, body].concat()), None, "{body}");
        }
    }
}
