//! The configuration that the program gave, kept until recording begins.

use std::time::Duration;

use parking_lot::Mutex;
use perfscope_profile::error::{Error, ErrorKind};

use super::ResolvedConfig;
use crate::config::{Config, Setting};
use crate::record::this_thread;
use crate::sys::callgrind;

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
            let mistakes: Vec<String> =
                ResolvedConfig::of(&usable, callgrind::attach()).describe_mistakes(method_of);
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
}

fn method_of(variable: &'static str) -> String {
    (Setting::of_variable(variable).map_or(variable, |it| it.method)).to_owned()
}

/// The installed configuration. No other can be installed from now on.
pub(super) fn take() -> Config {
    let Some(mut installed) = INSTALLED.try_lock_for(LOCK_PATIENCE) else {
        return Config::new();
    };
    installed.has_begun = true;
    installed.config.clone()
}
