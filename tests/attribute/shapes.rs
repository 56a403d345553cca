//! Every shape of function compiles under strict lints, and behaves as it does unmarked.
//!
//! `.ci/editions` also runs this file in older editions.

#![deny(warnings, clippy::pedantic, clippy::nursery)]
#![forbid(unreachable_code, unused_braces, unused_mut, unused_qualifications)]

use std::cell::Cell;
use std::convert::Infallible;
use std::fmt::Display;
use std::future::Future;
use std::num::ParseIntError;
use std::panic::{Location, catch_unwind};

use perfscope::counted;

use crate::executor::{block_on, pause};

#[test]
#[forbid(unsafe_code)]
fn functions() {
    #[counted]
    #[rustfmt::skip]
    fn one_line(value: u8) -> u8 { value }

    #[counted]
    fn empty() {}

    #[counted]
    fn items_first() -> u8 {
        //! Inner documentation.
        #![allow(unused_variables)]
        const SITE: u8 = 3;
        const fn marker() -> u8 {
            SITE
        }
        let unused = 1;
        marker()
    }

    #[counted]
    fn words(text: &str) -> Result<impl Iterator<Item = &str>, ParseIntError> {
        let limit = text[..1].parse()?;
        Ok(text.split(' ').take(limit))
    }

    #[counted]
    fn generic<T, const N: usize>(values: &[T; N]) -> String
    where
        T: Display,
    {
        values.iter().map(T::to_string).collect()
    }

    #[counted]
    fn closure() -> impl Fn(&str) -> &str {
        |text| &text[1..]
    }

    #[counted]
    extern "C" fn foreign(value: u8) -> u8 {
        value + 1
    }

    #[counted]
    #[track_caller]
    fn caller_line() -> u32 {
        Location::caller().line()
    }

    #[counted]
    fn never() -> ! {
        std::panic::resume_unwind(Box::new(7_u8))
    }

    empty();
    assert_eq!((one_line(1), foreign(1), items_first()), (1, 2, 3));
    assert_eq!(words("2 b c").unwrap().collect::<Vec<_>>(), ["2", "b"]);
    assert!(words("x").is_err());
    assert_eq!(generic(&[1, 2]), "12");
    assert_eq!(closure()("ab"), "b");
    assert_eq!(caller_line(), line!());
    let payload = catch_unwind(|| never()).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&7_u8));
}

#[derive(Debug)]
struct Text(String);

trait Locate {
    #[track_caller]
    fn line(self) -> (String, u32);
}

#[counted]
impl Locate for Text {
    fn line(self) -> (String, u32) {
        (format!("{}!", self.0), Location::caller().line())
    }
}

#[counted]
impl Text {
    fn other_meanings_of_self(mut self, length: usize) -> String {
        use std::fmt::{self, Write};

        struct Inner(u8);

        impl Display for Inner {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{}", self.0)
            }
        }

        if !(self.0.is_empty() || length == 0) {
            write!(self.0, "{}", Inner(1)).unwrap();
        }
        self.0
    }

    fn quoted(self) -> (String, &'static str) {
        (format!("{self:?}"), stringify!(self.0))
    }

    fn borrowing(self, text: &mut str) -> Result<impl Iterator<Item = &str>, ParseIntError> {
        assert!(!self.0.is_empty());
        text.make_ascii_uppercase();
        Ok(text.split(' ').take(self.0.parse()?))
    }

    fn into_closure(self) -> impl Fn(&str) -> &str {
        assert!(!self.0.is_empty());
        move |text| &text[self.0.len()..]
    }

    fn never(self) -> ! {
        std::panic::resume_unwind(Box::new(format!("{self:?}")))
    }

    #[track_caller]
    fn quoted_with_line(self) -> (String, u32) {
        (format!("{self:?}"), Location::caller().line())
    }
}

