//! The configuration that the program gave, kept until recording begins.

use std::time::Duration;

use parking_lot::Mutex;
use perfscope_profile::error::{Error, ErrorKind};
use perfscope_profile::output::parse_destinations;

use super::startup::ResolvedConfig;
use crate::config::{Config, check_budget, check_interval, check_slowest, parse_globs};
use crate::record::this_thread;

struct Installed {
    config: Config,
    has_begun: bool,
}

static INSTALLED: Mutex<Installed> = Mutex::new(Installed {
    config: Config::new(),
    has_begun: false,
});

/// A forked child may find the lock held by a thread that it does not have.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

impl Config {
    /// Makes these the settings, in place of any that were installed before.
    ///
    /// Without the `enabled` feature, and on `wasm32-unknown-unknown`, it does nothing.
    ///
    /// ```
    /// use perfscope::{Config, ErrorKind};
    ///
    /// Config::new().output("none").install()?;
    /// drop(perfscope::scope!("first"));
    /// let late = Config::new().install().map_err(|error| error.kind());
    /// assert_eq!(late, Err(ErrorKind::AlreadyRecording));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If recording has begun, as it does at the first region, or if a setting has a mistake. Nothing
    /// is changed then. An event that this machine cannot count is no mistake: the report says why
    /// it has no value.
    pub fn install(self) -> Result<(), Error> {
        if !super::CAN_RECORD {
            return Ok(());
        }
        // A counted allocator must not begin recording in the middle of this.
        this_thread::uncharged(|| {
            let mut usable: Config = self.clone();
            let left_out: Vec<String> = usable.leave_out_callers_paths();
            let mistakes: Vec<String> = usable.mistakes();
            if !mistakes.is_empty() {
                return Err(Error::new([&mistakes[..], &left_out].concat().join("; ")));
            }
            match INSTALLED.try_lock_for(LOCK_PATIENCE) {
                Some(mut installed) if !installed.has_begun => {
                    installed.config = self;
                    Ok(())
                }
                _ => Err(Error::of(
                    ErrorKind::AlreadyRecording,
                    "recording has begun; install the configuration before the first region",
                )),
            }
        })
    }

    fn mistakes(&self) -> Vec<String> {
        let choice = ResolvedConfig::of(self);
        let mut mistakes: Vec<String> = (choice.wanted.problems.iter())
            .map(|problem| {
                let method: &str = problem.setting.trim_start_matches("PERFSCOPE_");
                format!("{}: {}", method.to_ascii_lowercase(), problem.message)
            })
            .collect();
        if let Some(Err(cause)) = choice.machine.cpu_id_override() {
            mistakes.push(format!("cpu_id: {cause}"));
        }
        if let Some(directory) = self.pmu_events.as_ref().filter(|path| !path.is_dir()) {
            mistakes.push(format!(
                "pmu_events: {} is not a directory",
                directory.display()
            ));
        }
        let (_, in_output) = parse_destinations(self.output.as_deref().unwrap_or_default());
        mistakes.extend(in_output.iter().map(|cause| format!("output: {cause}")));
        let in_interval = self
            .interval
            .and_then(|interval| check_interval(interval).err());
        mistakes.extend(in_interval.map(|cause| format!("interval: {cause}")));
        let (_, in_skip) = parse_globs(self.skip.as_deref().unwrap_or_default());
        mistakes.extend(in_skip.iter().map(|cause| format!("skip: {cause}")));
        let in_budget = self.budget.and_then(|share| check_budget(share).err());
        mistakes.extend(in_budget.map(|cause| format!("budget: {cause}")));
        mistakes.extend(
            check_slowest(self.slowest)
                .err()
                .map(|cause| format!("slowest: {cause}")),
        );
        let in_sample = crate::record::sampling::SamplePlan::check(self).err();
        mistakes.extend(in_sample.map(|cause| format!("sample: {cause}")));
        mistakes
    }
}

/// The installed configuration. No other can be installed from now on.
pub(super) fn take() -> Config {
    let Some(mut installed) = INSTALLED.try_lock_for(LOCK_PATIENCE) else {
        return Config::new();
    };
    installed.has_begun = true;
    installed.config.clone()
}
