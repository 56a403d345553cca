//! Compares functions: simulated ones exactly, and sampled ones with the error that their samples allow.

use std::collections::BTreeMap;

use perfscope_profile::profile::samples::{SampleAmount, Samples};
use perfscope_profile::profile::{Function, FunctionTable, Profile};
use perfscope_profile::report::html::listing::{ListingLine, ListingTable};
use perfscope_profile::report::markdown::{cell_code, plain, table_line};
use perfscope_profile::report::table::functions::brief;
use perfscope_profile::report::table::grid::{Block, Cell, Column, LineLabel, Style, TextPage};
use perfscope_profile::report::text::printable;
use serde::Serialize;

/// The table has this many functions. JSON has all.
const MOST_SHOWN: usize = 12;

/// A function is not shown if its total is below this share of the whole in both runs.
const LEAST_SHARE: f64 = 0.005;

const OF_SAMPLES: &str = " These are estimates from samples. The error (±) holds 95 times in 100, \
    so a change within it may be chance. – means that no sample fell there.";

/// How each function changed in one event, whether sampled or simulated.
#[derive(Serialize)]
pub(super) struct FunctionChanges {
    event: String,
    /// The greatest change in self first.
    functions: Vec<FunctionChange>,
    /// The new side's, without its functions.
    #[serde(skip)]
    table: FunctionTable,
    #[serde(skip)]
    larger_whole: f64,
}

#[derive(Serialize)]
struct FunctionChange {
    name: String,
    inlined: bool,
    #[serde(rename = "self")]
    own: Change,
    total: Change,
}

/// For one run.
#[derive(Clone, Copy, Serialize)]
struct Change {
    old: f64,
    new: f64,
    /// The difference is within this of the true one 95 times in 100.
    error: f64,
}

impl Change {
    fn difference(self) -> f64 {
        self.new - self.old
    }

    /// Whether the two are known to be equal, as exact counts can be.
    fn is_none(self) -> bool {
        self.old == self.new && self.error == 0.0
    }

    fn is_clear(self) -> bool {
        self.difference().abs() > self.error
    }
}

/// One for each event that both profiles sampled in the same way, and one for the first simulated
/// event, unless every function is known to be unchanged in it. Samples that cannot be compared get
/// a warning. `runs` has the number of runs that each profile adds up.
pub(super) fn compare(
    [old, new]: [&Profile; 2],
    runs: [f64; 2],
    warnings: &mut Vec<String>,
) -> Vec<FunctionChanges> {
    let partner = |samples: &Samples, other: &Profile| {
        other
            .sample_sets()
            .position(|it| (it.subject(), it.by_timer) == (samples.subject(), samples.by_timer))
    };
    for (ours, other, side) in [(old, new, "old"), (new, old, "new")] {
        let alone = ours.sample_sets().filter(|it| partner(it, other).is_none());
        warnings.extend(alone.map(|it| {
            let way: &str = if it.by_timer { " by timers" } else { "" };
            format!(
                "functions are not compared: only the {side} run sampled {}{way}",
                it.subject()
            )
        }));
    }
    let pairs = new
        .sample_sets()
        .filter_map(|it| Some([old.sample_sets().nth(partner(it, old)?)?, it]));
    let changes = pairs.filter_map(|sides| match sides.iter().any(|it| it.is_partial) {
        true => {
            warnings.push(format!(
                "functions are not compared: samples of {} are missing",
                sides[1].event
            ));
            None
        }
        false => Some(FunctionChanges::new(sides.map(Samples::functions), runs)),
    });
    let counted = new.counted_functions.iter().find_map(|table| {
        let partner = (old.counted_functions.iter()).find(|it| it.subject == table.subject)?;
        Some(FunctionChanges::new([partner.clone(), table.clone()], runs))
    });
    let may_differ = |it: &FunctionChanges| it.functions.iter().any(|it| !it.own.is_none());
    changes.chain(counted).filter(may_differ).collect()
}

impl FunctionChanges {
    fn new(mut tables: [FunctionTable; 2], runs: [f64; 2]) -> FunctionChanges {
        let mut pairs: BTreeMap<(String, bool), [Function; 2]> = BTreeMap::new();
        for (side, table) in tables.iter_mut().enumerate() {
            for function in std::mem::take(&mut table.functions) {
                let pair = pairs
                    .entry((function.name.clone(), function.is_inlined))
                    .or_default();
                pair[side] = function;
            }
        }
        let change = |amounts: [SampleAmount; 2]| {
            let [old, new] = [0, 1].map(|side| amounts[side].weight as f64 / runs[side]);
            let [a, b] = [0, 1].map(|side| tables[side].error_of(amounts[side]) / runs[side]);
            Change {
                old,
                new,
                error: a.hypot(b),
            }
        };
        let mut functions = Vec::from_iter(pairs.into_iter().map(
            |((name, inlined), [old, new])| FunctionChange {
                name,
                inlined,
                own: change([old.own, new.own]),
                total: change([old.total, new.total]),
            },
        ));
        functions.sort_by(|a, b| {
            b.own
                .difference()
                .abs()
                .total_cmp(&a.own.difference().abs())
        });
        let whole: Change = change(tables.each_ref().map(|table| table.whole));
        let [_, table] = tables;
        FunctionChanges {
            event: table.subject.clone(),
            functions,
            table,
            larger_whole: whole.old.max(whole.new),
        }
    }

