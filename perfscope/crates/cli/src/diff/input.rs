//! What is compared: two profiles, or two directories of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfscope_profile::error::Error;
use perfscope_profile::profile::{Aggregate, Profile, Row, Run, WHOLE_PROGRAM};

use super::follow::{FormerPaths, follow};
use super::noise::Schedule;
use crate::{parallel, valgrind};

/// What a criterion benchmark's profile is called.
const OF_A_BENCHMARK: &str = "perfscope.json";

/// Criterion's own JSON files, which lie beside such a profile and are not profiles.
const CRITERIONS_OWN: [&str; 4] = [
    "benchmark.json",
    "estimates.json",
    "sample.json",
    "tukey.json",
];

pub(crate) struct Inputs {
    /// The old and the new, both global. Their runs have been moved to `series`.
    pub(super) profiles: [Profile; 2],
    /// For directories, one for each file, by the label that begins its regions' paths. For two
    /// files there is one, under the empty name.
    series: BTreeMap<Arc<str>, RunSeries>,
    pub(super) former_paths: FormerPaths,
    pub(super) is_suite: bool,
}

/// The runs of one program.
pub(super) struct RunSeries {
    pub(super) runs: [Vec<Run>; 2],
    pub(super) schedule: Schedule,
}

impl Inputs {
    pub(super) fn load(paths: [&Path; 2]) -> Result<Inputs, Error> {
        match paths.map(Path::is_dir) {
            [true, true] => Inputs::of_suites([load_suite(paths[0])?, load_suite(paths[1])?]),
            [false, false] => {
                let mut loaded = parallel::map(&paths, |file| load_global(file)).into_iter();
                let mut next = || loaded.next().expect("each file has a result");
                Ok(Inputs::of([next()?, next()?], None))
            }
            [is_old, _] => {
                // A missing file is the likelier mistake, and has a message of its own.
                Profile::load(paths[usize::from(is_old)])?;
                Err(Error::new(format!(
                    "only {} is a directory; give two profiles, or two directories",
                    paths[usize::from(!is_old)].display()
                )))
            }
        }
    }

    /// Both must be global. With no `schedule`, it is inferred from when the runs began.
    pub(super) fn of(mut profiles: [Profile; 2], schedule: Option<Schedule>) -> Inputs {
        let former_paths: FormerPaths = align(&mut profiles);
        let series: RunSeries = RunSeries::take(&mut profiles, schedule);
        Inputs {
            profiles,
            series: BTreeMap::from([(Arc::default(), series)]),
            former_paths,
            is_suite: false,
        }
    }

    /// Each file is compared with the one of the same name, and all are shown and judged together.
    fn of_suites(mut suites: [Suite; 2]) -> Result<Inputs, Error> {
        name_benchmarks(&mut suites);
        let labels: BTreeSet<Arc<str>> = suites.iter().flat_map(Suite::keys).cloned().collect();
        let (mut series, mut former_paths) = (BTreeMap::new(), FormerPaths::new());
        let mut parts: [Vec<Profile>; 2] = Default::default();
        for label in labels {
            let found: [Option<Profile>; 2] = suites.each_mut().map(|it| it.remove(&label));
            let is_there: [bool; 2] = found.each_ref().map(Option::is_some);
            let mut pair: [Profile; 2] = found.map(Option::unwrap_or_default);
            // The label becomes the root of every path, unless it is that already, as for a
            // benchmark.
            if (pair.iter().flat_map(|it| &it.rows)).any(|it| it.path.first() != Some(&label)) {
                pair.iter_mut().for_each(|it| put_below(&label, it));
            }
            former_paths.extend(align(&mut pair));
            series.insert(label, RunSeries::take(&mut pair, None));
            for (side, profile) in pair.into_iter().enumerate() {
                parts[side].extend(is_there[side].then_some(profile));
            }
        }
        let [old, new] = parts.map(join);
        Ok(Inputs {
            profiles: [old?, new?],
            series,
            former_paths,
            is_suite: true,
        })
    }

    pub(super) fn series_of(&self, row: &Row) -> &RunSeries {
        let own = row.path.first().filter(|_| self.is_suite);
        &self.series[own.map_or("", |label| &**label)]
    }

    /// The one with the most runs.
    pub(super) fn longest_series(&self) -> &RunSeries {
        let runs = |it: &&RunSeries| it.runs[0].len() + it.runs[1].len();
        (self.series.values().max_by_key(runs)).expect("there is a profile")
    }
}

