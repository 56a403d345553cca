//! A profile as the JSON that two services read, which keep figures from commit to commit.

use std::collections::BTreeMap;

use perfscope_profile::profile::{Profile, Row, Scope};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum History {
    /// The Bencher Metric Format.
    Bencher,
    /// What github-action-benchmark takes as `customSmallerIsBetter`.
    GithubAction,
}

/// One figure for one call of a region.
struct Point<'a> {
    key: &'a str,
    unit: &'a str,
    value: f64,
    /// It is 0 unless the value is an estimate.
    error: f64,
}

impl History {
    pub(super) fn named(typed: &str) -> Option<History> {
        match &*typed.trim().to_ascii_lowercase() {
            "bencher" | "bmf" => Some(History::Bencher),
            "github-action-benchmark" => Some(History::GithubAction),
            _ => None,
        }
    }

    /// Takes a global profile. What was not counted is left out, and so is what `columns` do not name.
    pub(super) fn render(self, profile: &Profile, columns: Option<&[String]>) -> String {
        let is_chosen = |it: &Point| columns.is_none_or(|all| all.iter().any(|key| key == it.key));
        let regions = profile.rows.iter().map(|row| {
            let name: String = match row.scope {
                Scope::Thread => row.path.join(" > "),
                wider => format!("{} ({})", row.path.join(" > "), wider.name()),
            };
            (name, points(profile, row).filter(is_chosen))
        });
        let document: Value = match self {
            History::Bencher => json!(BTreeMap::from_iter(regions.map(|(name, points)| {
                (name, BTreeMap::from_iter(points.map(Point::for_bencher)))
            }))),
            History::GithubAction => regions
                .flat_map(|(name, points)| points.map(move |it| it.for_github_action(&name)))
                .collect(),
        };
        format!("{document:#}\n")
    }
}

fn points<'a>(profile: &'a Profile, row: &'a Row) -> impl Iterator<Item = Point<'a>> {
    let calls: f64 = row.outermost_calls().max(1) as f64;
    let wall = row.wall().map(|wall| Point {
        key: "wall",
        unit: "ns",
        value: wall.total as f64 / calls,
        error: row.estimated.wall_error_ns.total as f64 / calls,
    });
    let call_time = row
        .call_time
        .mean()
        .filter(|_| row.is_async)
        .map(|value| Point {
            key: "call-time",
            unit: "ns",
            value,
            error: 0.0,
        });
    let events = profile
        .events
        .iter()
        .enumerate()
        .filter_map(move |(at, event)| {
            let divisor: f64 = match event {
                _ if event.is_peak() => 1.0,
                // Any of the calls may hold it, so it is that of one run.
                _ if event.is_level() => profile.runs.len().max(1) as f64,
                _ => calls,
            };
            let scale: f64 = event.scale / divisor;
            Some(Point {
                key: &event.key,
                unit: if event.unit.is_empty() {
                    &event.key
                } else {
                    &event.unit
                },
                value: row.total(at)? as f64 * scale,
                error: row.count_error(at).total as f64 * scale,
            })
        });
    wall.into_iter().chain(call_time).chain(events)
}

impl<'a> Point<'a> {
    fn for_bencher(self) -> (&'a str, Value) {
        let mut metric: Value = json!({"value": self.value});
        if self.error > 0.0 {
            metric["lower_value"] = json!((self.value - self.error).max(0.0));
            metric["upper_value"] = json!(self.value + self.error);
        }
        // Bencher has a measure of this name already, in nanoseconds.
        (
            if self.key == "wall" {
                "latency"
            } else {
                self.key
            },
            metric,
        )
    }

    fn for_github_action(self, region: &str) -> Value {
        let name: String = format!("{region}: {}", self.key);
        let mut result: Value = json!({"name": name, "unit": self.unit, "value": self.value});
        if self.error > 0.0 {
            result["range"] = json!(format!("± {}", self.error));
        }
        result
    }
}
