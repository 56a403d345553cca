//! One formula with each of its leaves tied to a source of values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::formula::{Formula, FormulaError};
use super::parser::parse;

/// A formula names a row's calls and items as it does events, and [`Inputs::count`] gives them.
pub const CALLS: &str = "calls";
pub const ITEMS: &str = "items";

/// The count of one event in one row, in the event's unit (nanoseconds for clocks).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    pub value: f64,
    /// Before the library's own share was subtracted.
    pub uncompensated: f64,
    /// Whether `value` is free of that share: it was subtracted, or there is none.
    pub compensated: bool,
}

impl Count {
    /// A count from which nothing was subtracted.
    pub fn plain(value: f64) -> Self {
        Self {
            value,
            uncompensated: value,
            compensated: false,
        }
    }

    /// A count to which the library adds nothing, so that it can be used beside compensated
    /// ones.
    pub fn without_overhead(value: f64) -> Self {
        Self {
            compensated: true,
            ..Self::plain(value)
        }
    }
}

/// The row that metrics are computed over.
pub trait Inputs {
    /// `None` if the event was not counted.
    fn count(&self, key: &str) -> Option<Count>;
    /// The row's wall time.
    fn duration_ns(&self) -> Option<f64>;
    /// How many CPUs' counters were added into the row: `aggr_nr`.
    fn aggregated(&self) -> u32;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepInput {
    Constant(f64),
    Count(String),
    /// A count in nanoseconds, which formulas see in seconds.
    Seconds(String),
    Duration,
    Aggregated,
    /// The value of an earlier step.
    Step(usize),
    Missing,
}

/// A step as it is saved: text, so that the format does not depend on how formulas are compiled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StepText {
    pub(super) formula: String,
    pub(super) inputs: BTreeMap<String, StepInput>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "StepText", into = "StepText")]
pub(super) struct Step {
    text: StepText,
    formula: Formula,
    /// Parallel to the formula's leaves.
    sources: Vec<StepInput>,
}

impl TryFrom<StepText> for Step {
    type Error = FormulaError;

    fn try_from(text: StepText) -> Result<Self, FormulaError> {
        let formula = parse(&text.formula)?.fold(|leaf| match text.inputs.get(&leaf.to_string()) {
            Some(StepInput::Constant(value)) => Some(*value),
            _ => None,
        });
        let sources = (formula.leaves.iter())
            .map(|leaf| text.inputs.get(&leaf.to_string()).cloned())
            .map(|source| source.unwrap_or(StepInput::Missing))
            .collect();
        Ok(Self {
            text,
            formula,
            sources,
        })
    }
}

impl From<Step> for StepText {
    fn from(step: Step) -> Self {
        step.text
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// A value computed both with and without the library's own share of the counts, since which one
/// applies depends on the metric that finally uses it.
#[derive(Clone, Copy)]
pub(super) struct StepValue {
    compensated: f64,
    uncompensated: f64,
    reads_compensated: bool,
    reads_uncompensated: bool,
    /// Some input had no count. Unlike a division by zero, no condition can guard against this.
    pub(super) incomplete: bool,
}

impl StepValue {
    const MISSING: StepValue = StepValue {
        incomplete: true,
        ..StepValue::constant(f64::NAN)
    };

    const fn constant(value: f64) -> Self {
        Self {
            compensated: value,
            uncompensated: value,
            reads_compensated: false,
            reads_uncompensated: false,
            incomplete: false,
        }
    }

    fn counted(count: Option<Count>, divisor: f64) -> Self {
        match count {
            Some(count) if count.value.is_finite() => Self {
                compensated: count.value / divisor,
                uncompensated: count.uncompensated / divisor,
                reads_compensated: count.compensated,
                reads_uncompensated: !count.compensated,
                incomplete: false,
            },
            _ => Self::MISSING,
        }
    }

    /// Both sides of a ratio must hold the library's own work, or neither.
    pub(super) fn value(&self) -> Option<f64> {
        let value = match self.reads_uncompensated {
            true => self.uncompensated,
            false => self.compensated,
        };
        Some(value).filter(|value| value.is_finite())
    }
}

/// Buffers that the steps of one row share.
#[derive(Default)]
pub(super) struct Scratch {
    leaves: Vec<StepValue>,
    nodes: Vec<f64>,
}

impl Step {
    pub(super) fn run(
        &self,
        inputs: &dyn Inputs,
        earlier: &[StepValue],
        Scratch { leaves, nodes }: &mut Scratch,
    ) -> StepValue {
        leaves.clear();
        leaves.extend(self.sources.iter().map(|source| match source {
            StepInput::Constant(value) => StepValue::constant(*value),
            StepInput::Count(key) => StepValue::counted(inputs.count(key), 1.0),
            StepInput::Seconds(key) => StepValue::counted(inputs.count(key), 1e9),
            StepInput::Duration => StepValue::counted(inputs.duration_ns().map(Count::plain), 1e9),
            StepInput::Aggregated => StepValue::constant(f64::from(inputs.aggregated())),
            StepInput::Step(at) => match earlier.get(*at) {
                Some(outcome) if !outcome.incomplete => *outcome,
                _ => StepValue::MISSING,
            },
            StepInput::Missing => StepValue::MISSING,
        }));
        let mut evaluate = |pick: fn(&StepValue) -> f64| {
            let leaf = |at: usize| leaves.get(at).map_or(f64::NAN, pick);
            self.formula.evaluate(leaf, nodes)
        };
        let reads_compensated = leaves.iter().any(|leaf| leaf.reads_compensated);
        let uncompensated = evaluate(|leaf| leaf.uncompensated);
        StepValue {
            compensated: match reads_compensated {
                true => evaluate(|leaf| leaf.compensated),
                false => uncompensated,
            },
            uncompensated,
            reads_compensated,
            reads_uncompensated: leaves.iter().any(|leaf| leaf.reads_uncompensated),
            incomplete: leaves.iter().any(|leaf| leaf.incomplete),
        }
    }
}
