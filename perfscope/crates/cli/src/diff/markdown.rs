//! A comparison as GitHub-flavoured Markdown, for a pull request: the verdict, then the figures.

use perfscope_profile::profile::Scope;
use perfscope_profile::report::markdown::{cell_code, code, plain, signs, table_line};
use perfscope_profile::report::table::grid::{Cell, Style};

use super::compare::Comparison;
use super::judge::Judgement;
use super::sheet::{self, Series, Sheet};
use super::verdict::{VerdictLine, remarks, verdict};

pub(super) fn render(
    title: &str,
    comparison: &Comparison,
    judgement: &Judgement,
    sheet: &Sheet,
) -> String {
    let mut page: String = format!("### {}\n", code(title));
    page += &list(&verdict(comparison, judgement, code));

    let (changed, unchanged) = sheet.changed_and_unchanged();
    let mut header: Vec<String> = vec!["Region".to_owned()];
    for series in &changed {
        header.push(cell_code(series.name) + series.qualifier());
        header.extend(sheet.shows_change(series).then(|| "Change".to_owned()));
    }
    let rule: String = format!("|:--|{}\n", "--:|".repeat(header.len() - 1));

    let mut lines = sheet.lines.iter().enumerate();
    for tree in &sheet.trees {
        if tree.scope != Scope::Thread {
            page += &format!("\n#### Whole {}\n", tree.scope.name());
        }
        page.extend(["\n", &table_line(&header), &rule]);
        for (node, (line, &(_, region))) in tree.nodes.iter().zip(&mut lines) {
            let name: String = "&emsp;".repeat(node.depth) + &cell_code(&node.label());
            let mut cells: Vec<String> = vec![name + sheet::mark(comparison, region)];
            for series in &changed {
                cells.push(old_and_new(series, line));
                cells.extend(
                    (sheet.shows_change(series)).then(|| change(sheet.change_cell(series, line))),
                );
            }
            page += &table_line(&cells);
        }
    }
    page.extend(comparison.functions.iter().map(|it| it.markdown()));
    page + &list(&remarks(comparison, &unchanged, code))
}

fn old_and_new(series: &Series, line: usize) -> String {
    let text = |(sign, text): (&str, String)| signs(sign) + &plain(&text);
    [0, 1]
        .map(|side| {
            series
                .signed(line, side)
                .map_or_else(|| "-".to_owned(), text)
        })
        .join(" → ")
}

fn change(cell: Cell) -> String {
    match cell.style {
        Style::Alert => format!("**{}**", cell.text),
        _ => cell.text.into_owned(),
    }
}

fn list(notes: &[VerdictLine]) -> String {
    let items = notes
        .iter()
        .map(|it| format!("- **{}** {}\n", it.lead, it.text));
    let gap = (!notes.is_empty()).then(|| "\n".to_owned());
    gap.into_iter().chain(items).collect()
}
