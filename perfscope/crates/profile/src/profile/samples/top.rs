//! The functions in which most of a region's samples fell, as every report lists them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{LocationKind, NamedFrame, NamedStack, SampleAmount, Samples, spell_line};
use crate::profile::{Profile, Row};

const MOST_FUNCTIONS: usize = 10;
const LEAST_SHARE: f64 = 0.01;

/// An inlined function is listed under its host if it has this share of the region's samples.
const LEAST_INLINED_SHARE: f64 = 0.1;

/// The samples that fell in a region itself, and not in those nested in it.
pub(crate) struct RegionSamples<'a> {
    pub(crate) stacks: Vec<NamedStack<'a>>,
    pub(crate) amount: SampleAmount,
}

pub(crate) struct TopFunction<'a> {
    pub(crate) name: &'a str,
    /// What follows the name: ` [kernel]`, ` (inlined)` or nothing.
    pub(crate) marks: &'static str,
    pub(crate) amount: SampleAmount,
    pub(crate) hottest_line: Option<String>,
    /// Their samples are also in `amount`.
    pub(crate) inlined: Vec<TopFunction<'a>>,
}

#[derive(Default)]
struct FunctionSamples<'a> {
    amount: SampleAmount,
    lines: BTreeMap<(&'a str, u32), u64>,
    inlined: BTreeMap<&'a str, FunctionSamples<'a>>,
}

impl<'a> RegionSamples<'a> {
    pub(crate) fn new(stacks: Vec<NamedStack<'a>>) -> RegionSamples<'a> {
        let mut amount = SampleAmount::default();
        stacks.iter().for_each(|stack| amount.add(stack.amount));
        RegionSamples { stacks, amount }
    }

    /// The heaviest first.
    pub(crate) fn top_functions(&self) -> Vec<TopFunction<'_>> {
        let mut functions: BTreeMap<(&str, LocationKind), FunctionSamples> = BTreeMap::new();
        for stack in &self.stacks {
            // Work in the kernel is listed by the function that entered it.
            let frames: &[NamedFrame] = match &stack.frames[..] {
                [callers @ .., _] if stack.kind == LocationKind::Kernel && !callers.is_empty() => {
                    callers
                }
                frames => frames,
            };
            let start: usize = frames.iter().rposition(|it| !it.is_inlined).unwrap_or(0);
            let code: &[NamedFrame] = &frames[start..];
            // A line of the standard library says less than the program's line that called it.
            let own: usize = code.iter().rposition(|it| !it.is_standard()).unwrap_or(0);
            let function = functions
                .entry((&code[0].function, stack.kind))
                .or_default();
            function.add(&code[own], stack.amount);
            if own > 0 {
                let inlined = function.inlined.entry(&code[own].function).or_default();
                inlined.add(&code[own], stack.amount);
            }
        }
        let whole: f64 = self.amount.weight as f64;
        let top = heaviest(&functions, LEAST_SHARE * whole).take(MOST_FUNCTIONS);
        Vec::from_iter(top.map(|((name, kind), function)| {
            let marks: &str = match kind {
                LocationKind::Kernel if name != "[kernel]" => " [kernel]",
                _ => "",
            };
            let inlined = heaviest(&function.inlined, LEAST_INLINED_SHARE * whole);
            TopFunction {
                inlined: Vec::from_iter(inlined.map(|(name, it)| it.named(name, " (inlined)"))),
                ..function.named(name, marks)
            }
        }))
    }

    /// The share of `row`'s own CPU time that the kernel took. If only user space was sampled, it is
    /// the share that the samples do not account for.
    pub(crate) fn kernel_share(
        &self,
        samples: &Samples,
        profile: &Profile,
        row: &Row,
    ) -> Option<f64> {
        let weight_of = |kind: LocationKind| -> f64 {
            let stacks = self.stacks.iter().filter(|stack| stack.kind == kind);
            stacks.fold(0.0, |sum, stack| sum + stack.amount.weight as f64)
        };
        let [user, kernel] = [LocationKind::User, LocationKind::Kernel].map(weight_of);
        match samples.user_only {
            _ if !samples.is_clock || samples.by_timer => None,
            false => (user + kernel > 0.0).then(|| kernel / (user + kernel)),
            true => samples.unsampled_share(profile, row, self.amount),
        }
    }
}

/// Those with at least this weight, the heaviest first.
fn heaviest<'a, 'b, Key: Copy + Ord>(
    functions: &'a BTreeMap<Key, FunctionSamples<'b>>,
    least: f64,
) -> impl Iterator<Item = (Key, &'a FunctionSamples<'b>)> {
    let mut heavy: Vec<(Key, &FunctionSamples)> = (functions.iter().map(|(&key, it)| (key, it)))
        .filter(|(_, function)| function.amount.weight as f64 >= least)
        .collect();
    heavy.sort_by_key(|&(key, function)| (Reverse(function.amount.weight), key));
    heavy.into_iter()
}

impl<'a> FunctionSamples<'a> {
    fn add(&mut self, frame: &NamedFrame<'a>, amount: SampleAmount) {
        self.amount.add(amount);
        if let Some(line) = frame.file.zip(frame.line) {
            let weight: &mut u64 = self.lines.entry(line).or_default();
            *weight = weight.saturating_add(amount.weight);
        }
    }

    fn named(&self, name: &'a str, marks: &'static str) -> TopFunction<'a> {
        let hottest = (self.lines.iter()).max_by_key(|&(line, weight)| (weight, Reverse(line)));
        TopFunction {
            name,
            marks,
            amount: self.amount,
            hottest_line: hottest.map(|(&(file, line), _)| spell_line(file, line)),
            inlined: Vec::new(),
        }
    }
}
