//! Region names and call paths. Each exists once in a process, and for good, so that an address
//! identifies it.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::RwLock;
use perfscope_events::suggest::did_you_mean;

use super::recording::Setup;
use super::site::Site;
use super::skipped::SkippedSites;
use super::text::start_within;
use crate::config::SkipGlob;

pub(super) const MAX_NAMES: usize = 25_000;
pub(super) const MAX_PATHS: usize = 50_000;
pub(super) const MAX_DEPTH: usize = 256;
/// How the names of the regions that calibration runs begin. No glob skips those.
const CALIBRATION: &str = "(calibration";
/// A longer name is cut short, so that the limit on names also limits their memory.
const MAX_NAME_BYTES: usize = 1024;

/// The region that stands for whatever is past a limit.
const OVERFLOW: &str = "(overflow)";

/// Threads look names up by their text, so this has to be text that no program would give a region.
const ANY_SKIPPED: &str = "\0(skipped)";

#[derive(Debug)]
pub struct Name {
    /// Stands for all the sites with this name. It is the first that was entered, if there is one.
    pub(super) site: &'static Site,
    pub(super) text: Arc<str>,
    pub(super) is_skipped: bool,
}

impl Name {
    fn leak(text: &str, site: Option<&'static Site>, is_skipped: bool) -> &'static Name {
        let text: &'static Arc<str> = Box::leak(Box::new(Arc::from(text)));
        let site: &Site = site.unwrap_or_else(|| Box::leak(Box::new(Site::named(text))));
        Box::leak(Box::new(Name {
            site,
            text: Arc::clone(text),
            is_skipped,
        }))
    }
}

/// A chain of regions from a root down. No name occurs in it twice.
#[derive(Debug)]
pub struct Path {
    pub(super) parent: Option<&'static Path>,
    pub(super) name: &'static Name,
    /// 1 for a root.
    pub(super) depth: usize,
    /// From 1, and above its parent's. It stands for the path where an address cannot.
    #[cfg_attr(
        not(all(target_os = "linux", target_pointer_width = "64", not(miri))),
        allow(dead_code)
    )]
    pub(super) number: u32,
}

/// A forked child goes on from its parent's, since it may still use those paths.
static NEXT_PATH_NUMBER: AtomicU32 = AtomicU32::new(1);

