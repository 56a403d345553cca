//! Adds, regroups and subtracts samples.

use std::collections::HashMap;

use perfscope_events::event::{memory, position_of_key};

use super::{CodeLocation, Module, SampledStack, Samples};
use crate::profile::regroup::destination;
use crate::profile::{Place, Profile, error_of_sum};

/// Samples that others are being added to, with each module and location once.
struct SampleSum {
    samples: Samples,
    modules: HashMap<Module, u32>,
    locations: HashMap<(u32, u64), u32>,
}

impl SampleSum {
    /// An empty one, of the same event as `model`.
    fn like(model: &Samples) -> SampleSum {
        SampleSum {
            samples: Samples {
                event: model.event.clone(),
                modules: Vec::new(),
                locations: Vec::new(),
                stacks: Vec::new(),
                ..*model
            },
            modules: HashMap::new(),
            locations: HashMap::new(),
        }
    }

    /// The stacks of `part`, with their locations moved into the sum's.
    fn adopt(&mut self, part: &Samples) -> Vec<SampledStack> {
        let mut moved: Vec<Option<u32>> = vec![None; part.locations.len()];
        let mut stacks: Vec<SampledStack> = part.stacks.clone();
        for stack in &mut stacks {
            let callers = stack.unchecked.iter_mut().flatten().flatten();
            for index in stack.locations.iter_mut().chain(callers) {
                let location: &CodeLocation = &part.locations[*index as usize];
                *index = *moved[*index as usize].get_or_insert_with(|| {
                    self.index_of(&part.modules[location.module as usize], location)
                });
            }
        }
        stacks
    }

    fn index_of(&mut self, module: &Module, location: &CodeLocation) -> u32 {
        let Samples {
            modules, locations, ..
        } = &mut self.samples;
        let module: u32 = *self.modules.entry(module.clone()).or_insert_with(|| {
            modules.push(module.clone());
            modules.len() as u32 - 1
        });
        let index: u32 = *(self.locations.entry((module, location.address))).or_insert_with(|| {
            locations.push(CodeLocation {
                module,
                source: None,
                ..*location
            });
            locations.len() as u32 - 1
        });
        // One run may have had symbols that another lacked.
        let detail = |it: &CodeLocation| it.source.as_ref().map(|source| source.frames.len());
        if detail(location) > detail(&locations[index as usize]) {
            locations[index as usize].source = location.source.clone();
        }
        index
    }

    fn finish(mut self, stacks: Vec<SampledStack>) -> Samples {
        self.samples.stacks = stacks;
        self.samples.combine_stacks();
        self.samples
    }
}

impl Profile {
    /// Adds samples of the same run, in groups that are at least as fine as this profile's.
    #[doc(hidden)]
    pub fn add_samples(&mut self, mut samples: Samples) {
        let (mode, topology) = (self.aggregate, &self.topology);
        samples.regroup(&|place| {
            destination(place, mode, topology).unwrap_or(Place::nowhere_in(mode))
        });
        let all = [self.samples.take(), Some(samples)].into_iter().flatten();
        let mut parts: Vec<Profile> = Vec::from_iter(all.map(|samples| Profile {
            samples: Some(samples),
            ..Profile::default()
        }));
        Samples::merge(&mut parts, &[1, 1], self);
    }
}

impl Samples {
    /// The same samples in order, without repeats, and without what no stack refers to.
    pub fn tidied(&self) -> Samples {
        let mut sum = SampleSum::like(self);
        let stacks: Vec<SampledStack> = sum.adopt(self);
        sum.finish(stacks)
    }

    pub(super) fn combine_stacks(&mut self) {
        self.stacks.sort_unstable_by(|a, b| a.key().cmp(&b.key()));
        self.stacks.dedup_by(|later, kept| {
            let is_repeat: bool = later.key() == kept.key();
            if is_repeat {
                kept.amount.add(later.amount);
            }
            is_repeat
        });
    }

