//! The sampled blocks that are live, and the sums for each place that allocates.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::filter;
use super::rate::{Rate, chance};
use crate::counters::Location;
use crate::record::Path;

/// At this many live samples, they are thinned out. A word of the filter can count only to 65,535.
const MOST_BLOCKS: usize = 32_768;

/// The longest call chain that is kept. Each pair below is a length that new chains may have, and
/// the number of sites at which that ends. Past the last, a new site has no callers.
pub(super) const MOST_CALLERS: usize = 96;
pub(super) const CALLERS_BY_SITES: [(usize, usize); 2] = [(MOST_CALLERS, 32_768), (16, 65_536)];

/// One block, in the fixed point in which estimates of blocks are kept. Whole blocks would bring a
/// bias from rounding.
pub(super) const ONE_BLOCK: u64 = 1024;

/// The row that an allocation belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) path: Option<&'static Path>,
    pub(super) location: Location,
    /// 0 unless rows are by thread.
    pub(super) thread: u32,
}

impl Origin {
    pub(super) const OUTSIDE_REGIONS: Origin = Origin {
        path: None,
        location: Location::Unknown,
        thread: 0,
    };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SiteKey {
    pub(super) origin: Origin,
    /// The innermost first.
    pub(super) callers: Arc<[usize]>,
    pub(super) is_cut: bool,
}

/// What some samples stand for. All are integers, so that a free takes away just what was added.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Estimate {
    pub(super) samples: u64,
    pub(super) bytes: u64,
    /// In [`ONE_BLOCK`]s.
    pub(super) blocks: u64,
    /// The variance of `bytes`.
    pub(super) variance: u128,
}

impl Estimate {
    pub(super) fn add(&mut self, other: Estimate) {
        self.samples = self.samples.wrapping_add(other.samples);
        self.bytes = self.bytes.wrapping_add(other.bytes);
        self.blocks = self.blocks.wrapping_add(other.blocks);
        self.variance = self.variance.wrapping_add(other.variance);
    }

    fn negated(self) -> Estimate {
        Estimate {
            samples: self.samples.wrapping_neg(),
            bytes: self.bytes.wrapping_neg(),
            blocks: self.blocks.wrapping_neg(),
            variance: self.variance.wrapping_neg(),
        }
    }