impl PartialEq for Path {
    fn eq(&self, other: &Path) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Path {}

impl Hash for Path {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl Path {
    /// This path, then its parent, and so on.
    pub(super) fn upwards(&'static self) -> impl Iterator<Item = &'static Path> {
        std::iter::successors(Some(self), |path| path.parent)
    }

    pub(super) fn is_of_calibration(&'static self) -> bool {
        (self.upwards()).any(|path| path.name.text.starts_with(CALIBRATION))
    }

    pub fn names(&'static self) -> Vec<Arc<str>> {
        let mut names: Vec<Arc<str>> = Vec::with_capacity(self.depth);
        names.extend(self.upwards().map(|path| Arc::clone(&path.name.text)));
        names.reverse();
        names
    }
}

/// A path's parent, and the address of its last name.
type PathKey = (Option<&'static Path>, usize);

pub(super) struct Names {
    names: RwLock<HashMap<&'static str, &'static Name>>,
    /// Kept apart, so that they do not count against the limit on recorded names.
    skipped_names: RwLock<HashMap<&'static str, &'static Name>>,
    /// Stands for the skipped names that there is no room to remember.
    any_skipped: &'static Name,
    pub(super) skipped_sites: SkippedSites,
    paths: RwLock<HashMap<PathKey, &'static Path>>,
    pub(super) overflow: &'static Name,
    /// The library's own names and paths, which are not counted against the limits.
    own_entries: usize,
    skip: &'static [SkipGlob],
    /// The counted functions with `#[instrument]` that have been entered, each with the callsite of its
    /// span once that is known.
    spans_of_functions: RwLock<Vec<(&'static Site, Option<usize>)>>,
    has_overflowed: AtomicBool,
    has_cut_a_name: AtomicBool,
}

impl Names {
    pub(super) fn new(setup: &'static Setup) -> Names {
        let overflow: &'static Name = Name::leak(OVERFLOW, None, false);
        let any_skipped: &'static Name = Name::leak(ANY_SKIPPED, None, true);
        any_skipped.site.skip(setup.keeps_labels());
        Names {
            skipped_names: RwLock::default(),
            any_skipped,
            skipped_sites: SkippedSites::new(setup.keeps_calls()),
            names: RwLock::new(HashMap::from([(OVERFLOW, overflow)])),
            paths: RwLock::default(),
            overflow,
            // The overflow row's, and those that calibration uses.
            own_entries: 3 + usize::from(setup.budget.is_some()),
            skip: &setup.skip,
            spans_of_functions: RwLock::default(),
            has_overflowed: AtomicBool::new(false),
            has_cut_a_name: AtomicBool::new(false),
        }
    }

    pub(super) fn intern(&self, text: &str) -> &'static Name {
        self.intern_from(text, None)
    }

    pub(super) fn of_site(&self, site: &'static Site) -> &'static Name {
        if site.span.is_some() {
            let mut functions = self.spans_of_functions.write();
            if !functions
                .iter()
                .any(|(known, _)| std::ptr::eq(*known, site))
            {
                functions.push((site, None));
            }
        }
        self.intern_from(&site.name(), Some(site))
    }

    /// Whether the span is the one that `#[instrument]` makes for a counted function. That function
    /// is entered before it makes its span, so the answer never changes. All the spans from one
    /// macro have the same line, and of those the function's own is made first.
    #[cfg(feature = "tracing")]
    pub(super) fn is_span_of_function(
        &self,
        source: super::site::SpanSource,
        callsite: usize,
    ) -> bool {
        let mut functions = self.spans_of_functions.write();
        if functions.iter().any(|&(_, own)| own == Some(callsite)) {
            return true;
        }
        let mut waiting = functions.iter_mut().filter(|(_, own)| own.is_none());
        let function = waiting.find(|(site, _)| site.span == Some(source));
        function.map(|(_, own)| *own = Some(callsite)).is_some()
    }

    fn is_skipped(&self, text: &str) -> bool {
        // Every glob is asked, so that each knows whether it has matched.
        let matches = self.skip.iter().filter(|glob| glob.matches(text));
        !text.starts_with(CALIBRATION) && matches.count() > 0
    }

    fn intern_from(&self, whole: &str, site: Option<&'static Site>) -> &'static Name {
        let text: &str = start_within(whole, MAX_NAME_BYTES);
        if self.is_skipped(text) {
            return self.intern_skipped(text, site);
        }
        if text.len() < whole.len() {
            self.has_cut_a_name.store(true, Ordering::Relaxed);
        }
        match self.names.read() {
            names if names.contains_key(text) => return names[text],
            names if names.len() >= MAX_NAMES + self.own_entries => return self.note_overflow(),
            _ => {}
        }
        let mut names = self.names.write();
        match names.get(text) {
            Some(name) => name,
            None if names.len() >= MAX_NAMES + self.own_entries => self.note_overflow(),
            None => {
                let name: &'static Name = Name::leak(text, site, false);
                names.insert(&name.text, name);
                name
            }
        }
    }

    fn intern_skipped(&self, text: &str, site: Option<&'static Site>) -> &'static Name {
        match self.skipped_names.read() {
            names if names.contains_key(text) => return names[text],
            names if names.len() >= MAX_NAMES => return self.any_skipped,
            _ => {}
        }
        let mut names = self.skipped_names.write();
        names.get(text).copied().unwrap_or_else(|| {
            let name: &'static Name = Name::leak(text, site, true);
            self.skipped_sites.add(name.site);
            names.insert(&name.text, name);
            name
        })
    }

    /// The path that entering `name` from `parent` leads to. For recursion that is the part of
    /// `parent` which ends in `name`.
    pub(super) fn extend(
        &self,
        parent: Option<&'static Path>,
        name: &'static Name,
    ) -> &'static Path {
        let is_overflow = |name: &Name| std::ptr::eq(name, self.overflow);
        // By text, since a context from before a fork has the parent process's names.
        let mut open = parent.into_iter().flat_map(Path::upwards);
        if let Some(open) = open.find(|path| path.name.text == name.text || is_overflow(path.name))
        {
            return open;
        }
        let key: PathKey = (parent, std::ptr::from_ref(name).addr());
        if let Some(path) = self.paths.read().get(&key) {
            return path;
        }
        let depth: usize = parent.map_or(0, |parent| parent.depth) + 1;
        let mut paths = self.paths.write();
        let is_full: bool = paths.len() >= MAX_PATHS + self.own_entries || depth > MAX_DEPTH;
        // Every path may have its one overflow row, which at most doubles their number.
        if is_full && !is_overflow(name) && !paths.contains_key(&key) {
            drop(paths);
            return self.extend(parent, self.note_overflow());
        }
        paths.entry(key).or_insert_with(|| {
            Box::leak(Box::new(Path {
                parent,
                name,
                depth,
                number: NEXT_PATH_NUMBER.fetch_add(1, Ordering::Relaxed),
            }))
        })
    }

    pub(super) fn note_overflow(&self) -> &'static Name {
        self.has_overflowed.store(true, Ordering::Relaxed);
        self.overflow
    }

    /// `most_nodes` is the limit on the call paths of all running threads together.
    pub(super) fn warnings(&self, most_nodes: usize) -> impl Iterator<Item = String> {
        let cut = || {
            format!(
                "region names were cut to {MAX_NAME_BYTES} bytes, and those that then match share a row"
            )
        };
        self.overflow_warning(most_nodes)
            .into_iter()
            .chain(self.has_cut_a_name.load(Ordering::Relaxed).then(cut))
            .chain(self.unmatched_globs())
    }

    fn unmatched_globs(&self) -> Vec<String> {
        let describe = |glob: &SkipGlob| {
            let (glob, names) = (glob.as_str(), self.names.read());
            let ending: String = format!("::{glob}");
            let advice: String = match names.keys().any(|name| name.ends_with(&ending)) {
                true => format!("; a glob must match the whole name, as `*{ending}` does"),
                false => did_you_mean(glob, names.keys().copied()),
            };
            format!("PERFSCOPE_SKIP: `{glob}` matched no region{advice}")
        };
        let unmatched = (self.skip.iter()).filter(|glob| !glob.has_matched());
        unmatched.map(describe).collect()
    }

    fn overflow_warning(&self, most_nodes: usize) -> Option<String> {
        self.has_overflowed.load(Ordering::Relaxed).then(|| {
            format!(
                "a limit was reached ({MAX_NAMES} names, {MAX_PATHS} call paths, {most_nodes} \
                 over all running threads, {MAX_DEPTH} levels or {} open calls a thread), and what \
                 lay past it is in rows named {OVERFLOW}; \
                 keep request ids and the like out of region names",
                super::stack::MAX_OPEN_CALLS
            )
        })
    }
}
