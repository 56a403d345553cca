//! Fits the brief table on one screen. What matters most comes first, and a line names the rest.

use super::grid::{Style, TextPage};
use super::labels::ShortPaths;
use super::{
    Shown, brief, digest, figures, heap, imbalance, in_flight, notes, samples, slowest, waits,
};
use crate::profile::{Profile, Row};
use crate::report::Options;
use crate::report::tree::{ReportTree, cost, trees};

const SCREEN_LINES: usize = 40;

/// For the line that names what is left out, which may wrap.
const FOLD_LINES: usize = 3;

const MOST_ROWS: usize = 24;

/// Room is kept for this many of the tree's rows before any goes to a section that was asked for,
/// and for the next number before any goes to another section.
const ROWS_BEFORE_ASKED: usize = 4;
const ROWS_BEFORE_OTHERS: usize = 12;

/// A section is tried with this many entries, and then with fewer.
const SIZES: [usize; 4] = [10, 6, 3, 1];

type Write<'a> = Box<dyn Fn(&mut TextPage, usize) + 'a>;

struct Section<'a> {
    /// As the last line names it, if it is left out.
    name: &'static str,
    /// Whether a setting turned it on, so that it is what the user has come for.
    is_asked: bool,
    write: Write<'a>,
}

pub(super) fn render(profile: &Profile, options: &Options) -> String {
    let mut trees: Vec<ReportTree> = trees(profile, &options.sort);
    let self_sums = Vec::from_iter(trees.iter().map(|it| figures::self_sum(profile, it)));
    digest::keep_costliest(profile, &mut trees, &options.sort, MOST_ROWS);
    let (rows, shown) = (super::rows_of(&trees), Shown::new(profile, options));
    let text_of = |write: &dyn Fn(&mut TextPage)| {
        let mut page = TextPage::new(options);
        write(&mut page);
        page.finish()
    };
    let tree_of = |limit: usize| {
        let mut trees: Vec<ReportTree> = trees.clone();
        digest::keep_costliest(profile, &mut trees, &options.sort, limit);
        text_of(&|page| drop(super::write_tree(page, profile, &trees, &self_sums, &shown)))
    };
    let lines = |text: &str| text.lines().count();

    let head: String = text_of(&|page| super::write_title(page, profile));
    let metrics = figures::metrics(profile, &rows, &shown.metrics);
    let (notes, notes_left_out): (Vec<notes::Note>, usize) =
        notes::brief(profile, &shown, &metrics);
    let foot: String = text_of(&|page| notes::write_all(page, &notes));
    let mut room: usize = SCREEN_LINES.saturating_sub(lines(&head) + lines(&foot) + FOLD_LINES);

    let short_paths = ShortPaths::new(profile);
    let sections: Vec<Section> = sections(profile, options, &short_paths, &rows, &shown);
    let with_fewest_lines = |section| {
        let Section { write, .. } = &section;
        let fewest: usize = lines(&text_of(&|page| write(page, 1)));
        (fewest > 0).then_some((section, fewest))
    };
    let sections = Vec::from_iter(sections.into_iter().filter_map(with_fewest_lines));
    let [before_asked, before_others] =
        [ROWS_BEFORE_ASKED, ROWS_BEFORE_OTHERS].map(|it| lines(&tree_of(it)));
    let mut asked_left: usize = sections.iter().filter(|(it, _)| it.is_asked).count();
    let (mut texts, mut left_out): (Vec<(&str, String)>, Vec<String>) = Default::default();
    for (section, fewest_lines) in &sections {
        let spare: usize = room.saturating_sub(if section.is_asked {
            before_asked
        } else {
            before_others
        });
        // Sections that were asked for share the room equally, but each gets its smallest form if
        // that fits.
        let share: usize = (spare / asked_left.max(1)).max(*fewest_lines).min(spare);
        asked_left -= usize::from(section.is_asked);
        let mut tries = SIZES
            .into_iter()
            .map(|size| text_of(&|page| (section.write)(page, size)));
        match tries.find(|text| lines(text) <= share) {
            Some(text) => {
                room -= lines(&text);
                texts.push((section.name, text));
            }
            None => left_out.extend((section.name != HOTTEST).then(|| section.name.to_owned())),
        }
    }
    let fits = |&limit: &usize| lines(&tree_of(limit)) <= room;
    let row_count: usize = (1..=rows.len())
        .rev()
        .find(fits)
        .unwrap_or(rows.len().min(ROWS_BEFORE_ASKED));

    let rows_left_out: usize = profile.rows.len().saturating_sub(row_count);
    left_out.splice(..0, counted(rows_left_out, "row"));
    left_out.extend(counted(notes_left_out, "note"));
    let fold: String = text_of(&|page| {
        if !profile.rows.is_empty() {
            page.note("more:", Style::Bold, &fold_line(&left_out, &shown));
        }
    });
    let (first, later): (Vec<_>, Vec<_>) =
        texts.into_iter().partition(|&(name, _)| name == HOTTEST);
    let [first, later] =
        [first, later].map(|texts| String::from_iter(texts.into_iter().map(|(_, text)| text)));
    let gap: &str = if foot.is_empty() && !fold.is_empty() {
        "\n"
    } else {
        ""
    };
    [
        &head,
        &first,
        &tree_of(row_count),
        &later,
        &foot,
        gap,
        &fold,
    ]
    .concat()
}

