//! The user's metrics file: a JSON array in perf's form.
//!
//! Each object is read by itself, so that a mistake in one, even in its JSON, spares the others.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Resolver;
use super::file::{TableEntry, read_text, without_position};
use crate::metric::{Definition, FIELDS};
use crate::suggest::nearest;

/// Fields of perf's that are close to those of [`FIELDS`] in spelling, and have no effect here.
const IGNORED_FIELDS: [&str; 2] = ["MetricGroupDescription", "DefaultMetricgroupName"];

/// A file with this many mistakes is not a metrics file, and the rest of it is not read.
const MOST_PROBLEMS: usize = 1000;

#[derive(Debug, Default)]
pub struct MetricFile {
    /// Those with a mistake too, so that their names do not fall through to other metrics.
    pub definitions: Vec<Definition>,
    /// Each with the path, the line and the cause.
    pub problems: Vec<String>,
}

impl MetricFile {
    /// The resolver's tables complete the metrics that have an `ArchStdEvent`.
    pub fn read(path: &Path, resolver: Option<&Resolver>) -> Self {
        match read_text(path) {
            Ok(text) => Self::parse(&text, &path.display().to_string(), resolver),
            Err(problem) => Self {
                definitions: Vec::new(),
                problems: vec![problem],
            },
        }
    }

    /// `source` stands for the path in messages.
    pub fn parse(text: &str, source: &str, resolver: Option<&Resolver>) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let mut reader = MetricFileReader {
            text,
            source,
            resolver,
            standard_metrics: OnceCell::new(),
            line_starts: (text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
            first_definitions: HashMap::new(),
            file: Self::default(),
        };
        if text.contains('\0') {
            reader.report(text, "this is not UTF-8 text; save the file as UTF-8");
        } else {
            reader.read_array();
        }
        if reader.file.definitions.is_empty() && reader.file.problems.is_empty() {
            reader.report(text, "no object has a MetricName and a MetricExpr");
        }
        reader.file
    }
}

/// An object's fields in order, repeats included. Each value borrows from the file's text.
struct ObjectFields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for ObjectFields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectFields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for ObjectFields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with a MetricName and a MetricExpr")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

/// Positions in the file are passed around as slices of its text.
struct MetricFileReader<'a> {
    text: &'a str,
    source: &'a str,
    resolver: Option<&'a Resolver>,
    standard_metrics: OnceCell<Vec<TableEntry>>,
    /// Of every line but the first.
    line_starts: Vec<usize>,
    /// Where each name was first defined for each PMU.
    first_definitions: HashMap<(String, String), String>,
    file: MetricFile,
}

impl<'a> MetricFileReader<'a> {
    fn locate(&self, position: &str) -> String {
        let offset = (position.as_ptr().addr()).saturating_sub(self.text.as_ptr().addr());
        let line = self.line_starts.partition_point(|&start| start <= offset) + 1;
        format!("{}:{line}", self.source)
    }

    fn report(&mut self, position: &str, cause: impl fmt::Display) {
        let problem = format!("{}: {cause}", self.locate(position));
        self.file.problems.push(problem);
    }

    fn read_array(&mut self) {
        let mut rest = self.text;
        let mut is_open = false;
        while self.file.problems.len() < MOST_PROBLEMS {
            rest = skip_filler(rest);
            rest = match (rest.strip_prefix('['), rest.strip_prefix(']')) {
                _ if rest.is_empty() => break,
                (Some(after), _) if !is_open => {
                    is_open = true;
                    after
                }
                (_, Some(after)) if is_open => {
                    is_open = false;
                    after
                }
                _ => match self.read_object(rest) {
                    Ok(after) => after,
                    // Whatever skipped to the end may have skipped the `]` too.
                    Err("") => return,
                    Err(next) => next,
                },
            };
        }
        if !rest.is_empty() {
            self.report(rest, "too many mistakes; the rest was not read");
        } else if is_open {
            let end = self.text.trim_end();
            let end = end.get(end.len()..).unwrap_or(end);
            self.report(end, "the file ends before its closing `]`");
        }
    }

    /// Returns the text after the object or, if that is not valid JSON, from the next object on.
    fn read_object(&mut self, text: &'a str) -> Result<&'a str, &'a str> {
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<ObjectFields>();
        let error = match stream.next() {
            Some(Err(error)) => error,
            Some(Ok(fields)) => {
                self.define(text, fields);
                return Ok(text.get(stream.byte_offset()..).unwrap_or_default());
            }
            None => return Ok(""),
        };
        let earlier_lines = text.split_inclusive('\n').take(error.line().max(1) - 1);
        let offset = earlier_lines.map(str::len).sum::<usize>() + error.column().max(1) - 1;
        let from = |offset: usize| (offset.min(text.len())..).find_map(|start| text.get(start..));
        let message: String = without_position(&error);
        let cause: &str = match &*message {
            "invalid escape" => "invalid escape; in JSON, write each backslash twice",
            _ if text.starts_with("```") => "this is a Markdown code fence, not JSON; remove it",
            cause => cause,
        };
        self.report(from(offset).unwrap_or(text), cause);
        Err(next_object(from(offset.max(1)).unwrap_or_default()))
    }

