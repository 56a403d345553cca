//! The report's lists of calls in flight, of the lines that hold memory, and of functions.

use perfscope_events::event::memory;

use super::listing::{Listing, ListingLine, ListingTable};
use crate::profile::samples::{SampleAmount, Samples};
use crate::profile::{CallInFlight, Function, FunctionTable, Profile};
use crate::report::table::heap;
use crate::report::text::printable;
use crate::report::units;

/// These bound the file. A function or a line with less of the whole is left out.
const LEAST_SHARE: f64 = 0.001;
const MOST_CALLERS: usize = 12;
const MOST_CALLS: usize = 1000;

const MEMORY_MEANINGS: [(&str, &str); 3] = [
    (memory::AT_PEAK, "What was held when the process held most"),
    (
        memory::LIVE,
        "What nobody had freed when the profile was taken",
    ),
    (memory::ALLOCATED, "All that was allocated, freed or not"),
];

pub(super) fn all(profile: &Profile) -> Vec<Listing> {
    let calls: Option<&[CallInFlight]> = profile.in_flight().filter(|it| !it.is_empty());
    let holders = MEMORY_MEANINGS.iter().filter_map(|&(event, meaning)| {
        let samples: &Samples = profile.heap.iter().find(|it| it.event == event)?;
        Some(holders(samples, meaning))
    });
    // Until the command has named them, all chains of the heap end in the allocator.
    let is_nameless = |table: &FunctionTable| {
        (profile.heap.iter()).any(|it| !it.is_looked_up && it.subject() == table.subject)
    };
    let mut tables: Vec<FunctionTable> = profile.function_tables();
    tables.retain(|table| table.whole.weight > 0 && !is_nameless(table));
    let listing = |title, tables| Listing { title, tables };
    vec![
        listing("Calls in flight", Vec::from_iter(calls.map(in_flight))),
        listing("Memory", holders.collect()),
        listing("Functions", tables.iter().map(functions).collect()),
    ]
}

fn in_flight(calls: &[CallInFlight]) -> ListingTable {
    let line = |call: &CallInFlight| {
        let cells: [String; 4] = [
            units::duration(call.age_ns as f64),
            call.state.name().to_owned(),
            call.label().unwrap_or_default().to_owned(),
            call.thread().unwrap_or_default().to_owned(),
        ];
        ListingLine::new(&call.path.join(" › "), &cells)
    };
    let mut caption: String = "The calls that had not ended when the profile was taken, oldest \
        first. A thread is inside one that is running or blocked (asleep). A suspended one is \
        between two polls, and a queued one has been woken and awaits its poll."
        .to_owned();
    if calls.len() > MOST_CALLS {
        caption += &format!(" These are {MOST_CALLS} of {}.", calls.len());
    }
    ListingTable {
        name: String::new(),
        caption,
        headings: vec!["call", "age", "state", "label", "thread"],
        figures: 1,
        lines: calls.iter().take(MOST_CALLS).map(line).collect(),
    }
}

fn holders(samples: &Samples, meaning: &str) -> ListingTable {
    let whole: SampleAmount = samples.whole();
    let mut caption: String = format!("{meaning}: {} in the whole process.", heap::bytes(whole));
    let mut lines: Vec<ListingLine> = Vec::new();
    if samples.is_looked_up {
        caption += " It is listed by the line that allocated it.";
        for holder in samples.holders() {
            let amount: SampleAmount = holder.amount;
            let share: f64 = amount.weight as f64 / whole.weight as f64;
            let [bytes, blocks] = heap::held(samples, amount);
            let error: Option<u64> = amount.error.filter(|_| bytes.starts_with('~'));
            let margin = |error: u64| format!("±{}", heap::bytes(SampleAmount::new(0, error)));
            let cells: [String; 6] = [
                bytes,
                error.map(margin).unwrap_or_default(),
                percent(share),
                blocks,
                holder.line().unwrap_or_default(),
                holder.region.to_string(),
            ];
            let line = || ListingLine::of_function(&holder.frame.function, "", &cells);
            lines.extend((share >= LEAST_SHARE).then(line));
        }
    } else {
        caption +=
            " For the lines, make this page with `perfscope run --heap` or `perfscope report`.";
    }
    if whole.error > Some(0) {
        caption += " Small blocks are sampled: ~ marks an estimate, whose error holds 95 times in \
            100, and < and ≥ are bounds.";
    }
    ListingTable {
        name: samples.event.clone(),
        caption,
        headings: vec![
            "allocated by",
            "bytes",
            "error",
            "share",
            "blocks",
            "line",
            "region",
        ],
        figures: 4,
        lines,
    }
}

