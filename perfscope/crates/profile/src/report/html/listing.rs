//! A section of a page that lists things other than regions, as `common/listings.js` reads it.

use serde::Serialize;

use crate::report::table::functions::brief;
use crate::report::text::printable;

#[derive(Serialize)]
pub struct Listing {
    pub title: &'static str,
    /// The reader chooses one of them. With none, the section is left out.
    pub tables: Vec<ListingTable>,
}

#[derive(Serialize)]
pub struct ListingTable {
    /// If its first word is an event, then choosing that event for the page chooses this table.
    pub name: String,
    pub caption: String,
    /// That of the names, and then one for each cell.
    pub headings: Vec<&'static str>,
    /// How many of the cells, from the first on, are figures and not text.
    pub figures: usize,
    pub lines: Vec<ListingLine>,
}

#[derive(Serialize)]
pub struct ListingLine {
    pub(super) name: String,
    /// The name in full, if it was shortened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) full: Option<String>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(super) marks: &'static str,
    pub(super) cells: Vec<String>,
    /// What the first cells sort by, if the table can be sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) keys: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) callers: Vec<ListingLine>,
}

impl ListingLine {
    pub(super) fn new(name: &str, cells: &[String]) -> ListingLine {
        ListingLine {
            name: printable(name).into_owned(),
            full: None,
            marks: "",
            cells: Vec::from_iter(cells.iter().map(|it| printable(it).into_owned())),
            keys: Vec::new(),
            callers: Vec::new(),
        }
    }

    /// `marks` follow the name, as ` (inlined)` does.
    pub fn of_function(name: &str, marks: &'static str, cells: &[String]) -> ListingLine {
        let short: String = brief(name);
        ListingLine {
            full: (short != name).then(|| printable(name).into_owned()),
            marks,
            ..ListingLine::new(&short, cells)
        }
    }
}
