//! Makes counts acceptable to statistics that were written for noisy times.
//!
//! Criterion drops a benchmark that has a sample of 0, and panics on samples that are all equal.

/// The most by which a count is raised, as a share of it.
///
/// The less there is, the larger is the t statistic of a real change. Criterion plots that far off
/// the page, and past about 10⁷ its coordinate overflows, which a debug build does not survive.
pub(super) const JITTER: f64 = if cfg!(debug_assertions) { 1e-6 } else { 1e-9 };

/// About what stands in for a count of 0, for each iteration.
///
/// Any real count must fall to it by exactly 100%. A change that is spread over the last few bits
/// of an `f64` gives a plot an axis that cannot be divided.
pub(super) const OFFSET: f64 = 1e-30;

/// What the other samples of 0 get, as a share of the first one's offset.
const LATER_OFFSETS: f64 = 0.1;

/// A loop that the compiler has removed takes no time at all.
const MOST_ITERATIONS_PER_MS: f64 = 1e7;

/// Follows criterion's warm-up, whose rounds have 1, 2, 4, … iterations.
///
/// A measurement is never told how many iterations a sample has. But criterion makes that number
/// proportional to the rate that the warm-up found, and the rate can be worked out from outside.
#[derive(Default)]
pub(super) struct WarmUp {
    /// The rounds that have begun. The first sample looks like one more.
    pub(super) rounds: i32,
    /// Of every round but the current one.
    earlier_ticks: u64,
    current_ticks: u64,
    /// When the current sum of batches began, set-up included, as criterion times it.
    sum_start: u64,
    /// The last batch was added to a sum, so the next belongs to the same round.
    is_summing: bool,
}

impl WarmUp {
    pub(super) fn note_zero(&mut self, now: u64) {
        (self.sum_start, self.is_summing) = (now, false);
    }

    #[inline(always)]
    pub(super) fn note_end(&mut self, ticks: u64) {
        if !std::mem::take(&mut self.is_summing) {
            self.rounds = self.rounds.saturating_add(1);
            self.earlier_ticks = self.earlier_ticks.saturating_add(self.current_ticks);
        }
        self.current_ticks = ticks;
    }

    pub(super) fn note_add(&mut self, now: u64) {
        (self.current_ticks, self.is_summing) = (now.saturating_sub(self.sum_start), true);
    }

    /// Call at the first sample.
    pub(super) fn padding(&self, to_ns: impl Fn(u64) -> u64) -> Padding {
        let iterations: f64 = 2_f64.powi(self.rounds - 1) - 1.0;
        let ms: f64 = to_ns(self.earlier_ticks).max(1) as f64 / 1e6;
        Padding {
            iterations_per_ms: (self.rounds > 1)
                .then(|| (iterations / ms).min(MOST_ITERATIONS_PER_MS)),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Padding {
    /// `None` under `--quick`, which has no warm-up, and whose samples have 1, 2, 4, … iterations.
    iterations_per_ms: Option<f64>,
}

impl Padding {
    /// What criterion is told for the `index`th sample of a benchmark.
    pub(super) fn apply(self, count: u64, index: usize) -> f64 {
        let value: f64 = match count {
            0 => self.offset(index),
            _ => count as f64,
        };
        // Evenly spread, so that it makes no outliers, and the same in every run, so that it makes
        // no change. Never downwards, because the bencher format truncates.
        let share: f64 = ((index + 1) as f64 * std::f64::consts::FRAC_1_SQRT_2).fract();
        value * (1.0 + JITTER * share)
    }

    /// With the same settings, the offset for one iteration is nearly the same in every run. With
    /// others it is not, so one sample outweighs the rest: that keeps the t statistic near 1, and
    /// criterion from calling the difference significant, however large it is.
    fn offset(self, index: usize) -> f64 {
        let position: f64 = index as f64 + 1.0;
        OFFSET
            * match self.iterations_per_ms {
                Some(rate) if index == 0 => rate,
                Some(rate) => rate * LATER_OFFSETS / (position * position),
                None => 2_f64.powi(index.min(63) as i32),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn rate(warm_up: &WarmUp) -> Option<f64> {
        warm_up.padding(|ticks| ticks).iterations_per_ms
    }

    #[test]
    fn the_rate_of_plain_iterations_leaves_out_the_first_sample() {
        let mut warm_up = WarmUp::default();
        warm_up.note_zero(0);
        warm_up.note_end(2 * MS);
        assert_eq!(rate(&warm_up), None);
        [4 * MS, 8 * MS]
            .into_iter()
            .for_each(|ticks| warm_up.note_end(ticks));
        warm_up.note_zero(50 * MS);
        warm_up.note_end(99 * MS);
        assert_eq!(rate(&warm_up), Some(0.5));
    }

    #[test]
    fn the_rate_of_batches_includes_their_set_up() {
        let (mut warm_up, mut now) = (WarmUp::default(), 0);
        for iterations in [1, 2, 4, 50] {
            now += 77 * MS;
            warm_up.note_zero(now);
            for _ in 0..iterations {
                now += 4 * MS;
                warm_up.note_end(MS);
                warm_up.note_add(now);
            }
        }
        assert_eq!(rate(&warm_up), Some(0.25));
    }
}
