//! The table for people: a call tree with time, counts and metrics beside it, and notes below.

mod figures;
pub(crate) mod grid;
mod imbalance;
pub(crate) mod labels;
mod notes;
#[cfg(test)]
mod tests;

use super::Options;
use super::tree::trees;
use crate::profile::{Aggregate, EventInfo, Profile, Row};
use grid::{Page, Style};

/// The event that is shown beside wall time.
const CPU_TIME: &str = "task-clock";

pub(crate) fn render(profile: &Profile, options: &Options) -> String {
    let trees = trees(profile, &options.sort);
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
    page.title(&title(profile));
    if rows.is_empty() {
        page.note("note:", Style::Bold, "no regions were recorded");
    } else {
        let mut time = vec![
            figures::calls(&rows),
            figures::wall_time(&rows),
            figures::self_share(&trees),
        ];
        let mut counts = Vec::new();
        for &(index, event) in &events {
            let family = if event.key == CPU_TIME {
                &mut time
            } else {
                &mut counts
            };
            family.push(figures::event(&rows, index, event));
        }
        let call_time = figures::call_time(&rows).into_iter().collect();
        let mut labels = labels::of_trees(&trees, page.label_room());
        for (label, row) in labels.iter_mut().zip(&rows) {
            label.marks = labels::marks(profile, row);
        }
        page.grid(
            "region",
            &labels,
            &[time, counts, std::mem::take(&mut metrics.blocks), call_time],
        );
    }

    let with_items: Vec<&Row> = rows.into_iter().filter(|row| row.items.is_some()).collect();
    if !with_items.is_empty() {
        let labels = labels::of_paths(with_items.iter().copied());
        page.grid(
            "region",
            &labels,
            &[figures::per_item(&with_items, &events)],
        );
    }
    imbalance::write(&mut page, profile);
    notes::write(&mut page, profile, &events, &metrics);
    page.finish()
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

pub(super) fn title(profile: &Profile) -> String {
    let mut title = "perfscope".to_owned();
    if let Some((program, arguments)) = profile.host.command.split_first() {
        title.extend([": ", program.rsplit('/').next().unwrap_or(program)]);
        title.extend(arguments.iter().flat_map(|argument| [" ", argument]));
    }
    if profile.aggregate != Aggregate::Global {
        title.extend([", by ", profile.aggregate.name()]);
    }
    title
}
