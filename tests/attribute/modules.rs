//! The attribute on an inline module, and the `crate` argument.

#![deny(warnings)]

use perfscope as renamed;
use perfscope::counted;

use crate::calls;
use crate::executor::block_on;

#[track_caller]
fn assert_calls(expected: u64, names: &[&str]) {
    for name in names {
        let name = format!("attribute::modules::{name}");
        assert_eq!(calls(&name), expected, "{name}");
    }
}

#[counted]
mod parser {
    //! Inner documentation.
    #![allow(clippy::unused_unit, unused_braces)]

    use perfscope::{counted, counted as alias};

    pub const CALLBACK: fn() = || ();

    #[derive(Default)]
    pub struct Table<const N: usize> {}

    unsafe extern "C" {
        pub safe fn abs(value: i32) -> i32;
    }

    macro_rules! generate {
        () => {
            pub fn generated() {}
        };
    }
    generate!();

    pub fn plain() -> () {}

    pub(super) async fn polled() {}

    pub const fn constant() {}

    #[counted(skip)]
    pub fn skipped() {}

    #[alias]
    pub fn marked_again() {}

    #[counted(name = "attribute::modules::other name")]
    pub fn named() {}

    #[alias]
    impl Table<{ 2 }> {
        pub fn marked_again(&self) {}
    }

    impl Table<2> {
        pub fn method(&self) {}

        #[counted(skip)]
        pub fn skipped(&self) {}
    }

    #[counted(skip)]
    impl Table<2> {
        pub fn in_skipped_impl(&self) {}

        #[counted]
        pub fn taken_back(&self) {}
    }

    pub trait Visit {
        fn provided(&self) {}
    }

    impl Visit for Table<2> {}

    pub mod nested {
        pub fn deep() {}
    }

    #[counted(skip)]
    pub mod left_out {
        pub fn deep() {}
    }

    #[test]
    fn a_test_function_is_counted_like_any_other() {
        let name = "attribute::modules::parser::a_test_function_is_counted_like_any_other";
        assert!(perfscope::snapshot().row(&[name]).is_some());
    }
}

#[test]
fn every_function_of_a_module_once() {
    use parser::*;

    CALLBACK();
    assert_eq!(abs(-1), 1);
    let functions = [generated, plain, constant, skipped, marked_again, named];
    functions.iter().for_each(|function| function());
    block_on(polled());
    nested::deep();
    left_out::deep();
    let table = Table::<2>::default();
    table.marked_again();
    table.method();
    table.skipped();
    table.in_skipped_impl();
    table.taken_back();
    table.provided();

    let profile = perfscope::snapshot();
    let mut found: Vec<(&str, u64)> = (profile.rows())
        .filter_map(|row| {
            let name = row.name().strip_prefix("attribute::modules::parser::")?;
            (!name.starts_with("a_test")).then_some((name, row.calls()))
        })
        .collect();
    found.sort_unstable();
    let expected = [
        "Table<2>::marked_again",
        "Table<2>::method",
        "Table<2>::taken_back",
        "Visit::provided",
        "marked_again",
        "nested::deep",
        "plain",
        "polled",
    ];
    assert_eq!(found, expected.map(|name| (name, 1)));
    assert_calls(1, &["other name"]);
}

mod facade {
    pub use perfscope as profiling;
}

#[renamed::counted(crate = renamed)]
fn by_path() {}

#[counted(
    name = "attribute::modules::by_string",
    crate = "crate::modules::facade::profiling"
)]
async fn by_string() {}

pub use imported::*;

#[renamed::counted(crate = renamed)]
mod imported {
    pub fn outer() {}

    pub mod nested {
        use super::*;

        #[perfscope::counted(name = "attribute::modules::imported::inner")]
        pub fn inner() {
            outer();
        }
    }
}

#[counted(crate = self::facade::profiling)]
mod relative {
    pub fn function() {}
}

#[test]
fn perfscope_by_another_path() {
    #[counted(crate = perfscope)]
    mod in_a_function {
        pub fn function() {}
    }

    by_path();
    block_on(by_string());
    nested::inner();
    relative::function();
    in_a_function::function();
    assert_calls(1, &["by_path", "by_string", "relative::function"]);
    assert_calls(1, &["imported::outer", "imported::inner"]);
    let profile = perfscope::snapshot();
    let mut rows = profile.rows();
    assert!(rows.any(|row| row.name().ends_with("in_a_function::function")));
}
