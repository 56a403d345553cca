//! `perfscope doctor --verify`: counts known work through each read path that the machine has.

use std::process::ExitCode;

use perfscope_events::machine::Machine;
use perfscope_events::reason::{Cause, Reason};
use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output;
use perfscope_profile::report::table::grid::{Style, TextPage};
use perfscope_record::config::Config;
use perfscope_record::plan::Source;
use perfscope_record::record::Setup;

use super::reading::{no_mapping, why_not_registers};
use super::workloads::{self, Bench, Verification, Workload};
use super::{describe_machine, plural};

const MISMATCH: u8 = 1;

/// The kernel may move a page, or a hypervisor pause the thread, during any one try.
const TRIES: usize = 3;

const SOFTWARE: &str = "task-clock,page-faults,context-switches";

/// The mapped page does not show alignment faults, so this group needs `read()` at every edge.
const SOFTWARE_BY_CALL: &str = "{page-faults,task-clock,context-switches,alignment-faults}";

#[derive(Clone, Copy, PartialEq)]
enum ReadPath {
    MappedMemory,
    SystemCall,
    Registers,
    Usage,
}

pub(super) fn run(environment: &Config, mistakes: &[String]) -> Result<ExitCode, Error> {
    use ReadPath::{MappedMemory, Registers, SystemCall, Usage};
    mistakes.iter().for_each(|mistake| output::notice(mistake));
    let software = |events| workloads::software(events).into_iter();
    let sections: [(ReadPath, &str, Vec<Workload>); 4] = [
        (MappedMemory, "Mapped memory", software(SOFTWARE).collect()),
        (
            SystemCall,
            "read()",
            software(SOFTWARE_BY_CALL)
                .chain(workloads::hardware())
                .chain([workloads::top_down()])
                .collect(),
        ),
        (Registers, "Counter registers", workloads::hardware().into()),
        (Usage, "getrusage()", software(SOFTWARE).collect()),
    ];

    let mut page = TextPage::new(&output::options_for(Stream::Out));
    page.note("machine:", Style::Bold, &describe_machine(&Machine::read()));
    let (mut right, mut wrong, mut skipped) = (0, 0, 0);
    for (path, title, workloads) in &sections {
        page.end_line();
        page.title(title);
        for workload in workloads {
            let (tally, word, style, text) = match on_new_thread(*path, workload, environment) {
                Verification::Right(text) => (&mut right, "ok", Style::Accent, text),
                Verification::Wrong(text) => (&mut wrong, "wrong", Style::Alert, text),
                Verification::Skipped(text) => (&mut skipped, "skipped", Style::Caution, text),
            };
            *tally += 1;
            page.note(
                &format!("  {word:<8}"),
                style,
                &format!("{}: {text}", workload.name),
            );
        }
    }
    page.end_line();
    let summary = format!(
        "{right} right, {wrong} wrong, {skipped} skipped, of {}",
        plural(right + wrong + skipped, "check")
    );
    page.note("verified:", Style::Bold, &summary);
    crate::print(&page.finish())?;
    Ok(match wrong {
        0 => crate::status(mistakes),
        _ => ExitCode::from(MISMATCH),
    })
}

/// A thread's counters cannot be changed once they are open, so each set-up needs a new thread.
fn on_new_thread(path: ReadPath, workload: &Workload, environment: &Config) -> Verification {
    let config = Config {
        pmu_events: environment.pmu_events.clone(),
        cpu_id: environment.cpu_id.clone(),
        registers: environment.registers && path == ReadPath::Registers,
        perf_event: if path == ReadPath::Usage {
            Some(false)
        } else {
            environment.perf_event
        },
        ..Config::new()
            .events(&workload.events)
            .metrics(workload.metrics)
    };
    std::thread::scope(|scope| {
        match std::thread::Builder::new().spawn_scoped(scope, || check(path, workload, &config)) {
            Ok(thread) => (thread.join())
                .unwrap_or_else(|_| Verification::Wrong("the check panicked".to_owned())),
            Err(error) => Verification::Skipped(format!("no thread could be started: {error}")),
        }
    })
}

fn check(path: ReadPath, workload: &Workload, config: &Config) -> Verification {
    // A recorder borrows its set-up for as long as the process lives.
    let setup: &'static Setup = Box::leak(Box::new(Setup::from_config(config).0));
    let bench = Bench::open(setup);
    match obstacle(path, workload, &bench, config) {
        // Start-up has already found these counts wrong, and kept them out.
        Some(reason) if *reason.cause() == Cause::Untrustworthy => {
            Verification::Wrong(reason.to_string())
        }
        Some(reason) => Verification::Skipped(reason.to_string()),
        None => (1..TRIES).fold((workload.check)(&bench), |outcome, _| match outcome {
            Verification::Wrong(_) => (workload.check)(&bench),
            settled => settled,
        }),
    }
}

/// Why the workload's event is not being read by `path`, if it is not.
fn obstacle(path: ReadPath, workload: &Workload, bench: &Bench, config: &Config) -> Option<Reason> {
    let Setup { plan, machine, .. } = bench.setup;
    let missing: Option<Reason> = plan.unavailable.get(workload.key).cloned();
    if path == ReadPath::Usage {
        return missing.map(|_| Reason::unsupported("this system's getrusage() does not count it"));
    }
    if let Some(reason) = plan.refusal.clone().or(missing) {
        return Some(reason);
    }
    let event = plan
        .events
        .iter()
        .find(|event| event.info.key == workload.key)?;
    if event.parts.iter().all(|part| part.source == Source::Usage) {
        return Some(Reason::unsupported(
            "this user may not count in the kernel, so it comes from getrusage()",
        ));
    }
    if let Some(shortfall) = &bench.shortfall {
        return Some(shortfall.clone());
    }
    match path {
        ReadPath::MappedMemory if !bench.has_mapped_page => Some(no_mapping()),
        ReadPath::Registers if !plan.groups.iter().all(|group| group.by_register) => {
            (plan.register_trouble.clone()).or_else(|| Some(why_not_registers(machine, config)))
        }
        ReadPath::Registers if !bench.has_mapped_page => Some(no_mapping()),
        _ => None,
    }
}
