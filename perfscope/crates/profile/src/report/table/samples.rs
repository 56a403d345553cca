//! Each region's most sampled functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::figures::share_cell;
use super::grid::{Block, Cell, Column, LineLabel, Style, TextPage};
use super::labels::ShortPaths;
use crate::profile::samples::{
    LocationKind, NamedFrame, NamedStack, SampleAmount, Samples, spell_line,
};
use crate::profile::{Profile, Row};
use crate::report::text::{printable, shorten, width};
use crate::report::{Options, units};

const MOST_FUNCTIONS: usize = 10;
const LEAST_SHARE: f64 = 0.01;

/// The short table has this many regions, and divides about this many functions among them.
const SHORT_REGIONS: usize = 4;
const SHORT_FUNCTIONS: f64 = 10.0;
const FEWEST_FUNCTIONS: usize = 2;

/// Under a function stand those inlined into it that have this share of the region by themselves.
const LEAST_INLINED_SHARE: f64 = 0.1;

pub(super) const LINE_COLUMNS: usize = 26;

/// Nothing in a file shows that this has happened, unless both names were kept.
pub(super) const MERGED_FUNCTIONS: &str = "the compiler merges functions that have the same code, so one name may stand for the others too";

/// A narrower table would have to list every function again to show its line.
pub(super) const WIDTH_FOR_LINES: usize = 80;

/// A longer name loses its generic arguments and its trait, and then its modules if need be.
const LONG_NAME: usize = 40;

struct RegionSamples<'a> {
    row: &'a Row,
    stacks: Vec<NamedStack<'a>>,
    amount: SampleAmount,
}

/// The samples of one function in one region.
#[derive(Default)]
struct FunctionSamples<'a> {
    amount: SampleAmount,
    lines: BTreeMap<(&'a str, u32), u64>,
    inlined: BTreeMap<&'a str, FunctionSamples<'a>>,
}

/// One line of the table.
struct SampleLine {
    label: LineLabel,
    count: u64,
    share: Cell,
    in_kernel: Cell,
    source: Cell,
}

