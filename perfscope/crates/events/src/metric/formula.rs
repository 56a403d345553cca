//! A parsed formula, and what its operators mean.
//!
//! The tree is a flat list in which operands come before their operator. Folding, evaluating and
//! dropping are therefore loops, and no formula can overflow the stack.

use std::fmt;

/// A mistake in a formula, and where it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FormulaError {
    /// In characters, from 1.
    pub column: usize,
    pub message: String,
}

impl FormulaError {
    pub(super) fn new(column: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { column, message }
    }
}

impl fmt::Display for FormulaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {}: {}", self.column, self.message)
    }
}

/// An operand whose value comes from outside the formula. Names are held without their escapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    /// An event, a tool event or another metric.
    Name(String),
    Literal(&'static str),
    HasEvent(String),
    CpuMatches(String),
    SourceCount(String),
    Aggregated(String),
}

/// Saved profiles key a formula's inputs by this text, so it must not change.
impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Leaf::Name(name) => f.write_str(name),
            Leaf::Literal(name) => write!(f, "#{name}"),
            Leaf::HasEvent(name) => write!(f, "has_event({name})"),
            Leaf::CpuMatches(id) => write!(f, "strcmp_cpuid_str({id})"),
            Leaf::SourceCount(name) => write!(f, "source_count({name})"),
            Leaf::Aggregated(name) => write!(f, "aggr_nr({name})"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    Ratio,
}

impl Operator {
    /// The result, if one operand settles it whatever the other is.
    fn settled(self, left: Option<f64>, right: Option<f64>) -> Option<f64> {
        let is_true = |value: Option<f64>| value.is_some_and(|v| v != 0.0 && !v.is_nan());
        match self {
            Operator::Or if is_true(left) || is_true(right) => Some(1.0),
            Operator::And if left == Some(0.0) || right == Some(0.0) => Some(0.0),
            Operator::Ratio if right == Some(0.0) => Some(0.0),
            Operator::Divide if right == Some(0.0) => Some(f64::NAN),
            _ => None,
        }
    }

    /// NaN stands for "no value". So that it is the only such thing, overflow gives NaN too.
    fn apply(self, left: f64, right: f64) -> f64 {
        if let Some(value) = self.settled(Some(left), Some(right)) {
            return value;
        }
        if left.is_nan() || right.is_nan() {
            return f64::NAN;
        }
        let value = match self {
            Operator::Or => f64::from(left != 0.0 || right != 0.0),
            Operator::Xor => f64::from((left != 0.0) != (right != 0.0)),
            Operator::And => f64::from(left != 0.0 && right != 0.0),
            Operator::Less => f64::from(left < right),
            Operator::Greater => f64::from(left > right),
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide | Operator::Ratio => left / right,
            Operator::Remainder => left.trunc() % right.trunc(),
            Operator::Min => left.min(right),
            Operator::Max => left.max(right),
        };
        if value.is_finite() { value } else { f64::NAN }
    }
}

fn choose(then: f64, condition: f64, otherwise: f64) -> f64 {
    if condition == 0.0 {
        otherwise
    } else if !condition.is_nan() || then == otherwise {
        then
    } else {
        f64::NAN
    }
}

/// Operands are positions of earlier nodes.
#[derive(Clone, Copy, Debug)]
pub(super) enum SyntaxNode {
    Number(f64),
    /// A position in [`Formula::leaves`].
    Leaf(usize),
    Negate(usize),
    Binary {
        operator: Operator,
        operands: [usize; 2],
        column: usize,
    },
    /// In the order written: `then if condition else otherwise`.
    Conditional([usize; 3]),
}

