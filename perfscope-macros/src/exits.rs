//! The ways in which a body gives its function a result.

use proc_macro2::Group;
use quote::quote;
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprBreak, ExprCall, Item, Lifetime, Macro, Stmt, Token};

use crate::tokens::{self, PLAIN_MACROS};

#[derive(Default)]
pub(crate) struct Exits {
    /// Some result is an async block, bare or boxed.
    pub(crate) gives_async_block: bool,
    /// Some result is `Box::pin(…)`, `….boxed()` or `….boxed_local()`.
    pub(crate) gives_box: bool,
    /// The body calls a macro that could expand to a `return`.
    pub(crate) may_return_in_macro: bool,
    /// The body with a `break` for each `return`, unless one is written inside a macro call.
    pub(crate) with_breaks: Option<Group>,
}

impl Exits {
    pub(crate) fn of(block: &Group, label: &Lifetime) -> Exits {
        let Ok(mut statements) = Block::parse_within.parse2(block.stream()) else {
            return Exits::default();
        };
        let mut finder = Finder {
            label,
            exits: Exits::default(),
            has_replaced_return: false,
            has_return_in_macro: false,
        };
        for statement in &mut statements {
            finder.visit_stmt_mut(statement);
        }
        finder.exits.note_tail(&statements);
        finder.exits.with_breaks = match (finder.has_return_in_macro, finder.has_replaced_return) {
            (true, _) => None,
            (false, false) => Some(block.clone()),
            (false, true) => {
                let statements = tokens::keep_all_precedence(quote!(#(#statements)*));
                Some(tokens::regroup(block, statements))
            }
        };
        finder.exits
    }

    fn note_tail(&mut self, statements: &[Stmt]) {
        if let Some(Stmt::Expr(tail, None)) = statements.last() {
            self.note_result(tail);
        }
    }

    fn note_result(&mut self, result: &Expr) {
        match result {
            Expr::Async(_) => self.gives_async_block = true,
            Expr::Call(call) if is_box_pin(call) => self.note_boxed(&call.args[0]),
            Expr::MethodCall(call) if call.method == "boxed" || call.method == "boxed_local" => {
                self.note_boxed(&call.receiver);
            }
            Expr::Block(inner) => self.note_tail(&inner.block.stmts),
            Expr::Unsafe(inner) => self.note_tail(&inner.block.stmts),
            Expr::Cast(inner) => self.note_result(&inner.expr),
            Expr::Group(inner) => self.note_result(&inner.expr),
            Expr::Paren(inner) => self.note_result(&inner.expr),
            Expr::If(choice) => {
                self.note_tail(&choice.then_branch.stmts);
                if let Some((_, otherwise)) = &choice.else_branch {
                    self.note_result(otherwise);
                }
            }
            Expr::Match(choice) => choice
                .arms
                .iter()
                .for_each(|arm| self.note_result(&arm.body)),
            _ => {}
        }
    }

    fn note_boxed(&mut self, contents: &Expr) {
        self.gives_box = true;
        self.gives_async_block |= matches!(contents, Expr::Async(_));
    }
}

struct Finder<'a> {
    label: &'a Lifetime,
    exits: Exits,
    has_replaced_return: bool,
    has_return_in_macro: bool,
}

impl VisitMut for Finder<'_> {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        // A `return` in one of these does not leave the function.
        if matches!(expression, Expr::Async(_) | Expr::Closure(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expression);
        if let Expr::Return(exit) = expression {
            if let Some(result) = &exit.expr {
                self.exits.note_result(result);
            }
            self.has_replaced_return = true;
            *expression = Expr::Break(ExprBreak {
                attrs: std::mem::take(&mut exit.attrs),
                break_token: Token![break](exit.return_token.span),
                label: Some(self.label.clone()),
                expr: exit.expr.take(),
            });
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let is_plain = PLAIN_MACROS.iter().any(|name| call.path.is_ident(name));
        // `name!` among the arguments is another macro.
        self.exits.may_return_in_macro |=
            !is_plain || tokens::any(call.tokens.clone(), &|token| tokens::is_mark(token, '!'));
        self.has_return_in_macro |= tokens::any(call.tokens.clone(), &|token| {
            tokens::is_word(token, "return")
        });
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition) = item {
            self.visit_macro_mut(&mut definition.mac);
        }
    }
}

fn is_box_pin(call: &ExprCall) -> bool {
    let Expr::Path(function) = &*call.func else {
        return false;
    };
    let mut names = function.path.segments.iter().rev().map(|s| &s.ident);
    call.args.len() == 1
        && names.next().is_some_and(|name| name == "pin")
        && names.next().is_some_and(|name| name == "Box")
}
