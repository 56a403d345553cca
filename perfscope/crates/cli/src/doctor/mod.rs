//! `perfscope doctor`

mod counting;
mod reading;
mod verify;
mod workloads;

use std::process::ExitCode;

use perfscope_events::machine::Machine;
use perfscope_events::reason::Reason;
use perfscope_os::files::Stream;
use perfscope_profile::error::Error;
use perfscope_profile::output;
use perfscope_profile::report::table::grid::{Style, TextPage};
use perfscope_record::config::Config;
use perfscope_record::plan::Plan;
use perfscope_record::record::Setup;
use perfscope_record::record::sampling::SamplePlan;
use perfscope_record::survey::{Standing, Survey, event_standing, metric_standings};

use crate::plural;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Works,
    /// It works, but could be better.
    Limited,
    Missing,
    /// A mistake in a setting.
    Wrong,
}

#[derive(Debug)]
struct Diagnosis {
    verdict: Verdict,
    subject: String,
    reason: Option<Reason>,
}

impl Diagnosis {
    fn works(subject: impl Into<String>) -> Diagnosis {
        Diagnosis {
            verdict: Verdict::Works,
            subject: subject.into(),
            reason: None,
        }
    }

    fn missing(subject: impl Into<String>, reason: Reason) -> Diagnosis {
        Diagnosis {
            verdict: Verdict::Missing,
            subject: subject.into(),
            reason: Some(reason),
        }
    }

    fn limited(subject: impl Into<String>, reason: Reason) -> Diagnosis {
        Diagnosis {
            verdict: Verdict::Limited,
            ..Diagnosis::missing(subject, reason)
        }
    }

    fn of(subject: impl Into<String>, standing: Standing) -> Diagnosis {
        match standing {
            Standing::Missing(reason) => Diagnosis::missing(subject, reason),
            Standing::Counted | Standing::SystemOnly => Diagnosis::works(subject),
        }
    }
}

#[derive(clap::Args)]
pub(super) struct DoctorArguments {
    /// Count known work through each read path instead, and exit with 1 if a count is wrong
    #[arg(long)]
    verify: bool,
}

pub(super) fn run(arguments: &DoctorArguments) -> Result<ExitCode, Error> {
    let (config, mut mistakes) = super::settings();
    if arguments.verify {
        return verify::run(&config, &mistakes);
    }
    let (setup, in_settings) = Setup::from_config(&config);
    // A recorder borrows its set-up for as long as the process lives.
    let setup: &'static Setup = Box::leak(Box::new(setup));
    mistakes.extend(in_settings);

    let survey = Survey::new(&config);
    let mut counting = counting::findings(&survey, &setup.plan);
    counting.extend(sampling(&config, setup));
    counting.push(counting::simulator());
    for warning in survey.resolver.take_warnings() {
        if !mistakes.contains(&warning) {
            mistakes.push(warning);
        }
    }
    let sections = [
        ("What can be counted", counting),
        ("How it is read", reading::findings(setup, &config)),
        ("Settings", settings(&config, &setup.plan, &mistakes)),
    ];

    let mut page = TextPage::new(&output::options_for(Stream::Out));
    page.note("machine:", Style::Bold, &describe_machine(&setup.machine));
    for (heading, findings) in sections.iter().filter(|(_, it)| !it.is_empty()) {
        page.end_line();
        page.title(heading);
        findings.iter().for_each(|it| write_finding(&mut page, it));
    }
    super::print(&page.finish())?;
    Ok(super::status(&mistakes))
}

/// Whether the chosen event can be sampled, or else `task-clock`. `None` if the choice is a mistake.
fn sampling(config: &Config, setup: &Setup) -> Option<Diagnosis> {
    let event: &str = config.sample.as_deref().unwrap_or("task-clock");
    let config: Config = config.clone().sample(event);
    let plan: SamplePlan = SamplePlan::new(&config, &setup.machine, &setup.plan).ok()??;
    let subject: String = format!("samples of {event}");
    Some(match plan.obstacle() {
        Some(reason) => Diagnosis::missing(subject, reason.clone()),
        None if plan.is_by_timer() => Diagnosis::works(subject + ", by timers"),
        None => Diagnosis::works(subject),
    })
}

