//! The metrics in Linux's own tables, which `PERFSCOPE_TEST_PMU_EVENTS` points to.

use super::linux::{machine_for, models};
use super::*;
use crate::metric::{Definition, DefinitionSource, MachineFacts, MetricSelection};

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
        let mut selection = MetricSelection::new(&catalog);
        selection.add_all(DefinitionSource::Vendor, &mut MachineEvents::new(&resolver));
        assert_eq!(selection.mistakes(), [], "{id}");
        usable += selection.usable().count();
    }
    assert!(usable > 0);
    eprintln!("{usable} metrics have all their events on the simulated machines");
}