/// It stands before the tree, which cannot show where the time of a large program went.
const HOTTEST: &str = "the hottest regions";

/// In the order in which they get room, and are shown.
fn sections<'a>(
    profile: &'a Profile,
    options: &'a Options,
    short_paths: &'a ShortPaths,
    rows: &'a [&'a Row],
    shown: &'a Shown,
) -> Vec<Section<'a>> {
    // The costliest of the rows that a section has something to say of, in their order in the tree.
    let top = move |size: usize, is_telling: fn(&Row) -> bool| {
        let mut ranked = Vec::from_iter(
            rows.iter()
                .copied()
                .enumerate()
                .filter(|(_, row)| is_telling(row)),
        );
        let cost_of = |row: &Row| cost(profile, row, &options.sort);
        ranked.sort_by(|(_, a), (_, b)| cost_of(b).total_cmp(&cost_of(a)));
        ranked.truncate(size);
        ranked.sort_by_key(|&(position, _)| position);
        Vec::from_iter(ranked.into_iter().map(|(_, row)| row))
    };
    let section = |name: &'static str, is_asked: bool, write: Write<'a>| Section {
        name,
        is_asked,
        write,
    };
    let has_call_times =
        |row: &Row| brief::has_telling_calls(row) && figures::has_telling_call_times(row);
    vec![
        section(
            "sampled functions",
            true,
            Box::new(move |page, size| {
                samples::write(
                    page,
                    profile,
                    options,
                    short_paths,
                    &Vec::from_iter(&profile.rows),
                    Some(size),
                );
            }),
        ),
        section(
            "the holders of memory",
            true,
            Box::new(move |page, size| heap::write(page, profile, options, Some(size))),
        ),
        section(
            "the slowest calls",
            true,
            Box::new(move |page, size| {
                let rows: Vec<&Row> = top(size.div_ceil(2), |row| {
                    brief::has_telling_calls(row) && !row.slowest.is_empty()
                });
                slowest::write(page, profile, short_paths, &rows, shown);
            }),
        ),
        section(
            "the spread of runs",
            true,
            Box::new(move |page, size| {
                super::write_spread(page, profile, short_paths, &top(size, |_| true), shown);
            }),
        ),
        section(
            "calls in flight",
            true,
            Box::new(move |page, size| in_flight::write(page, profile, Some(size))),
        ),
        section(
            "thread imbalance",
            true,
            Box::new(move |page, size| {
                imbalance::write(page, profile, short_paths, &top(size, |_| true));
            }),
        ),
        section(
            HOTTEST,
            false,
            Box::new(move |page, size| {
                if profile.rows.len() > MOST_ROWS && !profile.is_flat {
                    digest::write(page, profile, size);
                }
            }),
        ),
        section(
            "figures for each item",
            false,
            Box::new(move |page, size| {
                super::write_items(
                    page,
                    profile,
                    short_paths,
                    &top(size, |row| row.items.is_some()),
                    shown,
                );
            }),
        ),
        section(
            "call times",
            false,
            Box::new(move |page, size| {
                super::write_call_times(
                    page,
                    profile,
                    short_paths,
                    &top(size, has_call_times),
                    shown,
                );
            }),
        ),
        section(
            "waits",
            false,
            Box::new(move |page, size| {
                waits::write(
                    page,
                    profile,
                    short_paths,
                    &top(size, |row| row.is_async),
                    shown,
                );
            }),
        ),
    ]
}

fn counted(count: usize, noun: &str) -> Option<String> {
    (count > 0).then(|| format!("{count} more {noun}{}", if count > 1 { "s" } else { "" }))
}

fn fold_line(left_out: &[String], shown: &Shown) -> String {
    let named: String = left_out.iter().map(|it| format!("{it}, ")).collect();
    let zeros: String = match &shown.zeros[..] {
        [] => String::new(),
        zeros => format!(" (0 in every row: {})", notes::list(zeros)),
    };
    format!(
        "for {named}every count and percentile{zeros}, use --all, or record with PERFSCOPE_OUTPUT=run.txt (or .html)"
    )
}
