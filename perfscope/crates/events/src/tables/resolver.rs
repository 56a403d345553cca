//! The one place to ask what an event's name means.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::file::{TableEntry, TableFile};
use super::perf_command::Perf;
use super::{definition, directory, perf_list};
use crate::event::{self, Event, EventError, EventGroup, Lookup, Vendor, VendorEvent, kind};
use crate::machine::Machine;

const UNOWNED_METRICS: &str = "vendor metrics need PERFSCOPE_PMU_EVENTS on this hybrid CPU, since \
    the installed `perf list` does not say which kind of core each is for";

/// Resolves events for one machine. Vendor tables are loaded when a name first needs them.
#[derive(Debug)]
pub struct Resolver {
    machine: Machine,
    pmu_events: Option<PathBuf>,
    program_counts: Vec<String>,
    pub(super) perf: Option<Perf>,
    pub(super) tables: OnceLock<Tables>,
    warnings: Mutex<Vec<String>>,
}

/// An event to show in a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct KnownEvent {
    /// A spelling that [`Resolver::event`] takes.
    pub name: String,
    /// `software`, `wait`, `allocation`, `hardware`, `cache`, `pmu`, `vendor` or `tracepoint`.
    pub source: &'static str,
    /// May be empty.
    pub description: String,
}

#[derive(Debug)]
pub(super) struct Tables {
    files: Vec<TableFile>,
    /// For each event's name in lower case, the files and entries that define it.
    events: BTreeMap<String, Vec<(usize, usize)>>,
    /// What to tell the user if there are no events.
    absence: String,
    /// Why metrics are missing. Only someone who asks for them is told, and only once.
    metrics_warning: Mutex<Option<String>>,
}

impl Resolver {
    /// Reads nothing. `pmu_events` is a copy of Linux's `pmu-events/arch` directory.
    pub fn new(machine: &Machine, pmu_events: Option<&Path>) -> Self {
        let bad_id = machine.cpu_id_override().and_then(|id| id.as_ref().err());
        Self {
            machine: machine.clone(),
            pmu_events: pmu_events.map(Path::to_owned),
            program_counts: Vec::new(),
            perf: machine.is_host().then(Perf::installed),
            tables: OnceLock::new(),
            warnings: Mutex::new(Vec::from_iter(
                bad_id.map(|cause| format!("PERF_CPUID: {cause}")),
            )),
        }
    }

    /// The same, for a program that gives these names to `count!`.
    pub fn with_program_counts(self, program_counts: Vec<String>) -> Self {
        Self {
            program_counts,
            ..self
        }
    }

    pub fn program_events(&self) -> impl Iterator<Item = Event> + use<> {
        self.lookup().program_events().into_iter()
    }

    /// One event, with its modifiers.
    pub fn event(&self, text: &str) -> Result<Event, EventError> {
        self.lookup().event(text)
    }

    /// A list in perf's `-e` syntax. One bad part spoils only itself.
    pub fn list(&self, text: &str) -> Vec<EventGroup> {
        self.lookup().list(text)
    }

    /// The vendor's events and metrics for this machine, with `ArchStdEvent` applied.
    ///
    /// The first call reads the tables or runs `perf list`.
    pub(crate) fn vendor_files(&self) -> &[TableFile] {
        let tables = self.tables();
        let warning = tables.metrics_warning.lock().take();
        self.warnings.lock().extend(warning);
        &tables.files
    }

    /// The metrics that an `ArchStdEvent` can name. `perf list` shows only this machine's own.
    pub(super) fn standard_metrics(&self) -> Vec<TableEntry> {
        let files = match &self.pmu_events {
            Some(root) => directory::load_standard(root, &self.machine),
            None => self.tables().files.clone(),
        };
        let entries = files.into_iter().flat_map(|file| file.entries);
        entries
            .filter(|entry| entry.text("MetricName").is_some())
            .collect()
    }

