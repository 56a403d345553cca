//! What a user's program sees, with and without the `enabled` feature.

use std::task::Poll;

fn assert_send(_: impl Send) {}

fn main() {
    let enabled = cfg!(feature = "enabled");

    assert_eq!(consumer::guards("name"), 4);
    assert_eq!(consumer::function(2), 6);
    assert_eq!(consumer::poll_task(1), Poll::Ready(6));
    assert_eq!(consumer::poll_scoped(1), Poll::Ready(17));
    assert_eq!(consumer::module::consume(vec![1]), 1);
    let profile = perfscope::snapshot();
    assert_eq!(profile.rows().len() > 0, enabled);
    for name in ["scoped", "consumer::module::consume"] {
        assert_eq!(profile.row(&[name]).is_some(), enabled);
    }

    let (value, counts) = perfscope::measure(|| 42);
    assert_eq!(value, 42);
    assert_eq!(counts.get("page-faults").is_some(), enabled);

    // Rustdoc does not show the auto traits of an `impl Future`.
    assert_send(consumer::task(1));
    assert_send(perfscope::context().wrap(async {}));
    assert_send(perfscope::scope_future!("scoped", async {}));
}