impl RunSeries {
    fn take(profiles: &mut [Profile; 2], schedule: Option<Schedule>) -> RunSeries {
        RunSeries {
            schedule: schedule.unwrap_or_else(|| Schedule::of(profiles.each_ref())),
            runs: profiles.each_mut().map(|it| std::mem::take(&mut it.runs)),
        }
    }

    /// A profile that was not repeated is of one run.
    pub(super) fn count(&self, side: usize) -> usize {
        self.runs[side].len().max(1)
    }
}

/// Makes more regions match: adds a whole-program row where only one side has it, and follows
/// moved and renamed regions.
fn align(profiles: &mut [Profile; 2]) -> FormerPaths {
    let is_whole = |row: &&Row| row.name() == WHOLE_PROGRAM;
    // The change that adds a program's first marks can still be judged as a whole.
    if let Some(path) =
        (profiles.iter().flat_map(|it| &it.rows).find(is_whole)).map(|it| it.path.clone())
    {
        for profile in profiles
            .iter_mut()
            .filter(|it| !it.rows.iter().any(|it| is_whole(&it)))
        {
            let row: Option<Row> = valgrind::whole_program(profile);
            profile.rows.extend(row.map(|row| Row {
                path: path.clone(),
                ..row
            }));
            profile.rows.sort_by(|a, b| a.key().cmp(&b.key()));
        }
    }
    let [old, new] = profiles;
    follow(old, new)
}

/// Thread ids and the CPUs that work lands on differ from run to run, so only the sums compare.
fn load_global(file: &Path) -> Result<Profile, Error> {
    Profile::load(file)?.coarsen(Aggregate::Global)
}

/// The profiles in a directory, by their files' names within it.
type Suite = BTreeMap<Arc<str>, Profile>;

fn load_suite(directory: &Path) -> Result<Suite, Error> {
    let mut files: Vec<PathBuf> = json_files(directory)
        .map_err(|cause| Error::new(format!("cannot read {}: {cause}", directory.display())))?;
    if files.iter().any(|file| file.ends_with(OF_A_BENCHMARK)) {
        files.retain(|file| !CRITERIONS_OWN.iter().any(|name| file.ends_with(name)));
    }
    if files.is_empty() {
        let directory = directory.display();
        return Err(Error::new(format!(
            "{directory} has no profiles: no file ends in .json"
        )));
    }
    let labelled = |file: &PathBuf| {
        let within: &Path = file.strip_prefix(directory).unwrap_or(file);
        let label: Arc<str> = within.with_extension("").to_string_lossy().into();
        Ok((label, load_global(file)?))
    };
    parallel::map(&files, labelled).into_iter().collect()
}

/// At any depth. Links to directories are not followed, since they may lead in a circle.
fn json_files(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let (mut files, mut directories) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory)? {
            let entry: fs::DirEntry = entry?;
            let path: PathBuf = entry.path();
            if entry.file_type()?.is_dir() {
                directories.push(path);
            } else if path
                .extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("json"))
            {
                files.push(path);
            }
        }
    }
    Ok(files)
}

/// Labels each criterion profile with its benchmark's name in place of its file's, unless two
/// would then share a label, as when a benchmark ran once for each of several events.
fn name_benchmarks(suites: &mut [Suite; 2]) {
    let stem: &str = OF_A_BENCHMARK.trim_end_matches(".json");
    let name_of = |label: &Arc<str>, profile: &Profile| -> Arc<str> {
        match &profile.rows[..] {
            [row] if Path::new(&**label).ends_with(stem) => row.name().into(),
            _ => label.clone(),
        }
    };
    let has_no_repeats = |suite: &Suite| {
        BTreeSet::from_iter(suite.iter().map(|(label, it)| name_of(label, it))).len() == suite.len()
    };
    if suites.iter().all(has_no_repeats) {
        for suite in suites {
            let profiles = std::mem::take(suite).into_iter();
            suite.extend(profiles.map(|(label, profile)| (name_of(&label, &profile), profile)));
        }
    }
}

fn put_below(label: &Arc<str>, profile: &mut Profile) {
    let of_runs = (profile.runs.iter_mut().flat_map(|run| &mut run.rows)).map(|it| &mut it.path);
    let paths = (profile.rows.iter_mut().map(|row| &mut row.path)).chain(of_runs);
    paths.for_each(|path| path.insert(0, label.clone()));
}

/// The parts share no region, so the warnings that merging adds about unlike runs are dropped.
fn join(parts: Vec<Profile>) -> Result<Profile, Error> {
    let warnings = BTreeSet::from_iter(parts.iter().flat_map(|it| it.warnings.clone()));
    let mut joined: Profile = Profile::merge(parts)?;
    joined.warnings = warnings.into_iter().collect();
    Ok(joined)
}
