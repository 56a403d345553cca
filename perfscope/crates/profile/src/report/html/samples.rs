//! The sampled functions of each row, as `samples.js` reads them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use perfscope_events::event::is_clock;
use serde::Serialize;

use super::columns::{Columns, FrameWeight};
use crate::profile::samples::{NamedStack, SampleAmount, Samples, spell_line};
use crate::profile::{Place, Profile, Row, WHOLE_PROGRAM};
use crate::report::text::printable;

const MOST_FUNCTIONS: usize = 8;

/// Frames with less than this share of their region's samples are left out, to bound the file.
const LEAST_SHARE: f64 = 0.001;

/// What is true of all the samples of one event.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageSampling {
    subject: String,
    /// The measure that the samples divide, if their event was also counted.
    measure: Option<usize>,
    has_names: bool,
    functions: Vec<String>,
    #[serde(skip)]
    indices: HashMap<String, usize>,
}

#[derive(Serialize)]
pub(super) struct RowSamples {
    #[serde(flatten)]
    amount: SampleAmount,
    /// Where the samples fell, the heaviest first.
    top: Vec<SampleFrame>,
    /// Callers first, each with all that it called.
    frames: Vec<SampleFrame>,
}

/// A function's index, the index of its caller among the frames, its samples, and their weight.
#[derive(Clone, Copy, Serialize)]
struct SampleFrame(usize, Option<usize>, u64, u64);

impl SampleFrame {
    fn add(&mut self, amount: SampleAmount) {
        self.2 = self.2.saturating_add(amount.count);
        self.3 = self.3.saturating_add(amount.weight);
    }
}

impl PageSampling {
    pub(super) fn new(profile: &Profile, samples: &Samples, columns: &Columns) -> PageSampling {
        let sampled: Option<usize> = match samples.is_clock {
            true => profile.events().position(is_clock),
            false => profile.find_event(&samples.event),
        };
        let is_sampled =
            |it: &FrameWeight| matches!(*it, FrameWeight::Event(at) if Some(at) == sampled);
        PageSampling {
            subject: printable(&samples.subject()).into_owned(),
            measure: columns.measures.iter().position(is_sampled),
            has_names: samples.is_looked_up || samples.locations.is_empty(),
            functions: Vec::new(),
            indices: HashMap::new(),
        }
    }

    /// Of one path's row, or of all the rows of a name, which the flame graph does not draw.
    pub(super) fn of_rows(
        &mut self,
        profile: &Profile,
        samples: &Samples,
        rows: &[&Row],
    ) -> Option<RowSamples> {
        let stacks: Vec<NamedStack> = (rows.iter())
            .flat_map(|row| match row.name() {
                // All its samples lie outside regions.
                WHOLE_PROGRAM => {
                    let mut outside: Vec<Row> = samples.missing_rows(profile);
                    outside.retain(|it| it.place == row.place || row.place == Place::Unplaced);
                    outside
                        .iter()
                        .flat_map(|row| samples.stacks_of(profile, row))
                        .collect()
                }
                _ => samples.stacks_of(profile, row),
            })
            .collect();
        let mut amount: SampleAmount = SampleAmount::default();
        stacks.iter().for_each(|stack| amount.add(stack.amount));
        (amount.weight > 0).then(|| RowSamples {
            amount,
            top: self.top(&stacks, samples.is_of_heap()),
            frames: match rows {
                [_] => self.frames(&stacks, LEAST_SHARE * amount.weight as f64),
                _ => Vec::new(),
            },
        })
    }

    fn index_of(&mut self, function: &str) -> usize {
        if let Some(&index) = self.indices.get(function) {
            return index;
        }
        self.indices
            .insert(function.to_owned(), self.functions.len());
        self.functions.push(printable(function).into_owned());
        self.functions.len() - 1
    }

    /// Inlined code counts for the function that it is part of, unless the lines that allocate are wanted.
    fn top(&mut self, stacks: &[NamedStack], is_by_line: bool) -> Vec<SampleFrame> {
        let mut sums: BTreeMap<usize, SampleFrame> = BTreeMap::new();
        for stack in stacks {
            if let Some(frame) = stack
                .frames
                .iter()
                .rfind(|it| is_by_line || !it.is_inlined)
                .or(stack.frames.first())
            {
                let function: usize = match frame.file.zip(frame.line).filter(|_| is_by_line) {
                    Some((file, line)) => {
                        self.index_of(&format!("{} {}", frame.function, spell_line(file, line)))
                    }
                    None => self.index_of(&frame.function),
                };
                (sums
                    .entry(function)
                    .or_insert(SampleFrame(function, None, 0, 0)))
                .add(stack.amount);
            }
        }
        let mut top: Vec<SampleFrame> = sums.into_values().collect();
        top.sort_by_key(|&SampleFrame(function, _, _, weight)| (Reverse(weight), function));
        top.truncate(MOST_FUNCTIONS);
        top
    }

    fn frames(&mut self, stacks: &[NamedStack], least_weight: f64) -> Vec<SampleFrame> {
        let mut nodes: Vec<SampleFrame> = Vec::new();
        let mut positions: HashMap<(Option<usize>, usize), usize> = HashMap::new();
        for stack in stacks {
            let mut caller: Option<usize> = None;
            for frame in &stack.frames {
                let function: usize = self.index_of(&frame.function);
                let at: usize = *positions.entry((caller, function)).or_insert(nodes.len());
                if at == nodes.len() {
                    nodes.push(SampleFrame(function, caller, 0, 0));
                }
                nodes[at].add(stack.amount);
                caller = Some(at);
            }
        }

        // A caller weighs at least as much as its callee, so every kept frame keeps its caller.
        let mut kept: Vec<SampleFrame> = Vec::new();
        let mut moved_to: Vec<usize> = Vec::new();
        for SampleFrame(function, caller, count, weight) in nodes {
            moved_to.push(kept.len());
            if weight as f64 >= least_weight {
                kept.push(SampleFrame(
                    function,
                    caller.map(|at| moved_to[at]),
                    count,
                    weight,
                ));
            }
        }
        kept
    }
}
