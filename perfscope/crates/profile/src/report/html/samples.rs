//! The sampled functions of each row, as `samples.js` reads them.

use std::collections::HashMap;

use perfscope_events::event::is_clock;
use serde::Serialize;

use super::columns::{Columns, FrameWeight};
use crate::profile::samples::{
    Holder, NamedStack, RegionSamples, SampleAmount, Samples, TopFunction,
};
use crate::profile::{Place, Profile, Row, WHOLE_PROGRAM};
use crate::report::table::functions::brief;
use crate::report::table::heap;
use crate::report::text::printable;
use crate::report::units;

/// Of those that hold a region's memory.
const MOST_LINES: usize = 10;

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
    is_of_heap: bool,
    user_only: bool,
    /// The names of functions and of source lines, which rows give by their indices.
    names: Vec<String>,
    #[serde(skip)]
    indices: HashMap<String, usize>,
}

#[derive(Serialize)]
pub(super) struct RowSamples {
    #[serde(flatten)]
    amount: SampleAmount,
    /// The kernel's share of the row's own CPU time.
    kernel: Option<f64>,
    /// Where the samples fell, the heaviest first.
    top: Vec<PageFunction>,
    /// Callers first, each with all that it called.
    frames: Vec<SampleFrame>,
}

#[derive(Serialize)]
struct PageFunction {
    name: usize,
    marks: &'static str,
    line: Option<usize>,
    /// How many samples, or of the heap how many bytes.
    figure: String,
    weight: u64,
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

/// The measure that the samples divide, if their event was also counted.
pub(super) fn measure_of(profile: &Profile, samples: &Samples, columns: &Columns) -> Option<usize> {
    let event: Option<usize> = match samples.is_clock {
        true => profile.events().position(is_clock),
        false => profile.find_event(&samples.event),
    };
    columns.position(FrameWeight::Event(event?))
}

pub(super) fn samples_of<'a>(
    profile: &Profile,
    samples: &'a Samples,
    rows: &[&Row],
) -> RegionSamples<'a> {
    let stacks = rows.iter().flat_map(|row| match row.name() {
        // All its samples lie outside regions.
        WHOLE_PROGRAM => {
            let mut outside: Vec<Row> = samples.missing_rows(profile);
            outside.retain(|it| it.place == row.place || row.place == Place::Unplaced);
            Vec::from_iter(
                outside
                    .iter()
                    .flat_map(|row| samples.stacks_of(profile, row)),
            )
        }
        _ => samples.stacks_of(profile, row),
    });
    RegionSamples::new(stacks.collect())
}

impl PageSampling {
    pub(super) fn new(profile: &Profile, samples: &Samples, columns: &Columns) -> PageSampling {
        PageSampling {
            subject: printable(&samples.subject()).into_owned(),
            measure: measure_of(profile, samples, columns),
            has_names: samples.is_looked_up || samples.locations.is_empty(),
            is_of_heap: samples.is_of_heap(),
            user_only: samples.user_only,
            names: Vec::new(),
            indices: HashMap::new(),
        }
    }

    /// Of one path's row, or of several rows of a name, which the flame graph does not draw.
    pub(super) fn of_rows(
        &mut self,
        profile: &Profile,
        samples: &Samples,
        rows: &[&Row],
    ) -> Option<RowSamples> {
        let region: RegionSamples = samples_of(profile, samples, rows);
        let amount: SampleAmount = Some(region.amount).filter(|it| it.weight > 0)?;
        let mut sum: Row = rows[0].clone();
        rows[1..].iter().for_each(|row| sum.add(row));
        Some(RowSamples {
            amount,
            kernel: region.kernel_share(samples, profile, &sum),
            frames: match rows {
                [_] => self.frames(&region.stacks, LEAST_SHARE * amount.weight as f64),
                _ => Vec::new(),
            },
            top: match samples.is_of_heap() {
                true => self.top_lines(samples, region, &sum),
                false => self.top_functions(&region),
            },
        })
    }

    fn index_of(&mut self, name: &str) -> usize {
        if let Some(&index) = self.indices.get(name) {
            return index;
        }
        self.indices.insert(name.to_owned(), self.names.len());
        self.names.push(printable(name).into_owned());
        self.names.len() - 1
    }

    fn top_functions(&mut self, region: &RegionSamples) -> Vec<PageFunction> {
        let top: Vec<TopFunction> = region.top_functions();
        let with_inlined = top
            .iter()
            .flat_map(|it| [it].into_iter().chain(&it.inlined));
        Vec::from_iter(with_inlined.map(|it| PageFunction {
            name: self.index_of(&brief(it.name)),
            marks: it.marks,
            line: it.hottest_line.as_ref().map(|line| self.index_of(line)),
            figure: units::calls(it.amount.count),
            weight: it.amount.weight,
        }))
    }

    fn top_lines(
        &mut self,
        samples: &Samples,
        region: RegionSamples,
        row: &Row,
    ) -> Vec<PageFunction> {
        let holders = region.stacks.into_iter().filter_map(|mut stack| {
            Some(Holder {
                region: row.path.last()?,
                frame: stack.frames.pop()?,
                amount: stack.amount,
            })
        });
        let holders: Vec<Holder> = Holder::merge(holders.collect());
        Vec::from_iter(holders.iter().take(MOST_LINES).map(|it| PageFunction {
            name: self.index_of(&brief(&it.frame.function)),
            marks: "",
            line: it.line().map(|line| self.index_of(&line)),
            figure: heap::held(samples, it.amount)[0].clone(),
            weight: it.amount.weight,
        }))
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
