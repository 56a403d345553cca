//! The profile in pprof's format, as `go tool pprof`, Pyroscope and Parca read it.
//!
//! Every figure is a sample type. A region's exact counts are one sample, whose stack is its path.
//! Sampled chains go on below that path, with types of their own, so that no type mixes the two.

mod messages;

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use messages::{
    Mapping, Pprof, PprofFunction, PprofLabel, PprofLine, PprofLocation, PprofSample, ValueType,
};
use perfscope_events::event::memory;
use perfscope_profile::profile::samples::{NamedFrame, SampleAmount, Samples};
use perfscope_profile::profile::{Profile, Row, Scope};
use perfscope_profile::report::text::printable;
use perfscope_profile::report::{Options, estimates};
use prost::Message;

/// `ended` is when the recording did, for a profile that does not say.
pub fn render(profile: &Profile, options: &Options, ended: Option<SystemTime>) -> Vec<u8> {
    // Viewers add up every sample, and wider scopes cover the same work again, so one is written.
    let scope: Option<Scope> = profile.rows.iter().map(|row| row.scope).min();
    let rows: Vec<&Row> = (profile.rows.iter().filter(|row| Some(row.scope) == scope)).collect();
    let mut events: Vec<usize> = options.events(profile);
    events.retain(|&event| {
        !profile.events[event].is_peak() && rows.iter().any(|row| row.own(event).is_some())
    });

    let has_wall: bool = !profile.is_simulated();

    let mut writer = PprofWriter::new();
    writer.describe(profile, has_wall, &events, ended);
    writer.comment_on_gaps(profile, options, &rows);
    for row in rows {
        let counts = events.iter().map(|&event| row.own(event).unwrap_or(0));
        let wall: Option<u64> = has_wall.then_some(row.wall_ns.own);
        let exact = [row.calls].into_iter().chain(wall).chain(counts);
        let regions: Vec<u64> = writer.regions(row);
        writer.add_sample(row, regions, 0, exact);
    }
    for (index, samples) in profile.sample_sets().enumerate() {
        let first_mapping: u64 = writer.add_mappings(samples);
        for row in profile.rows.iter().chain(&samples.missing_rows(profile)) {
            for stack in samples.stacks_of(profile, row) {
                let mut locations: Vec<u64> = writer.regions(row);
                for frames in stack.frames.chunk_by(|_, next| next.is_inlined) {
                    locations.push(writer.sampled_location(frames, first_mapping));
                }
                let count: u64 = if samples.is_of_heap() {
                    stack.amount.blocks
                } else {
                    stack.amount.count
                };
                let first_type: usize = 1 + usize::from(has_wall) + events.len() + 2 * index;
                writer.add_sample(
                    row,
                    locations,
                    first_type,
                    [count, stack.amount.weight].into_iter(),
                );
            }
        }
    }
    let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
    // Writing to memory cannot fail.
    let _ = compressed.write_all(&writer.pprof.encode_to_vec());
    compressed.finish().unwrap_or_default()
}

/// The names of the two sample types for these samples. Those of the heap are the usual ones.
fn type_names(samples: &Samples) -> [String; 2] {
    let of_heap = |lead: &str| [format!("{lead}_objects"), format!("{lead}_space")];
    match &*samples.event {
        memory::LIVE => of_heap("inuse"),
        memory::ALLOCATED => of_heap("alloc"),
        memory::AT_PEAK => of_heap("peak"),
        event => ["samples".to_owned(), format!("sampled_{event}")],
    }
}

/// Keeps each string, function, location and sample once. Ids start at 1.
#[derive(Default)]
struct PprofWriter {
    pprof: Pprof,
    strings: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    locations: HashMap<(u64, Vec<PprofLine>), u64>,
    samples: HashMap<(Vec<u64>, Vec<PprofLabel>), usize>,
}

/// The mapping that regions lie in. Those of the sampled modules follow it.
const REGIONS: u64 = 1;

