//! The sampled processes and their threads, as the records tell of them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, read_mappings};
use crate::sys::sampling::record::{Mapping, Sample, Thread};

#[derive(Default)]
struct Process {
    /// `None` if it has to be read from procfs.
    space: Option<AddressSpace>,
    /// The last that was known, for when procfs no longer has the process.
    stale_space: AddressSpace,
    threads: FxHashMap<u32, ThreadState>,
}

#[derive(Default)]
struct ThreadState {
    name: Option<Arc<str>>,
    /// For each CPU, the id of the event whose samples of this thread are kept.
    events: Vec<(u32, u64)>,
}

#[derive(Default)]
pub(super) struct Processes(FxHashMap<u32, Process>);

impl Processes {
    fn state(&mut self, thread: Thread) -> &mut ThreadState {
        let process: &mut Process = self.0.entry(thread.process).or_default();
        process.threads.entry(thread.id).or_default()
    }

    pub(super) fn start(&mut self, thread: Thread, parent: Thread) {
        let model: Option<&Process> = self.0.get(&parent.process);
        let name = model.and_then(|it| it.threads.get(&parent.id)?.name.clone());
        if thread.process != parent.process {
            let space: Option<AddressSpace> = model.and_then(|it| it.space.clone());
            self.0.insert(
                thread.process,
                Process {
                    space,
                    ..Process::default()
                },
            );
        }
        *self.state(thread) = ThreadState {
            name,
            events: Vec::new(),
        };
    }

    pub(super) fn exec(&mut self, process: u32) {
        let space: Option<AddressSpace> = Some(AddressSpace::default());
        self.0.insert(
            process,
            Process {
                space,
                ..Process::default()
            },
        );
    }

    /// Whether that was the last thread of its process.
    pub(super) fn end(&mut self, thread: Thread) -> bool {
        let is_last: bool = self.0.get_mut(&thread.process).is_none_or(|process| {
            process.threads.remove(&thread.id);
            process.threads.is_empty()
        });
        is_last && self.0.remove(&thread.process).is_some()
    }

    pub(super) fn rename(&mut self, thread: Thread, name: Option<Arc<str>>) {
        self.state(thread).name = name;
    }

    pub(super) fn name(&mut self, thread: Thread) -> &Arc<str> {
        self.state(thread).name.get_or_insert_with(|| {
            let path: String = format!("/proc/{}/task/{}/comm", thread.process, thread.id);
            let name: Vec<u8> = std::fs::read(path).unwrap_or_default();
            String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into()
        })
    }

    pub(super) fn is_unsampled(&mut self, thread: Thread) -> bool {
        self.state(thread).events.is_empty()
    }

    /// A thread that starts while events are being opened may both inherit one and get its own.
    /// Only the first of the two to give a sample counts.
    pub(super) fn is_duplicate(&mut self, sample: &Sample) -> bool {
        let events: &mut Vec<(u32, u64)> = &mut self.state(sample.thread).events;
        let chosen = events.iter().find(|&&(cpu, _)| cpu == sample.cpu).copied();
        events.extend(chosen.is_none().then_some((sample.cpu, sample.event)));
        chosen.is_some_and(|(_, event)| event != sample.event)
    }

    pub(super) fn map(&mut self, process: u32, mapping: Mapping) {
        let process: &mut Process = self.0.entry(process).or_default();
        process
            .space
            .as_mut()
            .unwrap_or(&mut process.stale_space)
            .add(mapping);
    }

    pub(super) fn set_mappings(&mut self, process: u32, mappings: Vec<Mapping>) {
        self.0.entry(process).or_default().space = Some(AddressSpace::new(mappings));
    }

    /// Call when records of mappings may have been lost.
    pub(super) fn doubt_mappings(&mut self) {
        for process in self.0.values_mut() {
            if let Some(space) = process.space.take() {
                process.stale_space = space;
            }
        }
    }

    pub(super) fn space(&mut self, thread: Thread) -> &mut AddressSpace {
        let Process {
            space, stale_space, ..
        } = self.0.entry(thread.process).or_default();
        space.get_or_insert_with(|| {
            let stale: AddressSpace = std::mem::take(stale_space);
            read_mappings(thread.id).map_or(stale, AddressSpace::new)
        })
    }
}
