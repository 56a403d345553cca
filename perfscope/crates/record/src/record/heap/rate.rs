//! How many bytes lie between two samples, on average.
//!
//! At first every allocation is sampled, so a small program's figures are exact. The interval then
//! doubles in steps, up to the one that was chosen, or else until sampling takes little of the time.
//! Each sample is weighted by the interval that it was drawn with, so no change brings a bias.

use std::time::{Duration, Instant};

/// The interval at which every allocation is sampled.
pub(super) const EXACT: u64 = 1;

const EXACT_SAMPLES: u32 = 10_000;
const SAMPLES_IN_A_STEP: u32 = 2048;
/// A step also ends after this long, since a program that has begun to allocate less would take
/// ages to fill it.
const LONGEST_STEP: Duration = Duration::from_secs(1);

/// The bounds of the interval, where the settings do not give one.
const FINEST: u64 = 256;
const COARSEST: u64 = 512 << 10;

/// Such an interval moves to keep sampling's share of one CPU between these.
const LEAST_SHARE: f64 = 0.01;
const MOST_SHARE: f64 = 0.03;

#[derive(Debug)]
pub(super) struct Rate {
    pub(super) interval: u64,
    /// The longest that it has been.
    pub(super) longest: u64,
    /// The shortest interval that is allowed. It rises whenever the ledger is full.
    least: u64,
    chosen: Option<u64>,
    samples_left: u32,
    step_began: Instant,
    spent: Duration,
}

impl Rate {
    pub(super) fn new(chosen: Option<u64>) -> Rate {
        Rate {
            interval: EXACT,
            longest: EXACT,
            least: EXACT,
            chosen,
            samples_left: EXACT_SAMPLES,
            step_began: Instant::now(),
            spent: Duration::ZERO,
        }
    }

    pub(super) fn note_sample(&mut self, began: Instant, ended: Instant) {
        self.spent += ended - began;
        self.samples_left -= 1;
        let step: Duration = ended - self.step_began;
        let may_fall: bool = self.chosen.is_none() && self.interval > FINEST;
        if self.samples_left > 0 && !(may_fall && step > LONGEST_STEP) {
            return;
        }
        let doubled: u64 = self.interval.saturating_mul(2).max(FINEST);
        self.set(match (self.chosen, self.spent.div_duration_f64(step)) {
            (Some(chosen), _) => doubled.min(chosen),
            (None, MOST_SHARE..) => doubled.min(COARSEST),
            (None, ..LEAST_SHARE) if may_fall => self.interval / 2,
            (None, _) => self.interval,
        });
        (self.samples_left, self.step_began, self.spent) =
            (SAMPLES_IN_A_STEP, ended, Duration::ZERO);
    }

    /// Doubles the shortest interval that is allowed, and gives it.
    pub(super) fn raise_least(&mut self) -> u64 {
        self.least = self.least.saturating_mul(2).max(FINEST);
        self.set(self.interval);
        self.least
    }

    fn set(&mut self, interval: u64) {
        self.interval = interval.max(self.least);
        self.longest = self.longest.max(self.interval);
    }
}

/// The chance that a block is sampled.
pub(super) fn chance(bytes: u64, interval: u64) -> f64 {
    match interval {
        EXACT => 1.0,
        _ => -(-(bytes as f64) / interval as f64).exp_m1(),
    }
}

/// How many bytes on the next sample falls. Every byte is as likely as any other, so no pattern in a
/// program's allocations can keep in step with the samples.
pub(super) fn draw_gap(interval: u64, random: &mut fastrand::Rng) -> u64 {
    match interval {
        EXACT => 1,
        _ => ((-(1.0 - random.f64()).ln() * interval as f64).ceil() as u64).max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes samples that cost 5 µs each, for a program that allocates so many bytes a microsecond.
    fn run(rate: &mut Rate, now: &mut Instant, samples: u32, bytes_per_us: u64) {
        for _ in 0..samples {
            let began: Instant = *now + Duration::from_micros(rate.interval / bytes_per_us);
            *now = began + Duration::from_micros(5);
            rate.note_sample(began, *now);
        }
    }

    #[test]
    fn a_chosen_interval_is_reached_in_steps_after_the_exact_samples() {
        let mut rate = Rate::new(Some(1000));
        let mut now: Instant = rate.step_began;
        for (samples, interval) in [(9_999, 1), (1, 256), (2048, 512), (99_999, 1000)] {
            run(&mut rate, &mut now, samples, 1);
            assert_eq!(rate.interval, interval);
        }
    }

    #[test]
    fn any_other_follows_how_fast_the_program_allocates() {
        let mut rate = Rate::new(None);
        let mut now: Instant = rate.step_began;
        for (bytes_per_us, interval) in [(100, 16 << 10), (9_000, 512 << 10), (4, 1 << 10)] {
            run(&mut rate, &mut now, 60_000, bytes_per_us);
            assert_eq!(rate.interval, interval);
        }
    }
}
