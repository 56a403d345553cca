//! Every setting, for the variables, `Config::install` and the flags of `perfscope run`.
//!
//! A new setting is an entry here, a field and a method of [`Config`], and a row in
//! docs/settings.md.

use perfscope_events::machine::Machine;
use perfscope_profile::output::parse_destinations;
use perfscope_profile::profile::Aggregate;

use super::selection::{check_budget, parse_budget, parse_globs};
use super::setting::{RunFlag, RunFlagValue, Setting, SettingCheck};
use super::values::{
    aggregate, check_heap_interval, check_interval, check_slowest, heap, interval, slowest, switch,
    text, unless_off,
};

/// `perfscope run --help` shows the flags in this order.
pub const SETTINGS: &[Setting] = &[
    Setting::new("PERFSCOPE", "enabled", |config, value| {
        switch(value).map(|is_on| config.enabled = is_on)
    }),
    Setting::new("PERFSCOPE_EVENTS", "events", |config, value| {
        text(value).map(|list| config.events = Some(list.into()))
    })
    .flag(RunFlag {
        short: Some('e'),
        alias: Some("event"),
        value: RunFlagValue::List,
        help: "Count these events in place of the default ones, in perf's syntax; may be repeated",
        ..RunFlag::named("events")
    }),
    Setting::new("PERFSCOPE_METRICS", "metrics", |config, value| {
        text(value).map(|list| config.metrics = Some(list.into()))
    })
    .flag(RunFlag {
        short: Some('M'),
        value: RunFlagValue::List,
        help: "Compute these metrics and groups, and count what they need; may be repeated",
        ..RunFlag::named("metrics")
    }),
    Setting::new("PERFSCOPE_METRICS_FILE", "metrics_file", |config, value| {
        config.metrics_file = Some(value.into());
        Ok(())
    })
    .path_to_read(|config| &mut config.metrics_file),
    Setting::new("PERFSCOPE_PMU_EVENTS", "pmu_events", |config, value| {
        config.pmu_events = Some(value.into());
        Ok(())
    })
    .path_to_read(|config| &mut config.pmu_events)
    .check(SettingCheck::Lenient(|config| {
        let wrong = config.pmu_events.iter().filter(|path| !path.is_dir());
        Vec::from_iter(wrong.map(|path| format!("{} is not a directory", path.display())))
    })),
    Setting::new("PERF_CPUID", "cpu_id", |config, value| {
        text(value).map(|id| config.cpu_id = Some(id.into()))
    })
    .check(SettingCheck::Lenient(|config| {
        let machine = Machine::read_with_cpu_id(config.cpu_id.as_deref());
        Vec::from_iter(machine.cpu_id_override().and_then(|id| id.clone().err()))
    })),
    Setting::new("PERFSCOPE_AGGREGATE", "aggregate", |config, value| {
        aggregate(value).map(|mode| config.aggregate = mode)
    })
    .flag(RunFlag {
        short: Some('a'),
        value: RunFlagValue::One("MODE"),
        help: "Group rows by global, thread, cpu, core, die, socket or node",
        ..RunFlag::named("aggregate")
    })
    .not_simulated("the simulator has no CPUs to tell apart", |config| {
        let is_by_cpu: bool = config.aggregate.is_by_cpu();
        if is_by_cpu {
            config.aggregate = Aggregate::Global;
        }
        is_by_cpu
    }),
    // `run --output` is not this setting's flag: the command writes those files itself.
    Setting::new("PERFSCOPE_OUTPUT", "output", |config, value| {
        text(value).map(|list| config.output = Some(list.into()))
    })
    .check(SettingCheck::Lenient(|config| {
        parse_destinations(config.output.as_deref().unwrap_or_default()).1
    })),
    Setting::new("PERFSCOPE_ARGUMENTS", "arguments", |config, value| {
        switch(value).map(|is_on| config.arguments = is_on)
    })
    .flag(RunFlag {
        help: "Keep the program's arguments in the reports, which otherwise have only its name",
        ..RunFlag::named("arguments")
    }),
    Setting::new("PERFSCOPE_WAITS", "waits", |config, value| {
        switch(value).map(|is_on| config.waits = is_on)
    }),
    Setting::new("PERFSCOPE_SLOWEST", "slowest", |config, value| {
        slowest(value).map(|calls| config.slowest = calls)
    })
    .check(SettingCheck::Strict(|config| check_slowest(config.slowest)))
    .flag(RunFlag {
        value: RunFlagValue::One("N"),
        help: "Keep this many of each region's slowest calls, with their own counts",
        ..RunFlag::named("slowest")
    })
    .not_simulated("the simulator has no times", |config| {
        std::mem::take(&mut config.slowest) > 0
    }),
    Setting::new("PERFSCOPE_TIMELINE", "timeline", |config, value| {
        switch(value).map(|is_on| config.timeline = is_on)
    })
    .not_simulated("the simulator has no times", |config| {
        std::mem::take(&mut config.timeline)
    }),
    Setting::new("PERFSCOPE_SAMPLE", "sample", |config, value| {
        unless_off(value).map(|event| config.sample = event.map(str::to_owned))
    })
    .flag(RunFlag {
        value: RunFlagValue::One("EVENT"),
        help: "Sample this event, such as task-clock or page-faults, to find the functions that it goes to",
        ..RunFlag::named("sample")
    })
    .not_simulated("the simulator takes no samples", |config| {
        config.sample.take().is_some()
    }),
    Setting::new("PERFSCOPE_FRAME_POINTERS", "frame_pointers", |config, value| {
        switch(value).map(|is_on| config.frame_pointers = is_on)
    })
    .flag(RunFlag {
        help: "Find the callers of samples by frame pointers, which is cheaper than unwinding",
        ..RunFlag::named("frame-pointers")
    }),
    Setting::new("PERFSCOPE_HEAP", "heap", |config, value| {
        heap(value).map(|it| (config.heap, config.heap_interval) = it)
    })
    .check(SettingCheck::Strict(|config| {
        config.heap_interval.map_or(Ok(()), check_heap_interval)
    }))
    .flag(RunFlag {
        help: "Sample allocations, to find the regions and lines that hold memory",
        ..RunFlag::named("heap")
    })
    .not_simulated("the heap is not sampled under the simulator", |config| {
        std::mem::take(&mut config.heap)
    }),
    Setting::new("PERFSCOPE_SKIP", "skip", |config, value| {
        text(value).map(|globs| config.skip = Some(globs.into()))
    })
    .check(SettingCheck::Lenient(|config| {
        parse_globs(config.skip.as_deref().unwrap_or_default()).1
    })),
    Setting::new("PERFSCOPE_BUDGET", "budget", |config, value| {
        config.budget = Some(unless_off(value)?.map(parse_budget).transpose()?);
        Ok(())
    })
    .check(SettingCheck::Strict(|config| {
        config
            .budget
            .flatten()
            .map(check_budget)
            .transpose()
            .map(drop)
    }))
    .flag(RunFlag {
        value: RunFlagValue::One("PCT%"),
        help: "The share of each thread's time that measuring may take, such as 5%, or `off` \
               [default: 5%]",
        ..RunFlag::named("budget")
    }),
    Setting::new("PERFSCOPE_COMPENSATE", "compensate", |config, value| {
        switch(value).map(|is_on| config.compensate = is_on)
    }),
    Setting::new("PERFSCOPE_REGISTERS", "registers", |config, value| {
        switch(value).map(|is_on| config.registers = is_on)
    }),
    Setting::new("PERFSCOPE_PERF_EVENT", "perf_event", |config, value| {
        switch(value).map(|is_on| config.perf_event = Some(is_on))
    }),
    Setting::new("PERFSCOPE_SIGNALS", "signals", |config, value| {
        switch(value).map(|is_on| config.signals = Some(is_on))
    }),
    Setting::new("PERFSCOPE_LISTEN", "listen", |config, value| {
        switch(value).map(|is_on| config.listen = is_on)
    })
    .not_simulated("a listener would change the counts", |config| {
        std::mem::take(&mut config.listen)
    }),
    Setting::new("PERFSCOPE_INTERVAL", "interval", |config, value| {
        interval(value).map(|time| config.interval = time)
    })
    .check(SettingCheck::Strict(|config| {
        config.interval.map_or(Ok(()), check_interval)
    })),
];
