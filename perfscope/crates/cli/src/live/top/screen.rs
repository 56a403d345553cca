//! Draws the live view.

use perfscope_profile::profile::{CallInFlight, CallState, Function, Profile, Row};
use perfscope_profile::report::table::labels;
use perfscope_profile::report::text::{printable, shorten, shorten_name, width};
use perfscope_profile::report::{tree, units};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row as TableRow, Table, Wrap};

use super::columns::{COLUMNS, Column, share_of_a_cpu};
use super::view::{Page, View};
use crate::select;

/// Further columns are shown only while names keep this much room.
const NAME_WIDTH: u16 = 28;

pub(super) fn draw(frame: &mut Frame, view: &mut View) {
    let parts = [
        Constraint::Length(2),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [head, body, foot] = Layout::vertical(parts).areas(frame.area());
    frame.render_widget(
        ratatui::text::Text::from_iter([title(view), status(view)]),
        head,
    );
    frame.render_widget(keys(view), foot);
    match view.page {
        Page::Regions => {
            let lines: usize = calls_in_flight(view).len();
            let regions: usize = view.recent.as_ref().map_or(0, |it| it.rows.len());
            let spare: usize = usize::from(body.height).saturating_sub(regions + 2);
            let height: u16 = (lines + 2).min(spare.max((body.height / 3).into())) as u16;
            let parts = [Constraint::Fill(1), Constraint::Length(height)];
            let [above, below] = Layout::vertical(parts).areas(body);
            draw_regions(frame, above, view);
            draw_in_flight(frame, below, view, 0);
        }
        Page::Functions => draw_functions(frame, body, view),
        Page::InFlight => {
            let first: usize = scroll_within(view, calls_in_flight(view).len(), body);
            draw_in_flight(frame, body, view, first);
        }
    }
}

fn title(view: &View) -> Line<'static> {
    let program: Option<&String> = view.recent.as_ref().and_then(|it| it.host.command.first());
    let program: &str = program.map_or("process", |name| name);
    let mut line = Line::from(format!("{} {}", shorten(&printable(program), 20), view.pid).bold());
    let Some((recent, duration)) = view
        .recent
        .as_ref()
        .and_then(|it| Some((it, it.duration()?)))
    else {
        return line;
    };
    line.push_span(format!(
        "   last {}",
        units::duration(duration.as_nanos() as f64)
    ));
    if let Some(cpu) = recent.process_cpu {
        let share = |ns: u64| share_of_a_cpu(ns as f64 / duration.as_secs_f64());
        let (all, outside) = (share(cpu.total_ns), share(cpu.outside_ns));
        line.push_span(format!("   CPU {all}, outside regions {outside}"));
    }
    line
}

fn status(view: &View) -> Line<'static> {
    let warning: Option<&String> = view.recent.as_ref().and_then(|it| it.warnings.first());
    let text = |text: &str| printable(text).into_owned();
    match (&view.failure, warning) {
        (Some(failure), _) => text(failure).red().bold().into(),
        _ if view.recent.is_none() => "waiting for an answer".into(),
        _ if view.is_sampling => format!("sampling for {:?}", super::feed::SAMPLING)
            .bold()
            .into(),
        _ if view.is_paused => "paused".yellow().bold().into(),
        (None, Some(warning)) => text(warning).yellow().into(),
        (None, None) => Line::default(),
    }
}

fn keys(view: &View) -> Line<'static> {
    let filter: String = printable(&view.filter).into_owned();
    if view.is_typing {
        return format!("filter: {filter}▏  Enter keeps it, Esc clears it").into();
    }
    let filter: String = match filter.is_empty() {
        true => "filter".to_owned(),
        false => format!("\"{}\"", shorten(&filter, 10)),
    };
    let keys = [
        ("q", "quit"),
        ("Tab", "page"),
        ("f", if view.is_flat { "tree" } else { "flat" }),
        ("s", "sort"),
        ("/", &filter),
        ("p", "sample"),
        ("Space", "pause"),
    ];
    let spans = keys.map(|(key, meaning)| [key.to_owned().bold(), format!(" {meaning}  ").dim()]);
    Line::from_iter(spans.into_iter().flatten())
}

/// The first of so many `lines` to show under a heading.
fn scroll_within(view: &mut View, lines: usize, area: Rect) -> usize {
    view.page_lines = area.height.saturating_sub(1).into();
    view.scroll = view.scroll.min(lines.saturating_sub(view.page_lines));
    view.scroll
}

