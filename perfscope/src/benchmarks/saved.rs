//! Criterion's files. They are the only source of a benchmark's name and iteration counts.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use perfscope_events::event::position_of_key;
use perfscope_profile::error::Error;
use perfscope_profile::output::write_file;
use perfscope_profile::profile::CountSource;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Where criterion puts a run's results, before it copies them to the baseline.
const LATEST: &str = "new";
const SAMPLES: &str = "sample.json";

#[derive(Deserialize)]
struct SavedIterations {
    iters: Vec<f64>,
    times: Vec<f64>,
    /// What was measured. Criterion ignores this field, and copies it to the baseline.
    perfscope: Option<String>,
    /// Where those counts came from, if the version that saved them said.
    perfscope_source: Option<CountSource>,
}

/// One benchmark's directory, just after criterion has saved its samples there.
pub(super) struct Benchmark {
    pub(super) directory: PathBuf,
    /// For each sample that criterion kept. Under `--quick` those are only the last ones.
    pub(super) iterations: Vec<u64>,
}

/// Criterion's default output directory, which it does not disclose.
pub(super) fn home() -> PathBuf {
    #[derive(Deserialize)]
    struct Metadata {
        target_directory: PathBuf,
    }
    let from_cargo = || {
        let mut cargo = Command::new(std::env::var_os("CARGO")?);
        let output = cargo
            .args(["metadata", "--format-version", "1", "--no-deps"])
            .output()
            .ok()?;
        Some(
            serde_json::from_slice::<Metadata>(&output.stdout)
                .ok()?
                .target_directory,
        )
    };
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from);
    variable("CRITERION_HOME").unwrap_or_else(|| {
        let target = variable("CARGO_TARGET_DIR").or_else(from_cargo);
        target.unwrap_or_else(|| "target".into()).join("criterion")
    })
}

/// The directory within `home` that only this measurement uses.
pub(super) fn own_directory(home: &Path, label: &str) -> PathBuf {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "-_.=,".contains(letter);
    home.join("perfscope")
        .join(label.replace(|letter| !is_safe(letter), "_"))
}

impl Benchmark {
    /// The benchmark under `root` whose latest samples are the last of `values`.
    pub(super) fn find(root: &Path, values: &[f64]) -> Option<Benchmark> {
        let mut found: Vec<(SystemTime, Benchmark)> = Vec::new();
        let mut directories: Vec<PathBuf> = vec![root.to_owned()];
        while let Some(directory) = directories.pop() {
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            directories.extend(inner.map(|entry| entry.path()));
            found.extend(Benchmark::at(directory, values));
        }
        // An interrupted run may have left the same counts elsewhere.
        Some(found.into_iter().max_by_key(|(time, _)| *time)?.1)
    }

    fn at(directory: PathBuf, values: &[f64]) -> Option<(SystemTime, Benchmark)> {
        let file: PathBuf = directory.join(LATEST).join(SAMPLES);
        let samples: SavedIterations = read(&file)?;
        // A number may come back from JSON with its last bit changed.
        let agree = |(ours, saved): (&f64, &f64)| (ours - saved).abs() <= ours * 1e-13;
        let mut pairs = values.iter().rev().zip(samples.times.iter().rev());
        if samples.perfscope.is_some() || samples.times.is_empty() || !pairs.all(agree) {
            return None;
        }
        // `--quick` saves a very slow benchmark's only sample twice.
        let iterations = samples
            .iters
            .iter()
            .take(values.len())
            .map(|&count| count as u64)
            .collect();
        let time: SystemTime = fs::metadata(file).ok()?.modified().ok()?;
        Some((
            time,
            Benchmark {
                directory,
                iterations,
            },
        ))
    }

    /// Refuses a baseline that holds anything but `label` from `source`, and removes the comparison
    /// with it.
    pub(super) fn check_baseline(
        &self,
        label: &str,
        source: Option<CountSource>,
    ) -> Result<(), String> {
        let baseline: PathBuf = self.directory.join(baseline_name(std::env::args_os()));
        let Some(SavedIterations {
            perfscope: held,
            perfscope_source: held_source,
            ..
        }) = read(&baseline.join(SAMPLES))
        else {
            return Ok(());
        };
        let is_same_event: bool = held
            .as_deref()
            .is_some_and(|held| is_same_label(held, label));
        let unlike = held_source.zip(source).filter(|(held, ours)| held != ours);
        // A baseline called `new` has just been overwritten by this very run.
        if (is_same_event && unlike.is_none()) || baseline.ends_with(LATEST) {
            return Ok(());
        }
        for written in [LATEST, "change"] {
            let _ = fs::remove_dir_all(self.directory.join(written));
        }
        if let Some((held, ours)) = unlike.filter(|_| is_same_event) {
            return Err(format!(
                "the baseline {} holds {label} from {held}, which does not see the same things as \
                 {ours}, where this run's came from. Pass `--save-baseline NAME`, or delete that baseline",
                baseline.display(),
            ));
        }
        Err(format!(
            "the baseline {} holds {}, so {label} cannot be compared with it or replace it. \
             To give each event its own baselines, write `config = Counter::new(…).into_criterion()`. \
             Or pass `--save-baseline NAME`, or delete that baseline",
            baseline.display(),
            held.as_deref()
                .unwrap_or("wall time or another measurement"),
        ))
    }