impl SyntaxNode {
    fn operands(&mut self) -> &mut [usize] {
        match self {
            SyntaxNode::Number(_) | SyntaxNode::Leaf(_) => &mut [],
            SyntaxNode::Negate(operand) => std::slice::from_mut(operand),
            SyntaxNode::Binary { operands, .. } => operands,
            SyntaxNode::Conditional(operands) => operands,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Formula {
    /// The last one is the root.
    pub(super) nodes: Vec<SyntaxNode>,
    /// One for each occurrence, in the order written.
    pub(super) leaves: Vec<Leaf>,
}

impl Formula {
    /// Computes what the `known` leaves allow, and drops every part that can no longer matter.
    pub(super) fn fold(&self, known: impl FnMut(&Leaf) -> Option<f64>) -> Formula {
        self.keep_reachable(self.fold_in_place(known))
    }

    /// Refuses a `%` whose divisor is zero on any machine, even in a branch that is never taken.
    pub(super) fn check_remainders(&self) -> Result<(), FormulaError> {
        let folded = self.fold_in_place(|_| None);
        for node in &self.nodes {
            if let SyntaxNode::Binary {
                operator: Operator::Remainder,
                operands: [_, right],
                column,
            } = *node
                && matches!(folded.get(right), Some(SyntaxNode::Number(divisor)) if divisor.abs() < 1.0)
            {
                let cause = "`%` divides by zero (it cuts its operands to whole numbers)";
                return Err(FormulaError::new(column, cause));
            }
        }
        Ok(())
    }

    /// Each node's simplest equivalent, at the same position.
    fn fold_in_place(&self, mut known: impl FnMut(&Leaf) -> Option<f64>) -> Vec<SyntaxNode> {
        let mut folded: Vec<SyntaxNode> = Vec::new();
        for &node in &self.nodes {
            let constant = |at: usize| match folded.get(at) {
                Some(SyntaxNode::Number(value)) => Some(*value),
                _ => None,
            };
            let simpler = match node {
                SyntaxNode::Number(_) => None,
                SyntaxNode::Leaf(at) => self
                    .leaves
                    .get(at)
                    .and_then(&mut known)
                    .map(SyntaxNode::Number),
                SyntaxNode::Negate(operand) => {
                    constant(operand).map(|value| SyntaxNode::Number(-value))
                }
                SyntaxNode::Binary {
                    operator, operands, ..
                } => match operands.map(constant) {
                    [Some(left), Some(right)] => {
                        Some(SyntaxNode::Number(operator.apply(left, right)))
                    }
                    [left, right] => operator.settled(left, right).map(SyntaxNode::Number),
                },
                SyntaxNode::Conditional(parts @ [then, _, otherwise]) => {
                    match parts.map(constant) {
                        [_, Some(0.0), _] => folded.get(otherwise).copied(),
                        [_, Some(condition), _] if !condition.is_nan() => folded.get(then).copied(),
                        [Some(a), _, Some(b)] if a == b => Some(SyntaxNode::Number(a)),
                        _ => None,
                    }
                }
            };
            folded.push(simpler.unwrap_or(node));
        }
        folded
    }

    fn keep_reachable(&self, nodes: Vec<SyntaxNode>) -> Formula {
        let mut reachable = vec![false; nodes.len()];
        let mut pending = Vec::from_iter(nodes.len().checked_sub(1));
        while let Some(at) = pending.pop() {
            if let (Some(mut node), Some(mark)) = (nodes.get(at).copied(), reachable.get_mut(at)) {
                *mark = true;
                pending.extend_from_slice(node.operands());
            }
        }

        let mut kept = Formula::default();
        let mut new_positions = Vec::new();
        for (mut node, is_reachable) in nodes.into_iter().zip(reachable) {
            new_positions.push(kept.nodes.len());
            if !is_reachable {
                continue;
            }
            for operand in node.operands() {
                *operand = new_positions.get(*operand).copied().unwrap_or(usize::MAX);
            }
            if let SyntaxNode::Leaf(at) = &mut node {
                let leaf = self.leaves.get(*at).cloned();
                *at = kept.leaves.len();
                kept.leaves.extend(leaf);
            }
            kept.nodes.push(node);
        }
        kept
    }

    /// The formula's value, or NaN. `scratch` only saves an allocation.
    pub(super) fn evaluate(&self, leaf: impl Fn(usize) -> f64, scratch: &mut Vec<f64>) -> f64 {
        scratch.clear();
        for &node in &self.nodes {
            let value_of = |at: usize| scratch.get(at).copied().unwrap_or(f64::NAN);
            let value = match node {
                SyntaxNode::Number(value) => value,
                SyntaxNode::Leaf(at) => leaf(at),
                SyntaxNode::Negate(operand) => -value_of(operand),
                SyntaxNode::Binary {
                    operator,
                    operands: [left, right],
                    ..
                } => operator.apply(value_of(left), value_of(right)),
                SyntaxNode::Conditional([then, condition, otherwise]) => {
                    choose(value_of(then), value_of(condition), value_of(otherwise))
                }
            };
            scratch.push(value);
        }
        scratch.last().copied().unwrap_or(f64::NAN)
    }
}
