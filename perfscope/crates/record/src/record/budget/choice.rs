//! Chooses a detail for each rate of entries, so that measuring fits a share of the thread's time.

use super::pace::Detail;

/// The shares of the budget for reading the clock, for that and the counters together, and for the
/// calls that are drawn. The rest is for context switches, and for costs that were underrated.
const CLOCK_SHARE: f64 = 0.65;
const MEASURING_SHARE: f64 = 0.75;
const DRAWING_SHARE: f64 = 0.12;

/// Rates of entries are sorted into this many classes, each half an octave wide. The highest ends
/// at one entry a nanosecond.
const CLASSES: usize = 64;

/// What one call costs, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallCosts {
    pub(super) full: f64,
    /// `None` if reading the clock alone would not halve the cost.
    pub(super) clock_only: Option<f64>,
    pub(super) can_be_clockless: bool,
    /// What a call adds to the edges before and after it, if those have less detail.
    pub(super) change: f64,
}

/// The rates of all a thread's entries, in a fixed size so that a review allocates nothing.
pub(super) struct Rates {
    /// The sum of those in each class, the lowest first.
    sums: [f64; CLASSES],
}

/// For each detail, the first class that is too busy to have it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Choice {
    full_below: usize,
    clock_below: usize,
}

fn class_of(rate: f64) -> usize {
    ((2.0 * rate.log2() + CLASSES as f64) as usize).min(CLASSES - 1)
}

impl Rates {
    pub(super) fn new(rates: impl Iterator<Item = f64>) -> Rates {
        let mut sums = [0.0; CLASSES];
        rates.for_each(|rate| sums[class_of(rate)] += rate);
        Rates { sums }
    }

    /// How many classes, from the quietest up, fit in `share` at `cost` a call. Also gives the
    /// share that they take.
    fn affordable(&self, cost: f64, share: f64) -> (usize, f64) {
        let mut spent: f64 = 0.0;
        for (class, rate) in self.sums.iter().enumerate() {
            if spent + rate * cost > share {
                return (class, spent);
            }
            spent += rate * cost;
        }
        (CLASSES, spent)
    }

    /// The busiest give up their dearest reading first.
    pub(super) fn choose(&self, costs: CallCosts, share: f64) -> Choice {
        let all = |classes: usize| Choice {
            full_below: classes,
            clock_below: classes,
        };
        if self.affordable(costs.full, MEASURING_SHARE * share).0 == CLASSES {
            return all(CLASSES);
        }
        // A call that is measured in full among calls with less detail costs more: it ends one
        // window and begins another.
        let full: f64 = 2.0 * costs.full + costs.change;
        let Some(clock_only) = costs.clock_only else {
            return match costs.can_be_clockless {
                true => all(self.affordable(full, MEASURING_SHARE * share).0),
                false => all(CLASSES),
            };
        };
        let (clock_below, spent): (usize, f64) =
            match self.affordable(clock_only, CLOCK_SHARE * share) {
                (CLASSES, spent) => (CLASSES, spent),
                _ if !costs.can_be_clockless => (CLASSES, CLOCK_SHARE * share),
                _ => self.affordable(2.0 * clock_only + costs.change, CLOCK_SHARE * share),
            };
        let full_below: usize = self.affordable(full, MEASURING_SHARE * share - spent).0;
        Choice {
            full_below: full_below.min(clock_below),
            clock_below,
        }
    }
}

impl Choice {
    pub(super) fn detail_at(self, rate: f64) -> Detail {
        match class_of(rate) {
            class if class < self.full_below => Detail::Full,
            class if class < self.clock_below => Detail::ClockOnly,
            _ => Detail::Clockless,
        }
    }
}

/// The mean number of entries between two draws. Draws are shared out by the square roots of the
/// rates, whose sum is `all_roots`, so that the quieter nodes get some too.
pub(super) fn gap_between_draws(rate: f64, all_roots: f64, costs: CallCosts, share: f64) -> u64 {
    let draws: f64 = DRAWING_SHARE * share / (3.0 * costs.full + costs.change);
    ((rate.sqrt() * all_roots / draws) as u64).clamp(1, 1 << 28)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Detail::{ClockOnly, Clockless, Full};

    const WITH_SYSTEM_CALLS: CallCosts = CallCosts {
        full: 2500.0,
        clock_only: Some(50.0),
        can_be_clockless: true,
        change: 200.0,
    };

    /// For nodes that are entered every so many nanoseconds.
    fn details<const N: usize>(periods: [f64; N], costs: CallCosts) -> [Detail; N] {
        let choice = Rates::new(periods.iter().map(|ns| ns.recip())).choose(costs, 0.05);
        periods.map(|ns| choice.detail_at(ns.recip()))
    }

    #[test]
    fn the_busiest_give_up_their_dearest_reading_first() {
        assert_eq!(details([1e9, 1e5], WITH_SYSTEM_CALLS), [Full, Full]);
        assert_eq!(details([1e9, 1e4], WITH_SYSTEM_CALLS), [Full, ClockOnly]);
        assert_eq!(
            details([1e9, 2e4, 10.0], WITH_SYSTEM_CALLS),
            [Full, ClockOnly, Clockless]
        );
    }

    #[test]
    fn only_what_the_machine_offers_is_chosen() {
        let from_memory = CallCosts {
            full: 50.0,
            clock_only: None,
            ..WITH_SYSTEM_CALLS
        };
        assert_eq!(
            details([1e5, 1e3, 10.0], from_memory),
            [Full, Clockless, Clockless]
        );
        let no_coarse_clock = CallCosts {
            can_be_clockless: false,
            ..WITH_SYSTEM_CALLS
        };
        assert_eq!(details([1e9, 10.0], no_coarse_clock), [Full, ClockOnly]);
    }
}
