//! A comparison as a table: the call tree of both runs, with old, new and change beside it.

use perfscope_profile::report::Options;
use perfscope_profile::report::table::grid::{Block, Cell, Column, LineLabel, TextPage};
use perfscope_profile::report::table::labels;

use super::compare::Comparison;
use super::judge::Judgement;
use super::sheet::{self, Series, Sheet};
use super::verdict::{remarks, verdict};
use crate::parallel;

pub(super) fn render(
    title: &str,
    comparison: &Comparison,
    judgement: &Judgement,
    sheet: &Sheet,
    options: &Options,
) -> String {
    let mut page = TextPage::new(options);
    page.title(title);

    let mut labels: Vec<LineLabel> = labels::of_trees(&sheet.trees, page.label_room());
    for (label, &(_, region)) in labels.iter_mut().zip(&sheet.lines) {
        label.marks = sheet::mark(comparison, region);
    }
    let (changed, unchanged) = sheet.changed_and_unchanged();
    let blocks: Vec<Block> = parallel::map(&changed, |series| block(sheet, series));
    page.grid("region", &labels, &[blocks]);
    comparison
        .functions
        .iter()
        .for_each(|it| it.write(&mut page));

    page.end_line();
    // The page itself makes any text printable.
    let notes = remarks(comparison, &unchanged, str::to_owned).into_iter();
    for note in notes.chain(verdict(comparison, judgement, str::to_owned)) {
        page.note(note.lead, note.style, &note.text);
    }
    page.finish()
}

pub(super) fn verdict_alone(comparison: &Comparison, judgement: &Judgement) -> String {
    let mut page = TextPage::new(&Options::default());
    for note in verdict(comparison, judgement, str::to_owned) {
        page.note(note.lead, note.style, &note.text);
    }
    page.finish()
}

fn block(sheet: &Sheet, series: &Series) -> Block {
    let side = |heading: &str, side: usize| -> Column {
        let cell = |(sign, text): (&str, String)| Cell::plain(sign.to_owned() + &text);
        let figures = (0..sheet.lines.len()).map(|line| series.signed(line, side));
        Column::new(
            heading,
            figures.map(|it| it.map_or_else(Cell::missing, cell)),
        )
    };
    let mut columns: Vec<Column> = vec![side("old", 0), side("new", 1)];
    if sheet.shows_change(series) {
        let changes = (0..sheet.lines.len()).map(|line| sheet.change_cell(series, line));
        columns.push(Column::new("change", changes));
    }
    Block::new(&[series.name, series.qualifier()].concat(), columns)
}