    /// Records what the latest samples measure. The rest of the file stays as criterion wrote it.
    pub(super) fn label(&self, label: &str, source: Option<CountSource>) -> Result<(), Error> {
        let file: PathBuf = self.directory.join(LATEST).join(SAMPLES);
        let text: String = fs::read_to_string(&file)
            .map_err(|cause| Error::new(format!("cannot read {}: {cause}", file.display())))?;
        let (label, source) = (serde_json::json!(label), serde_json::json!(source));
        let field: String = format!("{{\"perfscope\":{label},\"perfscope_source\":{source},");
        write_file(&file, text.replacen('{', &field, 1))
    }

    /// Criterion saves the name last of all, once it has printed its report.
    pub(super) fn name(&self) -> String {
        #[derive(Deserialize)]
        struct Id {
            full_id: String,
        }
        let id: Option<Id> = read(&self.directory.join(LATEST).join("benchmark.json"));
        id.map_or_else(|| self.directory.display().to_string(), |id| id.full_id)
    }
}

/// Whether two labels differ at most in the spelling of their event, which comes before any dot.
fn is_same_label(first: &str, second: &str) -> bool {
    let [(event, rest), (other, other_rest)] =
        [first, second].map(|label| label.split_once('.').unwrap_or((label, "")));
    rest == other_rest && position_of_key(std::iter::once(event), other).is_some()
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// The baseline that criterion's arguments tell it to compare with.
fn baseline_name(arguments: impl Iterator<Item = OsString>) -> String {
    let mut arguments = arguments.map(|argument| argument.to_string_lossy().into_owned());
    while let Some(argument) = arguments.next().filter(|argument| argument != "--") {
        let attached: Option<&str> = match argument.strip_prefix("--") {
            Some(long) => ["save-baseline", "baseline-lenient", "baseline"]
                .iter()
                .find_map(|name| long.strip_prefix(name)),
            // Short options may follow the flags `-v` and `-n` in one word.
            None => (argument.strip_prefix('-')).and_then(|short| {
                short
                    .trim_start_matches(['v', 'n'])
                    .strip_prefix(['s', 'b'])
            }),
        };
        match attached {
            Some("") => return arguments.next().unwrap_or_default(),
            Some(name) => return name.strip_prefix('=').unwrap_or(name).to_owned(),
            None => {}
        }
    }
    "base".to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_baseline_must_hold_the_same_event_from_the_same_source() {
        use CountSource::{Getrusage, PerfEvent};
        let other_event = "holds page-faults, so faults.user cannot be compared with it";
        let other_source =
            "holds page-faults from perf_event, which does not see the same things as getrusage";
        for (held, label, source, refusal) in [
            (Some(PerfEvent), "page-faults", PerfEvent, None),
            (Some(PerfEvent), "faults", PerfEvent, None),
            (Some(PerfEvent), "faults.user", PerfEvent, Some(other_event)),
            (Some(PerfEvent), "faults.user", Getrusage, Some(other_event)),
            (
                Some(PerfEvent),
                "page-faults",
                Getrusage,
                Some(other_source),
            ),
            (None, "page-faults", Getrusage, None),
        ] {
            let directory = tempfile::tempdir().unwrap();
            let benchmark = Benchmark {
                directory: directory.path().to_owned(),
                iterations: Vec::new(),
            };
            let latest: PathBuf = benchmark.directory.join(LATEST);
            fs::create_dir(&latest).unwrap();
            fs::write(latest.join(SAMPLES), r#"{"iters":[1],"times":[1]}"#).unwrap();
            benchmark.label("page-faults", held).unwrap();
            fs::rename(latest, benchmark.directory.join("base")).unwrap();
            match (benchmark.check_baseline(label, Some(source)), refusal) {
                (Ok(()), None) => {}
                (Err(message), Some(cause)) => assert!(message.contains(cause), "{message}"),
                (outcome, _) => panic!("{held:?} {label} {source}: {outcome:?}"),
            }
        }
    }

    #[test]
    fn samples_that_cannot_be_read_are_named() {
        let directory = tempfile::tempdir().unwrap();
        let benchmark = Benchmark {
            directory: directory.path().to_owned(),
            iterations: Vec::new(),
        };
        let file: PathBuf = benchmark.directory.join(LATEST).join(SAMPLES);
        let message: String = benchmark.label("cycles", None).unwrap_err().to_string();
        let lead: String = format!("cannot read {}: ", file.display());
        assert!(message.starts_with(&lead), "{message}");

        fs::create_dir(file.parent().unwrap()).unwrap();
        fs::write(&file, r#"{"iters":[1],"times":[1]}"#).unwrap();
        benchmark.label("cycles", None).unwrap();
        let saved: SavedIterations = read(&file).unwrap();
        assert_eq!(saved.perfscope.as_deref(), Some("cycles"));
    }

    #[test]
    fn every_spelling_of_a_baseline() {
        let name = |line: &str| baseline_name(line.split(' ').map(OsString::from));
        for line in [
            "--save-baseline main",
            "--bench --save-baseline=main sort",
            "--load-baseline other --baseline main",
            "--baseline-lenient main",
            "-s main",
            "-bmain",
            "-vnb=main",
        ] {
            assert_eq!(name(line), "main", "{line}");
        }
        for line in [
            "--bench --sample-size 10 baseline",
            "--discard-baseline",
            "-- -s",
        ] {
            assert_eq!(name(line), "base", "{line}");
        }
    }
}
