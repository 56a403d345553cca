//! Turns the options of `run` into the variables that the program reads, and finds their mistakes.

use std::ffi::OsString;
use std::path::PathBuf;

use perfscope_profile::error::Error;
use perfscope_profile::output::{Destination, parse_destinations};
use perfscope_profile::profile::{EventInfo, Profile};
use perfscope_record::config::{Config, SETTINGS};
use perfscope_record::lifecycle::ResolvedConfig;
use perfscope_record::plan::Wanted;

use super::RunArguments;
use super::flags::GivenFlag;
use crate::valgrind::Valgrind;

pub(super) struct Settings {
    /// What the program gets on top of the command's own environment.
    pub(super) variables: Vec<(OsString, OsString)>,
    /// The settings that the program will read from both, unless its code sets more.
    pub(super) config: Config,
    /// The events that it will count, as a profile with no rows. `None` if its code may choose them.
    pub(super) planned: Option<Profile>,
    pub(super) valgrind: Option<Valgrind>,
}

impl Settings {
    pub(super) fn new(arguments: &RunArguments) -> Result<Settings, Error> {
        let mut given: Vec<GivenFlag> = arguments.settings.0.clone();
        given.extend(wants_timeline(arguments).then(|| GivenFlag {
            long: "output",
            variable: "PERFSCOPE_TIMELINE",
            value: "on".to_owned(),
        }));
        if let Some(flag) = given.iter().find(|flag| flag.value.trim().is_empty()) {
            return Err(Error::new(format!("--{}: the value is empty", flag.long)));
        }
        let mut variables: Vec<(OsString, OsString)> = Vec::from_iter(
            given
                .iter()
                .map(|flag| (flag.variable.into(), (&flag.value).into())),
        );
        // Set explicitly, this also turns on autosaves, and signal handling in plug-ins and in
        // programs built with an earlier release.
        set_default(&mut variables, "PERFSCOPE_SIGNALS", "on");
        if !arguments.simulate && may_have_threads() {
            set_default(&mut variables, "PERFSCOPE_LISTEN", "on");
        }
        if !arguments.simulate && is_unset(&variables, "PERFSCOPE_EVENTS") {
            set_default(&mut variables, "PERFSCOPE_WAITS", "on");
        }

        let inherited = std::env::vars_os()
            .filter(|(name, _)| variables.iter().all(|(replaced, _)| replaced != name));
        let mut config = Config::new();
        let mut mistakes: Vec<String> = config.apply(inherited.chain(variables.iter().cloned()));
        if arguments.simulate {
            mistakes.extend(config.drop_what_needs_a_real_machine());
        }
        // The program never sees the outputs. `Outputs` checks them, and knows more formats.
        let mut for_program = Config {
            output: None,
            ..config.clone()
        };
        let mut resolved = ResolvedConfig::of(&for_program, arguments.simulate);
        // An unknown event may be the program's own, and only then is its file worth reading.
        if !resolved.describe_mistakes(str::to_owned).is_empty() {
            for_program.program_counts = super::program_counts::in_file_of(&arguments.program[0]);
            resolved = ResolvedConfig::of(&for_program, arguments.simulate);
        }
        mistakes.extend(resolved.describe_mistakes(str::to_owned));
        if !mistakes.is_empty() {
            let messages = mistakes.into_iter().map(|it| as_typed(it, &given));
            return Err(Error::new(Vec::from_iter(messages).join("; ")));
        }

        // Paths are made absolute, since cargo runs each test in the directory of its own package.
        variables.extend(SETTINGS.iter().filter_map(|setting| {
            let path: &PathBuf = setting.path_to_read?(&mut config).as_ref()?;
            Some((
                setting.variable.into(),
                std::path::absolute(path).ok()?.into(),
            ))
        }));
        let wanted: &Wanted = &resolved.wanted;
        let valgrind: Option<Valgrind> =
            (arguments.simulate.then(|| simulator_for(wanted))).transpose()?;
        let planned = config.events.is_some().then(|| Profile {
            events: Vec::from_iter(wanted.events.iter().map(|it| EventInfo::named(&it.key))),
            ..Profile::default()
        });
        Ok(Settings {
            variables,
            config,
            planned,
            valgrind,
        })
    }
}

/// `PERFSCOPE_SIGNALS=off` is how a program that must stay on one thread, as for `unshare`, is run.
fn may_have_threads() -> bool {
    crate::settings().0.signals != Some(false)
}

/// Names the flag in place of its variable, if that is where the mistake was made.
fn as_typed(mistake: String, given: &[GivenFlag]) -> String {
    let from_flag = given.iter().find_map(|flag| {
        let cause: &str = mistake.strip_prefix(flag.variable)?.strip_prefix(':')?;
        Some(format!("--{}:{cause}", flag.long))
    });
    from_flag.unwrap_or(mistake)
}

/// Sets a variable that neither an option nor the command's environment has set.
fn set_default(variables: &mut Vec<(OsString, OsString)>, name: &str, value: &str) {
    if is_unset(variables, name) {
        variables.push((name.into(), value.into()));
    }
}

fn is_unset(variables: &[(OsString, OsString)], name: &str) -> bool {
    variables.iter().all(|(given, _)| given != name)
        && std::env::var_os(name).is_none_or(|value| value.is_empty())
}

/// The program is not told the names of the outputs, so it cannot see this for itself.
fn wants_timeline(arguments: &RunArguments) -> bool {
    let inherited = std::env::var_os("PERFSCOPE_OUTPUT").filter(|_| arguments.output.is_empty());
    let mut lists = (arguments.output.iter().cloned())
        .chain(inherited.map(|list| perfscope_record::config::unwrapped(&list).into()));
    lists.any(|list| {
        let (destinations, _) = parse_destinations(&list.to_string_lossy());
        destinations.iter().any(Destination::is_timeline)
    })
}

fn simulator_for(wanted: &Wanted) -> Result<Valgrind, Error> {
    let valgrind =
        Valgrind::find().map_err(|reason| Error::new(format!("--simulate: {reason}")))?;
    Ok(valgrind.counting(wanted))
}
