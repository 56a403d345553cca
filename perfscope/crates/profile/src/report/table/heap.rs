//! The lines that hold the most memory: at the process's peak, and when the profile was taken.

use perfscope_events::event::memory;

use super::figures::share_cell;
use super::grid::{Block, Cell, Column, LineLabel, TextPage};
use super::samples::{WIDTH_FOR_LINES, brief, place_cell};
use crate::profile::samples::{Holder, SampleAmount, Samples};
use crate::profile::{EventInfo, Profile};
use crate::report::text::{printable, shorten};
use crate::report::{Options, estimates, units};

const MOST_LINES: usize = 12;
const REGION_COLUMNS: usize = 18;
const LEAST_SHARE: f64 = 0.01;

/// A block of this many times [`Samples::unseen`] is almost certain to be sampled.
const SURE_SIZE: u64 = 10;

/// The brief table divides `room` lines among its events.
pub(super) fn write(
    page: &mut TextPage,
    profile: &Profile,
    options: &Options,
    room: Option<usize>,
) {
    let events: &[&str] = match options.is_brief {
        true => &[memory::AT_PEAK, memory::LIVE],
        false => &[memory::AT_PEAK, memory::LIVE, memory::ALLOCATED],
    };
    let sets = events.iter().filter_map(|&event| {
        (profile.heap.iter()).find(|it| it.event == event && !it.stacks.is_empty())
    });
    for samples in sets.filter(|it| it.is_looked_up) {
        write_set(
            page,
            samples,
            options,
            room.map_or(MOST_LINES, |it| it.div_ceil(2)),
        );
    }
}

/// What stands in for the lines, until the command has named them.
pub(super) fn note_on_names(profile: &Profile) -> Option<String> {
    let is_unnamed =
        |it: &&Samples| !it.is_looked_up && !it.stacks.is_empty() && it.event != memory::ALLOCATED;
    let sum = |it: &Samples| format!("{} {}", it.event, bytes(it.whole()));
    let sums: Vec<String> = profile.heap.iter().filter(is_unnamed).map(sum).collect();
    (!sums.is_empty()).then(|| {
        format!(
            "the whole process has {}; to see the lines that hold them, start the program with \
             `perfscope run --heap`, or save a JSON profile for `perfscope report`",
            sums.join(", ")
        )
    })
}

pub(in crate::report) fn bytes(amount: SampleAmount) -> String {
    let event = EventInfo {
        unit: "bytes".to_owned(),
        ..EventInfo::named("")
    };
    let error: f64 = amount.error.unwrap_or(0) as f64;
    estimates::marked(amount.weight as f64, error, |it| {
        units::quantity(&event, it)
    })
}

fn blocks(amount: SampleAmount) -> String {
    let sign: &str = if amount.error > Some(0) { "~" } else { "" };
    sign.to_owned() + &units::count(amount.blocks as f64)
}

/// The bytes and the blocks that one line holds, with their signs.
pub(in crate::report) fn held(samples: &Samples, amount: SampleAmount) -> [String; 2] {
    // The sampled blocks are exact, but the line may also hold small ones that no sample hit.
    let is_small: bool = amount.weight / amount.blocks.max(1) / SURE_SIZE < samples.unseen;
    let bound: &str = if amount.error == Some(0) && is_small {
        "≥"
    } else {
        ""
    };
    [bytes(amount), blocks(amount)].map(|text| bound.to_owned() + &text)
}

fn write_set(page: &mut TextPage, samples: &Samples, options: &Options, most: usize) {
    let whole: SampleAmount = samples.whole();
    let share = |holder: &Holder| holder.amount.weight as f64 / whole.weight as f64;
    let mut holders: Vec<Holder> = samples.holders();
    // The standard library keeps a few blocks to the end in every program.
    if options.is_brief && holders.iter().all(Holder::is_standard) {
        return;
    }
    holders.truncate(most);
    holders.retain(|holder| share(holder) >= LEAST_SHARE);

    let label = |indent: &str, name: &str| LineLabel {
        heading: None,
        indent: indent.to_owned(),
        name: printable(&brief(name)).into_owned(),
        marks: "",
    };
    let labels: Vec<LineLabel> = [label("", "the whole process")]
        .into_iter()
        .chain(holders.iter().map(|it| label("  ", &it.frame.function)))
        .collect();
    let column = |heading: &str, of_whole: String, cell: &dyn Fn(&Holder) -> Cell| {
        let cells = [Cell::plain(of_whole)].into_iter();
        Column::new(heading, cells.chain(holders.iter().map(cell)))
    };
    let of_holder = |at: usize, it: &Holder| Cell::plain(held(samples, it.amount)[at].clone());
    let figures: Vec<Column> = vec![
        column("bytes", bytes(whole), &|it| of_holder(0, it)),
        column("share", String::new(), &|it| share_cell("", share(it))),
        column("blocks", blocks(whole), &|it| of_holder(1, it)),
    ];
    let mut places: Vec<Column> = Vec::new();
    if holders.iter().any(|it| it.frame.line.is_some()) {
        places.push(column("line", String::new(), &|it| {
            place_cell(it.line().as_deref())
        }));
    }
    if options.width.is_none_or(|it| it >= WIDTH_FOR_LINES) {
        places.push(column("region", String::new(), &|it| {
            let last: Option<&str> = it.region.rsplit("::").next();
            let name: &str = last
                .filter(|_| it.region.len() > REGION_COLUMNS)
                .unwrap_or(it.region);
            Cell::plain(shorten(&printable(name), REGION_COLUMNS).into_owned())
        }));
    }
    let mut blocks: Vec<Block> = vec![Block::new(&samples.event, figures)];
    blocks.extend((!places.is_empty()).then(|| Block::new("", places)));
    page.grid("allocated by", &labels, &[blocks]);
}
