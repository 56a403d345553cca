//! An axum service with two routes of about 10 µs, under one profiler or none.
//!
//! `serve LAYER` listens on loopback, and prints its address. `serve LAYER ROUTE...` asks those routes
//! itself, with no socket between, and prints the nanoseconds of one request.

use std::time::Instant;

use axum::body::{Body, to_bytes};
use axum::http::Request;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tower::ServiceExt;
use tracing::{Instrument, info_span, instrument};
use tracing_subscriber::prelude::*;

const REQUESTS: u32 = 40_000;

struct Idle;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Idle {}

#[instrument(skip_all)]
async fn total(Json(orders): Json<Vec<Value>>) -> Json<Value> {
    let prices = orders.iter().filter_map(|order| order["price"].as_f64());
    Json(json!({ "total": prices.sum::<f64>() }))
}

#[instrument(skip_all)]
async fn sort(Json(mut orders): Json<Vec<Value>>) -> Json<Vec<Value>> {
    orders.sort_by_cached_key(|order| order["name"].to_string());
    Json(orders)
}

async fn ask(router: &Router, route: &str, body: &'static str) {
    let request = Request::post(route).header("content-type", "application/json");
    let request: Request<Body> = request.body(body.into()).expect("a valid request");
    let Ok(response) = router.clone().oneshot(request).await;
    assert!(response.status().is_success());
    let body = to_bytes(response.into_body(), usize::MAX).await;
    std::hint::black_box(body.expect("a whole response"));
}

async fn time(router: &Router, routes: &[String]) {
    let body: &str = include_str!("orders.json");
    let start = Instant::now();
    for route in routes.iter().cycle().take(REQUESTS as usize) {
        let span = match route.as_str() {
            "/total" => info_span!("/total"),
            _ => info_span!("/sort"),
        };
        ask(router, route, body).instrument(span).await;
    }
    println!("{}", (start.elapsed() / REQUESTS).as_nanos());
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (layer, routes) = arguments
        .split_first()
        .expect("usage: serve LAYER [ROUTE...]");
    // A service has other threads, and in a process with none glibc's allocator skips its locking.
    std::thread::spawn(std::thread::park);
    let mut router: Router =
        (Router::new().route("/total", post(total))).route("/sort", post(sort));
    let _hotpath = (layer == "hotpath").then(|| hotpath::HotpathGuardBuilder::new("serve").build());
    match layer.as_str() {
        "none" => {}
        "tower" => router = router.layer(perfscope::tower::Layer::new()),
        "hotpath" => router = router.layer(hotpath::AxumLayer::new()),
        "idle-spans" => tracing_subscriber::registry().with(Idle).init(),
        "spans" => (tracing_subscriber::registry().with(perfscope::tracing::Layer::new())).init(),
        other => panic!("there is no layer `{other}`"),
    }
    // As `axum::serve` does, so that routes are not built again for each request.
    let router: Router = router.with_state(());
    if !routes.is_empty() {
        time(&router, routes).await;
        return Ok(());
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    axum::serve(listener, router).await
}
