//! The table for people: a call tree with time, counts and metrics beside it, and notes below.

mod brief;
mod digest;
mod figures;
pub mod functions;
pub mod grid;
pub(super) mod heap;
mod imbalance;
mod in_flight;
pub mod labels;
mod notes;
mod samples;
mod screen;
mod slowest;
#[cfg(test)]
mod tests;
mod waits;

use figures::MetricBlocks;
use grid::{Block, Style, TextPage};
use labels::ShortPaths;
use perfscope_events::event::{generic_code, kind};

use super::columns::{Basis, Per, ReportRow, Section, Subjects};
use super::tree::{ReportTree, trees};
use super::{Options, spread};
use crate::profile::{Aggregate, CPU_TIME, EventInfo, Profile, Row};

/// With more counts than this, the brief table has only their totals.
const COUNTS_WITH_SELF: usize = 3;

/// The events and metrics that a table has columns for.
struct Shown<'a> {
    events: Vec<(usize, &'a EventInfo)>,
    metrics: Vec<usize>,
    /// Events that have no column only because they are 0 in every row.
    zeros: Vec<&'a str>,
    is_brief: bool,
}

impl<'a> Shown<'a> {
    fn new(profile: &'a Profile, options: &Options) -> Shown<'a> {
        let mut shown = Shown {
            events: options.counted_events(profile),
            metrics: options.metrics(profile),
            zeros: Vec::new(),
            is_brief: options.is_brief,
        };
        if options.is_brief && options.columns.is_none() {
            shown.keep_what_matters(profile);
        }
        shown
    }

    /// The blocks of a section below the tree.
    fn section(&self, profile: &Profile, section: Section, rows: &[&Row]) -> Vec<Block> {
        let subjects = Subjects {
            profile,
            events: &self.events,
            metrics: &self.metrics,
        };
        figures::section(
            subjects,
            section,
            &ReportRow::all(profile, rows.iter().copied()),
        )
    }
}

pub fn render(profile: &Profile, options: &Options) -> String {
    if options.is_brief {
        return screen::render(profile, options);
    }
    let trees: Vec<ReportTree> = trees(profile, &options.sort);
    let self_sums = Vec::from_iter(trees.iter().map(|it| figures::self_sum(profile, it)));
    let (rows, shown) = (rows_of(&trees), Shown::new(profile, options));
    let (short_paths, mut page) = (ShortPaths::new(profile), TextPage::new(options));
    let only = |is_telling: fn(&Row) -> bool| {
        Vec::from_iter(rows.iter().copied().filter(|row| is_telling(row)))
    };

    write_title(&mut page, profile);
    let metrics: MetricBlocks = write_tree(&mut page, profile, &trees, &self_sums, &shown);
    samples::write(&mut page, profile, options, &short_paths, &rows, None);
    heap::write(&mut page, profile, options, None);
    waits::write(&mut page, profile, &short_paths, &rows, &shown);
    let timed: Vec<&Row> = only(figures::has_telling_call_times);
    write_call_times(&mut page, profile, &short_paths, &timed, &shown);
    slowest::write(&mut page, profile, &short_paths, &timed, &shown);
    in_flight::write(&mut page, profile, None);
    write_items(
        &mut page,
        profile,
        &short_paths,
        &only(|row| row.items.is_some()),
        &shown,
    );
    write_spread(&mut page, profile, &short_paths, &rows, &shown);
    imbalance::write(&mut page, profile, &short_paths, &rows);
    notes::write_all(
        &mut page,
        &notes::full(profile, &shown, &metrics, waits::legend(profile)),
    );
    page.finish()
}

fn write_title(page: &mut TextPage, profile: &Profile) {
    if let Some(text) = distortion(profile) {
        page.note("perfscope:", Style::Caution, &text);
    }
    page.title(&title(profile));
}

/// `self_sums` are those of the whole trees, before any rows were left out. Gives what the notes must
/// say of the metrics.
fn write_tree<'a>(
    page: &mut TextPage,
    profile: &'a Profile,
    trees: &[ReportTree],
    self_sums: &[f64],
    shown: &Shown,
) -> MetricBlocks<'a> {
    let rows: Vec<&Row> = rows_of(trees);
    let mut metrics: MetricBlocks = figures::metrics(profile, &rows, &shown.metrics);
    if rows.is_empty() {
        page.note("note:", Style::Bold, "no regions were recorded");
        return metrics;
    }
    let tree_rows: Vec<ReportRow> = (trees.iter().zip(self_sums))
        .flat_map(|(tree, &self_sum)| {
            tree.nodes.iter().map(move |node| {
                let mut row = ReportRow::new(profile, node.row);
                row.self_of_tree = Some(self_sum);
                row
            })
        })
        .collect();
    let families = beside_the_tree(
        profile,
        &tree_rows,
        shown,
        std::mem::take(&mut metrics.blocks),
    );
    let mut labels = labels::of_trees(trees, page.label_room());
    for (label, row) in labels.iter_mut().zip(&rows) {
        label.marks = labels::marks(profile, row);
    }
    page.grid("region", &labels, &families);
    metrics
}

