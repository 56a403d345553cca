//! Turns the options of `run` into the variables that the program reads, and finds their mistakes.

use std::ffi::OsString;
use std::path::PathBuf;

use perfscope_events::machine::Machine;
use perfscope_events::tables::Resolver;
use perfscope_profile::error::Error;
use perfscope_profile::output::{Destination, parse_destinations};
use perfscope_profile::profile::{EventInfo, Profile};
use perfscope_record::config::Config;
use perfscope_record::plan::{self, Request, Wanted, simulated};

use super::RunArguments;
use crate::valgrind::Valgrind;

/// A reading takes the simulator as long as thousands of instructions do.
const SIMULATED_BUDGET: &str = "20%";

pub(super) struct Settings {
    /// What the program gets on top of the command's own environment.
    pub(super) variables: Vec<(OsString, OsString)>,
    /// What it will make of both, unless its code sets more.
    pub(super) config: Config,
    /// The events that it will count, as a profile with no rows. `None` if its code may choose them.
    pub(super) planned: Option<Profile>,
    pub(super) valgrind: Option<Valgrind>,
}

impl Settings {
    pub(super) fn new(arguments: &RunArguments) -> Result<Settings, Error> {
        let list = |values: &[String]| (!values.is_empty()).then(|| values.join(","));
        let options: [(&str, &str, Option<String>); 7] = [
            ("--events", "PERFSCOPE_EVENTS", list(&arguments.events)),
            ("--metrics", "PERFSCOPE_METRICS", list(&arguments.metrics)),
            (
                "--aggregate",
                "PERFSCOPE_AGGREGATE",
                arguments.aggregate.map(|mode| mode.name().to_owned()),
            ),
            ("--budget", "PERFSCOPE_BUDGET", arguments.budget.clone()),
            ("--sample", "PERFSCOPE_SAMPLE", arguments.sample.clone()),
            ("--slowest", "PERFSCOPE_SLOWEST", arguments.slowest.clone()),
            (
                "--output",
                "PERFSCOPE_TIMELINE",
                wants_timeline(arguments).then(|| "on".to_owned()),
            ),
        ];
        let given = || {
            (options.iter())
                .filter_map(|(option, name, value)| Some((*option, *name, value.as_ref()?)))
        };
        if let Some((option, ..)) = given().find(|(.., value)| value.trim().is_empty()) {
            return Err(Error::new(format!("{option}: the value is empty")));
        }
        let mut variables: Vec<(OsString, OsString)> =
            Vec::from_iter(given().map(|(_, name, value)| (name.into(), value.into())));
        // Without it, Ctrl-C would end a server before it has written anything.
        set_default(&mut variables, "PERFSCOPE_SIGNALS", "on");
        if arguments.simulate {
            set_default(&mut variables, "PERFSCOPE_BUDGET", SIMULATED_BUDGET);
        } else if arguments.events.is_empty() && is_unset("PERFSCOPE_EVENTS") {
            set_default(&mut variables, "PERFSCOPE_WAITS", "on");
        }

        let inherited = std::env::vars_os()
            .filter(|(name, _)| variables.iter().all(|(replaced, _)| replaced != name));
        let mut config = Config::new();
        let mut mistakes: Vec<String> = config.apply(inherited.chain(variables.iter().cloned()));
        if arguments.simulate {
            mistakes.extend(config.drop_what_needs_a_real_machine());
        }
        let wanted: Option<Wanted> = wanted(&config, arguments.simulate);
        let problems = wanted.iter().flat_map(|wanted| &wanted.problems);
        mistakes.extend(problems.map(|it| format!("{}: {}", it.setting, it.message)));
        mistakes.extend(crate::mistakes_in_skip_and_sample(&config));
        if !mistakes.is_empty() {
            let as_typed = |mistake: String| {
                let from_option = given().find_map(|(option, name, _)| {
                    Some(format!(
                        "{option}:{}",
                        mistake.strip_prefix(name)?.strip_prefix(':')?
                    ))
                });
                from_option.unwrap_or(mistake)
            };
            return Err(Error::new(
                Vec::from_iter(mistakes.into_iter().map(as_typed)).join("; "),
            ));
        }

        // Cargo runs each test in the directory of its own package.
        for (name, path) in [
            ("PERFSCOPE_METRICS_FILE", &config.metrics_file),
            ("PERFSCOPE_PMU_EVENTS", &config.pmu_events),
        ] {
            let absolute: Option<PathBuf> =
                path.as_ref().and_then(|it| std::path::absolute(it).ok());
            variables.extend(absolute.map(|path| (name.into(), path.into())));
        }
        let valgrind: Option<Valgrind> =
            (arguments.simulate.then(|| simulator_for(wanted.as_ref()))).transpose()?;
        let planned = wanted
            .filter(|_| config.events.is_some())
            .map(|wanted| Profile {
                events: wanted
                    .events
                    .iter()
                    .map(|it| EventInfo::named(&it.key))
                    .collect(),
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

/// Sets a variable that neither an option nor the command's environment has set.
fn set_default(variables: &mut Vec<(OsString, OsString)>, name: &str, value: &str) {
    if is_unset(name) && variables.iter().all(|(given, _)| given != name) {
        variables.push((name.into(), value.into()));
    }
}

fn is_unset(name: &str) -> bool {
    std::env::var_os(name).is_none_or(|value| value.is_empty())
}

/// The program is not told the names of the outputs, so it cannot see this for itself.
fn wants_timeline(arguments: &RunArguments) -> bool {
    let inherited = std::env::var_os("PERFSCOPE_OUTPUT").filter(|_| arguments.output.is_empty());
    let mut lists = (arguments.output.iter().cloned()).chain(inherited.map(PathBuf::from));
    lists.any(|list| {
        let (destinations, _) = parse_destinations(&list.to_string_lossy());
        destinations.iter().any(Destination::is_timeline)
    })
}

fn simulator_for(wanted: Option<&Wanted>) -> Result<Valgrind, Error> {
    let valgrind =
        Valgrind::find().map_err(|reason| Error::new(format!("--simulate: {reason}")))?;
    let mut events = wanted
        .iter()
        .flat_map(|it| &it.events)
        .flat_map(|it| &it.event);
    Ok(Valgrind {
        simulates_caches: events.any(simulated::needs_caches),
        ..valgrind
    })
}

/// `None` if nothing was chosen, and so nothing can be wrong.
fn wanted(config: &Config, is_simulated: bool) -> Option<Wanted> {
    let request = Request::of(config, is_simulated);
    (request.events.or(request.metrics).is_some() || request.metrics_file.is_some()).then(|| {
        let machine = Machine::read_with_cpu_id(config.cpu_id.as_deref());
        let resolver = Resolver::new(&machine, config.pmu_events.as_deref());
        plan::wanted(&request, &machine, &resolver)
    })
}
