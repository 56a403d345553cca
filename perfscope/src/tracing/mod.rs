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
use std::ptr::NonNull;
use std::sync::Arc;

use cache::Cache;
use fields::SpanFields;
use perfscope_record::lifecycle;
use perfscope_record::record::this_thread;
use perfscope_record::record::{Label, Parent, RecordedSpan, Recorder};
use perfscope_record::regions::edges;
use perfscope_record::regions::thread::with_recorder;
use perfscope_record::sys::allocations;
use perfscope_record::sys::callgrind::Pause;
use perfscope_record::sys::panics;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

/// A `tracing-subscriber` layer that records each span as one call of the region `target::name`.
///
/// A span is charged while it is entered, on any thread, as a future is while it is polled. The time
/// of its call runs from its first entry to its last exit. Its caller is its parent span, or a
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
    name_by: Vec<String>,
}

thread_local! {
    /// The entries that got no frame because a budget is being asserted, and so have none to close.
    static MUTED_ENTRIES: Cell<usize> = const { Cell::new(0) };
}

/// What a span carries among its extensions.
struct Recorded {
    /// The address of the layer that put it there.
    owner: usize,
    /// Nothing else counts a reference, but unlike a box this may be moved while the cache points to it.
    span: Arc<RecordedSpan>,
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

    /// Adds the values of these fields to the name of each span that is made with them, so that
    /// each value has a row. Choose fields with few values, such as a route and not a path.
    ///
    /// ```
    /// use tracing_subscriber::prelude::*;
    ///
    /// let layer = perfscope::tracing::Layer::new().name_by(["method", "route"]);
    /// tracing_subscriber::registry().with(layer).init();
    ///
    /// tracing::info_span!(target: "app", "request", method = "GET", route = "/users").in_scope(|| ());
    /// assert!(perfscope::snapshot().row(&["app::request GET /users"]).is_some());
    /// ```
    #[must_use]
    pub fn name_by(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Layer {
        self.name_by.extend(fields.into_iter().map(Into::into));
        self
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[cold]
    fn look_up<S: for<'a> LookupSpan<'a>, T>(
        &self,
        span: Option<SpanRef<S>>,
        read: impl FnOnce(&RecordedSpan) -> T,
    ) -> Option<T> {
        let span: SpanRef<S> = span?;
        // Another layer may have panicked with the extensions locked, after which taking them does.
        panics::contain(|| {
            let extensions = span.extensions();
            let recorded: &Recorded = extensions.get()?;
            (recorded.owner == self.address()).then(|| read(&recorded.span))
        })?
    }

    /// Lends what this layer keeps of a span, if anything. No lock is held meanwhile.
    #[inline(always)]
    fn with_span<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &Id,
        context: &Context<'_, S>,
        work: impl FnOnce(&RecordedSpan),
    ) {
        if lifecycle::is_off() {
            return;
        }
        let look_up = || self.look_up(context.span(id), |span| NonNull::from(span));
        if let Some(span) = self.cache.get(id.into_u64()).or_else(look_up) {
            // SAFETY: the span's extensions own it until the span is closed. Whoever makes, enters,
            // leaves or records to a span holds a handle, which keeps it open until the layer returns.
            work(unsafe { span.as_ref() });
        }
    }

    /// Fields cannot be kept until it is known whether the call was slow, so they are written now.
    #[inline(always)]
    fn add_to_label<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &Id,
        context: &Context<'_, S>,
        record: impl FnOnce(&mut SpanFields),
    ) {
        if keeps_labels() {
            self.with_span(id, context, |span| {
                if let Some(mut label) = span.label() {
                    // With nothing locked, since a field's `Debug` is the program's own code.
                    record(&mut SpanFields(&mut label));
                    this_thread::with(|recorder| recorder.label_span(span, &label));
                }
            });
        }
    }

