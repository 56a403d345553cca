//! Lets criterion analyse `peak-bytes`, which does not grow with a sample's iterations.
//!
//! Criterion divides each sample by their number, and never tells a measurement what that is. So the
//! peak is multiplied by it first. The number follows from the sample's allocations, since the last
//! round of the warm-up shows how many an iteration makes.

/// The event that is counted beside the peak.
pub(super) const ALLOCATIONS: &str = "allocations";

/// Follows the allocations of one benchmark.
#[derive(Default)]
pub(super) struct Iterations {
    /// The rounds of the warm-up that have begun, with 1, 2, 4, … iterations. Each sample looks
    /// like one more.
    rounds: i32,
    in_round: u64,
    in_round_before: u64,
    /// Known from the first sample on. It stays `None` under `--quick`, which has no warm-up.
    allocations_of_one: Option<f64>,
}

impl Iterations {
    pub(super) fn note_batch(&mut self, round: i32, allocations: u64) {
        if std::mem::replace(&mut self.rounds, round) != round {
            self.in_round_before = std::mem::take(&mut self.in_round);
        }
        self.in_round += allocations;
    }

    /// The number of iterations in the `index`th sample, which has just ended.
    pub(super) fn of_sample(&mut self, index: usize) -> u64 {
        if index == 0 && self.rounds > 1 {
            let iterations: f64 = 2_f64.powi(self.rounds - 2);
            self.allocations_of_one = Some(self.in_round_before as f64 / iterations);
        }
        match self.allocations_of_one {
            Some(0.0) => 1,
            Some(each) => ((self.in_round as f64 / each).round() as u64).max(1),
            None => 1 << index.min(63),
        }
    }
}