pub(super) fn write(
    page: &mut TextPage,
    profile: &Profile,
    options: &Options,
    short_paths: &ShortPaths,
    shown: &[&Row],
) {
    let Some(samples) = &profile.samples else {
        return;
    };
    let missing: Vec<Row> = samples.missing_rows(profile);
    let mut regions: Vec<RegionSamples> = (shown.iter().copied().chain(&missing))
        .map(|row| RegionSamples::new(row, samples.stacks_of(profile, row)))
        .filter(|region| region.amount.weight > 0)
        .collect();
    regions.sort_by_key(|region| &region.row.place);
    if regions.is_empty() {
        page.end_line();
        let text: String = format!("no sample of {} was taken", samples.subject());
        return page.note("note:", Style::Bold, &text);
    }
    let (sampled, is_short): (usize, bool) = (regions.len(), options.row_limit.is_some());
    let whole: f64 = regions.iter().map(|it| it.amount.weight as f64).sum();
    if is_short && sampled > SHORT_REGIONS {
        let mut heaviest: Vec<(Reverse<u64>, usize)> = (regions.iter().enumerate())
            .map(|(at, region)| (Reverse(region.amount.weight), at))
            .collect();
        heaviest.sort();
        let mut kept = (0..).map(|at| heaviest[..SHORT_REGIONS].iter().any(|it| it.1 == at));
        regions.retain(|_| kept.next() == Some(true));
    }

    let rows: Vec<&Row> = regions.iter().map(|region| region.row).collect();
    let mut lines: Vec<SampleLine> = Vec::new();
    for (region, label) in regions.iter().zip(short_paths.labels(profile, &rows)) {
        lines.push(SampleLine {
            label: LineLabel { marks: "", ..label },
            count: region.amount.count,
            share: Cell::default(),
            in_kernel: region.share_in_kernel(samples, profile),
            source: Cell::default(),
        });
        let due: f64 = (SHORT_FUNCTIONS * region.amount.weight as f64 / whole).round();
        let room: usize = match is_short {
            true => (due as usize).max(FEWEST_FUNCTIONS),
            false => MOST_FUNCTIONS,
        };
        region.add_functions(room, &mut lines);
    }
    let is_wide: bool = options.width.is_none_or(|it| it >= WIDTH_FOR_LINES);
    write_lines(page, samples, lines, is_wide);

    if sampled > regions.len() {
        let others: usize = sampled - regions.len();
        let text: String = format!("a report in a file has the samples of {others} more regions");
        page.note("note:", Style::Bold, &text);
    }
    if samples.is_looked_up && !is_short {
        page.note("note:", Style::Bold, MERGED_FUNCTIONS);
    }
    if !samples.is_looked_up && !samples.locations.is_empty() {
        let text: &str = "to name these addresses, start the program with `perfscope run`, or save a \
            JSON profile for `perfscope report`";
        page.note("note:", Style::Bold, text);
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

impl<'a> RegionSamples<'a> {
    fn new(row: &'a Row, stacks: Vec<NamedStack<'a>>) -> RegionSamples<'a> {
        let mut amount = SampleAmount::default();
        stacks.iter().for_each(|stack| amount.add(stack.amount));
        RegionSamples {
            row,
            stacks,
            amount,
        }
    }

    fn add_functions(&self, room: usize, lines: &mut Vec<SampleLine>) {
        let mut functions: BTreeMap<(&str, LocationKind), FunctionSamples> = BTreeMap::new();
        for stack in &self.stacks {
            // Work in the kernel is listed by the function that entered it.
            let frames: &[NamedFrame] = match &stack.frames[..] {
                [callers @ .., _] if stack.kind == LocationKind::Kernel && !callers.is_empty() => {
                    callers
                }
                frames => frames,
            };
            let start: usize = frames.iter().rposition(|it| !it.is_inlined).unwrap_or(0);
            let code: &[NamedFrame] = &frames[start..];
            // A line of the standard library says less than the program's line that called it.
            let own: usize = code.iter().rposition(|it| !it.is_standard()).unwrap_or(0);
            let function = functions
                .entry((&code[0].function, stack.kind))
                .or_default();
            function.add(&code[own], stack.amount);
            if own > 0 {
                let inlined = function.inlined.entry(&code[own].function).or_default();
                inlined.add(&code[own], stack.amount);
            }
        }
        let whole: f64 = self.amount.weight as f64;
        for ((name, kind), function) in heaviest(&functions, LEAST_SHARE * whole).take(room) {
            let marks: &str = match kind {
                LocationKind::Kernel if name != "[kernel]" => " [kernel]",
                _ => "",
            };
            lines.push(function.line("  ", name, marks, whole));
            for (name, inlined) in heaviest(&function.inlined, LEAST_INLINED_SHARE * whole) {
                lines.push(inlined.line("    ", name, " (inlined)", whole));
            }
        }
    }

    fn share_in_kernel(&self, samples: &Samples, profile: &Profile) -> Cell {
        let weight_of = |kind: LocationKind| -> f64 {
            let stacks = self.stacks.iter().filter(|stack| stack.kind == kind);
            stacks.fold(0.0, |sum, stack| sum + stack.amount.weight as f64)
        };
        let (user, kernel): (f64, f64) = (
            weight_of(LocationKind::User),
            weight_of(LocationKind::Kernel),
        );
        let text: Option<String> = match samples.user_only {
            false => (user + kernel > 0.0).then(|| units::percent(kernel / (user + kernel))),
            true => (samples.unsampled_share(profile, self.row, self.amount))
                .map(|share| format!("~{:.0}%", share * 100.0)),
        };
        text.map_or_else(Cell::missing, Cell::plain)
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
        0 => short.replace("::::", "::").trim_end_matches(':').to_owned(),
        // It was no bracket, as in C++'s `operator<`.
        _ => name.to_owned(),
    }
}

/// A long one loses its `src`, and then its middle.
pub(super) fn place_cell(place: Option<&str>) -> Cell {
    let mut place: &str = place.unwrap_or_default();
    let without_src: String = place.replacen("/src/", "/", 1);
    if width(place) > LINE_COLUMNS {
        place = &without_src;
    }
    Cell::plain(shorten(&printable(place), LINE_COLUMNS).into_owned())
}

/// Those with at least this weight, the heaviest first.
fn heaviest<'a, 'b, Key: Copy + Ord>(
    functions: &'a BTreeMap<Key, FunctionSamples<'b>>,
    least: f64,
) -> impl Iterator<Item = (Key, &'a FunctionSamples<'b>)> {
    let mut heavy: Vec<(Key, &FunctionSamples)> = (functions.iter().map(|(&key, it)| (key, it)))
        .filter(|(_, function)| function.amount.weight as f64 >= least)
        .collect();
    heavy.sort_by_key(|&(key, function)| (Reverse(function.amount.weight), key));
    heavy.into_iter()
}

impl<'a> FunctionSamples<'a> {
    fn add(&mut self, frame: &NamedFrame<'a>, amount: SampleAmount) {
        self.amount.add(amount);
        if let Some(line) = frame.file.zip(frame.line) {
            let weight: &mut u64 = self.lines.entry(line).or_default();
            *weight = weight.saturating_add(amount.weight);
        }
    }

    fn line(&self, indent: &str, name: &str, marks: &'static str, whole: f64) -> SampleLine {
        let hottest = (self.lines.iter()).max_by_key(|&(line, weight)| (weight, Reverse(line)));
        let source: Option<String> = hottest.map(|(&(file, line), _)| spell_line(file, line));
        SampleLine {
            label: LineLabel {
                heading: None,
                indent: indent.to_owned(),
                name: printable(&brief(name)).into_owned(),
                marks,
            },
            count: self.amount.count,
            share: share_cell("", self.amount.weight as f64 / whole),
            in_kernel: Cell::default(),
            source: place_cell(source.as_deref()),
        }
    }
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
            ("<app::Ast as Drop>::drop", "<app::Ast as Drop>::drop"),
        ] {
            assert_eq!(brief(name), short);
        }
        let operator: &str = "geometry::operator<(Point const&, Point const&)";
        assert_eq!(brief(operator), operator);
    }
}