fn right(text: impl Into<Span<'static>>) -> Line<'static> {
    Line::from(text.into()).right_aligned()
}

fn heading(cells: impl IntoIterator<Item = Line<'static>>) -> TableRow<'static> {
    TableRow::new(cells).style(Style::new().reversed())
}

fn filtered_regions(view: &View) -> Profile {
    let mut profile: Profile = view.recent.clone().unwrap_or_default();
    let filter: &[String] = std::slice::from_ref(&view.filter);
    if view.is_flat {
        profile.flatten(false);
        profile.rows.retain(|row| view.matches(row.name()));
    } else if !view.filter.is_empty()
        && select::keep_matches_in_context(&mut profile, filter).is_err()
    {
        profile.rows.clear();
    }
    profile
}

fn draw_regions(frame: &mut Frame, area: Rect, view: &mut View) {
    let profile: Profile = filtered_regions(view);
    let mut name_width: u16 = area.width;
    view.shown_columns.clear();
    for (at, column) in COLUMNS.iter().enumerate() {
        if column.is_counted_in(&profile) && name_width > NAME_WIDTH + column.width {
            name_width -= column.width + 1;
            view.shown_columns.push(at);
        }
    }
    let columns: Vec<&Column> = view.shown_columns.iter().map(|&at| &COLUMNS[at]).collect();
    let rows: Vec<&Row> = profile.rows.iter().collect();
    let trees = tree::of_sorted(&rows, |row| COLUMNS[view.order].rank(&profile, row));
    let nodes = trees.iter().flat_map(|tree| &tree.nodes);
    let first: usize = scroll_within(view, rows.len(), area);
    let lines = nodes.zip(labels::of_trees(&trees, name_width.into()));
    let lines = lines
        .skip(first)
        .take(view.page_lines)
        .map(|(node, label)| {
            let room: usize = usize::from(name_width).saturating_sub(width(&label.indent));
            let name: String = shorten_name(&label.name, room).into_owned();
            let figures = columns.iter().map(|it| right(it.text(&profile, node.row)));
            TableRow::new(
                [Line::from_iter([label.indent.dim(), name.into()])]
                    .into_iter()
                    .chain(figures),
            )
        });
    let kind: &str = if view.is_flat {
        "flat, self"
    } else {
        "regions"
    };
    let first_heading: String = match rows.len() > view.page_lines {
        true => format!("{kind}: from {} of {}", first + 1, rows.len()),
        false => kind.to_owned(),
    };
    let headings = view.shown_columns.iter().map(|&at| match at == view.order {
        true => right(format!("▼{}", COLUMNS[at].heading).bold()),
        false => right(COLUMNS[at].heading),
    });
    let widths = [name_width]
        .into_iter()
        .chain(columns.iter().map(|it| it.width));
    let table = Table::new(lines, widths)
        .header(heading([first_heading.into()].into_iter().chain(headings)));
    frame.render_widget(table, area);
}

fn calls_in_flight(view: &View) -> Vec<&CallInFlight> {
    let calls = view.recent.iter().filter_map(Profile::in_flight).flatten();
    let is_wanted = |call: &&CallInFlight| {
        (call.path.iter().map(|name| &**name).chain(call.label())).any(|text| view.matches(text))
    };
    calls.filter(is_wanted).collect()
}

fn draw_in_flight(frame: &mut Frame, area: Rect, view: &View, first: usize) {
    const AGE_WIDTH: u16 = 7;
    const STATE_WIDTH: u16 = 9;
    let calls: Vec<&CallInFlight> = calls_in_flight(view);
    let room: u16 = area.width.saturating_sub(AGE_WIDTH + STATE_WIDTH + 3);
    let (path_width, label_width): (u16, u16) = (room - room / 3, room / 3);
    let lines = calls
        .iter()
        .skip(first)
        .take(area.height.into())
        .map(|call| {
            let path: String = printable(&call.path.join(" > ")).into_owned();
            let label = printable(call.label().or(call.thread()).unwrap_or_default());
            let state: Span = match call.state {
                CallState::Blocked | CallState::Queued => call.state.name().yellow(),
                _ => call.state.name().into(),
            };
            TableRow::new([
                shorten_name(&path, path_width.into()).into_owned().into(),
                right(units::duration(call.age_ns as f64)),
                state.into(),
                shorten(&label, label_width.into()).into_owned().into(),
            ])
        });
    // Only the oldest are asked for.
    let open: u64 = view
        .recent
        .iter()
        .flat_map(|it| &it.rows)
        .map(|row| row.open)
        .sum();
    let title: String = match calls.len() >= super::feed::MOST_IN_FLIGHT {
        true => format!("in flight: the oldest {} of {open}", calls.len()),
        false => format!("in flight: {}", calls.len()),
    };
    let headings = [
        title.into(),
        right("age"),
        "state".into(),
        "label or thread".into(),
    ];
    let table = Table::new(lines, [path_width, AGE_WIDTH, STATE_WIDTH, label_width]);
    frame.render_widget(table.header(heading(headings)), area);
}

fn draw_functions(frame: &mut Frame, area: Rect, view: &mut View) {
    const SHARE_WIDTH: u16 = 5;
    let table = match view.functions.clone().unwrap_or(Err(String::new())) {
        Ok(table) => table,
        Err(cause) => {
            let text = Paragraph::new(printable(&cause).into_owned()).wrap(Wrap { trim: true });
            return frame.render_widget(text, area);
        }
    };
    let functions: Vec<&Function> =
        (table.functions.iter().filter(|it| view.matches(&it.name))).collect();
    let first: usize = scroll_within(view, functions.len(), area);
    let room: u16 = area.width.saturating_sub(2 * SHARE_WIDTH + 3);
    let (name_width, place_width): (u16, u16) = (room - room / 3, room / 3);
    let share = |weight: u64| {
        right(units::percent(
            weight as f64 / table.whole.weight.max(1) as f64,
        ))
    };
    let lines = functions
        .iter()
        .skip(first)
        .take(view.page_lines)
        .map(|function| {
            let place = printable(function.place.as_deref().unwrap_or_default());
            let marks: &str = if function.is_inlined {
                " (inlined)"
            } else {
                ""
            };
            let name_room: usize = usize::from(name_width).saturating_sub(marks.len());
            TableRow::new([
                (shorten_name(&printable(&function.name), name_room).into_owned() + marks).into(),
                share(function.own.weight),
                share(function.total.weight),
                shorten(&place, place_width.into())
                    .into_owned()
                    .dim()
                    .into(),
            ])
        });
    let title: String = format!(
        "{} samples of {}",
        table.whole.count,
        printable(&table.subject)
    );
    let headings = [
        title.into(),
        right("self"),
        right("total"),
        "hottest line".into(),
    ];
    let widths = [name_width, SHARE_WIDTH, SHARE_WIDTH, place_width];
    frame.render_widget(Table::new(lines, widths).header(heading(headings)), area);
}
