//! How often a future ran, and how long it waited in between.

/// The polls of a future, whether it is marked or has a span.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Polls {
    pub count: u64,
    /// `None` if there was none, or if it is not known, as for a part of a run.
    pub longest_ns: Option<u64>,
    /// Between a future's polls.
    pub suspended_ns: u64,
    /// What a span has in place of `suspended_ns` in a profile of an earlier release: the time from
    /// creation to close, summed over outermost calls.
    pub lifetime_ns: u64,
}

impl Polls {
    pub(super) fn add(&mut self, other: &Polls) {
        let is_known = |it: &Polls| it.count == 0 || it.longest_ns.is_some();
        self.longest_ns =
            (self.longest_ns.max(other.longest_ns)).filter(|_| is_known(self) && is_known(other));
        self.count = self.count.saturating_add(other.count);
        self.suspended_ns = self.suspended_ns.saturating_add(other.suspended_ns);
        self.lifetime_ns = self.lifetime_ns.saturating_add(other.lifetime_ns);
    }

    pub(super) fn subtract(&mut self, earlier: &Polls) {
        self.longest_ns = (self.longest_ns).filter(|&ns| Some(ns) > earlier.longest_ns);
        self.count = self.count.saturating_sub(earlier.count);
        self.suspended_ns = self.suspended_ns.saturating_sub(earlier.suspended_ns);
        self.lifetime_ns = self.lifetime_ns.saturating_sub(earlier.lifetime_ns);
    }
}
