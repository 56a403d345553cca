//! What the table says about one setting.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::Config;

/// Stores a variable's value, or says why it cannot be understood.
type ValueParser = fn(&mut Config, &OsStr) -> Result<(), String>;

/// Turns a setting off, and says whether it was on.
type TurnOff = fn(&mut Config) -> bool;

type PathField = fn(&mut Config) -> &mut Option<PathBuf>;

#[derive(Clone, Copy)]
pub struct Setting {
    pub variable: &'static str,
    /// The name of its method of [`Config`], by which `install` reports a mistake.
    pub method: &'static str,
    pub flag: Option<RunFlag>,
    /// The field, if the setting names a file or a directory that is read.
    pub path_to_read: Option<PathField>,
    parse: ValueParser,
    check: Option<SettingCheck>,
    /// Why it means nothing under the simulator.
    not_simulated: Option<(&'static str, TurnOff)>,
}

/// Finds the mistakes in a value, whether code or a variable gave it.
#[derive(Clone, Copy)]
pub(super) enum SettingCheck {
    /// A variable that fails is ignored, and the value from the code stays.
    Strict(fn(&Config) -> Result<(), String>),
    /// The value is kept, since the code that uses it leaves out the bad parts, such as one item of
    /// a list.
    Lenient(fn(&Config) -> Vec<String>),
}

/// The flag of `perfscope run` that sets a variable.
#[derive(Clone, Copy)]
pub struct RunFlag {
    pub long: &'static str,
    pub short: Option<char>,
    pub alias: Option<&'static str>,
    pub value: RunFlagValue,
    pub help: &'static str,
}

#[derive(Clone, Copy)]
pub enum RunFlagValue {
    /// The flag alone sets the variable to `on`.
    None,
    /// With its name in the help.
    One(&'static str),
    /// The flag may be repeated, and its values are joined by commas.
    List,
}

impl RunFlag {
    pub(super) const fn named(long: &'static str) -> RunFlag {
        RunFlag {
            long,
            short: None,
            alias: None,
            value: RunFlagValue::None,
            help: "",
        }
    }
}

impl Setting {
    pub(super) const fn new(
        variable: &'static str,
        method: &'static str,
        parse: ValueParser,
    ) -> Setting {
        Setting {
            variable,
            method,
            flag: None,
            path_to_read: None,
            parse,
            check: None,
            not_simulated: None,
        }
    }

    pub(super) const fn flag(mut self, flag: RunFlag) -> Setting {
        self.flag = Some(flag);
        self
    }

    pub(super) const fn path_to_read(mut self, field: PathField) -> Setting {
        self.path_to_read = Some(field);
        self
    }

    pub(super) const fn check(mut self, check: SettingCheck) -> Setting {
        self.check = Some(check);
        self
    }

    pub(super) const fn not_simulated(mut self, why: &'static str, turn_off: TurnOff) -> Setting {
        self.not_simulated = Some((why, turn_off));
        self
    }

    pub(crate) fn of_variable(name: &str) -> Option<&'static Setting> {
        super::SETTINGS.iter().find(|it| it.variable == name)
    }

    /// Sets it from its variable's value. After an error, `config` is unchanged.
    pub(super) fn apply(&self, config: &mut Config, value: &OsStr) -> Result<(), String> {
        let mut changed: Config = config.clone();
        (self.parse)(&mut changed, value)?;
        if let Some(SettingCheck::Strict(check)) = self.check {
            check(&changed)?;
        }
        *config = changed;
        Ok(())
    }

    pub(crate) fn mistakes(&self, config: &Config) -> Vec<String> {
        match self.check {
            None => Vec::new(),
            Some(SettingCheck::Strict(check)) => Vec::from_iter(check(config).err()),
            Some(SettingCheck::Lenient(check)) => check(config),
        }
    }

    /// Turns it off if it means nothing under the simulator, and then says so.
    pub(super) fn drop_for_simulator(&self, config: &mut Config) -> Option<String> {
        let (why, turn_off) = self.not_simulated?;
        turn_off(config).then(|| format!("{}: {why}", self.variable))
    }
}
