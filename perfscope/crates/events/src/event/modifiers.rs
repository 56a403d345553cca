//! The letters after an event or a group, as in `cycles:u`.

use super::{Class, Encoding, EventError, generic};
use crate::reason::Reason;

/// `X`, "do not regroup", is accepted and changes nothing: a strict group is kept as written.
const COUNTING_LETTERS: &str = "ukhGHIDeWX";

/// Letters that perf takes, and that make no sense for a count.
const REFUSED_LETTERS: [(char, &str); 5] = [
    ('p', "asks for precise samples"),
    ('P', "asks for precise samples"),
    ('S', "asks for values in samples"),
    ('R', "asks for a sampled retirement latency"),
    ('b', "asks perf to count through BPF"),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Modifiers(String);

impl Modifiers {
    /// Colons between the letters are skipped, so that modifiers can be appended to any event.
    pub(super) fn parse(text: &str) -> Result<Self, EventError> {
        let mut letters = String::new();
        for letter in text.chars().filter(|c| *c != ':' && !c.is_whitespace()) {
            if !COUNTING_LETTERS.contains(letter) {
                return Err(EventError::invalid(refusal(letter)));
            }
            if letters.contains(letter) {
                let message = format!("the modifier `{letter}` is repeated");
                return Err(EventError::invalid(message));
            }
            letters.push(letter);
        }
        Ok(Self(letters))
    }

    /// Whether perf would read `text` as modifiers rather than as a tracepoint's name.
    pub(super) fn could_be(text: &str) -> bool {
        let is_refused = |letter| REFUSED_LETTERS.iter().any(|refused| refused.0 == letter);
        let is_letter = |letter| COUNTING_LETTERS.contains(letter) || is_refused(letter);
        text.chars().count() <= 1 || text.chars().all(is_letter)
    }

    pub(super) fn is_weak(&self) -> bool {
        self.has('W')
    }

    /// The kernel takes `D` and `e` only from a group's leader.
    pub(super) fn needs_leader(&self) -> bool {
        self.has('D') || self.has('e')
    }

    /// These letters together with those of the enclosing group.
    pub(super) fn within(&self, group: &Self, is_leader: bool) -> Self {
        let inherited = |letter: &char| is_leader || !matches!(letter, 'D' | 'e');
        Self(
            self.0
                .chars()
                .chain(group.0.chars().filter(inherited))
                .collect(),
        )
    }

    pub(super) fn apply(&self, encoding: &mut Encoding) {
        if self.has('u') || self.has('k') || self.has('h') {
            encoding.levels_given = true;
            encoding.exclude_user = !self.has('u');
            encoding.exclude_kernel = !self.has('k');
            encoding.exclude_hv = !self.has('h');
        }
        if self.has('G') || self.has('H') {
            encoding.exclude_guest = !self.has('G');
            encoding.exclude_host = !self.has('H');
        }
        encoding.exclude_idle = self.has('I');
        encoding.pinned = self.has('D');
        encoding.exclusive = self.has('e');
    }

    /// Refuses letters that promise a part of a count, where the kernel would give the whole.
    pub(super) fn check_honoured(&self, encoding: &Encoding) -> Result<(), EventError> {
        let names_levels: bool = self.has('u') || self.has('k') || self.has('h');
        let leaves_out_a_level: bool = names_levels && !(self.has('u') && self.has('k'));
        let explanation = if leaves_out_a_level && generic::is_clock(encoding.kind, encoding.config)
        {
            "the kernel ignores `u`, `k` and `h` on a clock, and would give the whole time"
        } else if encoding.class == Class::Allocation && !matches!(&*self.0, "" | "u") {
            "the allocator takes no modifiers, and would give the whole count"
        } else if encoding.class == Class::Program && !matches!(&*self.0, "" | "u") {
            "the program's own events take no modifiers"
        } else if encoding.class == Class::Scheduler && !self.0.is_empty() {
            "the scheduler's figures take no modifiers"
        } else if encoding.class == Class::Software && self.has('G') && !self.has('H') {
            "the kernel ignores `G` on a software event, and would give the host's count"
        } else {
            return Ok(());
        };
        let reason = Reason::unsupported(explanation).with_remedy("leave the modifier out");
        Err(EventError::Unsupported(reason))
    }

    fn has(&self, letter: char) -> bool {
        self.0.contains(letter)
    }
}

fn refusal(letter: char) -> String {
    if let Some((_, purpose)) = REFUSED_LETTERS.iter().find(|refused| refused.0 == letter) {
        return format!("the modifier `{letter}` {purpose}, which perfscope does not support");
    }
    let mut known = COUNTING_LETTERS.chars();
    match known.find(|known| known.eq_ignore_ascii_case(&letter)) {
        Some(meant) => format!("unknown modifier `{letter}`; did you mean `{meant}`?"),
        None => format!("unknown modifier `{letter}`; the modifiers are u k h G H I D e W"),
    }
}
