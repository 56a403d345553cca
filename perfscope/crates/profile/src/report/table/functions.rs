//! The table of functions, with each one's self and total.

use std::cmp::Reverse;

use super::grid::{Block, Cell, Column, LineLabel, Style, TextPage};
pub use super::samples::brief;
use super::samples::{MERGED_FUNCTIONS, place_cell};
use crate::profile::samples::SampleAmount;
use crate::profile::{EventInfo, Function, FunctionTable, Profile};
use crate::report::text::printable;
use crate::report::{Options, units};

/// The brief table has the first functions, and then those of the rest with the greatest totals. It
/// has none with less than this share in total.
const BRIEF_FIRST: usize = 20;
const BRIEF_LATER: usize = 10;
const BRIEF_SHARE: f64 = 0.005;
const BRIEF_CALLERS: usize = 3;

struct FunctionLine<'a> {
    label: LineLabel,
    own: Option<SampleAmount>,
    total: SampleAmount,
    place: Option<&'a str>,
}

impl FunctionTable {
    /// A weight, in its unit.
    pub fn spell(&self, weight: f64) -> String {
        let event = EventInfo {
            unit: self.unit.clone(),
            ..EventInfo::named("")
        };
        units::quantity(&event, weight)
    }
}

/// A line for each of the table's functions, in their order, and for any callers that they have.
pub fn render(profile: &Profile, table: &FunctionTable, options: &Options) -> String {
    let (shown, most_callers): (Vec<&Function>, usize) = match options.is_brief {
        true => (most_telling(table), BRIEF_CALLERS),
        false => (table.functions.iter().collect(), usize::MAX),
    };
    let lines: Vec<FunctionLine> = shown
        .iter()
        .flat_map(|it| lines_of(it, most_callers))
        .collect();
    let weight = |amount: SampleAmount| {
        let sign: &str = if table.error_of(amount) > 0.0 {
            "~"
        } else {
            ""
        };
        Cell::plain(sign.to_owned() + &table.spell(amount.weight as f64))
    };
    let share = |amount: SampleAmount| {
        let share: f64 = amount.weight as f64 / table.whole.weight as f64;
        let style: Style = if share < 0.05 {
            Style::Dim
        } else {
            Style::Accent
        };
        Cell::new(format!("{:.1}%", share * 100.0), style)
    };
    // No sample is not the same as no work.
    let own = |cell: &dyn Fn(SampleAmount) -> Cell| {
        Vec::from_iter(lines.iter().map(|line| match line.own {
            Some(own) if own.weight > 0 || table.is_exact => cell(own),
            Some(_) => Cell::missing(),
            None => Cell::default(),
        }))
    };
    let mut columns: Vec<Column> = vec![
        Column::new("self", own(&weight)),
        Column::new("self %", own(&share)),
        Column::new("total %", lines.iter().map(|line| share(line.total))),
    ];
    if options.width.is_none_or(|width| width >= 100) {
        columns.push(Column::new(
            "where",
            lines.iter().map(|line| place_cell(line.place)),
        ));
    }
    let blocks: Vec<Block> = vec![Block::new("", columns)];
    let mut page = TextPage::new(options);
    let source: String = match table.is_exact {
        true => String::new(),
        false => format!(", from {} samples", table.whole.count),
    };
    let whole: String = table.spell(table.whole.weight as f64);
    page.title(&format!(
        "{}: {whole} of {}{source}",
        super::title(profile),
        table.subject
    ));
    let labels: Vec<LineLabel> = lines.into_iter().map(|line| line.label).collect();
    page.grid("function", &labels, &[blocks]);
    page.end_line();
    notes(table, &shown).for_each(|note| page.note("note:", Style::Bold, &note));
    (profile.warnings.iter()).for_each(|it| page.note("warning:", Style::Caution, it));
    page.finish()
}

fn most_telling(table: &FunctionTable) -> Vec<&Function> {
    let is_large =
        |it: &&Function| it.total.weight as f64 >= BRIEF_SHARE * table.whole.weight as f64;
    let mut shown: Vec<&Function> = table.functions.iter().filter(is_large).collect();
    if let Some(later) = shown.get_mut(BRIEF_FIRST..) {
        later.sort_by_key(|it| Reverse(it.total.weight));
    }
    shown.truncate(BRIEF_FIRST + BRIEF_LATER);
    shown
}

fn lines_of(function: &Function, most_callers: usize) -> impl Iterator<Item = FunctionLine<'_>> {
    let label = |indent: &str, name: &str, marks: &'static str| LineLabel {
        heading: None,
        indent: indent.to_owned(),
        name: printable(&brief(name)).into_owned(),
        marks,
    };
    let first = FunctionLine {
        label: label(
            "",
            &function.name,
            if function.is_inlined {
                " (inlined)"
            } else {
                ""
            },
        ),
        own: Some(function.own),
        total: function.total,
        place: function.place.as_deref(),
    };
    let callers =
        (function.callers.iter().take(most_callers)).map(move |(name, total)| FunctionLine {
            label: label("  from ", name, ""),
            own: None,
            total: *total,
            place: None,
        });
    [first].into_iter().chain(callers)
}

fn notes(table: &FunctionTable, shown: &[&Function]) -> impl Iterator<Item = String> + use<> {
    let most: usize = shown.len();
    let cut: f64 = table.cut_weight as f64 / table.whole.weight as f64;
    let notes = [
        (table.functions.len() > most).then(|| {
            format!(
                "--all shows {} more functions",
                table.functions.len() - most
            )
        }),
        (shown.iter().any(|it| it.is_inlined))
            .then(|| "an inlined function's self is also a part of its caller's self".to_owned()),
        (cut >= 0.01).then(|| {
            format!(
                "totals may be too low: the call chains of {} of the samples are cut short",
                units::percent(cut)
            )
        }),
        Some(MERGED_FUNCTIONS.to_owned()),
    ];
    notes.into_iter().flatten()
}
