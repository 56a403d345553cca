//! What entering and leaving one of tracing's spans costs under each layer.

use tracing::{Dispatch, Span, dispatcher, info_span};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use crate::timing::{Case, case};

struct Idle;

impl Layer<Registry> for Idle {}

/// A span remembers its subscriber, so those of several can be entered by turns.
fn under(name: &'static str, layer: impl Layer<Registry> + Send + Sync) -> Case {
    let dispatch = Dispatch::new(tracing_subscriber::registry().with(layer));
    let span: Span = dispatcher::with_default(&dispatch, || info_span!("span"));
    case(name, move || {
        dispatcher::with_default(&dispatch, || drop(span.enter()))
    })
}

pub fn all() -> Vec<Case> {
    let (chrome, guard) = tracing_chrome::ChromeLayerBuilder::new()
        .writer(std::io::sink())
        .build();
    // Dropping it would wait for the layer's thread to write everything.
    std::mem::forget(guard);
    vec![
        under("a span's entry and exit, under an idle layer", Idle),
        under(
            "the same under perfscope's",
            perfscope::tracing::Layer::new(),
        ),
        under("the same under tracing-chrome's", chrome),
    ]
}
