//! The sampler that `perfscope run` keeps for the processes beneath it, whether they have marks or not.

use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use perfscope_events::reason::Reason;
use perfscope_profile::profile::{Aggregate, Profile};

use super::collection::SampleCollection;
use super::handshake::{self, BoardRequest};
use super::plan::SamplePlan;
use super::rings::Rings;
use crate::sys::sampling::link::Link;
use crate::sys::sampling::record::{Mapping, Record, now};
use crate::sys::sampling::ring::Ring;

pub struct OutsideSampler {
    event: String,
    /// There are no rings if a tracer takes the samples.
    state: Mutex<(SampleCollection, Option<Rings>)>,
}

impl OutsideSampler {
    /// Samples the programs that the calling thread goes on to start.
    pub fn open(plan: &SamplePlan, mode: Aggregate) -> Result<OutsideSampler, Reason> {
        let mut collection = SampleCollection::new(plan.method.clone()?, mode);
        collection.hold_files();
        collection.thread_count = 1;
        let method = Some(&collection.method).filter(|method| !method.is_by_timer());
        let rings: Option<Rings> = method.map(Rings::for_children).transpose()?;
        Ok(OutsideSampler {
            event: plan.name.clone(),
            state: Mutex::new((collection, rings)),
        })
    }

    /// If a tracer has to take the samples, the period for its timers, in ns.
    pub fn timer_period(&self) -> Option<u64> {
        let (collection, rings) = &*self.state.lock();
        rings.is_none().then(|| collection.method.period_ns())
    }

    /// Empties the rings, and then waits until it is time to do so again.
    pub fn collect_and_wait(&self) {
        let wait = match &mut *self.state.lock() {
            (collection, Some(rings)) => {
                rings.collect(collection, None);
                rings.waiter()
            }
            (_, None) => return,
        };
        wait();
    }

    /// Takes a record from a tracer. The thread of a sample must still be stopped.
    pub fn add(&self, record: Record) {
        let (collection, _) = &mut *self.state.lock();
        let time: u64 = now();
        collection.add(time, 0, record);
        collection.end_batch(time);
    }

    pub fn set_mappings(&self, process: u32, mappings: Vec<Mapping>) {
        self.state.lock().0.set_mappings(process, mappings);
    }

    pub fn note_unsampled_thread(&self, reason: Reason) {
        self.state.lock().0.gaps.note_unsampled(reason);
    }

    pub fn give_board(&self, link: &Link, BoardRequest { process, mode }: BoardRequest) {
        let (notes, rings): (usize, Arc<[Ring]>) = {
            let (collection, rings) = &*self.state.lock();
            let rings = rings.as_ref().map(|it| Arc::clone(&it.rings));
            (
                collection.method.notes_per_slot(),
                rings.unwrap_or_default(),
            )
        };
        // A program that gets no board samples itself.
        let _ = handshake::give_board(link, notes, &rings, |reader| {
            self.state.lock().0.attach(process, reader, mode);
        });
    }

    /// Adds the samples to the run's `profile`, whose processes used `cpu_ns`. Gives the sampled
    /// files, which may since have been deleted.
    pub fn finish(&self, profile: &mut Profile, cpu_ns: u64) -> Vec<File> {
        let (collection, rings) = &mut *self.state.lock();
        match rings.take() {
            Some(mut rings) => {
                rings.collect(collection, None);
                rings.note_gaps(collection);
            }
            None => collection.gaps.time_ns = Some((collection.whole_weight, cpu_ns)),
        }
        // If some processes sampled themselves, their samples are in the profile already. Here they
        // look like processes with no marks, so all that have no board are dropped.
        if profile.samples.is_none() || collection.keep_only_those_with_boards() {
            let samples = collection.samples_for(profile, &self.event);
            profile.add_samples(samples);
        }
        collection.take_held_files()
    }
}