fn write_items(
    page: &mut TextPage,
    profile: &Profile,
    short_paths: &ShortPaths,
    rows: &[&Row],
    shown: &Shown,
) {
    if !rows.is_empty() {
        let blocks: Vec<Block> = shown.section(profile, Section::Items, rows);
        page.grid("region", &short_paths.labels(profile, rows), &[blocks]);
    }
}

fn write_spread(
    page: &mut TextPage,
    profile: &Profile,
    short_paths: &ShortPaths,
    rows: &[&Row],
    shown: &Shown,
) {
    let regions: Vec<Row> = spread::regions(profile, rows);
    if !regions.is_empty() {
        let columns = spread::columns(profile, &regions, &shown.events).into_iter();
        let labels = short_paths.labels(profile, &Vec::from_iter(&regions));
        page.grid(
            "one run",
            &labels,
            &[columns.map(figures::spread).collect()],
        );
    }
}

fn rows_of<'a>(trees: &[ReportTree<'a>]) -> Vec<&'a Row> {
    (trees.iter().flat_map(|tree| &tree.nodes))
        .map(|node| node.row)
        .collect()
}

/// The families of blocks that have a line for each row: the times, the counts, and `metrics`.
fn beside_the_tree(
    profile: &Profile,
    rows: &[ReportRow],
    shown: &Shown,
    metrics: Vec<Block>,
) -> Vec<Vec<Block>> {
    let of_events = |events: &[(usize, &EventInfo)], has_self: bool| -> Vec<Block> {
        let subjects = Subjects {
            events,
            ..Subjects::none(profile)
        };
        let columns = subjects.shown(rows, |spec| {
            spec.per == Per::Event
                && spec.sections.contains(&Section::Tree)
                && (has_self || spec.basis != Basis::EventSelf)
        });
        figures::blocks(&columns, rows)
    };
    let (clock, counts): (Vec<_>, Vec<_>) = (shown.events.iter().copied())
        .filter(|&(index, _)| Some(index) != profile.simulated_instructions())
        .partition(|(_, event)| event.key == CPU_TIME);
    let mut time: Vec<Block> = figures::section(Subjects::none(profile), Section::Tree, rows);
    time.extend(of_events(&clock, !shown.is_brief));
    let bars: Vec<Block> = figures::section(Subjects::none(profile), Section::Bars, rows);
    if shown.is_brief {
        time.extend(bars);
        let mut others: Vec<Block> = of_events(&counts, counts.len() <= COUNTS_WITH_SELF);
        others.extend(metrics);
        return vec![time, others];
    }
    let mut families: Vec<Vec<Block>> = vec![time, bars];
    // Cycles are read beside instructions, so they must not fill up the kernel's section.
    let alike = counts.chunk_by(|a, b| is_software(a.1) == is_software(b.1));
    families.extend(alike.map(|family| of_events(family, true)));
    families.push(metrics);
    families
}

