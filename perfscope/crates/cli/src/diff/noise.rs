//! How much of a difference between repeated runs can be chance.
//!
//! A limit of 5% asks whether `new - 1.05 × old` is above 0. That difference of means has a
//! standard error, and Student's t turns it into a margin that chance seldom exceeds.
//!
//! A shared machine's speed drifts, often by far more than a limit. If the two programs took
//! turns, each streak of one program's runs is compared with the next, and the drift cancels.
//! Otherwise the runs are two separate samples, and a drift between the samples cannot be told from
//! a change in the code.
//!
//! The speed also jumps, and a pair of streaks with a jump in it says nothing about the code. So many
//! streaks get a second test, of the middle half of their differences, which needs about a third as
//! many runs. The first test stays, since only it sees a regression that shows in few of the runs.

use distrs::StudentsT;
use perfscope_profile::profile::{Profile, Spread};

/// The most that unchanged code should fail by chance, in all of a comparison's checks together.
const FALSE_ALARMS: f64 = 0.01;

/// With fewer pairs of streaks, t is so large that pairing loses more than it gains.
const FEWEST_PAIRS: usize = 5;

/// The same for the second test, which leaves out half of the streaks.
const FEWEST_TO_TRIM: usize = 20;

/// A figure, and how far chance could have moved it.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) value: f64,
    pub(super) margin: f64,
}

/// A figure in each of the old and of the new runs. `None` where a run has no such figure.
pub(super) type RunFigures = [Vec<Option<f64>>; 2];

/// The order in which the runs of two profiles were made.
pub(super) struct Schedule {
    /// The old and the new runs, as indices in the order of their starts.
    orders: [Vec<usize>; 2],
    /// If the programs took turns: the runs of each streak, paired with those of the one after it.
    pairs: Vec<[Vec<usize>; 2]>,
    /// How often the runs are judged while more are being made. Each time is a chance of a false alarm.
    looks: usize,
}

impl Schedule {
    pub(super) fn of(profiles: [&Profile; 2]) -> Schedule {
        let starts = profiles.map(|it| Vec::from_iter(it.runs.iter().map(|run| run.started_us)));
        let is_one_machine: bool = profiles[0].host.hostname == profiles[1].host.hostname;
        Schedule::new(&starts, is_one_machine)
    }

    fn new(starts: &[Vec<u64>; 2], is_one_machine: bool) -> Schedule {
        let of_side = |side: usize| (0..starts[side].len()).map(move |run| (side, run));
        let mut all: Vec<(usize, usize)> = of_side(0).chain(of_side(1)).collect();
        all.sort_by_key(|&(side, run)| starts[side][run]);
        let runs = |of: &[(usize, usize)], side: usize| -> Vec<usize> {
            of.iter().filter(|it| it.0 == side).map(|it| it.1).collect()
        };
        let streaks: Vec<&[(usize, usize)]> = all.chunk_by(|a, b| a.0 == b.0).collect();
        let pair = |two: &[&[(usize, usize)]]| [0, 1].map(|side| runs(&two.concat(), side));
        let mut pairs: Vec<[Vec<usize>; 2]> = streaks.chunks_exact(2).map(pair).collect();
        // The means include an unpaired last streak, so it joins the last pair to count in the
        // margin.
        if let (Some(last), [unpaired]) = (pairs.last_mut(), streaks.chunks_exact(2).remainder()) {
            (unpaired.iter()).for_each(|&(side, run)| last[side].push(run));
        }
        if pairs.len() < FEWEST_PAIRS || !is_one_machine {
            pairs.clear();
        }
        Schedule {
            orders: [0, 1].map(|side| runs(&all, side)),
            pairs,
            looks: 1,
        }
    }

    /// For programs that each ran once in every turn, and are judged at most `looks` times.
    pub(super) fn of_turns(turns: usize, looks: usize) -> Schedule {
        Schedule {
            orders: [0, 1].map(|_| (0..turns).collect()),
            pairs: (0..turns).map(|turn| [vec![turn], vec![turn]]).collect(),
            looks,
        }
    }

    pub(super) fn took_turns(&self) -> bool {
        !self.pairs.is_empty()
    }

    pub(super) fn is_repeated(&self) -> bool {
        self.orders.iter().any(|runs| runs.len() > 1)
    }

    /// How far chance could move `mean(new) - factor × mean(old)`, in one of `checks` checks.
    /// `None` if neither side has two values.
    pub(super) fn margin(&self, samples: &RunFigures, factor: f64, checks: usize) -> Option<f64> {
        let differences: Vec<f64> = self.differences(samples, factor);
        let error: Uncertainty = match differences.len() {
            ..FEWEST_PAIRS => self.unpaired_uncertainty(samples, factor)?,
            _ => Uncertainty::of_mean(&differences)?,
        };
        Some(error.margin(self.tests(checks)))
    }

