//! `perfscope list`

use std::collections::HashSet;
use std::process::ExitCode;

use perfscope_events::event::{EventGlob, glob, is_glob, position_of_key};
use perfscope_events::suggest::did_you_mean;
use perfscope_events::tables::{KnownEvent, KnownMetric, known_metrics};
use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output;
use perfscope_profile::report::DEFAULT_WIDTH;
use perfscope_profile::report::text::{printable, width, wrap};
use perfscope_record::survey::{Standing, Survey, TOP_DOWN, metric_standings, worst};

/// Where descriptions begin. A name that reaches it has a line to itself.
const INDENT: usize = 30;

/// Each source of names, in the order shown, with its heading.
const SECTIONS: [(&str, &str); 11] = [
    ("software", "Software events"),
    ("wait", "Waits, which need no permission"),
    (
        "allocation",
        "Allocations, in a program that has perfscope::Allocator",
    ),
    ("hardware", "Hardware events"),
    ("cache", "Cache events"),
    ("pmu", "Events that the kernel names"),
    ("vendor", "The vendor's events"),
    ("tracepoint", "Tracepoints"),
    ("file metric", "Your metrics"),
    ("built-in metric", "Built-in metrics"),
    ("vendor metric", "The vendor's metrics"),
];

#[derive(clap::Args)]
pub(super) struct ListArguments {
    /// Part of a name, a whole name with * and ?, a metric group, or one of software, wait,
    /// allocation, hardware, cache, pmu, vendor, tracepoint and metric
    pattern: Option<String>,
}

struct ListedItem {
    name: String,
    source: String,
    paragraphs: Vec<String>,
    standing: Standing,
}

pub(super) fn run(arguments: &ListArguments) -> Result<ExitCode, Error> {
    let (config, mut problems) = super::settings();
    let survey = Survey::new(&config);
    let pattern = Pattern::new(arguments.pattern.as_deref().unwrap_or_default())?;

    let events = survey.resolver.known_events();
    let file = config.metrics_file.as_deref();
    let (metrics, in_file) = known_metrics(&survey.machine, &survey.resolver, file);
    problems.extend(survey.resolver.take_warnings().into_iter().chain(in_file));
    problems.iter().for_each(|problem| output::notice(problem));

    let mut entries = event_entries(&survey, &events, &pattern);
    entries.extend(metric_entries(&survey, &metrics, &pattern));
    // On a CPU without top-down metrics the group is empty. This entry lets the error say
    // why.
    if entries.is_empty() && pattern.text.eq_ignore_ascii_case(TOP_DOWN) {
        entries.push(ListedItem {
            name: TOP_DOWN.to_owned(),
            source: "built-in metric".to_owned(),
            paragraphs: Vec::new(),
            standing: worst(metric_standings(&survey.plan_top_down()).map(|(_, it)| it)),
        });
    }
    let is_missing = |entry: &ListedItem| matches!(entry.standing, Standing::Missing(_));
    let (missing, usable): (Vec<ListedItem>, Vec<ListedItem>) =
        entries.into_iter().partition(is_missing);
    if usable.is_empty() {
        return Err(nothing_usable(&pattern, &missing, &events, &metrics));
    }
    super::print(&render(&usable))?;
    if !missing.is_empty() {
        output::notice(&format!(
            "left out {} that cannot be counted here; `perfscope list NAME` says why",
            missing.len()
        ));
    }
    Ok(super::status(&problems))
}

struct Pattern {
    /// In lower case.
    text: String,
    wildcards: Option<EventGlob>,
}

impl Pattern {
    fn new(typed: &str) -> Result<Pattern, Error> {
        let text = typed.trim().to_lowercase();
        let wildcards = is_glob(&text).then(|| glob(&text)).transpose();
        let wildcards = wildcards.map_err(|error| Error::new(error.to_string()))?;
        Ok(Pattern { text, wildcards })
    }

    /// `families` are the sources and groups that the name belongs to.
    fn matches<'a>(&self, name: &str, mut families: impl Iterator<Item = &'a str>) -> bool {
        match &self.wildcards {
            Some(wildcards) => wildcards.is_match(name),
            None => {
                name.to_lowercase().contains(&self.text)
                    || position_of_key(std::iter::once(name), &self.text).is_some()
                    || families.any(|family| family.to_lowercase() == self.text)
            }
        }
    }
}

