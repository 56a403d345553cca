//! A performance monitoring unit, as described under `/sys/bus/event_source/devices`.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::topology::read_cpu_list;
use crate::machine::sysfs::KernelDir;

#[derive(Debug)]
pub struct Pmu {
    pub name: String,
    /// The value for `perf_event_attr::type`.
    pub kind: u32,
    pub is_core: bool,
    /// For a core PMU, the CPUs that have it. For another, the CPUs to open it on.
    pub cpus: Option<Vec<u32>>,
    dir: KernelDir,
    formats: OnceLock<BTreeMap<String, TermFormat>>,
    alias_names: OnceLock<Vec<String>>,
    snapshot_names: OnceLock<Vec<String>>,
    user_read_config1: OnceLock<u64>,
}

/// An event that the kernel names in a PMU's `events` directory.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    /// As in `event=0x3c,umask=0x1`.
    pub terms: String,
    pub scale: f64,
    pub unit: String,
}

/// Where the value of a term goes in an event's configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TermFormat {
    /// 0 for `config`, 1 for `config1`, and so on.
    pub word: usize,
    pub mask: u64,
}

impl TermFormat {
    /// Reads a description such as `config:0-7,32-35`.
    fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.strip_prefix("config")?.split_once(':')?;
        let word = match word {
            "" => 0,
            digit => digit.parse().ok()?,
        };
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            for bit in low.parse::<u32>().ok()?..=high.parse().ok()? {
                mask |= 1u64.checked_shl(bit)?;
            }
        }
        Some(Self { word, mask })
    }

    /// Spreads `value` over the mask, lowest bit first. `None` if it does not fit.
    pub fn spread(self, mut value: u64) -> Option<u64> {
        let mut bits = 0;
        for bit in (0..u64::BITS).filter(|bit| self.mask >> bit & 1 == 1) {
            bits |= (value & 1) << bit;
            value >>= 1;
        }
        (value == 0).then_some(bits)
    }
}

impl Pmu {
    fn read(devices: &KernelDir, name: &str, is_core: bool) -> Option<Self> {
        let dir = devices.join(name);
        Some(Self {
            name: name.to_owned(),
            kind: dir.parse("type")?,
            is_core,
            cpus: read_cpu_list(&dir, if is_core { "cpus" } else { "cpumask" }),
            dir,
            formats: OnceLock::new(),
            alias_names: OnceLock::new(),
            snapshot_names: OnceLock::new(),
            user_read_config1: OnceLock::new(),
        })
    }

    /// The terms that this PMU takes, by lower-case name.
    pub(crate) fn formats(&self) -> &BTreeMap<String, TermFormat> {
        self.formats.get_or_init(|| {
            let read = |name: String| Some((name.to_lowercase(), self.read_format(&name)?));
            self.dir
                .list("format")
                .into_iter()
                .filter_map(read)
                .collect()
        })
    }

    fn read_format(&self, name: &str) -> Option<TermFormat> {
        TermFormat::parse(&self.dir.read(&format!("format/{name}"))?)
    }

    pub(crate) fn alias_names(&self) -> &[String] {
        self.alias_names.get_or_init(|| {
            let mut names = self.dir.list("events");
            let attributes = [".scale", ".unit", ".per-pkg", ".snapshot"];
            names.retain(|name| !attributes.iter().any(|suffix| name.ends_with(suffix)));
            names
        })
    }

    /// The events whose value is a level at the moment of reading, such as a temperature.
    pub(crate) fn snapshot_names(&self) -> &[String] {
        self.snapshot_names.get_or_init(|| {
            let name = |file: &String| Some(file.strip_suffix(".snapshot")?.to_owned());
            self.dir.list("events").iter().filter_map(name).collect()
        })
    }

    pub fn has_alias(&self, name: &str) -> bool {
        self.alias_file(name).is_some()
    }

