//! One function for each form of expansion. `.ci/editions` checks that `-C instrument-coverage`
//! gives each `rare()` call a region of its own.

use std::future::{Future, ready};

fn rare() {}

#[derive(Debug)]
pub struct Subject;

#[perfscope::counted]
impl Subject {
    pub fn in_place(self, is_rare: bool) {
        if is_rare {
            rare();
        }
    }

    pub fn in_a_closure(self, is_rare: bool) {
        assert!(!format!("{self:?}").is_empty());
        if is_rare {
            rare();
        }
    }

    pub async fn polled(is_rare: bool) {
        if is_rare {
            rare();
        }
    }

    pub async fn awaiting_its_body(_: impl Iterator<Item = &u8>, is_rare: bool) {
        if is_rare {
            rare();
        }
    }

    pub fn returning_a_future(is_rare: bool) -> impl Future<Output = ()> {
        if is_rare {
            rare();
            return ready(());
        }
        ready(())
    }
}
