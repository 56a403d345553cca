//! The one validation of the settings, for `Config::install`, start-up and the command.

use perfscope_events::machine::Machine;
use perfscope_events::tables::Resolver;

use crate::config::{Config, SETTINGS};
use crate::plan::{self, Mistakes, Problem, Request, Wanted};
use crate::record::sampling::SamplePlan;
use crate::sys::program_counts;

/// What a configuration asks for on this machine, and all that is wrong with it.
pub struct ResolvedConfig {
    pub(super) machine: Machine,
    pub wanted: Wanted,
    pub(super) mistakes: Mistakes,
}

impl ResolvedConfig {
    /// Opens no event, so one that the kernel would refuse is no mistake.
    pub fn of(config: &Config, is_simulated: bool) -> ResolvedConfig {
        let machine = Machine::read_with_cpu_id(config.cpu_id.as_deref());
        let own = program_counts::names().into_iter().map(str::to_owned);
        let resolver = Resolver::new(&machine, config.pmu_events.as_deref())
            .with_program_counts(own.chain(config.program_counts.iter().cloned()).collect());
        let mut wanted = plan::wanted(&Request::of(config, is_simulated), &machine, &resolver);

        // The table cannot check names of events and metrics, which depend on several settings.
        let mut in_settings: Vec<Problem> = std::mem::take(&mut wanted.problems);
        in_settings.extend(SamplePlan::check(config).err().map(|message| Problem {
            setting: "PERFSCOPE_SAMPLE",
            message,
        }));
        let mut in_tables: Vec<String> = resolver.take_warnings();
        for setting in SETTINGS {
            for message in setting.mistakes(config) {
                // The resolver also complains of a bad directory or CPU id, and once is enough.
                in_tables.retain(|it| !it.starts_with(&format!("{}:", setting.variable)));
                let setting: &str = setting.variable;
                in_settings.push(Problem { setting, message });
            }
        }
        ResolvedConfig {
            machine,
            wanted,
            mistakes: Mistakes {
                in_tables,
                in_settings,
            },
        }
    }

    /// Each mistake, after the name that `name_of` gives to its variable.
    pub fn describe_mistakes(&self, name_of: impl Fn(&'static str) -> String) -> Vec<String> {
        let describe = |it: &Problem| format!("{}: {}", name_of(it.setting), it.message);
        self.mistakes.in_settings.iter().map(describe).collect()
    }
}
