//! The attribute beside other attribute macros.

#![deny(warnings)]

use perfscope::counted;
use tracing::instrument as traced;

use crate::calls;
use crate::executor::block_on;

// Only the span uses these parameters.
#[counted]
#[tracing::instrument]
async fn counted_first(id: u8, (left, right): (String, u8)) {}

#[tracing::instrument]
#[counted]
async fn counted_last(id: u8, (left, right): (String, u8)) {}

#[counted]
#[tracing::instrument(fields(length = text.len()))]
fn sync_first(text: String) {}

#[tracing::instrument]
#[counted]
fn sync_last(text: String) {}

#[counted]
#[traced]
async fn under_another_name(id: u8) {}

#[derive(Debug)]
struct Request;

#[counted]
impl Request {
    #[tracing::instrument(ret)]
    fn by_value(self, text: String) -> usize {
        1
    }
}

#[test]
fn tracing_in_either_order() {
    block_on(counted_first(1, (String::new(), 2)));
    block_on(counted_last(1, (String::new(), 2)));
    block_on(under_another_name(1));
    sync_first(String::new());
    sync_last(String::new());
    assert_eq!(Request.by_value(String::new()), 1);
    let names = "counted_first counted_last under_another_name sync_first sync_last \
                 Request::by_value";
    for name in names.split(' ') {
        assert_eq!(
            calls(&format!("attribute::neighbours::{name}")),
            1,
            "{name}"
        );
    }
}

#[test]
fn a_runtime_in_either_order() {
    #[counted(name = "before the runtime")]
    #[tokio::main(flavor = "current_thread")]
    async fn before() -> u8 {
        1
    }

    #[tokio::main(flavor = "current_thread")]
    #[counted(name = "after the runtime")]
    async fn after() -> u8 {
        2
    }

    assert_eq!((before(), after()), (1, 2));
    assert_eq!(
        (calls("before the runtime"), calls("after the runtime")),
        (1, 1)
    );
}
