//! Adds up samples by function.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::named::{CALLERS_UNKNOWN, NamedFrame};
use super::{SampleAmount, Samples};
use crate::profile::functions::{Function, FunctionTable};

/// A function's name, and whether it was inlined.
type FunctionKey = (String, bool);

#[derive(Default)]
struct FunctionSum<'a> {
    own: SampleAmount,
    total: StackSum,
    callers: HashMap<usize, StackSum>,
    /// The self and total weight of each line.
    lines: HashMap<(&'a str, u32), (u64, u64)>,
    module: Option<u32>,
}

/// A sum to which each stack adds once, however often it recurses.
#[derive(Default)]
struct StackSum {
    amount: SampleAmount,
    last_stack: Option<usize>,
}

impl StackSum {
    fn add(&mut self, stack: usize, amount: SampleAmount) {
        if self.last_stack.replace(stack) != Some(stack) {
            self.amount.add(amount);
        }
    }
}

#[derive(Default)]
struct FunctionSums<'a> {
    /// By name, for functions with code of their own and then for inlined ones.
    indices: [HashMap<String, usize>; 2],
    keys: Vec<FunctionKey>,
    sums: Vec<FunctionSum<'a>>,
}

impl<'a> FunctionSums<'a> {
    fn index_of(&mut self, frame: &NamedFrame) -> usize {
        let indices = &mut self.indices[usize::from(frame.is_inlined)];
        if let Some(&index) = indices.get(&*frame.function) {
            return index;
        }
        indices.insert(frame.function.to_string(), self.keys.len());
        (self.keys).push((frame.function.to_string(), frame.is_inlined));
        self.sums.push(FunctionSum::default());
        self.keys.len() - 1
    }

    /// `frames` go from the outermost in.
    fn add(&mut self, stack: usize, frames: &[NamedFrame<'a>], amount: SampleAmount) {
        let functions: Vec<&[NamedFrame]> = frames.chunk_by(|_, next| next.is_inlined).collect();
        let mut calling_function: Option<usize> = None;
        for (depth, code) in functions.iter().enumerate() {
            let is_sampled: bool = depth + 1 == functions.len();
            // What is inlined from the standard library counts for the code that used it.
            let inlined = code[1..].iter().filter(|frame| !frame.is_standard());
            let shown: Vec<&NamedFrame> = code[..1].iter().chain(inlined).collect();
            let mut caller: Option<usize> = calling_function;
            for (level, frame) in shown.iter().enumerate() {
                let index: usize = self.index_of(frame);
                let sum: &mut FunctionSum = &mut self.sums[index];
                sum.total.add(stack, amount);
                if let Some(caller) = caller.replace(index).filter(|&it| it != index) {
                    sum.callers.entry(caller).or_default().add(stack, amount);
                }
                let is_own: bool = is_sampled && (level == 0 || level + 1 == shown.len());
                if is_own {
                    sum.own.add(amount);
                }
                if let Some(line) = frame.file.zip(frame.line) {
                    let (own, total) = sum.lines.entry(line).or_default();
                    *own = own.saturating_add(if is_own { amount.weight } else { 0 });
                    *total = total.saturating_add(amount.weight);
                }
                sum.module = frame.location.map(|location| location.module);
                if level == 0 {
                    calling_function = Some(index);
                }
            }
        }
    }
}

impl Samples {
    /// Over all regions and groups.
    pub fn functions(&self) -> FunctionTable {
        let (mut sums, mut whole) = (FunctionSums::default(), SampleAmount::default());
        let mut cut_weight: u64 = 0;
        for (index, stack) in self.stacks.iter().enumerate() {
            let frames: Vec<NamedFrame> = self.name(stack, &[]).frames;
            sums.add(index, &frames, stack.amount);
            if frames[0].function == CALLERS_UNKNOWN {
                cut_weight = cut_weight.saturating_add(stack.amount.weight);
            }
            whole.add(stack.amount);
        }
        let function = |((name, is_inlined), sum): (&FunctionKey, &FunctionSum)| {
            let hottest =
                (sum.lines.iter()).max_by_key(|&(line, weights)| (weights, Reverse(line)));
            let module = sum.module.map(|at| self.modules[at as usize].file_name());
            let callers = sum.callers.iter();
            Function {
                name: name.clone(),
                place: (hottest.map(|(&(file, line), _)| super::spell_line(file, line)))
                    .or(module.map(str::to_owned)),
                is_inlined: *is_inlined,
                own: sum.own,
                total: sum.total.amount,
                callers: Vec::from_iter(
                    callers.map(|(&at, it)| (sums.keys[at].0.clone(), it.amount)),
                ),
            }
        };
        let functions = sums.keys.iter().zip(&sums.sums).map(function);
        let mut table = FunctionTable {
            subject: self.subject(),
            unit: self.unit().to_owned(),
            is_exact: self.whole().error == Some(0),
            whole,
            cut_weight,
            lost_weight: (self
                .stacks
                .iter()
                .filter(|it| it.kind == super::LocationKind::Lost))
            .fold(0, |sum, it| sum.saturating_add(it.amount.weight)),
            functions: functions.collect(),
        };
        table.sort();
        table
    }
}
