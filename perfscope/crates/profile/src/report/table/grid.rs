//! Lays out labelled lines and columns of figures within a width, in as many sections as it takes.

use std::borrow::Cow;
use std::iter::{once, repeat};

use crate::report::text::{printable, shorten, shorten_name, width, wrap};
use crate::report::{DEFAULT_WIDTH, Options};

/// Narrower than this, one event's figures would not fit beside a name.
const MIN_WIDTH: usize = 60;
const BLOCK_GAP: usize = 3;
const COLUMN_GAP: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Plain,
    Dim,
    Bold,
    Accent,
    Caution,
    Alert,
}

#[derive(Clone, Default)]
pub struct Cell {
    /// Printable.
    pub text: Cow<'static, str>,
    pub style: Style,
}

impl Cell {
    pub fn new(text: impl Into<Cow<'static, str>>, style: Style) -> Cell {
        Cell {
            text: text.into(),
            style,
        }
    }

    pub fn plain(text: impl Into<Cow<'static, str>>) -> Cell {
        Cell::new(text, Style::Plain)
    }

    /// Stands where there is no value.
    pub fn missing() -> Cell {
        Cell::new("-", Style::Dim)
    }
}

/// Right-aligned cells, one for each line.
pub struct Column {
    heading: String,
    /// Every cell's text, end to end, since a large table has millions of them.
    text: String,
    cells: Vec<PackedCell>,
    width: usize,
}

struct PackedCell {
    /// Where the cell's text ends in the column's.
    end: usize,
    width: u32,
    style: Style,
}

impl Column {
    pub fn new(heading: &str, cells: impl IntoIterator<Item = Cell>) -> Column {
        let mut column = Column::empty(heading);
        for cell in cells {
            column.push(cell);
        }
        column
    }

    pub(super) fn empty(heading: &str) -> Column {
        let heading = shorten(&printable(heading), MIN_WIDTH / 2).into_owned();
        Column {
            width: width(&heading),
            heading,
            text: String::new(),
            cells: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, cell: Cell) {
        let width = width(&cell.text);
        self.width = self.width.max(width);
        self.text.push_str(&cell.text);
        self.cells.push(PackedCell {
            end: self.text.len(),
            width: u32::try_from(width).unwrap_or(u32::MAX),
            style: cell.style,
        });
    }

    /// The text on this line, its width and its style.
    fn cell(&self, line: usize) -> Option<(&str, usize, Style)> {
        let cell = self.cells.get(line)?;
        let above = line.checked_sub(1).and_then(|line| self.cells.get(line));
        let text = self
            .text
            .get(above.map_or(0, |above| above.end)..cell.end)?;
        Some((text, cell.width as usize, cell.style))
    }
}

/// Columns that stay together under one title.
pub struct Block {
    title: String,
    columns: Vec<Column>,
}

impl Block {
    pub fn new(title: &str, columns: Vec<Column>) -> Block {
        Block {
            title: printable(title).into_owned(),
            columns,
        }
    }

    fn columns_width(&self) -> usize {
        let with_gaps: usize = self
            .columns
            .iter()
            .map(|column| column.width + COLUMN_GAP)
            .sum();
        with_gaps.saturating_sub(COLUMN_GAP)
    }

    /// With the gap before it. A title gives way before the block outgrows `room`.
    fn width(&self, room: usize) -> usize {
        (BLOCK_GAP + width(&self.title))
            .min(room)
            .max(BLOCK_GAP + self.columns_width())
    }
}

/// The blocks' columns, each with the gap before it.
fn spaced_columns<'a>(blocks: &[&'a Block], room: usize) -> Vec<(usize, &'a Column)> {
    let spaced = |&block: &&'a Block| {
        let first_gap = block.width(room) - block.columns_width();
        once(first_gap)
            .chain(repeat(COLUMN_GAP))
            .zip(&block.columns)
    };
    blocks.iter().flat_map(spaced).collect()
}

/// The left-hand side of a line. All of its text is printable.
#[derive(Default)]
pub struct LineLabel {
    /// A line of its own before this one, such as the name of a group.
    pub heading: Option<String>,
    pub indent: String,
    pub name: String,
    /// Marks after the name, which survive its shortening.
    pub marks: &'static str,
}

impl LineLabel {
    fn width(&self) -> usize {
        width(&self.indent) + width(&self.name) + width(self.marks)
    }
}

/// Text that is being laid out.
pub struct TextPage {
    out: String,
    width: usize,
    colour: bool,
}

impl TextPage {
    pub fn new(options: &Options) -> TextPage {
        let width = options
            .width
            .unwrap_or(DEFAULT_WIDTH)
            .clamp(MIN_WIDTH, 10_000);
        TextPage {
            out: String::new(),
            width,
            colour: options.colour,
        }
    }

    pub fn finish(self) -> String {
        self.out
    }

