//! Reads the figures out of each format, as its consumer would. A new format has to join here.

use serde_json::Value;

use super::{Format, StatedFigures, StatedRows};

pub(super) fn rows(format: Format, text: &str) -> StatedRows {
    let mut rows = ReadBack::default();
    match format {
        Format::Table => table(text, &mut rows),
        Format::Json => json(text, &mut rows),
        Format::Csv => csv(text, &mut rows),
        Format::Markdown => markdown(text, &mut rows),
        Format::Html => html(text, &mut rows),
        Format::Folded => folded(text, &mut rows),
        Format::PerfCsv => perf_csv(text, &mut rows),
        Format::PerfJson => perf_json(text, &mut rows),
        Format::Trace => unreachable!("a timeline has no rows"),
    }
    rows.0
}

#[derive(Default)]
struct ReadBack(StatedRows);

impl ReadBack {
    fn at(&mut self, group: &str, path: &str) -> &mut StatedFigures {
        let region = path.rsplit(" > ").next().unwrap();
        self.0
            .entry((group.to_owned(), region.to_owned()))
            .or_default()
    }
}

fn number(cell: &str) -> f64 {
    cell.trim()
        .trim_start_matches(['\\', '~'])
        .parse()
        .unwrap_or_else(|_| panic!("`{cell}` is no number"))
}

fn whole(cell: &str) -> Option<u64> {
    Some(number(cell) as u64)
}

fn table(text: &str, rows: &mut ReadBack) {
    let mut group = "";
    let mut lines = text.lines().skip(3);
    let cells = |line: &str| {
        line.split("  ")
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
            .map(String::from)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        cells(lines.next().unwrap())[..7],
        [
            "region",
            "calls",
            "total",
            "self",
            "self share",
            "total",
            "self"
        ]
    );
    for line in lines.skip(1).take_while(|line| !line.is_empty()) {
        if let Some(heading) = line.strip_prefix('[') {
            group = heading.strip_suffix(']').unwrap();
            continue;
        }
        let cells = cells(line);
        *rows.at(group, cells[0].trim_start_matches("└─ ")) = StatedFigures {
            calls: whole(&cells[1]),
            cycles: whole(&cells[5]),
            self_cycles: whole(&cells[6]),
            ipc: cells.last().map(|cell| number(cell)),
        };
    }
}

fn json(text: &str, rows: &mut ReadBack) {
    let file: Value = serde_json::from_str(text).unwrap();
    for row in file["rows"].as_array().unwrap() {
        let region = row["path"].as_array().unwrap().last().unwrap();
        *rows.at(
            row["group"].as_str().unwrap_or(""),
            region.as_str().unwrap(),
        ) = StatedFigures {
            calls: row["calls"].as_u64(),
            cycles: row["counts"]["cycles"]["total"].as_u64(),
            self_cycles: row["counts"]["cycles"]["self"].as_u64(),
            ipc: row["metrics"]["IPC"].as_f64(),
        };
    }
}

fn csv(text: &str, rows: &mut ReadBack) {
    for record in ::csv::Reader::from_reader(text.as_bytes()).deserialize() {
        let record: std::collections::HashMap<String, String> = record.unwrap();
        *rows.at(&record["group"], &record["path"]) = StatedFigures {
            calls: whole(&record["calls"]),
            cycles: whole(&record["cycles"]),
            self_cycles: whole(&record["cycles.self"]),
            ipc: Some(number(&record["IPC"])),
        };
    }
}

fn markdown(text: &str, rows: &mut ReadBack) {
    let (mut group, mut header) = ("", Vec::new());
    for line in text.lines() {
        let cells: Vec<&str> = line
            .split('|')
            .map(|cell| cell.trim().trim_start_matches("&emsp;").trim_matches('`'))
            .collect();
        if let Some(heading) = line.strip_prefix("#### ") {
            group = heading.trim_matches('`');
        } else if line.starts_with("| Region") {
            header = cells;
        } else if line.starts_with("| ") {
            let cell = |name| cells[header.iter().position(|heading| *heading == name).unwrap()];
            *rows.at(group, cell("Region")) = StatedFigures {
                calls: whole(cell("Calls")),
                cycles: whole(cell("cycles")),
                self_cycles: None,
                ipc: Some(number(cell("IPC"))),
            };
        }
    }
}

/// The data that the page's script draws.
fn html(text: &str, rows: &mut ReadBack) {
    let (_, data) = text.split_once("type=\"application/json\">").unwrap();
    let data: Value = serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap();
    let cycles = data["measures"]
        .as_array()
        .unwrap()
        .iter()
        .position(|measure| measure["name"] == "cycles")
        .unwrap();
    let lookup =
        |list: &str, index: &Value| index.as_u64().map(|index| &data[list][index as usize]);
    for row in data["rows"].as_array().unwrap() {
        let group = match lookup("groups", &row["group"]) {
            Some(label) => label.as_str().unwrap(),
            None if data["groups"][0].is_null() => "",
            // The page also has the sum of all groups.
            None => continue,
        };
        *rows.at(
            group,
            lookup("paths", &row["path"]).unwrap()["name"]
                .as_str()
                .unwrap(),
        ) = StatedFigures {
            calls: row["calls"].as_u64(),
            cycles: row["total"][cycles].as_f64().map(|count| count as u64),
            self_cycles: row["own"][cycles].as_f64().map(|count| count as u64),
            ipc: row["metrics"][0].as_f64(),
        };
    }
}

fn folded(text: &str, rows: &mut ReadBack) {
    for line in text.lines() {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        let (group, _) = stack.split_once(";outer").unwrap_or_default();
        rows.at(group, stack.rsplit(';').next().unwrap())
            .self_cycles = whole(weight);
    }
}

fn perf_csv(text: &str, rows: &mut ReadBack) {
    for line in text.lines() {
        let fields: Vec<&str> = line.split(',').collect();
        let [
            group @ ..,
            value,
            _unit,
            event,
            _running,
            _percent,
            metric,
            metric_name,
            path,
            _scope,
            calls,
            _open,
        ] = &fields[..]
        else {
            panic!("too few fields in {line}");
        };
        let figures = rows.at(group.first().unwrap_or(&""), path);
        if *event == "cycles" {
            (figures.calls, figures.cycles) = (whole(calls), whole(value));
        }
        if *metric_name == "IPC" {
            figures.ipc = Some(number(metric));
        }
    }
}

fn perf_json(text: &str, rows: &mut ReadBack) {
    for line in text.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let label = ["thread", "core", "die", "socket", "node"]
            .iter()
            .find_map(|key| line[key].as_str());
        let group = line["cpu"]
            .as_str()
            .map_or_else(|| label.unwrap_or("").to_owned(), |cpu| format!("CPU{cpu}"));
        let figures = rows.at(&group, line["region"].as_str().unwrap());
        if line["event"] == "cycles" {
            (figures.calls, figures.cycles) = (
                line["calls"].as_u64(),
                line["counter-value"].as_str().and_then(whole),
            );
        }
        if line["metric-unit"] == "IPC" {
            figures.ipc = line["metric-value"].as_str().map(number);
        }
    }
}
