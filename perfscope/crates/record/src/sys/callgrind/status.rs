//! Reads Callgrind's answer to `status internal`.
//!
//! ```text
//! events: Ir Bc Bcm Bi Bim
//! threads: 1 2
//! current-tid: 2
//! events-1: 166985 31934 3553 703 197
//! events-1-0: 40376 5489 433 440 70      one of that thread's frames
//! events-2: 512 80                       trailing zeros may be left out
//! ```

/// Callgrind's names for what it counts. Those from `Dr` on are there only if it simulates caches.
pub const COLUMNS: [&str; 13] = [
    "Ir", "Bc", "Bcm", "Bi", "Bim", "Dr", "Dw", "I1mr", "D1mr", "D1mw", "ILmr", "DLmr", "DLmw",
];

/// Positions in [`COLUMNS`].
pub mod column {
    pub const INSTRUCTIONS: usize = 0;
    pub(crate) const CONDITIONAL: usize = 1;
}

/// A count for each of [`COLUMNS`].
pub(crate) type Costs = [u64; COLUMNS.len()];

/// Which of [`COLUMNS`] each of the answer's columns is.
#[derive(Clone, Debug)]
pub struct StatusLayout(Vec<Option<usize>>);

impl StatusLayout {
    pub fn of(answer: &[u8]) -> Option<StatusLayout> {
        let position = |name: &str| COLUMNS.iter().position(|known| *known == name);
        let names = value_of("events", answer)?.split_ascii_whitespace();
        Some(StatusLayout(names.map(position).collect())).filter(|it| it.has(column::INSTRUCTIONS))
    }

    pub fn has(&self, column: usize) -> bool {
        self.0.contains(&Some(column))
    }

    /// The counts of the thread that asked.
    pub fn thread(&self, answer: &[u8]) -> Option<Costs> {
        self.add(value_of("current-tid", answer)?, answer, Costs::default())
    }

    /// The counts of all threads, those that have ended included.
    pub fn process(&self, answer: &[u8]) -> Option<Costs> {
        let mut threads = value_of("threads", answer)?.split_ascii_whitespace();
        threads.try_fold(Costs::default(), |sum, thread| {
            self.add(thread, answer, sum)
        })
    }

    fn add(&self, thread: &str, answer: &[u8], mut sum: Costs) -> Option<Costs> {
        let words = value_of(&["events-", thread].concat(), answer)?.split_ascii_whitespace();
        for (index, word) in words.enumerate() {
            if let Some(at) = *self.0.get(index)? {
                sum[at] = sum[at].checked_add(word.parse().ok()?)?;
            }
        }
        Some(sum)
    }
}

/// The rest of the line that begins with `key`, which is not the first.
fn value_of<'a>(key: &str, answer: &'a [u8]) -> Option<&'a str> {
    let lead: String = ["\n", key, ": "].concat();
    let rest: &[u8] = &answer[find(lead.as_bytes(), answer)? + lead.len()..];
    str::from_utf8(&rest[..find(b"\n", rest)?]).ok()
}

/// Most of an answer is stacks. The C library skips them quickly even in an unoptimised build, where
/// a search in Rust would take the simulator milliseconds.
#[cfg(target_os = "linux")]
fn find(needle: &[u8], bytes: &[u8]) -> Option<usize> {
    // SAFETY: each pointer is valid for its length.
    let found = unsafe {
        libc::memmem(
            bytes.as_ptr().cast(),
            bytes.len(),
            needle.as_ptr().cast(),
            needle.len(),
        )
    };
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}

#[cfg(not(target_os = "linux"))]
fn find(needle: &[u8], bytes: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|it| it == needle)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "instrumentation: on\nevents: Ir Dr Ge Bc\nthreads: 1 2\ncurrent-tid: 2\n";

    #[test]
    fn threads_are_told_from_frames_and_columns_go_by_name() {
        let body = "events-1: 100 7 9 20\nevents-2-0: 50 1 1 1\nevents-21: 9\nevents-2: 5 3\n";
        let answer = [HEAD, body].concat().into_bytes();
        let layout = StatusLayout::of(&answer).unwrap();
        assert_eq!(layout.thread(&answer).unwrap()[..6], [5, 0, 0, 0, 0, 3]);
        assert_eq!(
            layout.process(&answer).unwrap()[..6],
            [105, 20, 0, 0, 0, 10]
        );
        assert_eq!([1, 2].map(|column| layout.has(column)), [true, false]);
    }

    #[test]
    fn another_layout_gives_no_counts() {
        let layout = StatusLayout::of(HEAD.as_bytes()).unwrap();
        for body in [
            "",
            "events-1: 1\n",
            "events-2: 1,000\n",
            "events-2: 1 2 3 4 5\n",
            "events-2: 1",
        ] {
            assert_eq!(
                layout.thread([HEAD, body].concat().as_bytes()),
                None,
                "{body}"
            );
        }
    }
}
