//! What a user's program sees with no features, with `std` alone, and with `enabled`.

use std::task::Poll;

fn assert_send(_: impl Send) {}

fn main() {
    assert_eq!(consumer::guards("name"), 4);
    assert_eq!(consumer::function(2), 6);
    assert_eq!(consumer::poll_task(1), Poll::Ready(6));
    assert_eq!(consumer::poll_scoped(1), Poll::Ready(17));
    assert_eq!(consumer::module::consume(vec![1]), 1);

    // Rustdoc does not show the auto traits of an `impl Future`.
    assert_send(consumer::task(1));
    assert_send(perfscope::context().wrap(async {}));
    assert_send(perfscope::scope_future!("scoped", async {}));

    #[cfg(feature = "std")]
    check_counts();
    #[cfg(not(feature = "std"))]
    check_inference();
}

#[cfg(feature = "std")]
fn check_counts() {
    let enabled = cfg!(feature = "enabled");

    let profile = perfscope::snapshot();
    assert_eq!(profile.rows().len() > 0, enabled);
    for path in [&["named", "scoped"][..], &["consumer::module::consume"]] {
        assert_eq!(profile.row(path).is_some(), enabled, "{path:?}");
    }

    let (value, counts) = perfscope::measure(|| 42);
    assert_eq!(value, 42);
    assert_eq!(counts.get("page-faults").is_some(), enabled);
}

/// These are ambiguous once any linked crate compares integers with its own type, as serde_json does.
#[cfg(not(feature = "std"))]
fn check_inference() {
    assert_eq!(vec![0_u8; 0], []);
    assert!(1_u64 == 1_u8.into());
}