    /// A margin that holds 95 times in 100.
    pub(super) fn error(self) -> f64 {
        2.0 * (self.variance as f64).sqrt()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SampledBlock {
    site: usize,
    /// How many resets came before it.
    epoch: u64,
    bytes: u64,
    interval: u64,
}

impl SampledBlock {
    /// It stands for as many blocks as it takes to expect one sample.
    fn estimate(self) -> Estimate {
        let chance: f64 = chance(self.bytes, self.interval);
        let bytes: f64 = self.bytes as f64 / chance;
        Estimate {
            samples: 1,
            bytes: bytes.round() as u64,
            blocks: (ONE_BLOCK as f64 / chance).round() as u64,
            variance: (bytes * bytes * (1.0 - chance)) as u128,
        }
    }

    fn certain_bytes(self) -> u64 {
        self.bytes * u64::from(self.estimate().variance == 0)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SiteSums {
    pub(super) allocated: Estimate,
    /// The bytes that it allocated in blocks whose chance of being sampled was 1.
    pub(super) certain_bytes: u64,
    pub(super) live: Estimate,
    /// What was live at the peak numbered `peak_number`. If there has been a later peak, the site
    /// has not changed since, and `live` is the figure. So a new peak need copy nothing.
    pub(super) at_peak: Estimate,
    peak_number: u64,
}

impl SiteSums {
    /// Adds what rows show of another site, which [`Ledger::sites`] gave.
    pub(super) fn add(&mut self, other: &SiteSums) {
        self.certain_bytes = self.certain_bytes.saturating_add(other.certain_bytes);
        self.live.add(other.live);
        self.at_peak.add(other.at_peak);
    }

    fn catch_up(&mut self, peak_number: u64) {
        if self.peak_number != peak_number {
            (self.at_peak, self.peak_number) = (self.live, peak_number);
        }
    }
}

#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) rate: Rate,
    blocks: FxHashMap<usize, SampledBlock>,
    positions: FxHashMap<SiteKey, usize>,
    sites: Vec<SiteSums>,
    live: Estimate,
    /// The highest that the estimate of live bytes has been, less its error.
    peak: f64,
    peak_number: u64,
    epoch: u64,
}

impl Ledger {
    pub(super) fn new(rate: Rate) -> Ledger {
        Ledger {
            rate,
            blocks: FxHashMap::default(),
            positions: FxHashMap::default(),
            sites: Vec::new(),
            live: Estimate::default(),
            peak: 0.0,
            peak_number: 0,
            epoch: 0,
        }
    }

    /// Counts a sample that was drawn with this `interval`. [`Ledger::follow`] must come next.
    pub(super) fn count(&mut self, key: SiteKey, bytes: u64, interval: u64) -> SampledBlock {
        let block = SampledBlock {
            site: self.position_of(key),
            epoch: self.epoch,
            bytes,
            interval,
        };
        let site: &mut SiteSums = &mut self.sites[block.site];
        site.allocated.add(block.estimate());
        site.certain_bytes = site.certain_bytes.wrapping_add(block.certain_bytes());
        block
    }

    fn position_of(&mut self, mut key: SiteKey) -> usize {
        for (callers, most_sites) in CALLERS_BY_SITES.into_iter().chain([(0, usize::MAX)]) {
            if key.callers.len() > callers {
                (key.callers, key.is_cut) = (key.callers[..callers].into(), true);
            }
            if let Some(&position) = self.positions.get(&key) {
                return position;
            }
            if self.sites.len() < most_sites {
                break;
            }
        }
        self.positions.insert(key, self.sites.len());
        self.sites.push(SiteSums::default());
        self.sites.len() - 1
    }

    /// Takes the block to be live until it is [`Ledger::remove`]d.
    pub(super) fn follow(
        &mut self,
        address: usize,
        block: SampledBlock,
        random: &mut fastrand::Rng,
    ) {
        // C code may have freed an earlier one there, behind the allocator's back.
        self.remove(address);
        if block.epoch == self.epoch {
            self.insert(address, block);
            self.look_for_peak();
        }
        if self.blocks.len() >= MOST_BLOCKS {
            self.thin_out(random);
        }
    }

    pub(super) fn free(&mut self, address: usize) -> Option<SampledBlock> {
        let block: SampledBlock = self.remove(address)?;
        self.look_for_peak();
        Some(block)
    }

    fn insert(&mut self, address: usize, block: SampledBlock) {
        self.blocks.insert(address, block);
        filter::insert(address);
        self.change_live(block.site, block.estimate());
    }

    fn remove(&mut self, address: usize) -> Option<SampledBlock> {
        let block: SampledBlock = self.blocks.remove(&address)?;
        filter::remove(address);
        self.change_live(block.site, block.estimate().negated());
        Some(block)
    }

    fn change_live(&mut self, site: usize, change: Estimate) {
        self.sites[site].catch_up(self.peak_number);
        self.sites[site].live.add(change);
        self.live.add(change);
    }

    /// One sample of a small, brief block stands for a whole interval. By the estimate alone, that
    /// could pass for the peak of a small heap.
    fn look_for_peak(&mut self) {
        let surely_held: f64 = self.live.bytes as f64 - self.live.error();
        if surely_held > self.peak {
            (self.peak, self.peak_number) = (surely_held, self.peak_number + 1);
        }
    }

    /// Keeps each block with the chance that a longer interval would have sampled it too.
    fn thin_out(&mut self, random: &mut fastrand::Rng) {
        while self.blocks.len() > MOST_BLOCKS / 4 * 3 {
            let interval: u64 = self.rate.raise_least();
            let finer = self.blocks.iter().filter(|(_, it)| it.interval < interval);
            for (address, block) in Vec::from_iter(finer.map(|(&at, &block)| (at, block))) {
                let thinned = SampledBlock { interval, ..block };
                self.remove(address);
                self.sites[block.site].certain_bytes -=
                    block.certain_bytes() - thinned.certain_bytes();
                if random.f64() * chance(block.bytes, block.interval)
                    < chance(block.bytes, interval)
                {
                    self.insert(address, thinned);
                }
            }
        }
    }

    pub(super) fn reset(&mut self) {
        self.blocks.drain().for_each(|(at, _)| filter::remove(at));
        self.positions.clear();
        self.sites.clear();
        (self.live, self.peak, self.epoch) = (Estimate::default(), 0.0, self.epoch + 1);
    }

    pub(super) fn sites(&self) -> Vec<(SiteKey, SiteSums)> {
        let copy = |(key, &position): (&SiteKey, &usize)| {
            let mut sums: SiteSums = self.sites[position];
            sums.catch_up(self.peak_number);
            (key.clone(), sums)
        };
        self.positions.iter().map(copy).collect()
    }
}