impl PprofWriter {
    fn new() -> PprofWriter {
        let mut writer = PprofWriter::default();
        // The format keeps the first string for "none".
        writer.string("");
        writer
    }

    fn string(&mut self, text: &str) -> i64 {
        let table: &mut Vec<String> = &mut self.pprof.string_table;
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            table.push(printable(text).into_owned());
            table.len() as i64 - 1
        })
    }

    /// Pyroscope and Parca make a type's name a part of their queries, where only letters, digits
    /// and `_` are safe.
    fn add_type(&mut self, name: &str, unit: &str) -> ValueType {
        let mut name: String = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while (self.pprof.sample_type.iter())
            .any(|it| self.pprof.string_table[it.kind as usize] == name)
        {
            name.push('_');
        }
        let value_type = ValueType {
            kind: self.string(&name),
            unit: self.string(unit),
        };
        self.pprof.sample_type.push(value_type);
        value_type
    }

    fn describe(
        &mut self,
        profile: &Profile,
        has_wall: bool,
        events: &[usize],
        ended: Option<SystemTime>,
    ) {
        let calls: ValueType = self.add_type("calls", "count");
        if has_wall {
            self.add_type("wall", "nanoseconds");
        }
        for event in events.iter().map(|&event| &profile.events[event]) {
            // Values are whole numbers, so an event with a scale is left as its counter has it.
            self.add_type(
                &event.key,
                unit_name(if event.scale == 1.0 { &event.unit } else { "" }),
            );
        }
        // Wall time, or the first event where there is none.
        let cost: ValueType = self.pprof.sample_type.get(1).copied().unwrap_or(calls);
        let sampled: Vec<ValueType> = Vec::from_iter(profile.sample_sets().map(|samples| {
            let [count, weight] = type_names(samples);
            self.add_type(&count, "count");
            self.add_type(&weight, unit_name(samples.unit()))
        }));
        let default: ValueType = sampled.first().copied().unwrap_or(cost);
        (self.pprof.default_sample_type, self.pprof.period_type) = (default.kind, Some(default));
        let whole: Option<SampleAmount> = profile.samples.as_ref().map(Samples::whole);
        self.pprof.period = whole
            .and_then(|it| it.weight.checked_div(it.count))
            .unwrap_or(1) as i64;
        self.add_mapping(profile.host.command.first().map_or("", String::as_str), "");
        let since_epoch = ended.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        (self.pprof.time_nanos, self.pprof.duration_nanos) = match profile.period {
            Some(period) => (
                period.started_us.saturating_mul(1000) as i64,
                period.duration_ns as i64,
            ),
            None => (since_epoch.map_or(0, |time| time.as_nanos() as i64), 0),
        };
    }

    /// Gives the id of the first.
    fn add_mappings(&mut self, samples: &Samples) -> u64 {
        let first: u64 = self.pprof.mapping.len() as u64 + 1;
        for module in &samples.modules {
            self.add_mapping(
                module.file_name(),
                module.build_id.as_deref().unwrap_or_default(),
            );
        }
        first
    }

    /// Each mapping is marked as having its function names already. Otherwise pprof would look for
    /// a binary and replace them.
    fn add_mapping(&mut self, name: &str, build_id: &str) {
        let mapping = Mapping {
            id: self.pprof.mapping.len() as u64 + 1,
            memory_limit: i64::MAX as u64,
            filename: self.string(name),
            build_id: self.string(build_id),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        };
        self.pprof.mapping.push(mapping);
    }

    /// The format has no way to say that a value is missing or estimated, other than in words.
    fn comment_on_gaps(&mut self, profile: &Profile, options: &Options, rows: &[&Row]) {
        let mut comments: Vec<String> = profile.warnings.clone();
        comments.extend(estimates::note(profile, options.events(profile)));
        let measured = || rows.iter().filter(|row| !row.is_stopped);
        for event in options.events(profile) {
            let key: &str = &profile.events[event].key;
            let gaps: usize = measured().filter(|row| row.own(event).is_none()).count();
            comments.extend(match profile.unavailable(key) {
                _ if profile.events[event].is_peak() => {
                    Some(format!("{key} is left out, since it cannot be added up"))
                }
                Some(reason) => Some(format!("{key} was not counted: {reason}")),
                None => (gaps > 0).then(|| format!("{key} was not counted in {gaps} of the rows")),
            });
        }
        let stopped = rows.iter().filter(|row| row.is_stopped);
        comments.extend(
            stopped.map(|row| format!("{} was stopped, and its caller has its counts", row.name())),
        );
        self.pprof.comment = comments.iter().map(|text| self.string(text)).collect();
    }

    fn line(&mut self, function: &str, file: &str, line: u32) -> PprofLine {
        let (name, filename): (i64, i64) = (self.string(function), self.string(file));
        let all: &mut Vec<PprofFunction> = &mut self.pprof.function;
        let function_id: u64 = *self.functions.entry((name, filename)).or_insert_with(|| {
            let id: u64 = all.len() as u64 + 1;
            all.push(PprofFunction { id, name, filename });
            id
        });
        PprofLine {
            function_id,
            line: line.into(),
        }
    }

    /// Addresses are left out, so that samples of the same lines are one. Servers limit their number.
    fn location(&mut self, mapping_id: u64, line: Vec<PprofLine>) -> u64 {
        let all: &mut Vec<PprofLocation> = &mut self.pprof.location;
        *(self.locations.entry((mapping_id, line.clone()))).or_insert_with(|| {
            let id: u64 = all.len() as u64 + 1;
            all.push(PprofLocation {
                id,
                mapping_id,
                line,
            });
            id
        })
    }

    fn regions(&mut self, row: &Row) -> Vec<u64> {
        let region = |name: &Arc<str>| {
            let line: PprofLine = self.line(name, "", 0);
            self.location(REGIONS, vec![line])
        };
        row.path.iter().map(region).collect()
    }

    /// `frames` are a function and those inlined into it.
    fn sampled_location(&mut self, frames: &[NamedFrame], first_mapping: u64) -> u64 {
        let line = |it: &NamedFrame| {
            self.line(
                &it.function,
                it.file.unwrap_or_default(),
                it.line.unwrap_or(0),
            )
        };
        let lines: Vec<PprofLine> = frames.iter().rev().map(line).collect();
        self.location(
            frames[0]
                .location
                .map_or(REGIONS, |at| first_mapping + u64::from(at.module)),
            lines,
        )
    }

    /// `locations` go from the outermost in. `values` begin at the sample type `first_type`.
    fn add_sample(
        &mut self,
        row: &Row,
        mut locations: Vec<u64>,
        first_type: usize,
        values: impl Iterator<Item = u64>,
    ) {
        locations.reverse();
        let mut label = |key: &str, text: &str| PprofLabel {
            key: self.string(key),
            text: self.string(text),
        };
        let mut labels: Vec<PprofLabel> = vec![label("region", row.name())];
        labels.extend(row.place.label().map(|group| label("group", &group)));
        let (all, types) = (&mut self.pprof.sample, self.pprof.sample_type.len());
        let index: usize =
            *(self.samples.entry((locations, labels))).or_insert_with_key(|(locations, labels)| {
                all.push(PprofSample {
                    location_id: locations.clone(),
                    value: vec![0; types],
                    label: labels.clone(),
                });
                all.len() - 1
            });
        for (sum, figure) in all[index].value[first_type..].iter_mut().zip(values) {
            *sum = sum.saturating_add_unsigned(figure);
        }
    }
}

fn unit_name(unit: &str) -> &'static str {
    match unit {
        "ns" => "nanoseconds",
        "bytes" => "bytes",
        _ => "count",
    }
}
