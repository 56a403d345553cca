//! The metrics in Linux's own tables, which `PERFSCOPE_TEST_PMU_EVENTS` points to.

use super::linux::{linux_tables, machine_for, models};
use super::*;
use crate::metric::{Count, Definition, Inputs, MachineFacts, Origin, Selection};
use crate::plan::{Request, Wanted, wanted};

fn check_formulas(directory: &Path, checked: &mut usize, mistakes: &mut Vec<String>) {
    for path in fs::read_dir(directory)
        .unwrap()
        .map(|it| it.unwrap().path())
    {
        if path.is_dir() {
            check_formulas(&path, checked, mistakes);
        } else if path.extension() == Some("json".as_ref()) && !path.ends_with("metricgroups.json")
        {
            let file = TableFile::read(&path).unwrap();
            for entry in file
                .entries
                .iter()
                .filter(|it| it.text("MetricExpr").is_some())
            {
                *checked += 1;
                let definition = Definition::from_fields(file.locate(entry), |key| entry.text(key));
                mistakes.extend(definition.mistakes());
            }
        }
    }
}

#[test]
fn every_formula_parses() {
    let Some(root) = linux_tables() else { return };
    let (mut checked, mut mistakes) = (0, Vec::new());
    check_formulas(&root, &mut checked, &mut mistakes);
    assert!(checked > 0 && mistakes.is_empty(), "{mistakes:#?}");
    eprintln!("{checked} metrics");
}

#[test]
fn every_cpus_metrics_can_be_selected() {
    let Some(root) = linux_tables() else { return };
    let mut usable = 0;
    for (model, id) in models(&root) {
        let machine = machine_for(&id, &model);
        let resolver = Resolver::new(&machine, Some(&root));
        let facts = MachineFacts::of(&machine, false);
        let catalog = catalog(facts, Vec::new(), Some(&resolver));
        let mut selection = Selection::new(&catalog);
        selection.add_all(Origin::Vendor, &mut MachineEvents::new(&resolver));
        assert_eq!(selection.mistakes(), [], "{id}");
        usable += selection.usable().count();
    }
    assert!(usable > 0);
    eprintln!("{usable} metrics have all their events on the simulated machines");
}

/// Gives each encoding a count of its own, under whatever key it has.
struct ByEncoding<'a>(&'a Wanted);

impl Inputs for ByEncoding<'_> {
    fn count(&self, key: &str) -> Option<Count> {
        let event = self.0.events.iter().find(|it| it.key == key)?;
        let config = event.event.as_ref().ok()?.encodings[0].config;
        let is_denominator = matches!(config, 0x11 | 0x3c | 0x76 | 0x400);
        let count = fastrand::Rng::with_seed(config).u32(100..1000);
        Some(Count::plain(
            f64::from(count) * if is_denominator { 100.0 } else { 1.0 },
        ))
    }

    fn duration_ns(&self) -> Option<f64> {
        None
    }

    fn aggregated(&self) -> u32 {
        1
    }
}

#[test]
fn built_in_top_down_agrees_with_the_vendors() {
    let Some(root) = linux_tables() else { return };
    let intel = "tma_frontend_bound,tma_backend_bound,tma_bad_speculation,tma_retiring";
    let arm = "frontend_bound,backend_bound,bad_speculation,retiring";
    for (fake, theirs) in [
        (fake::skylake(), intel),
        (fake::skylake().cpus(1, 2, 1), intel),
        (fake::icelake(), intel),
        (fake::sapphire_rapids(), intel),
        (fake::alder_lake(), intel),
        (fake::zen4(), "PipelineL1"),
        (fake::arm(0x410f_d400, 8), arm),
        (fake::arm(0x410f_d490, 5), arm),
        (fake::arm(0x410f_d493, 5), arm),
        (fake::arm(0x410f_d4f0, 8), arm),
    ] {
        let machine = fake.machine();
        let resolver = Resolver::new(&machine, Some(&root));
        // Arm's names are hidden by the built-in ones, so a copy of its metrics is the user's file.
        let entries = resolver
            .vendor_files()
            .iter()
            .flat_map(|file| &file.entries);
        let entries = entries.filter(|entry| entry.text("MetricExpr").is_some());
        let copy = fake.root().join("vendor.json");
        let objects = Vec::from_iter(entries.map(|entry| {
            let texts = entry
                .fields
                .keys()
                .filter_map(|key| Some((key, entry.text(key)?)));
            std::collections::BTreeMap::from_iter(texts)
        }));
        fs::write(&copy, serde_json::to_string(&objects).unwrap()).unwrap();

        let sorted_values = |metrics, metrics_file| {
            let request = Request {
                metrics: Some(metrics),
                metrics_file,
                ..Request::default()
            };
            let wanted = wanted(&request, &machine, &resolver);
            let values = wanted.metrics.evaluate(&ByEncoding(&wanted));
            let values = values
                .iter()
                .map(|it| (it.unwrap().value * 1e6).round() as i64);
            std::collections::BTreeSet::from_iter(values)
        };
        let ours = sorted_values("TopdownL1", None);
        let theirs = sorted_values(theirs, Some(copy.as_path()));
        assert_eq!(ours, theirs, "{:?}", machine.cpu_id());
    }
}
