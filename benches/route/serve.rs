//! Answers requests with an axum router whose routes have two spans each, with no socket between.
//!
//! It prints the nanoseconds of one request. Given `bare`, its subscriber has a layer that does nothing.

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

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (layer, routes) = arguments
        .split_first()
        .expect("usage: serve bare|counted ROUTE...");
    match layer.as_str() {
        "bare" => tracing_subscriber::registry().with(Idle).init(),
        _ => (tracing_subscriber::registry().with(perfscope::tracing::Layer::new())).init(),
    }
    let router: Router = (Router::new().route("/total", post(total))).route("/sort", post(sort));
    let order = |at: u32| json!({ "name": format!("item {}", at * 37 % 50), "price": at });
    let body: &str = Value::from_iter((0..14).map(order)).to_string().leak();

    let start = Instant::now();
    for route in routes.iter().cycle().take(REQUESTS as usize) {
        let span = match route.as_str() {
            "/total" => info_span!("/total"),
            _ => info_span!("/sort"),
        };
        ask(&router, route, body).instrument(span).await;
    }
    println!("{}", (start.elapsed() / REQUESTS).as_nanos());
}
