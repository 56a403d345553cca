//! The attribute neither adds a warning nor takes one away.
//!
//! `.ci/editions` also runs this file in older editions.

#![deny(warnings)]

use perfscope::counted;

use crate::executor::block_on;

#[test]
fn expected_warnings_come_and_no_others() {
    #[derive(PartialEq, Eq)]
    struct Owner(String);

    #[counted]
    impl Owner {
        #[expect(unused_variables)]
        fn unused(value: String) {}

        #[expect(unused_variables, clippy::unused_async)]
        async fn unused_async(value: u8) {}

        #[must_use]
        async fn important() -> u8 {
            1
        }

        #[expect(unused_mut)]
        fn never_changed(mut self) -> String {
            self.0
        }

        #[expect(clippy::needless_pass_by_value, clippy::needless_return)]
        fn length(value: String, #[expect(non_snake_case)] oddName: String) -> usize {
            return value.len() + oddName.len();
        }
    }

    #[counted]
    impl Ord for Owner {
        fn cmp(&self, other: &Self) -> std::cmp::Ordering {
            self.0.cmp(&other.0)
        }
    }

    #[counted]
    impl PartialOrd for Owner {
        fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
            Some(self.cmp(other))
        }
    }

    Owner::unused(String::new());
    #[expect(unused_must_use)]
    block_on(async {
        Owner::important().await;
    });
    block_on(Owner::unused_async(1));
    assert!(Owner("a".into()) < Owner("b".into()));
    assert_eq!(
        Owner::length(Owner("a".into()).never_changed(), "b".into()),
        2
    );
}