    /// The room that labels are sure of, if they need it.
    pub fn label_room(&self) -> usize {
        self.width / 3
    }

    /// One line of any text, shortened to fit.
    pub fn title(&mut self, text: &str) {
        self.paint(&shorten(&printable(text), self.width), Style::Bold);
        self.end_line();
    }

    /// A paragraph of any text, after a `lead` such as "warning:".
    pub fn note(&mut self, lead: &str, style: Style, text: &str) {
        let indent = width(lead) + 1;
        self.paint(lead, style);
        for (index, line) in wrap(&printable(text), self.width - indent)
            .iter()
            .enumerate()
        {
            self.pad(if index == 0 { 1 } else { indent });
            self.out.push_str(line);
            self.end_line();
        }
    }

    pub fn end_line(&mut self) {
        self.out.truncate(self.out.trim_end_matches(' ').len());
        self.out.push('\n');
    }

    /// Writes every block beside the labels, repeating them in further sections below.
    ///
    /// A family of blocks joins the section before it only if all of it fits there.
    pub fn grid(&mut self, corner: &str, labels: &[LineLabel], families: &[Vec<Block>]) {
        let longest = labels
            .iter()
            .map(LineLabel::width)
            .fold(width(corner), usize::max);
        let room = self.width - longest.min(self.label_room());
        let mut sections: Vec<(usize, Vec<&Block>)> = Vec::new();
        for family in families {
            let family_width: usize = family.iter().map(|block| block.width(room)).sum();
            for (index, block) in family.iter().enumerate() {
                let needed = if index == 0 {
                    family_width
                } else {
                    block.width(room)
                };
                match sections.last_mut() {
                    Some((used, blocks)) if *used + needed <= room => {
                        *used += block.width(room);
                        blocks.push(block);
                    }
                    _ => sections.push((block.width(room), vec![block])),
                }
            }
        }
        for (used, blocks) in sections {
            let label_width = longest.min(self.width.saturating_sub(used));
            self.end_line();
            self.header(corner, label_width, &blocks, room);
            let columns = spaced_columns(&blocks, room);
            for (line, label) in labels.iter().enumerate() {
                self.label(label, label_width);
                self.figures(&columns, |column| column.cell(line).unwrap_or_default());
            }
        }
    }

    fn header(&mut self, corner: &str, label_width: usize, blocks: &[&Block], room: usize) {
        if blocks.iter().any(|block| !block.title.is_empty()) {
            self.pad(label_width);
            for block in blocks {
                let title = shorten(&block.title, block.width(room) - BLOCK_GAP);
                self.pad(block.width(room) - width(&title));
                self.paint(&title, Style::Bold);
            }
            self.end_line();
        }
        let corner = shorten(corner, label_width);
        self.paint(&corner, Style::Bold);
        self.pad(label_width - width(&corner));
        self.figures(&spaced_columns(blocks, room), |column| {
            (&column.heading, width(&column.heading), Style::Plain)
        });

        self.paint(&"─".repeat(label_width), Style::Dim);
        for block in blocks {
            self.pad(BLOCK_GAP);
            self.paint(&"─".repeat(block.width(room) - BLOCK_GAP), Style::Dim);
        }
        self.end_line();
    }

    fn label(&mut self, label: &LineLabel, label_width: usize) {
        if let Some(heading) = &label.heading {
            self.paint(&shorten(heading, self.width), Style::Accent);
            self.end_line();
        }
        let fixed = width(&label.indent) + width(label.marks);
        let name = shorten_name(&label.name, label_width.saturating_sub(fixed));
        self.paint(&label.indent, Style::Dim);
        self.out.push_str(&name);
        self.paint(label.marks, Style::Caution);
        self.pad(label_width.saturating_sub(fixed + width(&name)));
    }

    fn figures<'a>(
        &mut self,
        columns: &[(usize, &'a Column)],
        pick: impl Fn(&'a Column) -> (&'a str, usize, Style),
    ) {
        for &(gap, column) in columns {
            let (text, width, style) = pick(column);
            self.pad(gap + column.width.saturating_sub(width));
            self.paint(text, style);
        }
        self.end_line();
    }

    fn pad(&mut self, mut columns: usize) {
        const SPACES: &str = "                                ";
        while columns > 0 {
            let step = columns.min(SPACES.len());
            self.out.push_str(&SPACES[..step]);
            columns -= step;
        }
    }

    fn paint(&mut self, text: &str, style: Style) {
        let code = match style {
            Style::Plain => None,
            Style::Dim => Some("\x1b[2m"),
            Style::Bold => Some("\x1b[1m"),
            Style::Accent => Some("\x1b[36m"),
            Style::Caution => Some("\x1b[33m"),
            Style::Alert => Some("\x1b[1;31m"),
        };
        match code.filter(|_| self.colour && !text.is_empty()) {
            Some(code) => self.out.extend([code, text, "\x1b[0m"]),
            None => self.out.push_str(text),
        }
    }
}
