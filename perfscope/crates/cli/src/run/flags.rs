//! The flags of `run` that stand for variables, made from the table of settings.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use perfscope_record::config::{RunFlag, RunFlagValue, SETTINGS};

/// A variable's value, and the flag that gave it.
#[derive(Clone)]
pub(super) struct GivenFlag {
    pub(super) long: &'static str,
    pub(super) variable: &'static str,
    pub(super) value: String,
}

#[derive(Clone, Default)]
pub(crate) struct SettingFlags(pub(super) Vec<GivenFlag>);

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().filter_map(|it| it.flag).map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = SETTINGS.iter().filter_map(|setting| {
            let flag: RunFlag = setting.flag?;
            Some(GivenFlag {
                long: flag.long,
                variable: setting.variable,
                value: value_of(flag, matches)?,
            })
        });
        Ok(SettingFlags(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn argument(flag: RunFlag) -> Arg {
    let argument = (Arg::new(flag.long).long(flag.long).short(flag.short))
        .aliases(flag.alias)
        .help(flag.help);
    match flag.value {
        RunFlagValue::None => argument.action(ArgAction::SetTrue),
        RunFlagValue::One(name) => argument.value_name(name),
        RunFlagValue::List => argument.value_name("LIST").action(ArgAction::Append),
    }
}

fn value_of(flag: RunFlag, matches: &ArgMatches) -> Option<String> {
    match flag.value {
        RunFlagValue::None => matches.get_flag(flag.long).then(|| "on".to_owned()),
        RunFlagValue::One(_) | RunFlagValue::List => {
            let values = matches.get_many::<String>(flag.long)?;
            Some(Vec::from_iter(values.map(String::as_str)).join(","))
        }
    }
}
