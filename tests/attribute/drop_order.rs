//! The same source, with and without the attribute, drops the same values in the same order.
//!
//! `.ci/editions` also runs this file in older editions.

use std::cell::RefCell;
use std::future::Future;
use std::pin::Pin;

use crate::executor::{block_on, pause, poll_once};

thread_local! {
    static LOG: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

fn log(entry: &'static str) {
    LOG.with_borrow_mut(|log| log.push(entry));
}

struct Noisy(&'static str);

impl Noisy {
    fn touch(&self) -> usize {
        self.0.len()
    }
}

impl Drop for Noisy {
    fn drop(&mut self) {
        log(self.0);
    }
}

struct Unit;

impl Drop for Unit {
    fn drop(&mut self) {
        log("unit");
    }
}

trait ThenDrop: Future<Output = usize> + Sized + 'static {
    fn then_drop(self, value: Noisy) -> Boxed {
        Box::pin(async move {
            pause().await;
            self.await + value.touch()
        })
    }
}

impl<F: Future<Output = usize> + 'static> ThenDrop for F {}

struct Pair {
    left: Noisy,
    right: Noisy,
}

fn pair(left: &'static str, right: &'static str) -> Pair {
    Pair {
        left: Noisy(left),
        right: Noisy(right),
    }
}

type Boxed = Pin<Box<dyn Future<Output = usize>>>;

macro_rules! subjects {
    ($module:ident $(, #[$attribute:meta])?) => {
        mod $module {
            use super::*;

            pub struct Owner(pub Noisy, pub Noisy);

            $(#[$attribute])?
            impl Owner {
                pub fn sync(self, _: Noisy, first: Noisy, Pair { right, .. }: Pair) -> usize {
                    let _local = Noisy("local");
                    right.touch() + first.touch() + Noisy("temporary").touch()
                }

                pub fn part_moved(mut self, other: Noisy, early: bool) -> usize {
                    self.0 = Noisy("self.0, changed");
                    let _moved = self.1;
                    if early {
                        return Noisy("temporary").touch() + other.touch();
                    }
                    drop(other);
                    self.0.touch() + Noisy("temporary").touch()
                }

                pub fn quoting_self(self, first: Noisy, _: Noisy, last: &Noisy) -> usize {
                    let _local = Noisy("local");
                    assert!(self.1.touch() > 0);
                    last.touch() + first.touch() + Noisy("temporary").touch()
                }

                pub fn panics(self, _first: Noisy, Unit: Unit) -> usize {
                    let _local = Noisy("local");
                    std::panic::resume_unwind(Box::new(()))
                }

                pub fn opaque(self, kept: Noisy, _left: Noisy) -> impl Future<Output = usize> {
                    let _local = Noisy("local");
                    assert!(self.0.touch() > 0);
                    std::future::ready(Noisy("temporary").touch()).then_drop(kept)
                }

                pub async fn patterns(
                    first: Noisy,
                    _: Noisy,
                    Pair { left, right: _ }: Pair,
                    _unused: Noisy,
                    mut last: Noisy,
                ) -> usize {
                    let _local = Noisy("local");
                    pause().await;
                    last.0 = "last, changed";
                    last.touch() + left.touch() + first.touch() + Noisy("temporary").touch()
                }

                pub async fn part_of_self(self, other: Noisy, consume: bool) -> usize {
                    pause().await;
                    if consume {
                        drop(other);
                        return 0;
                    }
                    self.1.touch()
                }

                pub fn boxed(kept: Noisy, _left: Noisy, moved: Pair) -> Boxed {
                    log("statement");
                    let _local = Noisy("local");
                    Box::pin(async move {
                        pause().await;
                        moved.right.touch() + kept.touch()
                    })
                }
            }

            #[async_trait::async_trait]
            pub trait Job {
                async fn run(self, first: Noisy, _: Noisy, last: Pair) -> usize;
            }

            $(#[$attribute])?
            #[async_trait::async_trait]
            impl Job for Owner {
                async fn run(self, first: Noisy, _: Noisy, last: Pair) -> usize {
                    pause().await;
                    last.left.touch() + first.touch() + Noisy("temporary").touch()
                }
            }

            pub fn owner() -> Owner {
                Owner(Noisy("self.0"), Noisy("self.1"))
            }

            pub fn futures() -> Vec<fn() -> Boxed> {
                vec![
                    || {
                        let (a, b, c) = (Noisy("a"), Noisy("b"), pair("c", "d"));
                        Box::pin(Owner::patterns(a, b, c, Noisy("e"), Noisy("f")))
                    },
                    || Box::pin(owner().part_of_self(Noisy("a"), false)),
                    || Box::pin(owner().part_of_self(Noisy("a"), true)),
                    || Owner::boxed(Noisy("a"), Noisy("b"), pair("c", "d")),
                    || Box::pin(owner().opaque(Noisy("a"), Noisy("b"))),
                    || owner().run(Noisy("a"), Noisy("b"), pair("c", "d")),
                ]
            }

            pub fn functions() -> Vec<fn() -> usize> {
                vec![
                    || {
                        let owner = owner();
                        owner.0.touch() + owner.sync(Noisy("a"), Noisy("b"), pair("c", "d"))
                    },
                    || owner().part_moved(Noisy("a"), false),
                    || owner().part_moved(Noisy("a"), true),
                    || owner().quoting_self(Noisy("a"), Noisy("b"), &Noisy("c")),
                    || std::panic::catch_unwind(|| owner().panics(Noisy("a"), Unit)).unwrap_or(0),
                ]
            }
        }
    };
}

subjects!(plain);
subjects!(counted, #[perfscope::counted]);

fn observe<T>(action: impl FnOnce() -> T) -> (T, Vec<&'static str>) {
    let result = action();
    let log = LOG.take();
    assert!(log.len() >= 3, "too little happened: {:?}", log);
    (result, log)
}

fn assert_futures_agree<T: PartialEq + std::fmt::Debug>(drive: fn(Boxed) -> T) {
    for (plain, counted) in plain::futures().into_iter().zip(counted::futures()) {
        assert_eq!(observe(|| drive(counted())), observe(|| drive(plain())));
    }
}

#[test]
fn a_function_that_returns_or_panics() {
    for (plain, counted) in plain::functions().into_iter().zip(counted::functions()) {
        assert_eq!(observe(counted), observe(plain));
    }
}

#[test]
fn a_future_that_completes() {
    assert_futures_agree(block_on);
}

#[test]
fn a_future_that_is_cancelled() {
    assert_futures_agree(|mut future| poll_once(future.as_mut()));
}

#[test]
fn a_future_that_is_never_polled() {
    assert_futures_agree(drop);
}
