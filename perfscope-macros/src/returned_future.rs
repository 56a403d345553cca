//! Functions that are async in all but name: they return an async block, bare or boxed.
//!
//! `#[async_trait]` writes these. Their work is done when the future is polled, so it is the future
//! that gets counted. The statements around it stay as they are.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprCall, Item, ReturnType, Signature, Stmt};

/// The statements with each returned future counted, or `None` if they return no async block.
pub(crate) fn count(
    site: &TokenStream,
    signature: &Signature,
    statements: TokenStream,
) -> Option<TokenStream> {
    if matches!(signature.output, ReturnType::Default) {
        return None;
    }
    let mut statements = Block::parse_within.parse2(statements).ok()?;
    let mut results = Results {
        site,
        found_async_block: false,
    };
    for statement in &mut statements {
        results.visit_stmt_mut(statement);
    }
    results.count_tail(&mut statements);
    results.found_async_block.then(|| quote!(#(#statements)*))
}

/// Visits the expressions that give the function its result.
struct Results<'a> {
    site: &'a TokenStream,
    found_async_block: bool,
}

impl Results<'_> {
    fn count_tail(&mut self, statements: &mut [Stmt]) {
        if let Some(Stmt::Expr(tail, None)) = statements.last_mut() {
            self.count_result(tail);
        }
    }

    fn count_result(&mut self, result: &mut Expr) {
        match result {
            Expr::Async(_) => self.count_future(result),
            Expr::Call(call) if is_box_pin(call) => self.count_future(&mut call.args[0]),
            // As the futures crate spells it.
            Expr::MethodCall(call) if call.method == "boxed" || call.method == "boxed_local" => {
                self.count_future(&mut call.receiver);
            }
            Expr::Block(inner) => self.count_tail(&mut inner.block.stmts),
            Expr::Unsafe(inner) => self.count_tail(&mut inner.block.stmts),
            Expr::Cast(inner) => self.count_result(&mut inner.expr),
            Expr::Group(inner) => self.count_result(&mut inner.expr),
            Expr::Paren(inner) => self.count_result(&mut inner.expr),
            Expr::If(choice) => {
                self.count_tail(&mut choice.then_branch.stmts);
                if let Some((_, otherwise)) = &mut choice.else_branch {
                    self.count_result(otherwise);
                }
            }
            Expr::Match(choice) => {
                for arm in &mut choice.arms {
                    self.count_result(&mut arm.body);
                }
            }
            _ => {}
        }
    }

    fn count_future(&mut self, future: &mut Expr) {
        self.found_async_block |= matches!(future, Expr::Async(_));
        let site = self.site;
        *future = Expr::Verbatim(quote!(::perfscope::__private::count_future(#site, #future)));
    }
}

impl VisitMut for Results<'_> {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        // A `return` in one of these does not leave the function.
        if matches!(expression, Expr::Async(_) | Expr::Closure(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expression);
        if let Expr::Return(exit) = expression
            && let Some(result) = &mut exit.expr
        {
            self.count_result(result);
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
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
