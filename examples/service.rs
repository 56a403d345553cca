//! An axum service whose routes are each slow for a different reason.
//!
//! ```text
//! PERFSCOPE_LISTEN=on cargo run --release --example service -- 127.0.0.1:9464 &
//! wrk -d 60 http://127.0.0.1:9464/checkout/7 &
//! perfscope top $(pidof service)
//! curl 127.0.0.1:9464/metrics
//! ```
//!
//! Without an address it takes a free port on loopback. It prints the address that it listens on.
//! With `--load` in place of an address it sends itself requests, and exits.

use std::alloc::System;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{Request, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use perfscope::counted;
use perfscope::prometheus::{Collector, Series};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower::ServiceExt;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Shop {
    stock: tokio::sync::Mutex<u64>,
    journal: NamedTempFile,
    registry: Registry,
}

fn main() -> Outcome {
    let mut registry = Registry::default();
    let collector = Collector::new().series_of("different words", Series::ALL);
    registry.register_collector(Box::new(collector));
    let shop = Arc::new(Shop {
        stock: tokio::sync::Mutex::new(0),
        journal: NamedTempFile::new()?,
        registry,
    });
    let app: Router = Router::new()
        .route("/checkout/{id}", get(checkout))
        .route("/audit/{id}", get(audit))
        .route("/search/{id}", get(search))
        .route("/resize/{id}", get(resize))
        .route("/lookup/{id}", get(lookup))
        .route("/export/{lines}", get(export))
        .route("/words", post(words))
        .route("/metrics", get(metrics))
        .layer(perfscope::tower::Layer::new())
        .with_state(shop);

    // Too many for the machine, which only `resize` keeps busy.
    let workers: usize = 4 * std::thread::available_parallelism()?.get();
    let runtime = (tokio::runtime::Builder::new_multi_thread().worker_threads(workers))
        .thread_name("worker")
        .enable_all()
        .build()?;
    match std::env::args().nth(1).as_deref() {
        Some("--load") => runtime.block_on(load(&app, workers)),
        address => runtime.block_on(serve(address.unwrap_or("127.0.0.1:0"), app)),
    }
}

async fn serve(address: &str, app: Router) -> Outcome {
    let listener = TcpListener::bind(address).await?;
    println!("{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// Waits for a mutex, which each request holds while it asks another service.
async fn checkout(State(shop): State<Arc<Shop>>) {
    let mut stock = perfscope::scope_future!("lock the stock", shop.stock.lock()).await;
    charge_card().await;
    *stock += 1;
}

#[counted]
async fn charge_card() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Waits for a file, on the executor's thread. The sleep stands for a slow disk.
async fn audit(Path(id): Path<u64>, State(shop): State<Arc<Shop>>) -> StatusCode {
    let append = || -> io::Result<()> {
        let mut journal: File = File::options().append(true).open(&shop.journal)?;
        journal.lock()?;
        writeln!(journal, "{id}")?;
        std::thread::sleep(Duration::from_millis(2));
        Ok(())
    };
    append().map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK)
}

/// Makes a string of every candidate.
async fn search() -> String {
    let matches = (0..20_000_u64).filter(|item| black_box(format!("item {item}")).ends_with("77"));
    format!("{} matches\n", matches.count())
}

/// Only computes, but on more threads than there are CPUs.
async fn resize() {
    compute(3_000_000);
}

/// Rebuilds a large table for every 500th id.
async fn lookup(Path(id): Path<u64>) {
    if id.is_multiple_of(500) {
        black_box(vec![1_u8; 40 << 20]);
    }
    compute(5_000);
}

/// Answers at once, and then takes its time over the body.
async fn export(Path(lines): Path<u64>) -> Body {
    Body::from_stream(stream::iter(0..lines).then(async |line| {
        tokio::time::sleep(Duration::from_millis(10)).await;
        Ok::<String, Infallible>(format!("line {line}\n"))
    }))
}

#[inline(never)]
fn compute(steps: u64) {
    (0..steps).fold(1_u64, |state, step| {
        black_box(state.wrapping_mul(31) ^ step)
    });
}

async fn words(text: String) -> String {
    let mut region = perfscope::scope!("different words");
    let words: Vec<&str> = text.split_whitespace().collect();
    region.items(words.len() as u64);
    format!("{} different words\n", BTreeSet::from_iter(words).len())
}

async fn metrics(State(shop): State<Arc<Shop>>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    encode(&mut text, &shop.registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

/// Has so many clients make so many requests each, of one route after another.
async fn load(app: &Router, workers: usize) -> Outcome {
    let loads: [(&str, usize, usize); 5] = [
        ("checkout", 8, 25),
        ("audit", 2, 100),
        ("search", 1, 200),
        ("resize", workers.max(16), 10),
        ("lookup", 1, 2000),
    ];
    for (route, clients, requests) in loads {
        let ids_of = |client: usize| client * requests + 1..=(client + 1) * requests;
        let running: JoinSet<Outcome> = (0..clients)
            .map(|client| ask(app.clone(), route, ids_of(client)))
            .collect();
        running.join_all().await.into_iter().collect::<Outcome>()?;
    }
    Ok(())
}

async fn ask(app: Router, route: &str, ids: impl Iterator<Item = usize>) -> Outcome {
    for id in ids {
        let request = Request::get(format!("/{route}/{id}")).body(Body::empty())?;
        let response = app.clone().oneshot(request).await?;
        to_bytes(response.into_body(), usize::MAX).await?;
    }
    Ok(())
}
