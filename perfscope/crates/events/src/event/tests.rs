mod lists;
mod names;
mod pmus;
mod property;

use super::*;
use crate::machine::fake::{self, FakeMachine};
use crate::machine::{Alias, Machine};

/// A vendor with one event for every core, and one for a hybrid's big cores.
struct Widgets;

impl Vendor for Widgets {
    fn definitions(&self, name: &str) -> Vec<VendorEvent> {
        let define = |pmu: &str| VendorEvent {
            pmu: pmu.to_owned(),
            alias: Ok(Alias {
                terms: "event=0x12,umask=0x34,period=1000".to_owned(),
                scale: 1.0,
                unit: String::new(),
            }),
        };
        match &*name.to_lowercase() {
            "widgets.any" => vec![define("default_core")],
            "widgets.big" => vec![define("cpu_core")],
            _ => Vec::new(),
        }
    }

    fn names(&self) -> Vec<&str> {
        vec!["widgets.any", "widgets.big"]
    }

    fn absence(&self) -> Option<&str> {
        None
    }
}

struct Bench(Machine);

impl Bench {
    fn on(fake: FakeMachine) -> Self {
        Self(fake.machine())
    }

    fn lookup(&self) -> Lookup<'_> {
        Lookup {
            program_counts: &[],
            machine: &self.0,
            vendor: &Widgets,
        }
    }

    #[track_caller]
    fn event(&self, text: &str) -> Event {
        self.lookup().event(text).expect(text)
    }

    #[track_caller]
    fn only(&self, text: &str) -> Encoding {
        let [only] = self.event(text).encodings.try_into().expect(text);
        only
    }

    /// Each encoding's type and config.
    #[track_caller]
    fn codes(&self, text: &str) -> Vec<(u32, u64)> {
        let encodings = self.event(text).encodings;
        encodings.iter().map(|it| (it.kind, it.config)).collect()
    }

    #[track_caller]
    fn assert_invalid(&self, text: &str, part: &str) {
        match self.lookup().event(text) {
            Err(EventError::Invalid(bad)) if bad.message.contains(part) => {}
            other => panic!("{text}: expected a mistake about {part}, got {other:?}"),
        }
    }

    #[track_caller]
    fn assert_unsupported(&self, text: &str, part: &str) {
        match self.lookup().event(text) {
            Err(EventError::Unsupported(reason)) if reason.as_str().contains(part) => {}
            other => panic!("{text}: expected unsupported, about {part}, got {other:?}"),
        }
    }
}

fn with_tracepoints(fake: FakeMachine) -> FakeMachine {
    fake.file("sys/kernel/tracing/events/enable", "0")
        .file("sys/kernel/tracing/events/sched/enable", "0")
        .file("sys/kernel/tracing/events/sched/sched_switch/id", "301")
        .file("sys/kernel/tracing/events/sched/sched_wakeup/id", "302")
        .file("sys/kernel/tracing/events/kmem/kmalloc/id", "400")
}