    /// Takes the samples out of `parts`, and adds them up in `merged`.
    pub(in crate::profile) fn merge(parts: &mut [Profile], counts: &[usize], merged: &mut Profile) {
        merged.samples = Samples::merge_set(parts, counts, merged, |it| it.samples.take());
        for event in memory::SAMPLED {
            let take = |it: &mut Profile| it.heap.extract_if(.., |it| it.event == event).next();
            let sum: Option<Samples> = Samples::merge_set(parts, counts, merged, take);
            merged.heap.extend(sum);
        }
    }

    fn merge_set(
        parts: &mut [Profile],
        counts: &[usize],
        merged: &mut Profile,
        take: impl Fn(&mut Profile) -> Option<Samples>,
    ) -> Option<Samples> {
        let (mut all, mut unsampled): (Vec<Samples>, usize) = (Vec::new(), 0);
        for (part, count) in parts.iter_mut().zip(counts) {
            match take(part) {
                Some(samples) => all.push(samples),
                None if part.rows.is_empty() => {}
                None => unsampled += count,
            }
        }
        let first: &Samples = all.first()?;
        let is_alike = |other: &&Samples| {
            position_of_key([first.event.as_str()].into_iter(), &other.event).is_some()
                && other.user_only == first.user_only
        };
        if let Some(other) = all.iter().find(|other| !is_alike(other)) {
            merged.warn(format!(
                "the samples are left out: some profiles sampled {}, and others {}",
                first.subject(),
                other.subject()
            ));
            return None;
        }
        if unsampled > 0 {
            merged.warn(format!(
                "the samples are of only part of the work: {unsampled} of {} profiles have none",
                counts.iter().sum::<usize>()
            ));
        }
        let mut sum = SampleSum::like(first);
        sum.samples.threads = all.iter().map(|it| it.threads).fold(0, u64::saturating_add);
        sum.samples.unseen = all.iter().map(|it| it.unseen).fold(0, error_of_sum);
        sum.samples.is_partial = unsampled > 0 || all.iter().any(|part| part.is_partial);
        sum.samples.by_timer = all.iter().any(|part| part.by_timer);
        sum.samples.is_looked_up = all.iter().all(|part| part.is_looked_up);
        let stacks: Vec<SampledStack> = all.iter().flat_map(|part| sum.adopt(part)).collect();
        Some(sum.finish(stacks))
    }

    /// What was sampled, in words.
    pub fn subject(&self) -> String {
        let limit: &str = if self.user_only { " in user space" } else { "" };
        [&self.event, limit].concat()
    }

    /// Moves each group's samples to its `destination`.
    pub(in crate::profile) fn regroup(&mut self, destination: &dyn Fn(&Place) -> Place) {
        (self.stacks.iter_mut()).for_each(|stack| stack.place = destination(&stack.place));
        self.combine_stacks();
    }

    /// Leaves what was sampled since `earlier`, which is of the same process.
    pub(in crate::profile) fn subtract(&mut self, earlier: &Samples) {
        // A thread is known by its id, since it may have been renamed.
        let thread_id = |place: &Place| match *place {
            Place::Thread { id, .. } => Some(id),
            _ => None,
        };
        let places = self.stacks.iter().map(|stack| &stack.place);
        let threads: HashMap<u32, &Place> =
            HashMap::from_iter(places.filter_map(|place| Some((thread_id(place)?, place))));
        let mut sum = SampleSum::like(self);
        let stacks: Vec<SampledStack> = sum.adopt(self);
        let earlier: Vec<SampledStack> = sum.adopt(earlier);
        let mut rest: Samples = sum.finish(stacks);
        for mut before in earlier {
            if let Some(&place) = thread_id(&before.place).and_then(|id| threads.get(&id)) {
                before.place = place.clone();
            }
            if let Ok(at) = rest
                .stacks
                .binary_search_by(|it| it.key().cmp(&before.key()))
            {
                rest.stacks[at].amount.subtract(before.amount);
            }
        }
        // A block that has only grown adds weight, but no sample.
        (rest.stacks).retain(|stack| stack.amount.count > 0 || stack.amount.weight > 0);
        *self = rest.tidied();
    }
}