#[test]
#[forbid(unsafe_code)]
fn self_by_value() {
    let text = || Text("2".to_owned());
    assert_eq!(text().line(), ("2!".to_owned(), line!()));
    assert_eq!(text().quoted_with_line().1, line!());
    assert_eq!(text().other_meanings_of_self(1), "21");
    assert_eq!(text().quoted(), ("Text(\"2\")".to_owned(), "self.0"));
    let mut words = "a b c".to_owned();
    assert_eq!(text().borrowing(&mut words).unwrap().count(), 2);
    assert_eq!(text().into_closure()("ab"), "b");
    assert!(catch_unwind(|| text().never()).is_err());
}

#[test]
fn unsafe_functions() {
    #[counted]
    unsafe fn read(pointer: *const u8) -> u8 {
        // SAFETY: the caller passes a valid pointer.
        unsafe { *pointer }
    }

    #[counted]
    async unsafe fn first(bytes: &[u8]) -> u8 {
        pause().await;
        // SAFETY: the caller passes at least one byte.
        unsafe { read(bytes.as_ptr()) }
    }

    // SAFETY: there is one byte.
    assert_eq!(block_on(unsafe { first(&[5]) }), 5);
}

#[test]
#[forbid(unsafe_code)]
fn async_return_types() {
    #[counted]
    async fn coerced(early: bool) -> Box<dyn Display> {
        pause().await;
        if early {
            return Box::new(1);
        }
        Box::new("late")
    }

    #[counted]
    async fn converted(text: &str) -> Result<impl Iterator<Item = u8>, Box<dyn std::error::Error>> {
        pause().await;
        Ok(0..text.parse::<u8>()?)
    }

    #[counted]
    async fn borrowed(text: &mut String) -> &str {
        pause().await;
        text.push('!');
        text
    }

    #[counted]
    async fn opaque(value: impl Display) -> impl Display {
        pause().await;
        value
    }

    #[counted]
    async fn closure() -> Box<dyn Fn(&str) -> &str> {
        pause().await;
        Box::new(|text| &text[1..])
    }

    #[counted]
    async fn opaque_closure(step: u8) -> impl Fn(&str) -> usize {
        pause().await;
        move |text: &str| text.len() + usize::from(step)
    }

    #[counted]
    async fn never() -> ! {
        pause().await;
        std::panic::resume_unwind(Box::new(()))
    }

    #[counted]
    async fn uninhabited() -> Infallible {
        never().await
    }

    assert_eq!(block_on(coerced(true)).to_string(), "1");
    assert_eq!(block_on(coerced(false)).to_string(), "late");
    assert_eq!(block_on(converted("3")).unwrap().count(), 3);
    assert!(block_on(converted("x")).is_err());
    assert_eq!(block_on(borrowed(&mut String::new())), "!");
    assert_eq!(block_on(opaque(4)).to_string(), "4");
    assert_eq!(block_on(closure())("ab"), "b");
    assert_eq!(block_on(opaque_closure(1))("ab"), 3);
    assert!(catch_unwind(|| block_on(uninhabited())).is_err());
}

#[test]
#[forbid(unsafe_code)]
fn async_parameters() {
    struct Total(u8);

    #[counted]
    impl Total {
        async fn add(mut self, mut step: u8, (a, mut b): (u8, u8), &c: &u8, _spare: u8) -> Self {
            #![allow(clippy::trivially_copy_pass_by_ref)]
            pause().await;
            step += 1;
            b += 1;
            self.0 += step + a + b + c;
            self
        }

        async fn attributes(
            self: Box<Self>,
            #[cfg(any())] absent: u8,
            #[cfg(any())] (also, absent): (u8, u8),
            #[expect(unused_variables)] ignored: u8,
            r#type: u8,
        ) -> u8 {
            pause().await;
            self.0 + r#type
        }
    }

    let total = block_on(Total(1).add(1, (1, 1), &1, 0));
    assert_eq!(block_on(Box::new(total).attributes(0, 1)), 8);
}

