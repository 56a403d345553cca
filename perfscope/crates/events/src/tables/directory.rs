//! A copy of Linux's `pmu-events/arch` directory: which of its files describe this machine.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::definition::is_encoding_field;
use super::file::{TableEntry, TableFile, read_text};
use crate::machine::{CpuId, Machine};

const MAPFILE: &str = "mapfile.csv";

/// The files for this machine's CPUs, with `ArchStdEvent` applied. Whatever is broken is left out
/// and added to `problems`.
pub(super) fn load(root: &Path, machine: &Machine, problems: &mut Vec<String>) -> Vec<TableFile> {
    let Some(id) = machine.cpu_id() else {
        problems.push("this CPU's id cannot be read; set PERF_CPUID".to_owned());
        return Vec::new();
    };
    let Some(arch) = find_architecture(root, id) else {
        let arch = id.architecture();
        problems.push(match fs::metadata(root) {
            Ok(_) => format!("{} holds no {arch}/{MAPFILE}", root.display()),
            Err(error) => format!("{}: {error}", root.display()),
        });
        return Vec::new();
    };
    let mut files = Vec::new();
    for (id, pmu) in models(machine, id) {
        match find_model(&arch, &id, problems) {
            Ok(model) => {
                let own = read_directory(&model, problems).into_iter();
                files.extend(own.map(|file| TableFile {
                    pmu: pmu.clone(),
                    ..file
                }));
            }
            Err(problem) => problems.push(problem),
        }
    }
    apply_standard_entries(&arch, &mut files, problems);
    if !files.is_empty() {
        files.extend(common_metrics(&arch, problems));
    }
    files
}

/// The files of the events and metrics that an `ArchStdEvent` can name. [`load`] reports their problems.
pub(super) fn load_standard(root: &Path, machine: &Machine) -> Vec<TableFile> {
    let arch = machine.cpu_id().and_then(|id| find_architecture(root, id));
    arch.map_or_else(Vec::new, |arch| read_directory(&arch, &mut Vec::new()))
}

/// Takes the `arch` directory, and also the ones just above and below it.
fn find_architecture(root: &Path, id: &CpuId) -> Option<PathBuf> {
    let arch = id.architecture();
    let candidates = [
        root.join(arch),
        root.join("arch").join(arch),
        root.to_owned(),
    ];
    candidates
        .into_iter()
        .find(|dir| dir.join(MAPFILE).exists())
}

/// The ids to look up. big.LITTLE has one for each PMU; an Intel hybrid has one for both.
fn models(machine: &Machine, id: &CpuId) -> Vec<(CpuId, Option<String>)> {
    if machine.is_hybrid() && matches!(id, CpuId::Arm { .. }) {
        let pmus = machine.core_pmus().iter();
        pmus.filter_map(|pmu| Some((machine.cpu_id_of(pmu)?, Some(pmu.name.clone()))))
            .collect()
    } else {
        vec![(id.clone(), None)]
    }
}

/// The directory named by the first row that matches.
fn find_model(arch: &Path, id: &CpuId, problems: &mut Vec<String>) -> Result<PathBuf, String> {
    let path = arch.join(MAPFILE);
    for (number, line) in (1u64..).zip(read_text(&path)?.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') || line.starts_with("Family-model") {
            continue;
        }
        let fields: Vec<&str> = line.split(',').map(str::trim).collect();
        let cause = match fields.as_slice() {
            [pattern, _version, directory, ..] => match id.try_match(pattern) {
                Ok(true) => return Ok(arch.join(directory)),
                Ok(false) => continue,
                Err(cause) => cause,
            },
            _ => "expected `pattern,version,directory,type`".to_owned(),
        };
        problems.push(format!("{}:{number}: {cause}", path.display()));
    }
    Err(format!("{} has no row for the CPU {id}", path.display()))
}

fn read_directory(dir: &Path, problems: &mut Vec<String>) -> Vec<TableFile> {
    let mut paths: Vec<PathBuf> = match fs::read_dir(dir) {
        Ok(listing) => listing
            .map_while(Result::ok)
            .map(|entry| entry.path())
            .collect(),
        Err(error) => {
            problems.push(format!("{}: {error}", dir.display()));
            return Vec::new();
        }
    };
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // `metricgroups.json` only describes groups. Archivers and editors leave dot files.
        name.ends_with(".json") && !name.ends_with("metricgroups.json") && !name.starts_with('.')
    });
    paths.sort();
    let read = |path: &PathBuf| {
        TableFile::read(path)
            .map_err(|problem| problems.push(problem))
            .ok()
    };
    paths.iter().filter_map(read).collect()
}

/// The metrics that perf offers on every CPU. The events beside them are built in here.
fn common_metrics(arch: &Path, problems: &mut Vec<String>) -> Vec<TableFile> {
    let dir = arch.with_file_name("common").join("common");
    if !dir.is_dir() {
        return Vec::new();
    }
    let mut files = read_directory(&dir, problems);
    for file in &mut files {
        file.entries
            .retain(|entry| entry.text("MetricName").is_some());
    }
    files
}

/// Completes the entries that refer to an event or metric of the architecture.
fn apply_standard_entries(arch: &Path, files: &mut [TableFile], problems: &mut Vec<String>) {
    let mut entries = files.iter().flat_map(|file| &file.entries);
    if !entries.any(|entry| entry.text("ArchStdEvent").is_some()) {
        return;
    }
    let standard_files = read_directory(arch, problems);
    let mut standard = HashMap::new();
    for entry in standard_files.iter().flat_map(|file| &file.entries) {
        if let Some(name) = entry.text("EventName").or(entry.text("MetricName")) {
            standard.entry(name.to_lowercase()).or_insert(entry);
        }
    }
    for file in files {
        for mut entry in std::mem::take(&mut file.entries) {
            if let Some(name) = entry.text("ArchStdEvent") {
                let Some(base) = standard.get(&name.to_lowercase()) else {
                    let place = file.locate(&entry);
                    problems.push(format!("{place}: unknown ArchStdEvent `{name}`"));
                    continue;
                };
                inherit(&mut entry, base);
            }
            file.entries.push(entry);
        }
    }
}

/// The encoding always comes from `base`, and so does every field left empty.
fn inherit(entry: &mut TableEntry, base: &TableEntry) {
    entry
        .fields
        .retain(|key, value| !is_encoding_field(key) && *value != "");
    for (key, value) in &base.fields {
        entry
            .fields
            .entry(key.clone())
            .or_insert_with(|| value.clone());
    }
}