    /// Those whose self has clearly changed come first, and then those whose total has.
    fn shown(&self, most: usize) -> Vec<&FunctionChange> {
        let is_large = |it: &&FunctionChange| {
            it.total.old.max(it.total.new) >= LEAST_SHARE * self.larger_whole
                && !(it.own.is_none() && (self.table.is_exact || it.total.is_none()))
        };
        let mut shown: Vec<&FunctionChange> = self.functions.iter().filter(is_large).collect();
        shown.sort_by_key(|it| (!it.own.is_clear(), !it.total.is_clear()));
        shown.truncate(most);
        shown
    }

    /// The old self, the new self, its change, and the total's change.
    fn cells(&self, function: &FunctionChange) -> [Cell; 4] {
        let figure = |weight: f64| match weight > 0.0 {
            true => Cell::plain(self.table.spell(weight)),
            false => Cell::missing(),
        };
        let change = |change: Change| {
            let (sign, style): (&str, Style) = match change.difference() < 0.0 {
                true => ("-", Style::Accent),
                false => ("+", Style::Alert),
            };
            let [size, error] =
                [change.difference().abs(), change.error].map(|it| self.table.spell(it));
            match change.is_clear() {
                true if self.table.is_exact => Cell::new(format!("{sign}{size}"), style),
                false if self.table.is_exact => Cell::new("=", Style::Dim),
                true => Cell::new(format!("{sign}{size} ±{error}"), style),
                false if change.old + change.new == 0.0 => Cell::missing(),
                false if change.is_none() => Cell::new("=", Style::Dim),
                false => Cell::new(format!("within ±{error}"), Style::Dim),
            }
        };
        [
            figure(function.own.old),
            figure(function.own.new),
            change(function.own),
            change(function.total),
        ]
    }

    pub(super) fn write(&self, page: &mut TextPage) {
        let shown: Vec<&FunctionChange> = self.shown(MOST_SHOWN);
        let cells: Vec<[Cell; 4]> = shown.iter().map(|it| self.cells(it)).collect();
        let column =
            |heading: &str, at: usize| Column::new(heading, cells.iter().map(|it| it[at].clone()));
        let labels = shown.iter().map(|it| LineLabel {
            name: printable(&brief(&it.name)).into_owned(),
            marks: it.marks(),
            ..LineLabel::default()
        });
        let columns = vec![
            column("old self", 0),
            column("new self", 1),
            column("self change", 2),
            column("total change", 3),
        ];
        let how: &str = if self.table.is_exact {
            "simulated"
        } else {
            "estimated from samples"
        };
        let block = Block::new(&format!("{}, {how}", self.event), columns);
        page.grid("function", &Vec::from_iter(labels), &[vec![block]]);
    }

    pub(super) fn listing(&self) -> ListingTable {
        let line = |function: &FunctionChange| {
            let cells: [String; 4] = self.cells(function).map(|cell| match &*cell.text {
                "-" => "–".to_owned(),
                text => text.to_owned(),
            });
            ListingLine::of_function(&function.name, function.marks(), &cells)
        };
        let event: String = printable(&self.event).into_owned();
        ListingTable {
            caption: format!(
                "The {event} of one run, the clearest change first. Self is in a function's own \
                 code, and total includes what it called.{}",
                if self.table.is_exact { "" } else { OF_SAMPLES }
            ),
            name: event,
            headings: vec![
                "function",
                "old self",
                "new self",
                "self change",
                "total change",
            ],
            figures: 4,
            lines: self.shown(usize::MAX).into_iter().map(line).collect(),
        }
    }

    pub(super) fn markdown(&self) -> String {
        let how: &str = if self.table.is_exact {
            "by simulated"
        } else {
            "from samples of"
        };
        let mut text: String = format!(
            "\n#### Functions, {how} {}\n\n| Function | Old self | New self | Self change | Total change |\n|:--|--:|--:|--:|--:|\n",
            cell_code(&self.event)
        );
        for function in self.shown(MOST_SHOWN) {
            let figures = self.cells(function).map(|cell| plain(&cell.text));
            let name: String = cell_code(&function.name) + function.marks();
            text += &table_line(&Vec::from_iter([name].into_iter().chain(figures)));
        }
        text
    }
}

impl FunctionChange {
    fn marks(&self) -> &'static str {
        if self.inlined { " (inlined)" } else { "" }
    }
}