#[test]
fn async_lifetimes() {
    trait Source {
        async fn first<'a>(&self, text: &'a str, other: &str) -> &'a str;

        fn second(&self) -> impl Future<Output = &str> + Send;

        #[counted]
        async fn provided(&self) -> usize {
            self.second().await.len()
        }
    }

    #[counted]
    impl Source for Text {
        async fn first<'a>(&self, text: &'a str, other: &str) -> &'a str {
            pause().await;
            &text[other.len()..]
        }

        async fn second(&self) -> &str {
            pause().await;
            &self.0
        }
    }

    #[counted]
    async fn total(words: impl Iterator<Item = &str>, measure: impl Fn(&str) -> usize) -> usize {
        pause().await;
        words.map(measure).sum()
    }

    let text = Text("abc".to_owned());
    assert_eq!(block_on(text.first("xy", "z")), "y");
    assert_eq!(block_on(text.provided()), 3);
    assert_eq!(block_on(total("a bc".split(' '), str::len)), 3);
}

#[test]
fn fragments_keep_their_precedence() {
    macro_rules! doubling {
        ($sum:expr) => {
            #[counted]
            impl Text {
                const DOUBLE: usize = $sum * 2;

                fn double(self, _: [u8; $sum * 2]) -> usize {
                    $sum * 2 + self.0.len()
                }

                fn later(early: bool) -> impl Future<Output = usize> {
                    if early {
                        return std::future::ready($sum * 2);
                    }
                    std::future::ready(0)
                }
            }
        };
    }

    #[allow(non_local_definitions)]
    const _: () = {
        doubling!(1 + 2);
    };
    assert_eq!(Text::DOUBLE, 6);
    assert_eq!(Text(String::new()).double([0; 6]), 6);
    assert_eq!(block_on(Text::later(true)), 6);
}

#[test]
fn a_future_stays_send() {
    // A `Cell` is `Send`, but a future that borrowed it would not be.
    #[counted]
    async fn read(cell: Cell<u8>) -> u8 {
        pause().await;
        cell.get()
    }

    #[counted]
    async fn recurse(depth: u8) -> u8 {
        match depth {
            0 => 0,
            _ => Box::pin(recurse(depth - 1)).await + 1,
        }
    }

    fn on_another_thread(future: impl Future<Output = u8> + Send + 'static) -> u8 {
        std::thread::spawn(|| block_on(future)).join().unwrap()
    }

    assert_eq!(on_another_thread(read(Cell::new(2))), 2);
    assert_eq!(on_another_thread(recurse(3)), 3);
}

#[test]
fn inside_macros() {
    macro_rules! from_fragments {
        ($visibility:vis $name:ident($parameter:ident: $kind:ty) -> $output:ty, $body:block) => {
            #[counted]
            $visibility async fn $name($parameter: $kind) -> $output $body
        };
    }
    macro_rules! from_item {
        ($name:expr, $item:item) => {
            #[counted(name = $name)]
            $item
        };
    }

    from_fragments!(double(value: u8) -> u8, { value * 2 });
    from_item!(
        "shapes::triple",
        fn triple(value: u8) -> u8 {
            value * 3
        }
    );

    assert_eq!((block_on(double(1)), triple(1)), (2, 3));
}

#[no_implicit_prelude]
mod without_prelude {
    #![allow(non_camel_case_types, dead_code)]
    #![allow(clippy::missing_const_for_fn, clippy::unused_async)]

    struct str;
    struct None;
    struct Some;
    struct marker;
    mod core {}
    mod perfscope {}

    #[::perfscope::counted]
    fn sync() -> u8 {
        1
    }

    #[::perfscope::counted]
    async fn polled() -> u8 {
        sync()
    }

    #[::core::prelude::v1::test]
    fn the_expansion_needs_no_name_from_its_surroundings() {
        ::core::assert!(crate::executor::block_on(polled()) == 1);
    }
}