    /// `new - factor × old` in a typical pair of streaks, if there were many. That is the 25% trimmed
    /// mean, with the winsorized variance of Tukey and McLaughlin.
    pub(super) fn typical(
        &self,
        samples: &RunFigures,
        factor: f64,
        checks: usize,
    ) -> Option<Estimate> {
        let differences: Vec<f64> = self.differences(samples, factor);
        let count: usize = Some(differences.len()).filter(|&it| it >= FEWEST_TO_TRIM)?;
        let mut sorted: Vec<f64> = differences.clone();
        sorted.sort_by(f64::total_cmp);
        let middle: &[f64] = &sorted[count / 4..count - count / 4];
        let (least, most): (f64, f64) = (*middle.first()?, *middle.last()?);
        let moved: Vec<f64> = differences.iter().map(|it| it.clamp(least, most)).collect();
        let kept: f64 = middle.len() as f64;
        let error = Uncertainty {
            variance: Uncertainty::of_mean(&moved)?.variance * (count as f64 / kept).powi(2),
            freedom: kept - 1.0,
        };
        Some(Estimate {
            value: Spread::of(middle)?.mean,
            margin: error.margin(self.tests(checks)),
        })
    }

    fn tests(&self, checks: usize) -> usize {
        match self.pairs.len() {
            ..FEWEST_TO_TRIM => self.looks * checks,
            _ => self.looks * 2 * checks,
        }
    }

    /// `new - factor × old` for each pair of streaks that has both.
    fn differences(&self, samples: &RunFigures, factor: f64) -> Vec<f64> {
        let mean = |streak: &[Vec<usize>; 2], side: usize| -> Option<f64> {
            let values: Vec<f64> = pick(&samples[side], &streak[side]);
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let difference = |streak| Some(mean(streak, 1)? - factor * mean(streak, 0)?);
        self.pairs.iter().filter_map(difference).collect()
    }

    /// Welch's test, for two samples that may vary by different amounts.
    fn unpaired_uncertainty(&self, samples: &RunFigures, factor: f64) -> Option<Uncertainty> {
        let [mut old, new] = [0, 1].map(|side| pick(&samples[side], &self.orders[side]));
        old.iter_mut().for_each(|value| *value *= factor);
        // A side with one run is taken to vary as the other does.
        let with_single_run = |many: Uncertainty, values: &[f64]| {
            Some(Uncertainty {
                variance: many.variance + Spread::of(values)?.deviation.powi(2),
                ..many
            })
        };
        match (Uncertainty::of_mean(&old), Uncertainty::of_mean(&new)) {
            (Some(old), Some(new)) => {
                let variance: f64 = old.variance + new.variance;
                let part = |it: Uncertainty| it.variance.powi(2) / it.freedom;
                Some(Uncertainty {
                    variance,
                    freedom: variance.powi(2) / (part(old) + part(new)),
                })
            }
            (Some(many), None) => with_single_run(many, &old),
            (None, Some(many)) => with_single_run(many, &new),
            (None, None) => None,
        }
    }
}

fn pick(values: &[Option<f64>], runs: &[usize]) -> Vec<f64> {
    runs.iter().filter_map(|&run| *values.get(run)?).collect()
}

/// Of a mean, or of a difference of means.
#[derive(Clone, Copy)]
struct Uncertainty {
    variance: f64,
    /// Student's degrees of freedom.
    freedom: f64,
}

impl Uncertainty {
    /// Each of the `tests` gets an equal share of the false alarms.
    fn margin(self, tests: usize) -> f64 {
        let confidence: f64 = 1.0 - FALSE_ALARMS / tests.max(1) as f64;
        match self.variance {
            0.0 => 0.0,
            variance => StudentsT::ppf(confidence, self.freedom.max(1.0)) * variance.sqrt(),
        }
    }