fn event_entries(survey: &Survey, known: &[KnownEvent], pattern: &Pattern) -> Vec<ListedItem> {
    let mut seen = HashSet::new();
    let matching = known.iter().filter(|event| {
        seen.insert(event.name.to_lowercase())
            && pattern.matches(&event.name, [event.source].into_iter())
    });
    let (tracepoints, others): (Vec<_>, Vec<_>) =
        matching.partition(|event| event.source == "tracepoint");
    let mut standings = survey.try_names(others.iter().map(|event| event.name.as_str()));
    if !tracepoints.is_empty() {
        standings.resize(others.len() + tracepoints.len(), survey.try_tracepoints());
    }
    let entry = |(event, standing): (&KnownEvent, Standing)| ListedItem {
        name: event.name.clone(),
        source: event.source.to_owned(),
        paragraphs: vec![event.description.clone()],
        standing,
    };
    let events = others.into_iter().chain(tracepoints);
    events.zip(standings).map(entry).collect()
}

fn metric_entries(survey: &Survey, known: &[KnownMetric], pattern: &Pattern) -> Vec<ListedItem> {
    let matches = |metric: &&KnownMetric| {
        let groups = metric.groups.iter().map(String::as_str);
        pattern.matches(&metric.name, groups.chain(["metric", metric.source]))
    };
    let matching: Vec<&KnownMetric> = known.iter().filter(matches).collect();
    // Hundreds of the vendor's metrics read the same few events.
    let mut events = Vec::new();
    for event in matching.iter().flat_map(|metric| &metric.events) {
        if !events.contains(&event) {
            events.push(event);
        }
    }
    let standings = survey.try_events(events.iter().map(|&event| Ok(event.clone())).collect());
    let entry = |metric: &KnownMetric| {
        let needed = (events.iter().zip(&standings)).filter(|(it, _)| metric.events.contains(it));
        let mut paragraphs = vec![metric.description.clone(), format!("= {}", metric.formula)];
        if !metric.groups.is_empty() {
            paragraphs.push(format!("in {}", metric.groups.join(", ")));
        }
        ListedItem {
            name: metric.name.clone(),
            source: format!("{} metric", metric.source),
            paragraphs,
            standing: worst(needed.map(|(_, standing)| standing.clone())),
        }
    };
    matching.into_iter().map(entry).collect()
}

fn nothing_usable(
    pattern: &Pattern,
    missing: &[ListedItem],
    events: &[KnownEvent],
    metrics: &[KnownMetric],
) -> Error {
    let typed = &pattern.text;
    let exact = (missing.iter()).find(|entry| entry.name.to_lowercase() == *typed);
    if let Some(ListedItem {
        name,
        standing: Standing::Missing(reason),
        ..
    }) = exact.or(missing.first())
    {
        return Error::new(format!("{name} cannot be counted here: {reason}"));
    }
    let events = events.iter().map(|event| &event.name);
    let metrics = (metrics.iter()).flat_map(|metric| metric.groups.iter().chain([&metric.name]));
    let mut hint = did_you_mean(typed, events.chain(metrics).map(String::as_str));
    if hint.is_empty() {
        hint = "; `perfscope doctor` says what this machine lacks".to_owned();
    }
    Error::new(format!("no event or metric here matches `{typed}`{hint}"))
}

fn render(entries: &[ListedItem]) -> String {
    let columns = output::options_for(Stream::Out).width;
    let room = columns.unwrap_or(DEFAULT_WIDTH).max(2 * INDENT) - INDENT;
    let sections = SECTIONS.iter().filter_map(|(source, heading)| {
        let members = entries.iter().filter(|entry| entry.source == *source);
        let lines: String = members.map(|entry| render_entry(entry, room)).collect();
        (!lines.is_empty()).then(|| format!("{heading}\n{lines}"))
    });
    Vec::from_iter(sections).join("\n")
}

/// The name is never shortened or wrapped, so that it can be copied.
fn render_entry(entry: &ListedItem, room: usize) -> String {
    let scope = (entry.standing == Standing::SystemOnly).then_some("(system_scope only)");
    let paragraphs = entry.paragraphs.iter().map(String::as_str).chain(scope);
    let lines =
        (paragraphs.filter(|text| !text.is_empty())).flat_map(|text| wrap(&printable(text), room));
    let mut text = format!("  {}", printable(&entry.name));
    let mut used = width(&text);
    for line in lines {
        if used + 2 > INDENT {
            text.push('\n');
            used = 0;
        }
        text += &format!("{:1$}{line}", "", INDENT - used);
        used = INDENT;
    }
    text + "\n"
}
