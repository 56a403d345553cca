//! The profile in pprof's format, as `go tool pprof` reads it.
//!
//! Every figure is a sample type. A region's exact counts are one sample, whose stack is its path.
//! Sampled chains go on below that path, with types of their own, so that no type mixes the two.

mod messages;

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use messages::{
    Mapping, Pprof, PprofFunction, PprofLabel, PprofLine, PprofLocation, PprofSample, ValueType,
};
use perfscope_profile::profile::samples::NamedFrame;
use perfscope_profile::profile::{EventInfo, Profile, Row, Scope};
use perfscope_profile::report::text::printable;
use perfscope_profile::report::{Options, estimates};
use prost::Message;

pub fn render(
    profile: &Profile,
    options: &Options,
    ended: Option<SystemTime>,
) -> io::Result<Vec<u8>> {
    // Viewers add up every sample, and wider scopes cover the same work again, so one is written.
    let scope: Option<Scope> = profile.rows.iter().map(|row| row.scope).min();
    let rows: Vec<&Row> = (profile.rows.iter().filter(|row| Some(row.scope) == scope)).collect();
    let is_counted = |&event: &usize| rows.iter().any(|row| row.own(event).is_some());
    let events: Vec<usize> = options
        .events(profile)
        .into_iter()
        .filter(is_counted)
        .collect();

    let mut writer = PprofWriter::new();
    writer.describe(profile, &events, ended);
    writer.comment_on_gaps(profile, options, &rows);
    for row in rows {
        let counts = events.iter().map(|&event| row.own(event).unwrap_or(0));
        let exact = [row.calls, row.wall_ns.own].into_iter().chain(counts);
        let regions: Vec<u64> = row.path.iter().map(|name| writer.region(name)).collect();
        writer.add_sample(row, regions.clone(), 0, exact);
        let Some(samples) = &profile.samples else {
            continue;
        };
        for stack in samples.stacks_of(profile, row) {
            let mut locations: Vec<u64> = regions.clone();
            for frames in stack.frames.chunk_by(|_, next| next.is_inlined) {
                locations.push(writer.sampled_location(frames));
            }
            let values: [u64; 2] = [stack.amount.count, stack.amount.weight];
            writer.add_sample(row, locations, 2 + events.len(), values.into_iter());
        }
    }
    let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
    compressed.write_all(&writer.pprof.encode_to_vec())?;
    compressed.finish()
}

/// Keeps each string, function and location once. Ids start at 1.
#[derive(Default)]
struct PprofWriter {
    pprof: Pprof,
    strings: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    locations: HashMap<(u64, u64, Vec<PprofLine>), u64>,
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

    fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType {
            kind: self.string(name),
            unit: self.string(unit),
        }
    }

    fn describe(&mut self, profile: &Profile, events: &[usize], ended: Option<SystemTime>) {
        let mut types: Vec<ValueType> = vec![
            self.value_type("calls", "count"),
            self.value_type("wall", "nanoseconds"),
        ];
        let mut default: ValueType = types[1];
        for event in events.iter().map(|&event| &profile.events[event]) {
            types.push(self.value_type(&event.key, unit_of(event)));
        }
        let program: &str = profile.host.command.first().map_or("", String::as_str);
        self.add_mapping(program, "");
        self.pprof.period = 1;
        if let Some(samples) = &profile.samples {
            let unit: &str = if samples.is_clock {
                "nanoseconds"
            } else {
                "count"
            };
            default = self.value_type(&format!("sampled-{}", samples.event), unit);
            types.extend([self.value_type("samples", "count"), default]);
            for module in &samples.modules {
                let build_id: &str = module.build_id.as_deref().unwrap_or_default();
                self.add_mapping(module.file_name(), build_id);
            }
        }
        self.pprof.sample_type = types;
        self.pprof.default_sample_type = default.kind;
        self.pprof.period_type = Some(default);
        let since_epoch = ended.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        self.pprof.time_nanos = since_epoch.map_or(0, |time| time.as_nanos() as i64);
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

    fn location(&mut self, mapping_id: u64, address: u64, line: Vec<PprofLine>) -> u64 {
        let all: &mut Vec<PprofLocation> = &mut self.pprof.location;
        *(self.locations.entry((mapping_id, address, line.clone()))).or_insert_with(|| {
            let id: u64 = all.len() as u64 + 1;
            all.push(PprofLocation {
                id,
                mapping_id,
                address,
                line,
            });
            id
        })
    }

    fn region(&mut self, name: &str) -> u64 {
        let line: PprofLine = self.line(name, "", 0);
        self.location(REGIONS, 0, vec![line])
    }

    /// `frames` are a function and those inlined into it.
    fn sampled_location(&mut self, frames: &[NamedFrame]) -> u64 {
        let line = |it: &NamedFrame| {
            self.line(
                &it.function,
                it.file.unwrap_or_default(),
                it.line.unwrap_or(0),
            )
        };
        let lines: Vec<PprofLine> = frames.iter().rev().map(line).collect();
        match frames[0].location {
            Some(at) => self.location(REGIONS + 1 + u64::from(at.module), at.address, lines),
            None => self.location(REGIONS, 0, lines),
        }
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
        let mut value: Vec<i64> = vec![0; self.pprof.sample_type.len()];
        for (slot, figure) in value[first_type..].iter_mut().zip(values) {
            *slot = i64::try_from(figure).unwrap_or(i64::MAX);
        }
        let mut label = |key: &str, text: &str| PprofLabel {
            key: self.string(key),
            text: self.string(text),
        };
        let mut labels: Vec<PprofLabel> = vec![label("region", row.name())];
        labels.extend(row.place.label().map(|group| label("group", &group)));
        self.pprof.sample.push(PprofSample {
            location_id: locations,
            value,
            label: labels,
        });
    }
}

/// Values are whole numbers, so an event with a scale is left as its counter has it.
fn unit_of(event: &EventInfo) -> &'static str {
    match event.unit.as_str() {
        _ if event.scale != 1.0 => "count",
        "ns" => "nanoseconds",
        "bytes" => "bytes",
        _ => "count",
    }
}