fn write_call_times(
    page: &mut TextPage,
    profile: &Profile,
    short_paths: &ShortPaths,
    rows: &[&Row],
    shown: &Shown,
) {
    if !rows.is_empty() {
        let mut labels = short_paths.labels(profile, rows);
        for (label, row) in labels.iter_mut().zip(rows) {
            if row.is_recursive() && label.marks.is_empty() {
                label.marks = labels::RECURSIVE;
            }
        }
        page.grid(
            "region",
            &labels,
            &[shown.section(profile, Section::CallTimes, rows)],
        );
    }
}

/// The waits, the slowest calls and those in flight, for other formats to repeat.
pub(super) fn waits_and_slowest_alone(profile: &Profile, options: &Options) -> String {
    let rows: Vec<&Row> = rows_of(&trees(profile, &options.sort));
    let (mut page, short_paths) = (plain_page(options), ShortPaths::new(profile));
    let shown = Shown::new(profile, options);
    waits::write(&mut page, profile, &short_paths, &rows, &shown);
    slowest::write(&mut page, profile, &short_paths, &rows, &shown);
    in_flight::write(&mut page, profile, None);
    page.finish()
}

fn plain_page(options: &Options) -> TextPage {
    TextPage::new(&Options {
        colour: false,
        ..options.clone()
    })
}

/// What comes before all else, if measuring took much of the time.
pub(super) fn distortion(profile: &Profile) -> Option<String> {
    let distortion = profile.distortion()?;
    Some(format!(
        "about {} of the time on a CPU went on measuring; use #[counted(skip)] or PERFSCOPE_SKIP for \
         the regions that are called most, such as {}",
        super::units::percent(distortion.share),
        distortion.busiest
    ))
}

fn is_software(event: &EventInfo) -> bool {
    let name = event.key.split([':', '#']).next().unwrap_or_default();
    event.has_no_overhead()
        || generic_code(name).is_some_and(|(kind, _)| {
            matches!(kind, kind::SOFTWARE | kind::ALLOCATION | kind::SCHEDULER)
        })
}

/// The legend, remarks and warnings that stand under the table, for other formats to repeat.
pub(super) fn notes_alone(profile: &Profile, options: &Options) -> String {
    let rows: Vec<&Row> = profile.rows.iter().collect();
    let metrics = figures::metrics(profile, &rows, &options.metrics(profile));
    let mut page: TextPage = plain_page(options);
    notes::write_all(
        &mut page,
        &notes::full(profile, &Shown::new(profile, options), &metrics, None),
    );
    page.finish()
}

/// The remarks alone, without the legend and the warnings.
pub(super) fn remarks(profile: &Profile, options: &Options) -> Vec<String> {
    let rows: Vec<&Row> = profile.rows.iter().collect();
    let metrics = figures::metrics(profile, &rows, &options.metrics(profile));
    notes::remarks(profile, &Shown::new(profile, options), &metrics)
}

pub(super) fn title(profile: &Profile) -> String {
    let mut title = "perfscope".to_owned();
    if let Some((program, arguments)) = profile.host.command.split_first() {
        title.extend([": ", program.rsplit('/').next().unwrap_or(program)]);
        title.extend(arguments.iter().flat_map(|argument| [" ", argument]));
    }
    if profile.aggregate != Aggregate::Global {
        title.extend([", by ", group_kind(profile)]);
    }
    title.extend(profile.is_flat.then_some(", flat"));
    title.extend(profile.is_simulated().then_some(", simulated"));
    if let runs @ 2.. = profile.runs.len() {
        title += &format!(", sum of {runs} runs");
    }
    title.extend(profile.is_part.then_some(", a part"));
    if let Some(period) = profile.period.filter(|_| profile.is_part) {
        title += &format!(
            " that covers {}",
            super::units::duration(period.duration_ns as f64)
        );
    }
    title
}

/// What one group is called in a sentence.
pub(super) fn group_kind(profile: &Profile) -> &'static str {
    match profile.aggregate {
        Aggregate::Cpu => "CPU",
        other => other.name(),
    }
}