    pub fn alias(&self, name: &str) -> Option<Alias> {
        let file = self.alias_file(name)?;
        let read = |suffix| self.dir.read(&format!("events/{file}{suffix}"));
        Some(Alias {
            terms: read("")?,
            scale: read(".scale").map_or(Some(1.0), |scale| scale.parse().ok())?,
            unit: read(".unit").unwrap_or_default(),
        })
    }

    fn alias_file(&self, name: &str) -> Option<&String> {
        let mut files = self.alias_names().iter();
        files.find(|file| file.eq_ignore_ascii_case(name))
    }

    /// A file in the PMU's `caps` directory.
    pub(crate) fn capability(&self, name: &str) -> Option<String> {
        self.dir.read(&format!("caps/{name}"))
    }

    /// The `config1` bit with which an arm64 event asks to be readable from user space, or 0.
    pub fn user_read_config1(&self) -> u64 {
        *self.user_read_config1.get_or_init(|| {
            let format = self.read_format("rdpmc").filter(|format| format.word == 1);
            format.map_or(0, |format| format.mask)
        })
    }

    /// Whether two PMUs count the same thing in different places: the cores of a hybrid, or the
    /// instances of one uncore unit.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let family = |pmu: &Self| -> String {
            let words = pmu.name.split('_').filter(|word| !is_instance_number(word));
            words
                .map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()))
                .collect()
        };
        (self.is_core && other.is_core) || family(self) == family(other)
    }

    /// Whether `name` means this PMU, alone or among others.
    ///
    /// The `uncore_` prefix and instance numbers may be left out. A comma stands for a number in
    /// the middle, as in `hisi_sccl,ddrc`. `cpu` and `default_core` mean any core PMU.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let (own, name) = (self.name.to_lowercase(), name.to_lowercase());
        if name == "cpu" || name == "default_core" {
            return self.is_core;
        }
        let mut spellings = [Some(own.as_str()), own.strip_prefix("uncore_")].into_iter();
        spellings.any(|own| own.is_some_and(|own| is_instance_of(own, &name)))
    }
}

fn is_instance_of(own: &str, family: &str) -> bool {
    let mut rest = own;
    for piece in family.split(',') {
        let unnumbered = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');
        match unnumbered.strip_prefix(piece) {
            Some(after) if !piece.is_empty() => rest = after,
            _ => return false,
        }
    }
    // `uncore_cha_1` names one instance, and is no family for `uncore_cha_10`.
    if !family.ends_with(|c: char| c.is_ascii_digit()) {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    let mut numbers = rest.split('_');
    numbers.next() == Some("") && numbers.all(is_instance_number)
}

/// Hexadecimal too, since some drivers number their instances by address.
fn is_instance_number(word: &str) -> bool {
    word.bytes().all(|b| b.is_ascii_hexdigit()) && word.bytes().any(|b| b.is_ascii_digit())
}

pub(super) fn read_core(devices: &KernelDir) -> Vec<Pmu> {
    // The usual case needs no listing.
    if let Some(only) = Pmu::read(devices, "cpu", true) {
        return vec![only];
    }
    let mut pmus: Vec<Pmu> = devices
        .list("")
        .iter()
        .filter(|name| !name.starts_with("uncore_"))
        .filter(|name| *name == "cpum_cf" || devices.has(&format!("{name}/cpus")))
        .filter_map(|name| Pmu::read(devices, name, true))
        .collect();
    let first_cpu = |pmu: &Pmu| pmu.cpus.as_ref()?.first().copied();
    pmus.sort_by_key(|pmu| first_cpu(pmu).unwrap_or(u32::MAX));
    pmus
}

pub(super) fn read_others(devices: &KernelDir, core: &[Pmu]) -> Vec<Pmu> {
    devices
        .list("")
        .iter()
        .filter(|name| core.iter().all(|pmu| pmu.name != **name))
        .filter_map(|name| Pmu::read(devices, name, false))
        .collect()
}
