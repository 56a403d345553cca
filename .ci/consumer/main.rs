//! What a user's program sees, with and without the `enabled` feature.

use std::task::Poll;

fn assert_send(_: impl Send) {}

fn main() {
    let enabled = cfg!(feature = "enabled");

    assert_eq!(consumer::guards("name"), 4);
    assert_eq!(consumer::function(2), 6);
    assert_eq!(consumer::poll_task(1), Poll::Ready(6));
    assert_eq!(perfscope::snapshot().rows().len() > 0, enabled);

    let (value, counts) = perfscope::measure(|| 42);
    assert_eq!(value, 42);
    assert_eq!(counts.get("page-faults").is_some(), enabled);

    // Rustdoc does not show the auto traits of an `impl Future`.
    assert_send(consumer::task(1));
    assert_send(perfscope::context().wrap(async {}));
}
