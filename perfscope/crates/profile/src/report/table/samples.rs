//! Each region's most sampled functions.

use std::cmp::Reverse;

use super::figures::share_cell;
use super::grid::{Block, Cell, Column, LineLabel, TextPage};
use super::labels::ShortPaths;
use crate::profile::samples::{RegionSamples, Samples, TopFunction};
use crate::profile::{Profile, Row};
use crate::report::text::{printable, shorten, width};
use crate::report::{Options, units};

/// The brief table has a region for each three functions that it has room for.
const FUNCTIONS_PER_REGION: usize = 3;

pub(super) const LINE_COLUMNS: usize = 26;

/// Always noted, since a binary shows no trace of a merge unless both symbols were kept.
pub(super) const MERGED_FUNCTIONS: &str = "the compiler merges functions that have the same code, so one name may stand for the others too";

/// A narrower table would have to list every function again to show its line.
pub(super) const WIDTH_FOR_LINES: usize = 80;

/// A longer name loses its generic arguments and its trait, and then its modules if need be.
const LONG_NAME: usize = 40;

struct SampledRow<'a> {
    row: &'a Row,
    samples: RegionSamples<'a>,
}

/// One line of the table.
struct SampleLine {
    label: LineLabel,
    count: u64,
    share: Cell,
    in_kernel: Cell,
    source: Cell,
}

/// The brief table divides about `room` functions among its most sampled regions.
pub(super) fn write(
    page: &mut TextPage,
    profile: &Profile,
    options: &Options,
    short_paths: &ShortPaths,
    shown: &[&Row],
    room: Option<usize>,
) {
    let Some(samples) = &profile.samples else {
        return;
    };
    let missing: Vec<Row> = samples.missing_rows(profile);
    let mut regions: Vec<SampledRow> = (shown.iter().copied().chain(&missing))
        .map(|row| SampledRow {
            row,
            samples: RegionSamples::new(samples.stacks_of(profile, row)),
        })
        .filter(|region| region.samples.amount.weight > 0)
        .collect();
    regions.sort_by_key(|region| &region.row.place);
    if regions.is_empty() {
        return;
    }
    let whole: f64 = regions
        .iter()
        .map(|it| it.samples.amount.weight as f64)
        .sum();
    if let Some(most) =
        (room.map(|it| it.div_ceil(FUNCTIONS_PER_REGION))).filter(|&it| it < regions.len())
    {
        let mut heaviest: Vec<(Reverse<u64>, usize)> = (regions.iter().enumerate())
            .map(|(at, region)| (Reverse(region.samples.amount.weight), at))
            .collect();
        heaviest.sort();
        let mut kept = (0..).map(|at| heaviest[..most].iter().any(|it| it.1 == at));
        regions.retain(|_| kept.next() == Some(true));
    }

    let rows: Vec<&Row> = regions.iter().map(|region| region.row).collect();
    let mut lines: Vec<SampleLine> = Vec::new();
    for (region, label) in regions.iter().zip(short_paths.labels(profile, &rows)) {
        lines.push(SampleLine {
            label: LineLabel { marks: "", ..label },
            count: region.samples.amount.count,
            share: Cell::default(),
            in_kernel: region.share_in_kernel(samples, profile),
            source: Cell::default(),
        });
        let due = |room: usize| {
            ((room as f64 * region.samples.amount.weight as f64 / whole).round() as usize).max(1)
        };
        region.add_functions(room.map_or(usize::MAX, due), &mut lines);
    }
    let is_wide: bool = options.width.is_none_or(|it| it >= WIDTH_FOR_LINES);
    write_lines(page, samples, lines, is_wide);
}

/// What is to be done about samples that show nothing.
pub(super) fn note_on_names(profile: &Profile) -> Option<String> {
    let samples: &Samples = profile.samples.as_ref()?;
    match samples.stacks.is_empty() {
        true => Some(format!("no sample of {} was taken; give the program more to do, or a shorter period", samples.subject())),
        false => (!samples.is_looked_up && !samples.locations.is_empty()).then(|| {
            "to name these addresses, start the program with `perfscope run`, or save a JSON profile \
             for `perfscope report`"
                .to_owned()
        }),
    }
}

