//! One open group of counters on the calling thread.

use std::io;
use std::ops::Range;

use crate::plan::PlannedCounter;
use crate::sys::page::Page;
use crate::sys::perf::{Attributes, Descriptor, Target};

/// Where the parts of a group's reading lie, as `PERF_FORMAT_GROUP` lays them out.
pub(super) mod word {
    /// The number of members. Here, 0 also marks a read that failed.
    pub(crate) const SIZE: usize = 0;
    pub(crate) const ENABLED: usize = 1;
    pub(crate) const RUNNING: usize = 2;
    pub(crate) const VALUES: usize = 3;
}

#[derive(Debug)]
pub(super) struct OpenGroup {
    leader: Descriptor,
    /// Closing a member would take it out of the group.
    members: Vec<Descriptor>,
    /// One for each counter, the leader first, or only the leader's, or none.
    pub(super) pages: Vec<Page>,
    /// Where its reading starts among those of all the thread's groups.
    pub(super) offset: usize,
}

impl OpenGroup {
    pub(super) fn open(
        members: impl IntoIterator<Item = Attributes>,
        cpu: Option<u32>,
        offset: usize,
    ) -> io::Result<OpenGroup> {
        let target = Target::ThisThread { cpu };
        let mut members = members.into_iter();
        // A member that joins a running leader may not start until the next context switch.
        let leader = Attributes {
            disabled: true,
            read_group: true,
            ..members.next().ok_or(io::ErrorKind::InvalidInput)?
        };
        let leader = Descriptor::open(&leader, target, None)?;
        let members: Vec<Descriptor> = members
            .map(|member| Descriptor::open(&member, target, Some(&leader)))
            .collect::<io::Result<_>>()?;
        Ok(OpenGroup {
            leader,
            members,
            pages: Vec::new(),
            offset,
        })
    }

    /// Opens and starts a group, with its registers mapped if that is wanted and allowed.
    pub(super) fn start(
        members: &[PlannedCounter],
        by_register: bool,
        cpu: Option<u32>,
        offset: usize,
    ) -> io::Result<OpenGroup> {
        let attributes = members.iter().map(|member| {
            let mut attributes: Attributes = match by_register {
                true => member.asking(),
                false => member.attributes.clone(),
            };
            // Only the group that follows the thread everywhere has a ring.
            attributes.sample_each &= cpu.is_none();
            attributes
        });
        let mut group = OpenGroup::open(attributes, cpu, offset)?;
        if by_register {
            let descriptors = std::iter::once(&group.leader).chain(&group.members);
            let pages: io::Result<Vec<Page>> =
                descriptors.map(|counter| counter.map(false)).collect();
            group.pages = pages.unwrap_or_default();
        }
        group.enable()?;
        Ok(group)
    }

    pub(super) fn enable(&self) -> io::Result<()> {
        self.leader.enable()
    }

    /// Maps the leader's page. Past the limit on locked memory there is none.
    pub(super) fn map_leader(&mut self, with_ring: bool) {
        self.pages.extend(self.leader.map(with_ring));
    }

    /// False if the program has closed any of the descriptors.
    pub(super) fn is_open(&self) -> bool {
        self.leader.is_open() && self.members.iter().all(Descriptor::is_open)
    }

    pub(super) fn words(&self) -> Range<usize> {
        self.offset..self.offset + word::VALUES + 1 + self.members.len()
    }

    /// Reads into this group's part of `readings`.
    #[inline]
    pub(super) fn read(&self, readings: &mut [u64]) {
        if let Some(words) = readings.get_mut(self.words())
            && !self.leader.read(words)
        {
            words.fill(0);
        }
    }
}
