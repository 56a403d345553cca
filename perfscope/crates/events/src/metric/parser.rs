//! Formula text to [`Formula`], by operator precedence with explicit stacks.

use super::formula::{Formula, FormulaError, Leaf, Operator, SyntaxNode};
use super::lexer::{Lexeme, Lexer};
use crate::suggest::nearest;

/// The longest formula in the vendors' tables has about 2,000 bytes, and the deepest 8 levels.
pub(super) const MAX_LENGTH: usize = 65_536;
pub(super) const MAX_NESTING: usize = 256;

#[derive(Clone, Copy)]
enum FormulaFunction {
    OfTwoValues(Operator),
    OfName(fn(String) -> Leaf),
}

const FUNCTIONS: [(&str, FormulaFunction); 7] = [
    ("min", FormulaFunction::OfTwoValues(Operator::Min)),
    ("max", FormulaFunction::OfTwoValues(Operator::Max)),
    ("d_ratio", FormulaFunction::OfTwoValues(Operator::Ratio)),
    ("source_count", FormulaFunction::OfName(Leaf::SourceCount)),
    ("aggr_nr", FormulaFunction::OfName(Leaf::Aggregated)),
    ("has_event", FormulaFunction::OfName(Leaf::HasEvent)),
    (
        "strcmp_cpuid_str",
        FormulaFunction::OfName(Leaf::CpuMatches),
    ),
];

/// Something begun that still waits for an operand or a closing token.
#[derive(Clone, Copy, PartialEq)]
enum Pending {
    Negate,
    Binary(Operator),
    If,
    Else,
    Parenthesis,
    FirstArgument(Operator),
    SecondArgument(Operator),
}

/// Looser than every operator.
const CONDITIONAL: u8 = 0;

fn precedence(operator: Operator) -> u8 {
    match operator {
        Operator::Or => 1,
        Operator::Xor => 2,
        Operator::And => 3,
        Operator::Less | Operator::Greater => 4,
        Operator::Add | Operator::Subtract => 5,
        _ => 6,
    }
}