    /// Takes values in the order of time. Runs that resemble their neighbours saw the same spell of
    /// a slow or a fast machine, so they count as fewer: n (1 - r) / (1 + r), for a correlation r.
    fn of_mean(values: &[f64]) -> Option<Uncertainty> {
        let Spread { mean, deviation } = Spread::of(values)?;
        let count: f64 = values.len() as f64;
        let products = values
            .windows(2)
            .map(|two| (two[0] - mean) * (two[1] - mean));
        let correlation: f64 = match deviation {
            0.0 => 0.0,
            _ => (products.sum::<f64>() / (deviation.powi(2) * (count - 1.0))).max(0.0),
        };
        let independent: f64 = (count * (1.0 - correlation) / (1.0 + correlation)).max(1.0);
        Some(Uncertainty {
            variance: deviation.powi(2) / independent,
            freedom: count - 1.0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(old: &[f64], new: &[f64]) -> RunFigures {
        [old, new].map(|values| values.iter().copied().map(Some).collect())
    }

    fn one_after_the_other(old: u64, new: u64) -> Schedule {
        Schedule::new(&[(0..old).collect(), (old..old + new).collect()], true)
    }

    #[track_caller]
    fn assert_near(margin: Option<f64>, expected: f64) {
        assert!(
            (margin.unwrap() / expected - 1.0).abs() < 1e-3,
            "{margin:?}"
        );
    }

    // The factors are from a table of Student's t, at one-sided levels of 1% and 0.1%.
    #[test]
    fn separate_samples_get_welchs_margin() {
        let both = samples(&[9.0, 11.0, 10.0], &[21.0, 19.0, 20.0]);
        let error = (2.0_f64 / 3.0).sqrt();
        assert_near(
            one_after_the_other(3, 3).margin(&both, 1.0, 1),
            3.747 * error,
        );
        assert_near(
            one_after_the_other(3, 3).margin(&both, 1.0, 10),
            7.173 * error,
        );

        let single = samples(&[10.0], &[21.0, 19.0, 20.0]);
        let error = (4.0_f64 / 3.0).sqrt();
        assert_near(
            one_after_the_other(1, 3).margin(&single, 1.0, 1),
            6.965 * error,
        );
        assert_eq!(
            one_after_the_other(1, 1).margin(&samples(&[1.0], &[2.0]), 1.0, 1),
            None
        );
    }

    #[test]
    fn turns_cancel_a_drift() {
        let starts = [vec![8, 0, 2, 4, 6], vec![9, 1, 3, 5, 7]];
        let drifting = samples(
            &[500.0, 100.0, 200.0, 300.0, 400.0],
            &[510.0, 111.0, 209.0, 311.0, 409.0],
        );
        assert_near(
            Schedule::new(&starts, true).margin(&drifting, 1.0, 1),
            3.747 / 5f64.sqrt(),
        );
        assert!(
            Schedule::new(&starts, false)
                .margin(&drifting, 1.0, 1)
                .unwrap()
                > 100.0
        );
    }

    #[test]
    fn a_slow_run_after_the_last_pair_widens_the_margin() {
        let starts = [vec![1, 3, 5, 7, 9], vec![0, 2, 4, 6, 8, 10]];
        let both = samples(&[100.0; 5], &[100.0, 100.0, 100.0, 100.0, 100.0, 200.0]);
        assert!(Schedule::new(&starts, true).margin(&both, 1.0, 1) > Some(100.0 / 6.0));
    }

    #[test]
    fn runs_that_resemble_their_neighbours_count_as_fewer() {
        let margin =
            |new: [f64; 8]| one_after_the_other(8, 8).margin(&samples(&[5.0; 8], &new), 1.0, 1);
        let mixed = margin([1.0, 9.0, 1.0, 9.0, 1.0, 9.0, 1.0, 9.0]).unwrap();
        // The correlation is 5/8, so the eight runs are worth 8 × 3/13.
        assert_near(
            margin([1.0, 1.0, 1.0, 1.0, 9.0, 9.0, 9.0, 9.0]),
            mixed * (13.0_f64 / 3.0).sqrt(),
        );
    }

    #[test]
    fn a_typical_streak_is_not_moved_by_jumps() {
        let starts = [0, 1].map(|side| (0..20).map(|streak| 2 * streak + side).collect());
        let new = [9.0, 11.0, -500.0, 900.0].repeat(5);
        let typical = Schedule::new(&starts, true).typical(&samples(&[0.0; 20], &new), 1.0, 5);
        assert_eq!(typical.unwrap().value, 10.0);
        // Moved to the edges, ten are 9 and ten are 11. Ten are kept, and there are ten tests.
        assert_near(typical.map(|it| it.margin), 4.297 * 2.0 / 19f64.sqrt());
    }

    #[test]
    fn stopping_at_the_first_look_that_fails_raises_no_more_false_alarms() {
        const LOOKS: [usize; 7] = [10, 15, 22, 33, 49, 73, 109];
        let mut random = fastrand::Rng::with_seed(1);
        let mut fails = |looks: usize| {
            // Most runs are near the fastest, and a few take far longer.
            let mut time = |_| Some(100.0 - 10.0 * random.f64().ln());
            let runs: RunFigures = [0, 1].map(|_| (0..LOOKS[6]).map(&mut time).collect());
            LOOKS.iter().any(|&turns| {
                let schedule = Schedule::of_turns(turns, looks);
                let sum = |side: usize| runs[side][..turns].iter().flatten().sum::<f64>();
                let growth: f64 = (sum(1) - sum(0)) / turns as f64;
                let typical: Option<Estimate> = schedule.typical(&runs, 1.0, 1);
                Some(growth) > schedule.margin(&runs, 1.0, 1)
                    || (growth > 0.0 && typical.is_some_and(|it| it.value > it.margin))
            })
        };
        let mut alarms = |looks: usize| (0..2000).filter(|_| fails(looks)).count();
        assert!(alarms(LOOKS.len()) <= 20);
        assert!(alarms(1) > 20);
    }

    #[test]
    fn equal_runs_leave_no_margin() {
        let exact = samples(&[0.1; 3], &[0.7; 3]);
        assert_eq!(one_after_the_other(3, 3).margin(&exact, 1.05, 1), Some(0.0));
    }
}
