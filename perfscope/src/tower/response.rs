//! Carries a request's call through its response's future, and on through the body.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Buf;
use http::header::CONTENT_LENGTH;
use http::uri::PathAndQuery;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use crate::marks::{Counted, Polling, Task};

pin_project! {
    /// The future of a [`Service`](super::Service).
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        counted: Counted<F>,
        is_head: bool,
        // The request's path, kept until its call has begun and can be labelled with it.
        target: Option<PathAndQuery>,
    }
}

pin_project! {
    /// A response's body, whose polls count in its request's call.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        #[pin]
        counted: Counted<B>,
        // A server that knows the length stops there, and never asks the body for its end.
        bytes_left: Option<u64>,
    }
}

impl<F> ResponseFuture<F> {
    pub(super) fn new(
        future: F,
        task: Task,
        is_head: bool,
        target: Option<PathAndQuery>,
    ) -> ResponseFuture<F> {
        ResponseFuture {
            counted: Counted::new(future, task),
            is_head,
            target,
        }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body, E> Future for ResponseFuture<F> {
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let mut bytes_left: Option<u64> = None;
        let label = |polling: &mut Polling| {
            if let Some(target) = this.target.take() {
                polling.label(target.path());
            }
        };
        let result = this
            .counted
            .as_mut()
            .poll_with(context, label, |future, context| {
                let result: Poll<F::Output> = future.poll(context);
                let is_over: bool = match &result {
                    Poll::Ready(Ok(response)) => {
                        bytes_left = length_of(response);
                        if *this.is_head || has_no_body(response) {
                            bytes_left = Some(0);
                        }
                        bytes_left.map_or_else(|| response.body().is_end_stream(), |left| left == 0)
                    }
                    result => result.is_ready(),
                };
                (result, is_over)
            });
        result.map_ok(|response| {
            response.map(|body| ResponseBody {
                counted: Counted::new(body, this.counted.take_task()),
                bytes_left,
            })
        })
    }
}

fn length_of(response: &Response<impl Body>) -> Option<u64> {
    let declared = || response.headers().get(CONTENT_LENGTH)?.to_str().ok();
    (response.body().size_hint().exact()).or_else(|| declared()?.parse().ok())
}

/// A server drops such a body unread (RFC 9110, section 6.4.1), which is no cancellation.
fn has_no_body(response: &Response<impl Body>) -> bool {
    let status: StatusCode = response.status();
    status.is_informational() || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        // The call has ended, and the body is only asked to confirm it.
        if *this.bytes_left == Some(0) {
            return this.counted.inner_pinned().poll_frame(context);
        }
        this.counted.poll_with(
            context,
            |_| (),
            |mut body, context| {
                let result = body.as_mut().poll_frame(context);
                let is_over: bool = match &result {
                    Poll::Ready(Some(Ok(frame))) => frame.data_ref().is_none_or(|data| {
                        let less = |left: u64| left.saturating_sub(data.remaining() as u64);
                        *this.bytes_left = this.bytes_left.map(less);
                        *this.bytes_left == Some(0) || body.is_end_stream()
                    }),
                    result => result.is_ready(),
                };
                (result, is_over)
            },
        )
    }

    fn is_end_stream(&self) -> bool {
        self.counted.inner().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.counted.inner().size_hint()
    }
}