pub(super) fn parse(text: &str) -> Result<Formula, FormulaError> {
    if text.len() > MAX_LENGTH {
        let cause = format!("the formula is longer than the limit of {MAX_LENGTH} bytes");
        return Err(FormulaError::new(MAX_LENGTH + 1, cause));
    }
    let mut parser = Parser {
        lexer: Lexer::new(text),
        formula: Formula::default(),
        operands: Vec::new(),
        pending: Vec::new(),
        nesting: 0,
    };
    loop {
        parser.operand()?;
        if !parser.connective()? {
            parser.formula.check_remainders()?;
            return Ok(parser.formula);
        }
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    formula: Formula,
    /// Nodes that no operator has taken yet.
    operands: Vec<usize>,
    /// Each with its column.
    pending: Vec<(Pending, usize)>,
    nesting: usize,
}

impl Parser<'_> {
    /// Reads up to and including the next number or leaf.
    fn operand(&mut self) -> Result<(), FormulaError> {
        let leaf = loop {
            let (token, column) = self.lexer.next()?;
            match token {
                Lexeme::Operator(Operator::Subtract) => {
                    self.pending.push((Pending::Negate, column))
                }
                Lexeme::Open => self.open(Pending::Parenthesis, column)?,
                Lexeme::Number(value) => {
                    self.push(SyntaxNode::Number(value));
                    return Ok(());
                }
                Lexeme::Literal(name) => break Leaf::Literal(name),
                Lexeme::Name(name) => match FUNCTIONS.iter().find(|(known, _)| *known == name) {
                    None => break Leaf::Name(name),
                    Some(&(_, FormulaFunction::OfName(leaf))) => {
                        break leaf(self.name_argument(&name)?);
                    }
                    Some(&(_, FormulaFunction::OfTwoValues(operator))) => {
                        let column = self.expect(Lexeme::Open, "`(`", &name)?;
                        self.open(Pending::FirstArgument(operator), column)?;
                    }
                },
                Lexeme::End => {
                    let cause = "the formula ends where a number, a name or `(` is expected";
                    return Err(FormulaError::new(column, cause));
                }
                _ => {
                    let cause = "expected a number, a name or `(`";
                    return Err(FormulaError::new(column, cause));
                }
            }
        };
        self.push(SyntaxNode::Leaf(self.formula.leaves.len()));
        self.formula.leaves.push(leaf);
        Ok(())
    }

    fn name_argument(&mut self, function: &str) -> Result<String, FormulaError> {
        self.expect(Lexeme::Open, "`(`", function)?;
        let (token, column) = self.lexer.next()?;
        let Lexeme::Name(name) = token else {
            let cause = format!("`{function}` takes one name");
            return Err(FormulaError::new(column, cause));
        };
        self.expect(Lexeme::Close, "`)` (write a dash as `\\-`)", &name)?;
        Ok(name)
    }

    fn expect(&mut self, wanted: Lexeme, what: &str, after: &str) -> Result<usize, FormulaError> {
        match self.lexer.next()? {
            (token, column) if token == wanted => Ok(column),
            (_, column) => Err(FormulaError::new(
                column,
                format!("after `{after}`, expected {what}"),
            )),
        }
    }

    fn open(&mut self, bracket: Pending, column: usize) -> Result<(), FormulaError> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            let cause = format!("parentheses are nested deeper than the limit of {MAX_NESTING}");
            return Err(FormulaError::new(column, cause));
        }
        self.pending.push((bracket, column));
        Ok(())
    }

    /// Reads what follows an operand. Returns whether another operand must follow.
    fn connective(&mut self) -> Result<bool, FormulaError> {
        loop {
            let (token, column) = self.lexer.next()?;
            let fail = |cause: &str| Err(FormulaError::new(column, cause));
            if token == Lexeme::Open {
                return fail(&self.not_a_function());
            }
            self.reduce(match token {
                Lexeme::Operator(operator) => precedence(operator),
                // Leaves an earlier `else` waiting: conditionals group to the right.
                Lexeme::If => CONDITIONAL + 1,
                _ => CONDITIONAL,
            });
            let innermost = self.pending.last().map(|&(pending, _)| pending);
            match (token, innermost) {
                (Lexeme::Operator(operator), _) => {
                    self.pending.push((Pending::Binary(operator), column));
                }
                (Lexeme::If, None | Some(Pending::Parenthesis | Pending::Else)) => {
                    self.pending.push((Pending::If, column));
                }
                (Lexeme::If, _) => return fail("a conditional here needs parentheses of its own"),
                (Lexeme::Else, Some(Pending::If)) => self.replace_innermost(Pending::Else),
                (Lexeme::Else, _) => return fail("`else` without `if`"),
                (Lexeme::Open | Lexeme::Name(_) | Lexeme::Number(_) | Lexeme::Literal(_), _) => {
                    return fail("expected an operator");
                }
                (_, Some(Pending::If)) => return fail("expected `else`"),
                (Lexeme::Comma, Some(Pending::FirstArgument(operator))) => {
                    self.replace_innermost(Pending::SecondArgument(operator));
                }
                (Lexeme::Comma, Some(Pending::SecondArgument(_)))
                | (Lexeme::Close, Some(Pending::FirstArgument(_))) => {
                    return fail("this function takes exactly two arguments");
                }
                (Lexeme::Comma, _) => return fail("unexpected `,`; in a name, write `\\,`"),
                (Lexeme::Close, None) => return fail("`)` without `(`"),
                (Lexeme::Close, Some(bracket)) => {
                    self.pending.pop();
                    self.nesting -= 1;
                    if let Pending::SecondArgument(operator) = bracket {
                        self.push_binary(operator, column);
                    }
                    continue;
                }
                (Lexeme::End, _) => {
                    return match self.pending.last() {
                        None => Ok(false),
                        Some(&(_, opened)) => Err(FormulaError::new(opened, "`(` is never closed")),
                    };
                }
            }
            return Ok(true);
        }
    }

    fn not_a_function(&self) -> String {
        let (Some(SyntaxNode::Leaf(_)), Some(Leaf::Name(name))) =
            (self.formula.nodes.last(), self.formula.leaves.last())
        else {
            return "expected an operator".into();
        };
        match nearest(name, FUNCTIONS.map(|(known, _)| known)) {
            Some(known) => format!("`{name}` is not a function; did you mean `{known}`?"),
            None => format!("`{name}` is not a function"),
        }
    }

    fn replace_innermost(&mut self, next: Pending) {
        if let Some((pending, _)) = self.pending.last_mut() {
            *pending = next;
        }
    }

    /// Completes the waiting operators that bind at least as tightly as `level`.
    fn reduce(&mut self, level: u8) {
        while let Some(&(pending, column)) = self.pending.last() {
            match pending {
                Pending::Negate => {
                    let [operand] = self.take_operands();
                    self.push(SyntaxNode::Negate(operand));
                }
                Pending::Binary(operator) if precedence(operator) >= level => {
                    self.push_binary(operator, column);
                }
                Pending::Else if level == CONDITIONAL => {
                    let parts = self.take_operands();
                    self.push(SyntaxNode::Conditional(parts));
                }
                _ => return,
            }
            self.pending.pop();
        }
    }

    fn take_operands<const N: usize>(&mut self) -> [usize; N] {
        let mut taken = [(); N].map(|()| self.operands.pop().unwrap_or(usize::MAX));
        taken.reverse();
        taken
    }

    fn push_binary(&mut self, operator: Operator, column: usize) {
        let operands = self.take_operands();
        self.push(SyntaxNode::Binary {
            operator,
            operands,
            column,
        });
    }

    fn push(&mut self, node: SyntaxNode) {
        self.operands.push(self.formula.nodes.len());
        self.formula.nodes.push(node);
    }
}
