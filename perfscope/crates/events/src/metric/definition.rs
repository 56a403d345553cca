//! A metric as it is written down, before any machine is considered.

use serde::{Deserialize, Serialize};

use super::facts::MachineFacts;
use super::formula::Formula;
use super::parser::parse;
use crate::suggest::did_you_mean;

/// The fields of perf's JSON form that change what a metric means or how it is shown.
pub const FIELDS: [&str; 11] = [
    "MetricName",
    "MetricExpr",
    "MetricGroup",
    "MetricThreshold",
    "MetricConstraint",
    "MetricgroupNoGroup",
    "ScaleUnit",
    "Unit",
    "AggregationMode",
    "BriefDescription",
    "PublicDescription",
];

/// When a metric's events must not be put into one group.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Constraint {
    Always,
    WithWatchdog,
    WithSmt,
}

const CONSTRAINTS: [(&str, Constraint); 5] = [
    ("NO_GROUP_EVENTS", Constraint::Always),
    ("NO_GROUP_EVENTS_NMI", Constraint::WithWatchdog),
    ("NO_NMI_WATCHDOG", Constraint::WithWatchdog),
    // perf applies this one only when it computes thresholds, which here it always does.
    ("NO_THRESHOLD_AND_NMI", Constraint::WithWatchdog),
    ("NO_GROUP_EVENTS_SMT", Constraint::WithSmt),
];

/// Fields hold their text as written, and an absent one is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub name: String,
    pub formula: String,
    pub threshold: String,
    pub description: String,
    pub groups: Vec<String>,
    pub(crate) scale_unit: String,
    /// The `Unit` field.
    pub pmu: String,
    /// Where it came from, to begin a message with: `path:line`.
    #[serde(skip)]
    pub defined_at: String,
    /// Why it cannot be used, if its source already knows.
    #[serde(skip)]
    pub(crate) defect: Option<String>,
    #[serde(skip)]
    pub(super) constraint: String,
    #[serde(skip)]
    pub(super) ungrouped_through: Vec<String>,
    pub(super) aggregation: String,
    /// How to open the names that only a vendor's table would otherwise know.
    #[serde(skip)]
    pub(super) encodings: Vec<(&'static str, String)>,
}

