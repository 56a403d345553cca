//! Makes each method and route of an HTTP service a region, such as `GET /users/{id}`.
//!
//! ```
//! # #[cfg(feature = "axum")] {
//! use axum::{Router, routing::get};
//!
//! let app: Router = Router::new()
//!     .route("/users/{id}", get(async || "Ann"))
//!     .layer(perfscope::tower::Layer::new());
//! # }
//! ```
//!
//! A request is one call. It runs from when the service begins on it until the last of the response's
//! body has been handed to the server, and is cancelled if either is dropped before that. Its label
//! is the request's path, without the query.

mod response;

use std::cell::Cell;
use std::task::{Context, Poll};

use http::{Method, Request, Response, Uri};
use perfscope_record::sys::allocations;
pub use response::{ResponseBody, ResponseFuture};

use crate::marks::{Polling, Task, call_named};

/// The region of all requests that have no route. Clients choose their paths and methods, so those
/// would fill any table.
const UNMATCHED: &str = "(unmatched)";

thread_local! {
    /// Where a region's name is put together, so that a request allocates nothing for it.
    static NAME: Cell<String> = const { Cell::new(String::new()) };
}

/// A tower layer that records each request as one call of the region of its method and route.
///
/// With the feature `axum`, give it to `Router::layer`, after the routes. Any other service needs
/// [`Layer::route_by`]. Requests with no route share the region `(unmatched)`.
///
/// ```
/// let layer = perfscope::tower::Layer::new();
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Layer {
    route_by: Option<fn(&Uri) -> Option<&str>>,
}

impl Layer {
    /// A layer that records into this process's profile.
    ///
    /// ```
    /// let layer = perfscope::tower::Layer::new();
    /// ```
    pub fn new() -> Layer {
        Layer::default()
    }

    /// Finds the route of each request that axum has not matched. Each distinct route is kept for
    /// good, so give `None` for a path that the service does not know.
    ///
    /// ```
    /// let layer = perfscope::tower::Layer::new().route_by(|uri| match uri.path() {
    ///     path @ ("/" | "/health") => Some(path),
    ///     path if path.starts_with("/users/") => Some("/users/{id}"),
    ///     _ => None,
    /// });
    /// ```
    #[must_use]
    pub fn route_by(self, route_of: fn(&Uri) -> Option<&str>) -> Layer {
        Layer {
            route_by: Some(route_of),
        }
    }
}

impl<S> tower_layer::Layer<S> for Layer {
    type Service = Service<S>;

    fn layer(&self, inner: S) -> Service<S> {
        Service {
            inner,
            layer: *self,
        }
    }
}

/// A service whose requests are recorded, from [`Layer`].
#[derive(Clone, Debug)]
pub struct Service<S> {
    inner: S,
    layer: Layer,
}

impl<S, In, Out> tower_service::Service<Request<In>> for Service<S>
where
    S: tower_service::Service<Request<In>, Response = Response<Out>>,
    Out: http_body::Body,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let is_head: bool = request.method() == Method::HEAD;
        // axum runs no handler before the first poll, so there is nothing to count until then.
        #[cfg(feature = "axum")]
        if let Some(route) = request.extensions().get::<axum::extract::MatchedPath>() {
            let task: Task = call_of(request.method(), route.as_str());
            let target = request.uri().path_and_query().cloned();
            return ResponseFuture::new(self.inner.call(request), task, is_head, target);
        }
        let mut task: Task = match (self.layer.route_by).and_then(|find| find(request.uri())) {
            Some(route) => call_of(request.method(), route),
            None => call_named(UNMATCHED),
        };
        // Any other service may do its work before it returns the future.
        let future: S::Future = {
            let mut polling = Polling::begin(&mut task);
            polling.label(request.uri().path());
            let future: S::Future = self.inner.call(request);
            polling.note(false);
            future
        };
        ResponseFuture::new(future, task, is_head, None)
    }
}

fn call_of(method: &Method, route: &str) -> Task {
    allocations::uncounted(|| {
        let mut name: String = NAME.try_with(Cell::take).unwrap_or_default();
        name.clear();
        name.extend([name_of(method), " ", route]);
        let task: Task = call_named(&name);
        _ = NAME.try_with(|kept| kept.set(name));
        task
    })
}

/// Clients can make up any number of methods beyond those of RFC 9110 and RFC 5789.
fn name_of(method: &Method) -> &str {
    match *method {
        Method::GET
        | Method::POST
        | Method::PUT
        | Method::DELETE
        | Method::PATCH
        | Method::HEAD
        | Method::OPTIONS
        | Method::CONNECT
        | Method::TRACE => method.as_str(),
        _ => "OTHER",
    }
}
