//! Selecting other metrics for the counts of a saved plan, and listing metrics.

use perfscope_events::tables::{known_metrics, select_for_saved};

use super::*;

fn reselect(wanted: &Wanted, list: Option<&str>, file: Option<&Path>) -> (MetricSet, Vec<String>) {
    let saved = serde_json::to_string(&wanted.metrics).unwrap();
    let keys = Vec::from_iter(wanted.events.iter().map(|it| it.key.as_str()));
    select_for_saved(
        &serde_json::from_str(&saved).unwrap(),
        &keys,
        list,
        file,
        None,
    )
}

#[test]
fn literals_are_those_of_the_machine_that_recorded() {
    let text = file(&[("m", "faults * #num_cpus * #num_packages + #smt_on")]);
    let fake = fake::zen4().cpus(3, 7, 2).file("later.json", &text);
    let wanted = plan(&fake, "page-faults", "", "");
    let (set, problems) = reselect(&wanted, None, Some(&fake.root().join("later.json")));
    assert_eq!(problems, [""; 0]);
    assert_eq!(values(&set, &|_| Some(10.0))["m"], 1261.0);
}

#[test]
fn a_later_metric_finds_its_own_groups_copies() {
    let events = "{instructions,branches},{instructions,cycles},{cycles}:k";
    let wanted = plan(&fake::zen4(), events, "none", "");
    let (set, _) = reselect(&wanted, Some("IPC"), None);
    assert_eq!(set.keys(0), ["instructions#2", "cycles"]);
}

#[test]
fn a_plain_name_takes_the_modifiers_of_the_counts() {
    let wanted = plan(&fake::zen4(), "cycles:u,instructions:u", "none", "");
    let (set, problems) = reselect(&wanted, Some("IPC,branch_miss,nonsense"), None);
    assert_eq!(names(&set), "IPC branch_miss");
    assert_eq!(set.keys(0), ["instructions:u", "cycles:u"]);
    let reason = set.shown()[1].unavailable.as_ref().map(|it| it.as_str());
    assert_eq!(reason, Some("needs branch-misses: it was not recorded"));
    assert_eq!(problems, ["unknown metric or group `nonsense`"]);
}

#[test]
fn the_recorded_files_metrics_can_be_selected_without_it() {
    let file = file(&[("first", "faults"), ("second", "first * 2")]);
    let wanted = plan(&fake::no_pmu(), "cs", "first", &file);
    let (set, _) = reselect(&wanted, Some("second"), None);
    assert_eq!(values(&set, &from(&[("faults", 4.0)]))["second"], 8.0);
}

#[test]
fn top_down_follows_the_cpu_that_recorded() {
    for fake in [fake::alder_lake(), fake::skylake(), fake::neoverse_n1()] {
        let wanted = plan(&fake, "cs", "TopdownL1", "");
        let (set, _) = reselect(&wanted, Some("TopdownL1"), None);
        let count = |key: &str| Some(key.bytes().map(f64::from).sum());
        assert_eq!(values(&set, &count).len(), wanted.metrics.shown().len());
        assert_eq!(values(&set, &count), values(&wanted.metrics, &count));
    }
}

#[test]
fn a_listing_has_each_metric_whose_events_have_names_once() {
    let listed = |fake: FakeMachine| {
        let machine = fake.machine();
        let (metrics, _) = known_metrics(&machine, &Resolver::new(&machine, None), None);
        Vec::from_iter(metrics.into_iter().map(|metric| metric.name))
    };
    let has_top_down = |fake| listed(fake).contains(&"retiring".to_owned());
    assert!(has_top_down(fake::icelake()));
    assert!(!has_top_down(fake::intel(0x7e)));
    let hybrid = listed(fake::alder_lake());
    for name in ["IPC", "cpu_util", "retiring"] {
        assert_eq!(hybrid.iter().filter(|it| *it == name).count(), 1, "{name}");
    }
}