    /// Gives what it has put among the span's extensions.
    fn open<S: for<'a> LookupSpan<'a>>(
        &self,
        attributes: &Attributes,
        span: SpanRef<S>,
    ) -> Option<NonNull<RecordedSpan>> {
        let parent: Parent = match attributes.is_contextual() {
            true => Parent::Current,
            false => Parent::Given(self.look_up(span.parent(), |it| it.path).flatten()),
        };
        let metadata: &'static Metadata = attributes.metadata();
        let describe = || {
            let name: String = format!("{}::{}", metadata.target(), metadata.name());
            (name, metadata.module_path().zip(metadata.line()))
        };
        let values: Option<Label> = fields::values_of(&self.name_by, attributes);
        let mut extensions = span.extensions_mut();
        // A second layer of this kind leaves the span to the first.
        if extensions.get_mut::<Recorded>().is_some() {
            return None;
        }
        with_recorder(|recorder| {
            let mut site = recorder.site_of_span(std::ptr::from_ref(metadata).addr(), describe);
            if let Some(values) = &values {
                site = site.map(|site| recorder.site_with_suffix(site, values.as_str()));
            }
            let span: Arc<RecordedSpan> = Arc::new(recorder.open_span(site, parent));
            let (owner, address) = (self.address(), NonNull::from(&*span));
            extensions.insert(Recorded { owner, span });
            address
        })
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_layer(&mut self, _subscriber: &mut S) {
        lifecycle::expect_spans();
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let _pause: Option<Pause> = Pause::begin();
        if !lifecycle::is_off() {
            let recorded = context
                .span(id)
                .and_then(|span| self.open(attributes, span));
            self.cache.put(id.into_u64(), recorded);
            if !attributes.is_empty() {
                self.add_to_label(id, &context, |fields| attributes.record(fields));
            }
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let _pause: Option<Pause> = Pause::begin();
        self.add_to_label(id, &context, |fields| values.record(fields));
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let _pause: Option<Pause> = Pause::begin();
        self.with_span(id, &context, enter);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        let _pause: Option<Pause> = Pause::begin();
        self.with_span(id, &context, exit);
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let _pause: Option<Pause> = Pause::begin();
        self.cache.remove(id.into_u64());
        let Some(span) = context.span(&id).filter(|_| !lifecycle::is_off()) else {
            return;
        };
        let take = || {
            let mut extensions = span.extensions_mut();
            (extensions.get_mut::<Recorded>()?.owner == self.address())
                .then(|| extensions.remove::<Recorded>())?
        };
        let Some(recorded) = allocations::uncounted(|| panics::contain(take).flatten()) else {
            return;
        };
        if recorded.span.is_call() {
            // This only starts the thread's recorder. `with_recorder` refuses a muted thread, on
            // which a call may still end, so the span is closed through `with`.
            with_recorder(|_| ());
            if this_thread::with(|recorder| recorder.close_span(&recorded.span)).is_none()
                && let Some(session) = lifecycle::session()
            {
                session.recording.abandon_span(&recorded.span);
            }
        }
        allocations::uncounted(|| drop(recorded));
    }
}

#[inline(always)]
fn enter(span: &RecordedSpan) {
    if this_thread::is_muted() {
        return MUTED_ENTRIES.set(MUTED_ENTRIES.get() + 1);
    }
    let (mut task, is_first) = span.begin_entry();
    edges::begin_poll(&mut task, span.token());
    if is_first {
        this_thread::peek(|recorder| recorder.begin_span(span));
    }
}

#[inline(always)]
fn exit(span: &RecordedSpan) {
    if this_thread::is_muted() && MUTED_ENTRIES.get() > 0 {
        return MUTED_ENTRIES.set(MUTED_ENTRIES.get() - 1);
    }
    span.end_entry();
    if this_thread::peek(|recorder| recorder.prepare_to_leave_span(span)) == Some(true) {
        edges::close(span.token());
        let note_exit = |recorder: &Recorder| {
            recorder.note_span_exit(span);
            recorder.recording().setup.slowest > 0
        };
        if span.is_call() && this_thread::peek(note_exit) == Some(true) {
            this_thread::with(|recorder| recorder.add_last_entry_to(span));
        }
    } else if let Some(path) = span.path {
        with_recorder(|recorder| recorder.note_stray_exit(path));
    }
}

/// A timeline has no use for a span's fields.
#[inline(always)]
fn keeps_labels() -> bool {
    let is_wanted = |recorder: &Recorder| {
        let setup = recorder.recording().setup;
        setup.slowest > 0 || setup.listens
    };
    !lifecycle::is_off() && this_thread::peek(is_wanted) == Some(true)
}