impl Definition {
    /// `field` gives the text of each of [`FIELDS`].
    pub(crate) fn from_fields<'a>(
        defined_at: String,
        field: impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let text = |key| field(key).unwrap_or_default().trim().to_owned();
        let list = |key| {
            // A group whose name held a comma could never be selected.
            let names = field(key).unwrap_or_default().split([';', ',']);
            let names = names.map(str::trim).filter(|name| !name.is_empty());
            names.map(str::to_owned).collect()
        };
        Self {
            name: text("MetricName"),
            // Not trimmed, so that the column in an error matches the text as it was written.
            formula: field("MetricExpr").unwrap_or_default().to_owned(),
            threshold: text("MetricThreshold"),
            description: match text("BriefDescription") {
                brief if brief.is_empty() => text("PublicDescription"),
                brief => brief,
            },
            groups: list("MetricGroup"),
            scale_unit: text("ScaleUnit"),
            pmu: text("Unit").to_lowercase(),
            defined_at,
            defect: None,
            constraint: text("MetricConstraint"),
            ungrouped_through: list("MetricgroupNoGroup"),
            aggregation: text("AggregationMode"),
            encodings: Vec::new(),
        }
    }

    /// Every mistake that shows without a machine.
    pub fn mistakes(&self) -> Vec<String> {
        let value = self.parse_formula().and_then(|_| self.scale_and_unit());
        let threshold = self.parse_threshold().and_then(Result::err);
        let constraint = (self.constraint().is_none() && !self.constraint.is_empty()).then(|| {
            let hint = did_you_mean(&self.constraint, CONSTRAINTS.map(|(name, _)| name));
            self.blame(format_args!(
                "unknown MetricConstraint `{}`{hint}",
                self.constraint
            ))
        });
        let groups = self.groups.iter().map(|group| {
            let stray = stray_character(group)?;
            Some(self.blame(format_args!(
                "MetricGroup `{group}` has a stray `{stray}` (U+{:04X}), \
                 so the name that you would type does not select it",
                u32::from(stray)
            )))
        });
        let mistakes = [value.err(), threshold, constraint];
        mistakes.into_iter().chain(groups).flatten().collect()
    }

    /// A message that says which metric is at fault, and where to find it.
    pub(crate) fn blame(&self, cause: impl std::fmt::Display) -> String {
        match self.defined_at.as_str() {
            "" => format!("metric `{}`: {cause}", self.name),
            defined_at => format!("{defined_at}: metric `{}`: {cause}", self.name),
        }
    }

    pub(super) fn parse_formula(&self) -> Result<Formula, String> {
        match &self.defect {
            Some(defect) => Err(defect.clone()),
            None => self.parse_field("MetricExpr", &self.formula),
        }
    }

    pub(super) fn parse_threshold(&self) -> Option<Result<Formula, String>> {
        let parse = || match self.parse_field("MetricThreshold", &self.threshold)? {
            // The writer meant a limit, but any number other than 0 would mark every row.
            _ if self.threshold.parse::<f64>().is_ok() => Err(self.blame(format_args!(
                "MetricThreshold is a condition, not a limit; write `{} > {}`",
                self.name, self.threshold
            ))),
            formula => Ok(formula),
        };
        (!self.threshold.is_empty()).then(parse)
    }

    fn parse_field(&self, field: &str, text: &str) -> Result<Formula, String> {
        parse(text).map_err(|error| self.blame(format_args!("{field}, {error}")))
    }

    pub(super) fn scale_and_unit(&self) -> Result<(f64, &str), String> {
        split_scale(&self.scale_unit).ok_or_else(|| {
            self.blame(format_args!(
                "ScaleUnit `{}` must be a nonzero number and then a unit, as in `100%` or `1e-6MB`",
                self.scale_unit
            ))
        })
    }

    fn constraint(&self) -> Option<Constraint> {
        let is_named = |(name, _): &(&str, _)| name.eq_ignore_ascii_case(&self.constraint);
        CONSTRAINTS.into_iter().find(is_named).map(|(_, when)| when)
    }

    pub(super) fn forbids_grouping(&self, facts: &MachineFacts) -> bool {
        self.constraint().is_some_and(|when| match when {
            Constraint::Always => true,
            Constraint::WithWatchdog => facts.nmi_watchdog,
            Constraint::WithSmt => facts.literal("smt_on") == Some(1.0),
        })
    }

    /// For a formula with `?`, how many values that takes. Only POWER has more than one.
    pub(super) fn parameter_values(&self, facts: &MachineFacts) -> Option<u32> {
        let chips = facts.literal("num_packages").unwrap_or(1.0);
        let count = match self.aggregation.as_str() {
            _ if !cfg!(target_arch = "powerpc64") => 1.0,
            "PerCore" => facts.literal("num_cores").unwrap_or(1.0) / chips,
            _ => chips,
        };
        (self.formula.contains('?')).then_some((count as u32).clamp(1, 1024))
    }
}

/// What makes a group's name differ from the one that it looks like. Any name makes a valid group,
/// so the metric would otherwise drop out of the intended one without a word.
fn stray_character(group: &str) -> Option<char> {
    let is_stray = |c: &char| match c {
        // In a selection, this begins the modifiers.
        ':' => true,
        // Separate accents, invisible marks, and full-width forms of ASCII.
        '\u{300}'..='\u{36f}' | '\u{200b}'..='\u{200f}' | '\u{ff01}'..='\u{ff5e}' => true,
        _ => c.is_control() || (c.is_whitespace() && *c != ' '),
    };
    let last = group.chars().next_back();
    (group.chars().find(is_stray)).or(last.filter(|&c| ".!?'\"".contains(c)))
}

/// Splits `6.1e-5MiB` after the longest number that it begins with.
pub(crate) fn split_scale(text: &str) -> Option<(f64, &str)> {
    if text.is_empty() {
        return Some((1.0, ""));
    }
    const LONGEST_NUMBER: usize = 64;
    let (scale, unit) = (1..=LONGEST_NUMBER).rev().find_map(|length| {
        let (number, unit) = text.split_at_checked(length)?;
        Some((number.parse::<f64>().ok()?, unit.trim()))
    })?;
    // `0,5x` and `1 000x` must not be read as 0 and 1.
    let continues_number = unit
        .trim_start_matches([',', '.', '_', '\''])
        .starts_with(|c: char| c.is_ascii_digit());
    (scale.is_finite() && scale != 0.0 && !continues_number).then_some((scale, unit))
}
