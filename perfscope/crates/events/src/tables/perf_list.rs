//! Vendor events and metrics from the installed `perf list`, restated as table entries.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde_json::Value;

use super::file::{TableEntry, TableFile};

/// perf 6.2 and later. Naming the sections spares it from probing every generic event.
const JSON_ARGUMENTS: [&str; 4] = ["list", "--json", "pmu", "metric"];

/// Earlier versions show which metrics a group holds only in the full listing.
const TEXT_ARGUMENTS: [&str; 3] = ["list", "--details", "--deprecated"];

/// `run` gives perf's output for some arguments, or `None` if it refused them.
pub(super) fn load(
    run: impl Fn(&[&str]) -> Result<Option<String>, String>,
) -> Result<TableFile, String> {
    let entries = match run(&JSON_ARGUMENTS)?.as_deref().and_then(parse_json) {
        Some(entries) => entries,
        None => parse_text(&run(&TEXT_ARGUMENTS)?.ok_or("`perf list` failed")?),
    };
    Ok(TableFile {
        path: PathBuf::from("perf list"),
        pmu: None,
        entries: tidy(entries),
    })
}

/// Removes a hybrid's metrics if perf did not say which PMU each belongs to, and tells whether it did.
///
/// Some versions, 6.12 among them, print one formula for a name that both PMUs define. A metric
/// that refers to others would then mix the counts of big and small cores.
pub(super) fn remove_unowned_metrics(file: &mut TableFile) -> bool {
    let is_metric = |entry: &TableEntry| entry.text("MetricName").is_some();
    let mut metrics = file
        .entries
        .iter()
        .filter(|entry| is_metric(entry))
        .peekable();
    let unowned = metrics.peek().is_some() && metrics.all(|entry| entry.text("Unit").is_none());
    if unowned {
        file.entries.retain(|entry| !is_metric(entry));
    }
    unowned
}

fn parse_json(output: &str) -> Option<Vec<TableEntry>> {
    let objects: Vec<BTreeMap<String, Value>> = serde_json::from_str(output).ok()?;
    Some(
        objects
            .into_iter()
            .map(|fields| TableEntry { line: 0, fields })
            .collect(),
    )
}

/// Headings start in the first column and names in the third. Under a name come its description in
/// brackets, and then an event's encoding or a metric's formula and threshold.
fn parse_text(output: &str) -> Vec<TableEntry> {
    let mut entries = Vec::new();
    let (mut in_metrics, mut group) = (false, "");
    let mut lines = output.lines().peekable();
    while let Some(line) = lines.next() {
        let Some(name) = line.strip_prefix("  ").map(str::trim) else {
            match line.trim().strip_suffix(':') {
                Some("Metric Groups" | "Metrics") => in_metrics = true,
                Some(heading) if in_metrics => group = heading,
                _ => {}
            }
            continue;
        };
        let mut details = Vec::new();
        while let Some(detail) = lines.next_if(|line| line.starts_with("    ")) {
            details.push(detail.trim());
        }
        entries.extend(match in_metrics {
            true => text_metric(name, group, &details),
            false => text_event(name, &details),
        });
    }
    entries
}

fn text_event(name: &str, details: &[&str]) -> Option<TableEntry> {
    let encoding = details
        .iter()
        .find(|line| !line.starts_with('[') && line.ends_with('/'))?;
    let description = bracketed(details).into_iter().next().unwrap_or_default();
    let name = name.split_whitespace().next()?;
    Some(described(
        &description,
        &[("EventName", name), ("Encoding", encoding)],
    ))
}

fn text_metric(name: &str, group: &str, details: &[&str]) -> Option<TableEntry> {
    let parts = bracketed(details);
    let (description, formula, threshold) = match parts.as_slice() {
        [formula] => ("", formula, ""),
        [description, formula] => (&**description, formula, ""),
        [description, formula, threshold] => (&**description, formula, &**threshold),
        _ => return None,
    };
    let fields = [
        ("MetricName", name),
        ("MetricGroup", group),
        ("MetricExpr", formula),
        ("MetricThreshold", threshold),
    ];
    Some(described(description, &fields))
}

/// The texts in brackets, each of which perf may have wrapped over several lines.
fn bracketed(lines: &[&str]) -> Vec<String> {
    let mut parts = Vec::new();
    let mut open: Option<String> = None;
    for line in lines {
        open = match open {
            Some(start) => Some(format!("{start} {line}")),
            None => line.strip_prefix('[').map(str::to_owned),
        };
        if let Some(whole) = open.as_ref().and_then(|text| text.strip_suffix(']')) {
            parts.push(whole.trim().to_owned());
            open = None;
        }
    }
    parts
}

fn described(description: &str, fields: &[(&str, &str)]) -> TableEntry {
    let fields = fields
        .iter()
        .copied()
        .chain([("BriefDescription", description)]);
    let present = fields.filter(|(_, value)| !value.is_empty());
    TableEntry {
        line: 0,
        fields: present
            .map(|(key, value)| (key.to_owned(), Value::String(value.to_owned())))
            .collect(),
    }
}

/// Keeps what has an encoding or a formula, gives it its `Unit`, and joins the copies of a metric
/// that perf prints under each of its groups.
fn tidy(listed: Vec<TableEntry>) -> Vec<TableEntry> {
    let mut entries: Vec<TableEntry> = Vec::new();
    let mut metrics = HashMap::new();
    for mut entry in listed {
        let unit = unit(&entry);
        entry.fields.remove("Unit");
        entry.fields.extend(
            unit.clone()
                .map(|unit| ("Unit".to_owned(), Value::String(unit))),
        );
        entry
            .fields
            .retain(|key, value| key != "MetricGroup" || *value != "No_group");
        if let (Some(name), Some(_)) = (entry.text("MetricName"), entry.text("MetricExpr")) {
            let index = *metrics
                .entry((unit, name.to_owned()))
                .or_insert(entries.len());
            match entries.get_mut(index) {
                Some(first) => add_group(first, &entry),
                None => entries.push(entry),
            }
        } else if entry
            .text("Encoding")
            .is_some_and(|text| text.ends_with('/'))
        {
            entries.push(entry);
        }
    }
    entries
}

/// The owning PMU, or `None` where Linux's tables would name none.
///
/// Older versions state it only at the end of the description. That comes before the encoding,
/// which names just one instance of an uncore PMU.
fn unit(entry: &TableEntry) -> Option<String> {
    let in_description = || {
        let (_, unit) = entry.text("BriefDescription")?.rsplit_once("Unit: ")?;
        Some(unit.trim()).filter(|unit| !unit.contains(' '))
    };
    let in_encoding = || Some(entry.text("Encoding")?.split_once('/')?.0);
    let unit = entry
        .text("Unit")
        .or_else(in_description)
        .or_else(in_encoding)?;
    (unit != "cpu" && unit != "default_core").then(|| unit.to_owned())
}

fn add_group(metric: &mut TableEntry, copy: &TableEntry) {
    let groups = [metric.text("MetricGroup"), copy.text("MetricGroup")];
    let joined = groups.into_iter().flatten().collect::<Vec<_>>().join(";");
    metric
        .fields
        .insert("MetricGroup".to_owned(), Value::String(joined));
}