    /// What has gone wrong with the tables since the last call. Each message names its setting.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// The machine's energy counters, such as `power/energy-pkg/`.
    pub fn energy_events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        for pmu in self
            .machine
            .pmus()
            .filter(|pmu| pmu.name.starts_with("power"))
        {
            let names = pmu
                .alias_names()
                .iter()
                .filter(|name| name.starts_with("energy-"));
            events.extend(names.flat_map(|name| self.event(&format!("{}/{name}/", pmu.name))));
        }
        events
    }

    /// Every event that has a name here. The kernel may still refuse some, above all generic ones.
    pub fn known_events(&self) -> Vec<KnownEvent> {
        let mut known = Vec::new();
        let mut add = |name: String, source, description: &str| {
            let description = description.to_owned();
            known.push(KnownEvent {
                name,
                source,
                description,
            });
        };
        for (name, kind, description) in event::generic_events() {
            let source = match kind {
                kind::SOFTWARE => "software",
                kind::HARDWARE => "hardware",
                kind::ALLOCATION => "allocation",
                kind::SCHEDULER => "wait",
                _ => "cache",
            };
            add(name, source, description);
        }
        let mut in_sysfs = BTreeSet::new();
        for pmu in self.machine.pmus() {
            for name in pmu.alias_names() {
                in_sysfs.insert(name.to_lowercase());
                add(format!("{}/{name}/", pmu.name), "pmu", "");
            }
        }
        let tables = self.tables();
        for name in tables
            .events
            .keys()
            .filter(|name| !in_sysfs.contains(*name))
        {
            let description = tables.entries(name).find_map(|(_, entry)| {
                entry
                    .text("BriefDescription")
                    .or(entry.text("PublicDescription"))
            });
            add(name.clone(), "vendor", description.unwrap_or_default());
        }
        for name in self
            .machine
            .tracefs()
            .iter()
            .flat_map(|tracefs| tracefs.names(|_| true))
        {
            add(name, "tracepoint", "");
        }
        known
    }

    fn lookup(&self) -> Lookup<'_> {
        Lookup {
            machine: &self.machine,
            vendor: self,
            program_counts: &self.program_counts,
        }
    }

    fn tables(&self) -> &Tables {
        self.tables.get_or_init(|| self.load())
    }

    fn load(&self) -> Tables {
        let mut files = self.load_directory();
        let mut cause = "`perf list` shows none for this machine".to_owned();
        let mut metrics_warning = None;
        if let Some(perf) = self.perf.as_ref().filter(|_| files.is_empty()) {
            match perf.list(&self.machine) {
                Ok(mut file) => {
                    if self.machine.is_hybrid() && perf_list::remove_unowned_metrics(&mut file) {
                        metrics_warning = Some(UNOWNED_METRICS.to_owned());
                    }
                    files.push(file);
                }
                Err(failure) => cause = failure,
            }
        }
        let absence = match self.pmu_events {
            Some(_) => format!("PERFSCOPE_PMU_EVENTS gave no vendor events, and {cause}"),
            None => format!("vendor events need PERFSCOPE_PMU_EVENTS, since {cause}"),
        };
        Tables::new(files, absence, metrics_warning)
    }

    fn load_directory(&self) -> Vec<TableFile> {
        /// One broken file can spoil every entry that refers to it.
        const MOST_WARNINGS: usize = 10;

        let Some(root) = &self.pmu_events else {
            return Vec::new();
        };
        let mut problems = Vec::new();
        let files = directory::load(root, &self.machine, &mut problems);
        if problems.len() > MOST_WARNINGS {
            let left_out = problems.split_off(MOST_WARNINGS).len();
            problems.push(format!("and {left_out} more problems"));
        }
        let named = problems
            .iter()
            .map(|problem| format!("PERFSCOPE_PMU_EVENTS: {problem}"));
        self.warnings.lock().extend(named);
        files
    }
}

impl Vendor for Resolver {
    fn definitions(&self, name: &str) -> Vec<VendorEvent> {
        let entries = self.tables().entries(name);
        entries
            .map(|(file, entry)| definition::define(file, entry))
            .collect()
    }

    fn names(&self) -> Vec<&str> {
        self.tables().events.keys().map(String::as_str).collect()
    }

    fn absence(&self) -> Option<&str> {
        let tables = self.tables();
        tables.events.is_empty().then_some(&tables.absence)
    }
}

impl Tables {
    fn new(files: Vec<TableFile>, absence: String, metrics_warning: Option<String>) -> Self {
        let mut events = BTreeMap::<String, Vec<_>>::new();
        for (file_index, file) in files.iter().enumerate() {
            for (entry_index, entry) in file.entries.iter().enumerate() {
                if let Some(name) = entry.text("EventName") {
                    let places = events.entry(name.to_lowercase()).or_default();
                    places.push((file_index, entry_index));
                }
            }
        }
        Self {
            files,
            events,
            absence,
            metrics_warning: Mutex::new(metrics_warning),
        }
    }

    fn entries(&self, name: &str) -> impl Iterator<Item = (&TableFile, &TableEntry)> + use<'_> {
        let places = self.events.get(&name.to_lowercase()).into_iter().flatten();
        places.filter_map(|&(file, entry)| {
            let file = self.files.get(file)?;
            Some((file, file.entries.get(entry)?))
        })
    }
}
