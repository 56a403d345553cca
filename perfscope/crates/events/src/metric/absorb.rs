//! The metrics of several profiles in one set.

use super::set::{Metric, MetricSet};
use super::step::{Step, StepInput, StepText};

impl MetricSet {
    /// Adds those of `other`'s metrics whose names are new, and those that this set has only as
    /// unavailable.
    pub fn absorb(&mut self, other: &MetricSet) {
        if *self == MetricSet::default() {
            return self.clone_from(other);
        }
        self.is_automatic &= other.is_automatic;
        for definition in &other.definitions {
            if !self
                .definitions
                .iter()
                .any(|ours| (&ours.name, &ours.pmu) == (&definition.name, &definition.pmu))
            {
                self.definitions.push(definition.clone());
            }
        }
        let improves = |theirs: &&Metric| {
            let ours = self.shown.iter().find(|ours| ours.name == theirs.name);
            ours.is_none_or(|ours| ours.unavailable.is_some() && theirs.unavailable.is_none())
        };
        let added: Vec<&Metric> = other.shown.iter().filter(improves).collect();
        if added.is_empty() {
            return;
        }
        let offset = self.steps.len();
        let moved = |at: usize| at.saturating_add(offset);
        let steps = other.steps.iter().map(|step| {
            let mut text = StepText::from(step.clone());
            for source in text.inputs.values_mut() {
                if let StepInput::Step(at) = source {
                    *at = moved(*at);
                }
            }
            Step::try_from(text)
        });
        // Each formula has been compiled once already, so it compiles again.
        let Ok(steps) = steps.collect::<Result<Vec<_>, _>>() else {
            return;
        };
        self.steps.extend(steps);
        for metric in added {
            self.shown.retain(|ours| ours.name != metric.name);
            self.shown.push(Metric {
                value_step: metric.value_step.map(moved),
                threshold_step: metric.threshold_step.map(moved),
                ..metric.clone()
            });
        }
    }
}
