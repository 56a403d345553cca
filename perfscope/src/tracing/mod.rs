//! Makes each [`tracing`](https://docs.rs/tracing) span a region, with no other change to a program.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! tracing_subscriber::registry().with(perfscope::tracing::Layer::new()).init();
//!
//! tracing::info_span!(target: "app", "load").in_scope(|| vec![1_u8; 1 << 20]);
//! assert_eq!(perfscope::snapshot().row(&["app::load"]).map(|row| row.calls()), Some(1));
//! ```

mod cache;
mod fields;

use std::cell::Cell;

use cache::Cache;
use fields::SpanFields;
use perfscope_record::lifecycle;
use perfscope_record::record::this_thread;
use perfscope_record::record::{Parent, Recorder, SpanRegion, Task, Token};
use perfscope_record::regions::edges;
use perfscope_record::regions::thread::with_recorder;
use perfscope_record::sys::allocations;
use perfscope_record::sys::panics;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

/// A `tracing-subscriber` layer that records each span as one call of the region `target::name`.
///
/// A span is charged while it is entered, on any thread, as a future is while it is polled. The time
/// of its call runs from its creation until it is closed. Its caller is its parent span, or a
/// [`counted`](crate::counted) function inside that which made it. A function with both
/// `#[counted]` and `#[instrument]` is counted once.
///
/// Choose spans with a filter on this layer, as for any other.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let only_info = tracing_subscriber::filter::LevelFilter::INFO;
/// let layer = perfscope::tracing::Layer::new().with_filter(only_info);
/// tracing_subscriber::registry().with(layer).init();
/// ```
#[derive(Debug, Default)]
pub struct Layer {
    cache: Cache,
}

thread_local! {
    /// The entries that got no frame because a budget is being asserted, and so have none to close.
    static MUTED_ENTRIES: Cell<usize> = const { Cell::new(0) };
}

/// What a span carries among its extensions.
struct Recorded {
    /// The address of the layer that put it there.
    owner: usize,
    region: SpanRegion,
    call: Task,
}

impl Layer {
    /// A layer that records into this process's profile.
    ///
    /// ```
    /// use tracing_subscriber::prelude::*;
    ///
    /// tracing_subscriber::registry().with(perfscope::tracing::Layer::new()).init();
    /// ```
    pub fn new() -> Layer {
        Layer::default()
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[cold]
    fn look_up<S: for<'a> LookupSpan<'a>>(&self, span: Option<SpanRef<S>>) -> Option<SpanRegion> {
        let span: SpanRef<S> = span?;
        // Another layer may have panicked with the extensions locked, after which taking them does.
        panics::contain(|| {
            let extensions = span.extensions();
            let recorded: &Recorded = extensions.get()?;
            (recorded.owner == self.address()).then_some(recorded.region)
        })?
    }

    #[inline(always)]
    fn region_of<S>(&self, id: &Id, context: &Context<'_, S>) -> Option<SpanRegion>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        if lifecycle::is_off() {
            return None;
        }
        (self.cache.get(id.into_u64())).or_else(|| self.look_up(context.span(id)))
    }

    /// Lends the span's call, if it has one of this layer's.
    fn with_call<S: Subscriber + for<'a> LookupSpan<'a>, T>(
        &self,
        id: &Id,
        context: &Context<'_, S>,
        work: impl FnOnce(&mut Recorder, &mut Task) -> T,
    ) -> Option<T> {
        let span: SpanRef<S> = context.span(id)?;
        panics::contain(|| {
            let mut extensions = span.extensions_mut();
            let recorded: &mut Recorded = (extensions.get_mut::<Recorded>())
                .filter(|it| it.owner == self.address() && it.region.is_call)?;
            this_thread::with(|recorder| work(recorder, &mut recorded.call))
        })?
    }

    /// Fields cannot be kept until it is known whether the call was slow, so they are written now.
    #[inline(always)]
    fn add_to_label<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &Id,
        context: &Context<'_, S>,
        record: impl FnOnce(&mut SpanFields),
    ) {
        let copy = |recorder: &mut Recorder, call: &mut Task| recorder.label_of_span(call).clone();
        if keeps_slowest()
            && let Some(mut label) = self.with_call(id, context, copy)
        {
            // With nothing locked, since a field's `Debug` is the program's own code.
            record(&mut SpanFields(&mut label));
            let store =
                |recorder: &mut Recorder, call: &mut Task| *recorder.label_of_span(call) = label;
            self.with_call(id, context, store);
        }
    }

    fn open<S: for<'a> LookupSpan<'a>>(
        &self,
        attributes: &Attributes,
        span: SpanRef<S>,
    ) -> Option<SpanRegion> {
        let parent: Parent = match attributes.is_contextual() {
            true => Parent::Current,
            false => Parent::Given(self.look_up(span.parent()).and_then(|region| region.path)),
        };
        let metadata: &'static Metadata = attributes.metadata();
        let describe = || {
            let name: String = format!("{}::{}", metadata.target(), metadata.name());
            (name, metadata.module_path().zip(metadata.line()))
        };
        let mut extensions = span.extensions_mut();
        // A second layer of this kind leaves the span to the first.
        if extensions.get_mut::<Recorded>().is_some() {
            return None;
        }
        let (region, call) = with_recorder(|recorder| {
            let site = recorder.site_of_span(std::ptr::from_ref(metadata).addr(), describe);
            recorder.open_span(site, parent)
        })?;
        let owner: usize = self.address();
        allocations::uncounted(|| {
            extensions.insert(Recorded {
                owner,
                region,
                call,
            })
        });
        Some(region)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if !lifecycle::is_off() {
            let region = context
                .span(id)
                .and_then(|span| self.open(attributes, span));
            self.cache.put(id.into_u64(), region);
            self.add_to_label(id, &context, |fields| attributes.record(fields));
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        self.add_to_label(id, &context, |fields| values.record(fields));
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        match self.region_of(id, &context) {
            Some(_) if this_thread::is_muted() => MUTED_ENTRIES.set(MUTED_ENTRIES.get() + 1),
            Some(region) => {
                _ = edges::begin_poll(&mut region.task(), Token::of_span(id.into_u64()))
            }
            None => {}
        }
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        let Some(region) = self.region_of(id, &context) else {
            return;
        };
        let token = Token::of_span(id.into_u64());
        if this_thread::is_muted() && MUTED_ENTRIES.get() > 0 {
            MUTED_ENTRIES.set(MUTED_ENTRIES.get() - 1);
        } else if this_thread::peek(|recorder| recorder.has_frame(token)) == Some(true) {
            edges::close(token);
            if keeps_slowest() {
                self.with_call(id, &context, |recorder, call| {
                    recorder.add_last_entry_to(call)
                });
            }
        } else if let Some(path) = region.path {
            with_recorder(|recorder| recorder.note_stray_exit(path));
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(span) = context.span(&id).filter(|_| !lifecycle::is_off()) else {
            return;
        };
        let recorded: Option<Recorded> =
            allocations::uncounted(|| panics::contain(|| span.extensions_mut().remove()).flatten());
        if let Some(Recorded {
            region, mut call, ..
        }) = recorded
            && let Some(path) = region.path.filter(|_| region.is_call)
        {
            // A muted thread has no recorder to lend for a beginning, but may have one for an end.
            with_recorder(|_| ());
            this_thread::with(|recorder| recorder.close_span(path, &mut call));
        }
    }
}

#[inline(always)]
fn keeps_slowest() -> bool {
    !lifecycle::is_off() && this_thread::peek(|it| it.recording().setup.slowest > 0) == Some(true)
}