fn describe_machine(machine: &Machine) -> String {
    let host = perfscope_record::lifecycle::describe_host(machine);
    let pmus = Vec::from_iter(machine.core_pmus().iter().map(|pmu| pmu.name.as_str()));
    let facts = [
        Some(host.cpu),
        machine.cpu_id().map(|id| format!("id {id}")),
        (machine.num_cpus_online()).map(|count| plural(count, "CPU")),
        Some(match pmus.as_slice() {
            [] => "no core PMU".to_owned(),
            names => format!("PMU {}", names.join(" and ")),
        }),
        (!host.kernel.is_empty()).then(|| format!("Linux {}", host.kernel)),
        (machine.paranoid()).map(|level| format!("perf_event_paranoid {level}")),
    ];
    let known = facts.into_iter().flatten().filter(|fact| !fact.is_empty());
    Vec::from_iter(known).join(", ")
}

fn advice(explanation: &str, remedy: &str) -> Reason {
    Reason::unsupported(explanation).with_remedy(remedy)
}

/// Checks the settings in the environment. The defaults need no check, since the other sections
/// cover them.
fn settings(config: &Config, plan: &Plan, mistakes: &[String]) -> Vec<Diagnosis> {
    let wrong = |mistake: &String| Diagnosis {
        verdict: Verdict::Wrong,
        ..Diagnosis::works(mistake)
    };
    let mut findings: Vec<Diagnosis> = mistakes.iter().map(wrong).collect();
    if !config.enabled {
        let reason = advice("PERFSCOPE is set to turn it off", "unset it");
        findings.push(Diagnosis::missing("all counting", reason));
    }
    if config.events.is_some() || config.metrics.is_some() || config.metrics_file.is_some() {
        let events = (plan.events.iter().enumerate())
            .map(|(index, event)| (event.info.key.as_str(), event_standing(plan, index)));
        findings.extend(by_standing("chosen", events.chain(metric_standings(plan))));
    }
    // These two have findings of their own.
    let shown = [&plan.refusal, &plan.register_trouble].map(|it| it.as_ref().map(Reason::as_str));
    for warning in plan
        .warnings
        .iter()
        .filter(|it| !shown.contains(&Some(it.as_str())))
    {
        findings.push(Diagnosis::limited(
            "the chosen events",
            Reason::unsupported(warning),
        ));
    }
    findings
}

/// One finding for the names that work, and one for each cause that keeps others from it.
fn by_standing<'a>(kind: &str, names: impl Iterator<Item = (&'a str, Standing)>) -> Vec<Diagnosis> {
    let mut groups = std::collections::BTreeMap::<Standing, Vec<&str>>::new();
    for (name, standing) in names {
        groups.entry(standing).or_default().push(name);
    }
    let finding = |(standing, names): (Standing, Vec<&str>)| {
        let scope = match standing {
            Standing::SystemOnly => " (system_scope only)",
            _ => "",
        };
        Diagnosis::of(format!("{kind}: {}{scope}", names.join(", ")), standing)
    };
    groups.into_iter().map(finding).collect()
}

fn write_finding(page: &mut TextPage, finding: &Diagnosis) {
    let (word, style) = match finding.verdict {
        Verdict::Works => ("ok", Style::Accent),
        Verdict::Limited => ("limited", Style::Caution),
        Verdict::Missing => ("missing", Style::Alert),
        Verdict::Wrong => ("wrong", Style::Alert),
    };
    page.note(&format!("  {word:<8}"), style, &finding.subject);
    let parts = finding.reason.iter().map(Reason::parts);
    let parts = parts.flat_map(|(explanation, remedy)| std::iter::once(explanation).chain(remedy));
    for (label, text) in ["cause:", "remedy:"].into_iter().zip(parts) {
        page.note(&format!("{:13}{label:<7}", ""), Style::Dim, text);
    }
}
