//! Which functions become regions, and under which names.

use perfscope::counted;

use crate::calls;

/// Each name is relative to this module.
#[track_caller]
fn assert_calls(expected: u64, names: &[&str]) {
    for name in names {
        let name = format!("attribute::names::{name}");
        assert_eq!(calls(&name), expected, "{name}");
    }
}

struct Stack<'a, T, const N: usize>(&'a [T; N]);

trait Size<Unit = ()> {
    fn size(&self) -> usize;

    #[counted]
    fn is_empty(&self) -> bool {
        self.size() == 0
    }
}

#[test]
fn functions() {
    outer();
    r#match();
    r#mod::inner();
    renamed();
    assert_calls(1, &["outer", "outer::nested", "match", "mod::inner"]);
    assert_calls(0, &["renamed"]);
    assert_eq!(calls("db::query, \"é\""), 1);
}

#[counted]
fn outer() {
    #[counted]
    fn nested() {}
    nested();
}

#[counted]
fn r#match() {}

#[counted(name = "db::query, \"é\"")]
fn renamed() {}

mod r#mod {
    #[perfscope::counted]
    pub fn inner() {}
}

impl<T, const N: usize> Stack<'_, T, N> {
    #[counted]
    fn top<U>(&self, _: U) -> Option<&T> {
        self.0.last()
    }
}

impl<T, const N: usize> Size for Stack<'_, T, N> {
    #[counted]
    fn size(&self) -> usize {
        N
    }
}

#[test]
fn methods_that_carry_the_attribute_themselves() {
    Stack(&[1_u8]).top(());
    Stack(&["a", "b"]).top(1);
    assert!(!Size::<()>::is_empty(&Stack(&[1_u8])));
    assert_calls(2, &["Stack::top"]);
    assert_calls(1, &["<Stack as Size>::size", "Size::is_empty"]);
}

mod elsewhere {
    use super::{Size, Stack, counted};

    #[counted]
    impl<T, const N: usize> Stack<'_, T, N> {
        pub fn clear(&self) {}
    }

    #[counted]
    impl Size<u8> for Vec<String> {
        fn size(&self) -> usize {
            1
        }
    }

    #[counted]
    impl Size<u16> for Vec<String> {
        fn size(&self) -> usize {
            2
        }
    }
}

#[test]
fn impls_away_from_their_type() {
    let words = vec![String::new()];
    Stack(&[1]).clear();
    assert_eq!(Size::<u8>::size(&words) + Size::<u16>::size(&words), 3);
    assert_calls(
        1,
        &[
            "elsewhere::Stack::clear",
            "elsewhere::<Vec<String> as Size<u8>>::size",
            "elsewhere::<Vec<String> as Size<u16>>::size",
        ],
    );
}

struct Index;

use perfscope::counted as alias;

#[counted]
impl Index {
    #![allow(clippy::unused_unit)]

    const CALLBACK: fn() = || ();

    fn plain() -> () {}

    const fn constant() {}

    #[counted(skip)]
    fn skipped() {}

    #[cfg_attr(test, alias(skip))]
    fn skipped_indirectly() {}

    #[counted]
    fn marked_again() {}

    #[perfscope::counted(name = "attribute::names::other name")]
    fn renamed() {}

    #[cfg(any())]
    fn absent() {}
}

#[test]
fn a_methods_own_attribute_overrides_its_impls() {
    (Index::CALLBACK)();
    Index::plain();
    Index::constant();
    Index::skipped();
    Index::skipped_indirectly();
    Index::marked_again();
    Index::renamed();
    assert_calls(1, &["Index::plain", "Index::marked_again", "other name"]);
    assert_calls(0, &["Index::constant", "Index::renamed"]);
    assert_calls(0, &["Index::skipped", "Index::skipped_indirectly"]);
}

#[counted]
trait Greet {
    fn provided(&self) {}

    fn declared(&self);
}

macro_rules! counted_item {
    ($item:item) => {
        #[counted]
        $item
    };
}

macro_rules! counted_methods {
    ($($method:item)*) => {
        #[counted]
        impl Index {
            $($method)*
        }
    };
}

counted_item! {
    impl Greet for Index {
        fn declared(&self) {}
    }
}

counted_methods! {
    fn first() {}
    const BETWEEN: u8 = 0;
    pub fn second(_: u8) {}
}

#[test]
fn traits_and_macro_fragments() {
    Index.provided();
    Index.declared();
    Index::first();
    Index::second(Index::BETWEEN);
    assert_calls(1, &["Greet::provided", "<Index as Greet>::declared"]);
    assert_calls(1, &["Index::first", "Index::second"]);
}
