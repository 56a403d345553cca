//! What each function cost, by itself and with all that it called.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Profile;
use super::samples::SampleAmount;

/// One event over all regions and threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionTable {
    /// The event, as in `task-clock in user space`.
    pub subject: String,
    /// That of the weights: `ns`, `bytes`, or empty for occurrences.
    pub unit: String,
    /// Every occurrence was counted, so the weights have no error and the counts mean nothing.
    pub is_exact: bool,
    pub whole: SampleAmount,
    /// The weight of the samples whose chains are cut short. Any function's total may lack it.
    #[serde(default)]
    pub cut_weight: u64,
    /// The weight of the samples that were lost, which may have been any function's.
    #[serde(default)]
    pub lost_weight: u64,
    /// The greatest self figure first.
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// It is text from outside, and must be escaped.
    pub name: String,
    /// Its hottest line, as in `app/src/main.rs:12`, or else the file that has its code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// Its code is a part of its callers', whose self figures include its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inlined: bool,
    #[serde(rename = "self")]
    pub own: SampleAmount,
    /// Recursion counts once.
    pub total: SampleAmount,
    /// The part of the total that came through each, the greatest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<(String, SampleAmount)>,
}

impl FunctionTable {
    /// The 95% margin of the amount's weight. With no samples it is the weight of three, by the
    /// rule of three.
    pub fn error_of(&self, amount: SampleAmount) -> f64 {
        let weight_of_one = |it: SampleAmount| it.weight as f64 / it.count.max(1) as f64;
        let by_chance: f64 = match amount.error {
            _ if self.is_exact => 0.0,
            Some(error) => error as f64,
            None if self.whole.error.is_some() => 0.0,
            // Every occurrence was sampled.
            None if self.whole.count == self.whole.weight => 0.0,
            None if amount.count == 0 => 3.0 * weight_of_one(self.whole),
            None => 2.0 * (amount.count as f64).sqrt() * weight_of_one(amount),
        };
        by_chance + self.lost_weight as f64
    }

    pub fn sort(&mut self) {
        for function in &mut self.functions {
            (function.callers).sort_by(|a, b| (b.1.weight, &a.0).cmp(&(a.1.weight, &b.0)));
        }
        let weights = |it: &Function| Reverse((it.own.weight, it.total.weight));
        (self.functions).sort_by(|a, b| (weights(a), &a.name).cmp(&(weights(b), &b.name)));
    }

    /// Adds up the tables of each subject. One that some of the `parts` lack is left out, since it
    /// would pass for the whole.
    pub(super) fn merge(parts: &[Profile]) -> Vec<FunctionTable> {
        let recorded = || parts.iter().filter(|part| !part.rows.is_empty());
        let sum_like = |model: &FunctionTable| {
            let tables = recorded().map(|part| {
                (part.counted_functions.iter()).find(|table| table.subject == model.subject)
            });
            Some(model.sum_of(&tables.collect::<Option<Vec<&FunctionTable>>>()?))
        };
        let models = recorded().take(1).flat_map(|it| &it.counted_functions);
        models.filter_map(sum_like).collect()
    }

    fn sum_of(&self, tables: &[&FunctionTable]) -> FunctionTable {
        let mut whole = SampleAmount::default();
        tables.iter().for_each(|table| whole.add(table.whole));
        let mut sums: HashMap<&str, (Function, HashMap<&str, SampleAmount>)> = HashMap::new();
        for function in tables.iter().flat_map(|table| &table.functions) {
            let (sum, callers) = sums.entry(&function.name).or_default();
            sum.own.add(function.own);
            sum.total.add(function.total);
            sum.place = sum.place.take().or_else(|| function.place.clone());
            for (caller, amount) in &function.callers {
                callers.entry(caller).or_default().add(*amount);
            }
        }
        let functions = sums.into_iter().map(|(name, (sum, callers))| Function {
            name: name.to_owned(),
            callers: Vec::from_iter(callers.into_iter().map(|(it, sum)| (it.to_owned(), sum))),
            ..sum
        });
        let mut sum = FunctionTable {
            subject: self.subject.clone(),
            unit: self.unit.clone(),
            is_exact: self.is_exact,
            whole,
            cut_weight: 0,
            lost_weight: 0,
            functions: functions.collect(),
        };
        sum.sort();
        sum
    }
}

impl Profile {
    /// One for each event that was sampled, or counted by function.
    #[doc(hidden)]
    pub fn function_tables(&self) -> Vec<FunctionTable> {
        let sampled = self.sample_sets().map(|samples| samples.functions());
        sampled.chain(self.counted_functions.clone()).collect()
    }
}
