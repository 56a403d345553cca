//! What the attribute adds to a future's size, and to the compiler's work on a chain of them.

use std::hint::black_box;

use perfscope::counted;

use crate::executor::pause;
use crate::support::measured;

async fn holds_a_kibibyte() {
    let bytes = [1_u8; 1024];
    pause().await;
    black_box(&bytes);
}

#[test]
fn nested_futures_are_hardly_larger_than_unmarked_ones() {
    async fn unmarked(future: impl Future) {
        future.await;
    }

    #[counted]
    async fn marked(future: impl Future) {
        future.await;
    }

    #[tracing::instrument(skip_all)]
    async fn traced(future: impl Future) {
        future.await;
    }

    macro_rules! size_of_four {
        ($pass:ident) => {
            size_of_val(&$pass($pass($pass($pass(holds_a_kibibyte())))))
        };
    }
    let (unmarked, marked) = (size_of_four!(unmarked), size_of_four!(marked));
    let traced = size_of_four!(traced);
    measured(&format!(
        "four nested futures: {unmarked} bytes unmarked, {marked} counted, {traced} with tracing"
    ));
    assert!(marked <= traced);
    assert!(marked < unmarked + unmarked / 8);
}

/// Counted functions of these names, each of which awaits the next.
macro_rules! chain {
    ($last:ident) => {
        #[counted]
        async fn $last() -> u8 {
            tokio::task::yield_now().await;
            1
        }
    };
    ($first:ident $next:ident $($rest:ident)*) => {
        #[counted]
        async fn $first() -> u8 {
            $next().await + 1
        }
        chain!($next $($rest)*);
    };
}

#[test]
fn a_long_chain_of_awaits_is_send_within_the_default_recursion_limit() {
    chain!(a b c d e f g h i j k l m n o p q r s t u v w);

    let runtime = tokio::runtime::Runtime::new().unwrap();
    assert_eq!(runtime.block_on(runtime.spawn(a())).unwrap(), 23);
}
