//! Times cases in alternating batches, and keeps the best of each, so that they share the noise.

use std::time::{Duration, Instant};

/// Short enough for most batches to escape an interruption.
const BATCH_TIME: Duration = Duration::from_micros(300);
const ROUNDS: usize = 1000;

pub struct Case {
    name: &'static str,
    /// Runs the case this many times.
    batch: Box<dyn FnMut(u64)>,
    /// Runs a batch, with whatever untimed work it needs around it.
    surround: fn(&mut dyn FnMut()),
}

pub fn case(name: &'static str, mut once: impl FnMut() + 'static) -> Case {
    Case {
        name,
        batch: Box::new(move |count| (0..count).for_each(|_| once())),
        surround: |batch| batch(),
    }
}

impl Case {
    pub fn inside(self, surround: fn(&mut dyn FnMut())) -> Case {
        Case { surround, ..self }
    }

    fn time(&mut self, count: u64) -> Duration {
        let mut elapsed = Duration::ZERO;
        (self.surround)(&mut || {
            let start = Instant::now();
            (self.batch)(count);
            elapsed = start.elapsed();
        });
        elapsed
    }

    fn batch_size(&mut self) -> u64 {
        let fills_a_batch = |count: &u64| (0..3).all(|_| self.time(*count) >= BATCH_TIME);
        (4..24)
            .map(|bits| 1 << bits)
            .find(fills_a_batch)
            .unwrap_or(1 << 24)
    }
}

/// Nanoseconds for one run of each case.
pub fn best_times(mut cases: Vec<Case>) -> Vec<(&'static str, f64)> {
    let sizes: Vec<u64> = cases.iter_mut().map(Case::batch_size).collect();
    let mut best: Vec<f64> = vec![f64::INFINITY; cases.len()];
    for _ in 0..ROUNDS {
        for ((case, &size), best) in cases.iter_mut().zip(&sizes).zip(&mut best) {
            *best = best.min(case.time(size).as_nanos() as f64 / size as f64);
        }
    }
    cases.iter().map(|case| case.name).zip(best).collect()
}