    fn define(&mut self, start: &'a str, ObjectFields(fields): ObjectFields<'a>) {
        let mut texts = BTreeMap::new();
        let (mut position, mut defect, mut is_event) = (start, None, false);
        for (key, value) in &fields {
            is_event |= matches!(key.as_str(), "EventName" | "ArchStdEvent");
            let Some(field) = FIELDS
                .into_iter()
                .find(|f| f.eq_ignore_ascii_case(key.trim()))
            else {
                let meant = nearest(key, FIELDS).filter(|_| !IGNORED_FIELDS.contains(&&**key));
                if let Some(meant) = meant.filter(|_| !is_event) {
                    let cause = format!("unknown field `{key}`; did you mean `{meant}`?");
                    self.report(value.get(), cause);
                }
                continue;
            };
            if field == "MetricExpr" {
                position = value.get();
            }
            match field_text(field, value).map(|text| texts.insert(field, text)) {
                Some(None) => {}
                Some(Some(_)) => defect = Some((value.get(), format!("{field} is given twice"))),
                None => defect = Some((value.get(), format!("{field} must be a string"))),
            }
        }

        let standard = fields.iter().find(|(key, _)| key == "ArchStdEvent");
        if let Some(name) = standard.and_then(|(key, value)| field_text(key, value)) {
            self.inherit(name.trim(), &mut texts);
        }

        let field = |key: &str| texts.get(key).map(String::as_str);
        let mut definition = Definition::from_fields(self.locate(position), field);
        if definition.name.is_empty() {
            // Vendors' files mix events with metrics, and describe groups in objects of their own.
            if texts.contains_key("MetricExpr") || (texts.contains_key("MetricName") && !is_event) {
                self.report(start, "this metric needs a MetricName, as a string");
            }
            return;
        }
        if !texts.contains_key("MetricExpr") {
            defect.get_or_insert((start, "MetricExpr is missing".to_owned()));
        }
        if let Some((position, cause)) = defect {
            definition.defined_at = self.locate(position);
            definition.defect = Some(definition.blame(cause));
        }
        self.add(definition);
    }

    /// Fills the empty fields from the architecture's metric of this name. Without one, an object
    /// that has a formula still takes the name, and any other is taken for an event.
    fn inherit(&self, name: &str, texts: &mut BTreeMap<&'static str, String>) {
        let load = || {
            self.resolver
                .map(Resolver::standard_metrics)
                .unwrap_or_default()
        };
        let is_named = |entry: &&TableEntry| {
            (entry.text("MetricName")).is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        let base = self
            .standard_metrics
            .get_or_init(load)
            .iter()
            .find(is_named);
        texts.retain(|_, text| !text.is_empty());
        for field in FIELDS {
            if let Some(text) = base.and_then(|base| base.text(field)) {
                texts.entry(field).or_insert_with(|| text.to_owned());
            }
        }
        if texts.contains_key("MetricExpr") {
            texts.entry("MetricName").or_insert_with(|| name.to_owned());
        }
    }

    fn add(&mut self, definition: Definition) {
        let identity = (definition.name.clone(), definition.pmu.clone());
        if let Some(first) = self.first_definitions.get(&identity) {
            let cause = format!("it is already defined at {first}, and that definition is used");
            self.file.problems.push(definition.blame(cause));
            return;
        }
        (self.first_definitions).insert(identity, definition.defined_at.clone());
        self.file.problems.extend(definition.mistakes());
        self.file.definitions.push(definition);
    }
}

/// Takes what has only one possible meaning: `null`, a bare number, or groups as an array.
fn field_text(field: &str, value: &RawValue) -> Option<String> {
    let json = value.get();
    if let Ok(text) = serde_json::from_str::<Option<String>>(json) {
        return Some(text.unwrap_or_default());
    }
    match field {
        "MetricExpr" | "ScaleUnit" => json.parse::<f64>().ok().map(|number| number.to_string()),
        "MetricGroup" => Some(serde_json::from_str::<Vec<String>>(json).ok()?.join(";")),
        _ => None,
    }
}

/// Skips what may stand between objects. A metric that is commented out must stay out.
fn skip_filler(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        let comment = match text.get(..2) {
            Some("//") => text.split_at_checked(text.find('\n').unwrap_or(text.len())),
            Some("/*") => text.split_once("*/"),
            _ => None,
        };
        match comment {
            Some((_, after)) => text = after,
            None => return text,
        }
    }
}

/// The text from the next `{` that begins a line or follows another object; empty if there is none.
fn next_object(text: &str) -> &str {
    let start = text.match_indices('{').map(|(at, _)| at).find(|&at| {
        let before = text.get(..at).unwrap_or_default();
        let before = before.trim_end_matches([' ', '\t', ',']);
        before.is_empty() || before.ends_with(['\n', '\r', '}'])
    });
    start.and_then(|at| text.get(at..)).unwrap_or_default()
}
