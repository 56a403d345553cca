//! The built-in top-down metrics, beside those in Linux's own tables.

use perfscope_events::machine::fake;
use perfscope_events::metric::{Count, Inputs};
use perfscope_events::tables::Resolver;
use perfscope_events::tables::test_support::{linux_tables, vendor_metrics_as_json};

use crate::plan::{Request, Wanted, wanted};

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
        let copy = fake.root().join("vendor.json");
        std::fs::write(&copy, vendor_metrics_as_json(&resolver)).unwrap();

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
