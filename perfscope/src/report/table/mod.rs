//! The table for people: a call tree with time, counts and metrics beside it, and notes below.

mod digest;
mod figures;
pub(crate) mod grid;
mod imbalance;
pub(crate) mod labels;
mod notes;
mod samples;
#[cfg(test)]
mod tests;

use super::tree::trees;
use super::{Options, spread};
use crate::event::{generic_code, kind};
use crate::profile::{Aggregate, EventInfo, Profile, Row};
use grid::{Page, Style};

/// The event that is shown beside wall time.
const CPU_TIME: &str = "task-clock";

pub(crate) fn render(profile: &Profile, options: &Options) -> String {
    let mut trees = trees(profile, &options.sort);
    let self_sums: Vec<f64> = trees
        .iter()
        .map(|it| figures::self_sum(profile, it))
        .collect();
    if let Some(limit) = options.row_limit {
        digest::keep_costliest(profile, &mut trees, limit);
    }
    let rows: Vec<&Row> = trees
        .iter()
        .flat_map(|tree| &tree.nodes)
        .map(|node| node.row)
        .collect();
    let events: Vec<(usize, &EventInfo)> = options
        .events(profile)
        .into_iter()
        .filter(|&index| profile.is_counted(index))
        .filter_map(|index| Some((index, profile.events.get(index)?)))
        .collect();
    let mut metrics = figures::metrics(profile, &rows, &options.metrics(profile));

    let mut page = Page::new(options);
    if let Some(text) = distortion(profile) {
        page.note("perfscope:", Style::Caution, &text);
    }
    page.title(&title(profile));
    if rows.is_empty() {
        page.note("note:", Style::Bold, "no regions were recorded");
    } else {
        let (clock, counts): (Vec<_>, Vec<_>) = events
            .iter()
            .copied()
            .filter(|&(index, _)| Some(index) != profile.simulated_instructions())
            .partition(|(_, event)| event.key == CPU_TIME);
        let mut time = vec![
            figures::calls(&rows),
            figures::weight(profile, &rows, &trees, &self_sums),
        ];
        time.extend(figures::events(&rows, &clock));
        let mut families = vec![time];
        // Cycles are read beside instructions, so they must not fill up the kernel's section.
        let alike = counts.chunk_by(|a, b| is_software(a.1) == is_software(b.1));
        families.extend(alike.map(|family| figures::events(&rows, family)));
        families.push(std::mem::take(&mut metrics.blocks));
        let mut labels = labels::of_trees(&trees, page.label_room());
        for (label, row) in labels.iter_mut().zip(&rows) {
            label.marks = labels::marks(profile, row);
        }
        page.grid("region", &labels, &families);
    }

    let short_paths = labels::ShortPaths::new(profile);
    let only = |test: fn(&Row) -> bool| -> Vec<&Row> {
        rows.iter().copied().filter(|row| test(row)).collect()
    };
    let timed = only(figures::has_telling_call_times);
    if !timed.is_empty() {
        let blocks = vec![figures::calls(&timed), figures::call_time(&timed)];
        page.grid("region", &short_paths.labels(profile, &timed), &[blocks]);
    }
    let with_items = only(|row| row.items.is_some());
    if !with_items.is_empty() {
        let blocks = figures::per_item(&with_items, &events);
        page.grid(
            "region",
            &short_paths.labels(profile, &with_items),
            &[blocks],
        );
    }
    let regions: Vec<Row> = spread::regions(profile, &rows);
    if !regions.is_empty() {
        let columns = spread::columns(profile, &regions, &events).into_iter();
        let labels = short_paths.labels(profile, &Vec::from_iter(&regions));
        page.grid(
            "one run",
            &labels,
            &[columns.map(figures::spread).collect()],
        );
    }
    samples::write(&mut page, profile, options, &short_paths, &rows);
    imbalance::write(&mut page, profile, &short_paths, &rows);
    if rows.len() < profile.rows.len() {
        digest::write(&mut page, profile, rows.len());
    }
    notes::write(&mut page, profile, &events, &metrics);
    page.finish()
}

/// What comes before all else, if measuring took much of the time.
pub(super) fn distortion(profile: &Profile) -> Option<String> {
    let distortion = profile.distortion()?;
    Some(format!(
        "about {} of the time went on measuring; set PERFSCOPE_BUDGET=5%, or PERFSCOPE_SKIP to \
         the regions that are called most, such as {}",
        super::units::percent(distortion.share),
        distortion.busiest
    ))
}

fn is_software(event: &EventInfo) -> bool {
    let name = event.key.split([':', '#']).next().unwrap_or_default();
    generic_code(name).is_some_and(|(kind, _)| matches!(kind, kind::SOFTWARE | kind::ALLOCATION))
}

/// The legend, remarks and warnings that stand under the table, for other formats to repeat.
pub(super) fn notes_alone(profile: &Profile, options: &Options) -> String {
    let rows: Vec<&Row> = profile.rows.iter().collect();
    let metrics = figures::metrics(profile, &rows, &options.metrics(profile));
    let mut page = Page::new(&Options {
        colour: false,
        ..options.clone()
    });
    notes::write(
        &mut page,
        profile,
        &options.counted_events(profile),
        &metrics,
    );
    page.finish()
}

/// The remarks alone, without the legend and the warnings.
pub(super) fn remarks(profile: &Profile, options: &Options) -> Vec<String> {
    let rows: Vec<&Row> = profile.rows.iter().collect();
    let metrics = figures::metrics(profile, &rows, &options.metrics(profile));
    notes::remarks(profile, &options.counted_events(profile), &metrics)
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
    title.extend(profile.is_simulated().then_some(", simulated"));
    if let runs @ 2.. = profile.runs.len() {
        title += &format!(", sum of {runs} runs");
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