fn write_lines(page: &mut TextPage, samples: &Samples, lines: Vec<SampleLine>, is_wide: bool) {
    let column =
        |heading: &str, cell: fn(&SampleLine) -> Cell| Column::new(heading, lines.iter().map(cell));
    let mut figures: Vec<Column> = vec![
        column("samples", |line| Cell::plain(units::calls(line.count))),
        column("of region", |line| line.share.clone()),
    ];
    if samples.is_clock && !samples.by_timer {
        figures.push(column("kernel", |line| line.in_kernel.clone()));
    }
    let mut blocks: Vec<Block> = vec![Block::new(&samples.subject(), figures)];
    if is_wide && lines.iter().any(|line| !line.source.text.is_empty()) {
        let sources: Column = column("hottest line", |line| line.source.clone());
        blocks.push(Block::new("", vec![sources]));
    }
    let labels: Vec<LineLabel> = lines.into_iter().map(|line| line.label).collect();
    page.grid("region, and its top functions", &labels, &[blocks]);
}

impl SampledRow<'_> {
    fn add_functions(&self, room: usize, lines: &mut Vec<SampleLine>) {
        let whole: f64 = self.samples.amount.weight as f64;
        let line = |indent: &str, function: &TopFunction| SampleLine {
            label: LineLabel {
                heading: None,
                indent: indent.to_owned(),
                name: printable(&brief(function.name)).into_owned(),
                marks: function.marks,
            },
            count: function.amount.count,
            share: share_cell("", function.amount.weight as f64 / whole),
            in_kernel: Cell::default(),
            source: place_cell(function.hottest_line.as_deref()),
        };
        for function in self.samples.top_functions().iter().take(room) {
            lines.push(line("  ", function));
            lines.extend(function.inlined.iter().map(|it| line("    ", it)));
        }
    }

    fn share_in_kernel(&self, samples: &Samples, profile: &Profile) -> Cell {
        match self.samples.kernel_share(samples, profile, self.row) {
            Some(share) if samples.user_only => Cell::plain(format!("~{:.0}%", share * 100.0)),
            Some(share) => Cell::plain(units::percent(share)),
            None => Cell::missing(),
        }
    }
}

/// `<app::Parser<F> as core::iter::Iterator>::next` as `app::Parser::next`, if it is long.
pub fn brief(name: &str) -> String {
    if name.len() <= LONG_NAME || name.ends_with("same code]") {
        return name.to_owned();
    }
    let (mut short, mut depth): (String, usize) = (String::new(), 0);
    let mut rest: &str = name.strip_prefix('<').unwrap_or(name);
    let mut is_in_type: bool = rest.len() < name.len();
    while let Some(next) = rest.chars().next() {
        // An arrow, as in `fn() -> u8`, closes nothing.
        let token: &str = &rest[..if rest.starts_with("->") {
            2
        } else {
            next.len_utf8()
        }];
        match token {
            "<" => depth += 1,
            " " if depth == 0 && is_in_type && rest.starts_with(" as ") => {
                (depth, is_in_type) = (1, false);
            }
            ">" if depth > 0 => depth -= 1,
            ">" if is_in_type => is_in_type = false,
            _ if depth == 0 => short.push_str(token),
            _ => {}
        }
        rest = &rest[token.len()..];
    }
    match depth {
        0 => without_parameters(short.replace("::::", "::").trim_end_matches(':')).to_owned(),
        // It was no bracket, as in C++'s `operator<`.
        _ => name.to_owned(),
    }
}

/// Drops the parameter list that ends a C++ function's name.
fn without_parameters(name: &str) -> &str {
    let follows_name = |&(at, _): &(usize, &str)| name[..at].ends_with(char::is_alphanumeric);
    (name.match_indices('(').find(follows_name)).map_or(name, |(at, _)| &name[..at])
}

/// A file and line. If that is too long, it loses its `src` and then its middle.
pub(super) fn place_cell(place: Option<&str>) -> Cell {
    let mut place: &str = place.unwrap_or_default();
    let without_src: String = place.replacen("/src/", "/", 1);
    if width(place) > LINE_COLUMNS {
        place = &without_src;
    }
    Cell::plain(shorten(&printable(place), LINE_COLUMNS).into_owned())
}

#[cfg(test)]
mod tests {
    use super::brief;

    #[test]
    fn a_long_name_loses_its_trait_and_its_arguments() {
        for (name, short) in [
            (
                "<app::Parser<F> as core::iter::Iterator>::next",
                "app::Parser::next",
            ),
            (
                "<alloc::vec::Vec<fn() -> app::Token>>::push::<u8>",
                "alloc::vec::Vec::push",
            ),
            (
                "llvm::GVNPass::performPRE(llvm::Function&, bool)",
                "llvm::GVNPass::performPRE",
            ),
            ("<app::Ast as Drop>::drop", "<app::Ast as Drop>::drop"),
        ] {
            assert_eq!(brief(name), short);
        }
        let operator: &str = "geometry::operator<(Point const&, Point const&)";
        assert_eq!(brief(operator), operator);
    }
}
