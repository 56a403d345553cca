//! The selected metrics, ready to be computed over any row on any machine.

use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::events::CountRequest;
use super::facts::MachineFacts;
use super::step::{Inputs, Scratch, Step, StepValue};
use crate::reason::Reason;

/// One selected metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    /// Unique within its set.
    pub name: String,
    pub formula: String,
    pub description: String,
    /// What follows the number in `ScaleUnit`; may be empty.
    pub unit: String,
    /// Why it can never have a value, if that was known when it was selected.
    pub unavailable: Option<Reason>,
    pub(super) scale: f64,
    pub(super) keys: Vec<String>,
    pub(super) value_step: Option<usize>,
    pub(super) threshold_step: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MetricValue {
    /// Finite, and multiplied by the number in `ScaleUnit`.
    pub value: f64,
    /// `None` without a threshold, or when the threshold has no value itself.
    pub past_threshold: Option<bool>,
}

/// Metrics bound to count keys. It is part of the saved profile, and so of that format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetricSet {
    pub(super) shown: Vec<Metric>,
    /// Every formula once, after those that it refers to.
    pub(super) steps: Vec<Step>,
    /// The user selected no metrics, so these are the ones that the chosen events allow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_automatic: bool,
    // The rest lets other metrics be selected for the same counts later.
    pub machine: MachineFacts,
    /// The user's own, selected or not, and the vendor's that were used.
    pub definitions: Vec<Definition>,
    pub counters: Vec<CountRequest>,
}

impl MetricSet {
    pub fn shown(&self) -> &[Metric] {
        &self.shown
    }

    /// The counts that a metric needs, directly or through other metrics.
    pub fn keys(&self, metric: usize) -> &[String] {
        self.shown.get(metric).map_or(&[], |metric| &metric.keys)
    }

    /// Leaves a metric without a value, although it could be computed.
    pub fn withhold(&mut self, metric: usize, reason: Reason) {
        if let Some(metric) = self.shown.get_mut(metric) {
            (metric.value_step, metric.threshold_step) = (None, None);
            metric.unavailable.get_or_insert(reason);
        }
    }

    /// The value of each metric of [`Self::shown`].
    pub fn evaluate(&self, inputs: &dyn Inputs) -> Vec<Option<MetricValue>> {
        let mut outcomes: Vec<StepValue> = Vec::with_capacity(self.steps.len());
        let mut scratch = Scratch::default();
        for step in &self.steps {
            outcomes.push(step.run(inputs, &outcomes, &mut scratch));
        }
        let value_of = |metric: &Metric| {
            let outcome = outcomes.get(metric.value_step?).filter(|o| !o.incomplete)?;
            // Adding zero turns -0 into 0.
            let value = outcome.value()? * metric.scale + 0.0;
            // A threshold may be settled by one side of `|` or `&` while the other has no count.
            let threshold = metric
                .threshold_step
                .and_then(|at| outcomes.get(at)?.value());
            value.is_finite().then_some(MetricValue {
                value,
                past_threshold: threshold.map(|verdict| verdict != 0.0),
            })
        };
        self.shown.iter().map(value_of).collect()
    }
}

#[cfg(any(test, feature = "test-support"))]
impl MetricSet {
    /// Metrics given as name, formula, threshold (or ""), scale and unit. A name in a formula is
    /// `duration_time`, an earlier metric of the list, or else a count key.
    pub fn for_test(metrics: &[(&str, &str, &str, f64, &str)]) -> MetricSet {
        use super::step::{StepInput, StepText};

        let mut set = MetricSet::default();
        for &(name, formula, threshold, scale, unit) in metrics {
            let value_step = set.steps.len();
            set.shown.push(Metric {
                name: name.into(),
                formula: formula.into(),
                description: String::new(),
                unit: unit.into(),
                unavailable: None,
                scale,
                keys: Vec::new(),
                value_step: Some(value_step),
                threshold_step: (!threshold.is_empty()).then_some(value_step + 1),
            });
            for text in [formula, threshold].into_iter().filter(|t| !t.is_empty()) {
                let mut inputs = std::collections::BTreeMap::new();
                for leaf in super::parser::parse(text).unwrap().leaves {
                    let leaf = leaf.to_string();
                    let source = match set.shown.iter().find(|metric| metric.name == leaf) {
                        Some(metric) => StepInput::Step(metric.value_step.unwrap()),
                        None if leaf == "duration_time" => StepInput::Duration,
                        None => {
                            set.shown.last_mut().unwrap().keys.push(leaf.clone());
                            StepInput::Count(leaf.clone())
                        }
                    };
                    inputs.insert(leaf, source);
                }
                let formula = text.into();
                set.steps
                    .push(StepText { formula, inputs }.try_into().unwrap());
            }
        }
        set
    }
}