fn functions(table: &FunctionTable) -> ListingTable {
    let share = |amount: SampleAmount| amount.weight as f64 / table.whole.weight as f64;
    // No sample is not the same as no work.
    let cells = |amount: SampleAmount| match (amount.weight, table.error_of(amount)) {
        (0, _) if !table.is_exact => ["–", "", "–"].map(str::to_owned),
        (weight, error) => [
            format!(
                "{}{}",
                if error > 0.0 { "~" } else { "" },
                table.spell(weight as f64)
            ),
            if error > 0.0 {
                format!("±{}", table.spell(error))
            } else {
                String::new()
            },
            percent(share(amount)),
        ],
    };
    let line = |function: &Function| {
        let ([own, error, own_share], [total, _, total_share]) =
            (cells(function.own), cells(function.total));
        let place: String = function.place.clone().unwrap_or_default();
        let callers = function
            .callers
            .iter()
            .take(MOST_CALLERS)
            .map(|(name, amount)| {
                let ([total, _, share], none) = (cells(*amount), String::new);
                ListingLine::of_function(name, "", &[none(), none(), none(), total, share])
            });
        let (own_key, total_key): (u64, u64) = (function.own.weight, function.total.weight);
        ListingLine {
            keys: vec![own_key, own_key, own_key, total_key, total_key],
            callers: callers.collect(),
            ..ListingLine::of_function(
                &function.name,
                if function.is_inlined {
                    " (inlined)"
                } else {
                    ""
                },
                &[own, error, own_share, total, total_share, place],
            )
        }
    };
    let large = (table.functions.iter()).filter(|it| share(it.total) >= LEAST_SHARE);
    let lines: Vec<ListingLine> = large.map(line).collect();
    ListingTable {
        name: printable(&table.subject).into_owned(),
        caption: printable(&caption_of_functions(table, lines.len())).into_owned(),
        headings: vec![
            "function", "self", "error", "self %", "total", "total %", "where",
        ],
        figures: 5,
        lines,
    }
}

fn caption_of_functions(table: &FunctionTable, shown: usize) -> String {
    let cut: f64 = table.cut_weight as f64 / table.whole.weight as f64;
    let sentences = [
        Some(format!(
            "{} of {}, over all regions and threads. Self is in a function's own code, and total \
             includes what it called. Unfold one for the part of its total that came from each caller.",
            table.spell(table.whole.weight as f64),
            table.subject,
        )),
        (!table.is_exact).then(|| {
            format!(
                "From {} samples: the error of an estimate (~) holds 95 times in 100, and – means \
                 that no sample fell there.",
                table.whole.count
            )
        }),
        (table.functions.iter().any(|it| it.is_inlined))
            .then(|| "An inlined function's self is also a part of its caller's.".to_owned()),
        (cut >= 0.01).then(|| {
            let share: String = units::percent(cut);
            format!(
                "Totals may be too low: the call chains of {share} of the samples are cut short."
            )
        }),
        (table.functions.len() > shown).then(|| {
            let more: usize = table.functions.len() - shown;
            format!("{more} with under {} are left out.", percent(LEAST_SHARE))
        }),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}
