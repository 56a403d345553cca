//! A small HTTP service that serves its regions to Prometheus. Five of its handlers are slow, each
//! for a different reason.
//!
//! ```text
//! cargo run --example service -- 127.0.0.1:9464
//! curl -d 'to be or not to be' 127.0.0.1:9464/words
//! curl 127.0.0.1:9464/checkout
//! curl 127.0.0.1:9464/metrics
//! ```
//!
//! Without an address it takes a free port on loopback. It prints the address that it listens on.
//! With `--load` in place of an address it calls the five handlers itself, and exits.

use std::alloc::System;
use std::collections::BTreeSet;
use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use perfscope::counted;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tempfile::NamedTempFile;
use tiny_http::{Header, Request, Response, Server};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

#[global_allocator]
static ALLOCATOR: perfscope::Allocator<System> = perfscope::Allocator::new(System);

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

const OPEN_METRICS: &str =
    "Content-Type: application/openmetrics-text; version=1.0.0; charset=utf-8";
const LONGEST_BODY: u64 = 1 << 20;

/// Each handler's address, and its load: so many clients, each with so many requests.
const HANDLERS: [(&str, u64, u64); 5] = [
    ("/checkout", 8, 25),
    ("/audit", 2, 100),
    ("/search", 1, 200),
    ("/resize", 16, 10),
    ("/lookup", 1, 2000),
];

struct State {
    stock: tokio::sync::Mutex<u64>,
    journal: NamedTempFile,
}

fn main() -> Outcome {
    let state = Arc::new(State {
        stock: tokio::sync::Mutex::new(0),
        journal: NamedTempFile::new()?,
    });
    // Too many for the machine, which only `resize` keeps busy.
    let workers: usize = 4 * std::thread::available_parallelism()?.get();
    let runtime: Runtime = (tokio::runtime::Builder::new_multi_thread().worker_threads(workers))
        .thread_name("worker")
        .enable_time()
        .build()?;
    match std::env::args().nth(1).as_deref() {
        Some("--load") => runtime.block_on(load(&state)),
        address => serve(address.unwrap_or("127.0.0.1:0"), &runtime, &state),
    }
}

async fn load(state: &Arc<State>) -> Outcome {
    let cpus = std::thread::available_parallelism()?.get() as u64;
    for (url, clients, requests) in HANDLERS {
        let mut running: JoinSet<io::Result<()>> = JoinSet::new();
        for client in 0..if url == "/resize" {
            clients.max(4 * cpus)
        } else {
            clients
        } {
            let state: Arc<State> = Arc::clone(state);
            running.spawn(async move {
                for request in 1..=requests {
                    handle(url, client * requests + request, &state).await?;
                }
                Ok(())
            });
        }
        running
            .join_all()
            .await
            .into_iter()
            .collect::<io::Result<()>>()?;
    }
    Ok(())
}

async fn handle(url: &str, id: u64, state: &State) -> io::Result<()> {
    match url {
        "/checkout" => checkout(id, state).await,
        "/audit" => audit(id, state).await?,
        "/search" => search(id).await,
        "/resize" => resize(id).await,
        _ => lookup(id).await,
    }
    Ok(())
}

/// Holds a mutex while it waits for another service.
#[counted]
async fn checkout(id: u64, state: &State) {
    perfscope::label(format_args!("id={id}"));
    let mut stock = state.stock.lock().await;
    tokio::time::sleep(Duration::from_millis(1)).await;
    *stock += 1;
}

/// Waits for a file, on the executor's thread. The sleep stands for a slow disk.
#[counted]
async fn audit(id: u64, state: &State) -> io::Result<()> {
    perfscope::label(format_args!("id={id}"));
    let mut journal: File = File::options().append(true).open(&state.journal)?;
    journal.lock()?;
    writeln!(journal, "{id}")?;
    std::thread::sleep(Duration::from_millis(2));
    Ok(())
}

/// Makes a string of every candidate.
#[counted]
async fn search(id: u64) {
    perfscope::label(format_args!("id={id}"));
    black_box(
        (0..20_000_u64)
            .filter(|item| black_box(format!("item {item}")).ends_with("77"))
            .count(),
    );
}

/// Only computes, but on more threads than there are CPUs.
#[counted]
async fn resize(id: u64) {
    perfscope::label(format_args!("id={id}"));
    compute(3_000_000);
}

/// Rebuilds a large table at every 500th request.
#[counted]
async fn lookup(id: u64) {
    perfscope::label(format_args!("id={id}"));
    if id.is_multiple_of(500) {
        black_box(vec![1_u8; 40 << 20]);
    }
    compute(5_000);
}

fn compute(steps: u64) {
    (0..steps).fold(1_u64, |state, step| {
        black_box(state.wrapping_mul(31) ^ step)
    });
}

fn serve(address: &str, runtime: &Runtime, state: &State) -> Outcome {
    let mut registry = Registry::default();
    let collector = perfscope::prometheus::Collector::new();
    let collector = collector.series_of("different words", perfscope::prometheus::Series::ALL);
    registry.register_collector(Box::new(collector));

    let server = Server::http(address)?;
    println!("{}", server.server_addr());

    for (id, mut request) in (1..).zip(server.incoming_requests()) {
        let response = match request.url() {
            "/metrics" => {
                let mut text = String::new();
                encode(&mut text, &registry)?;
                Response::from_string(text).with_header(OPEN_METRICS.parse::<Header>().unwrap())
            }
            "/words" => match answer(&mut request) {
                Ok(text) => Response::from_string(text),
                Err(error) => Response::from_string(format!("{error}\n")).with_status_code(400),
            },
            url if HANDLERS.iter().any(|&(known, ..)| known == url) => {
                match runtime.block_on(handle(url, id, state)) {
                    Ok(()) => Response::from_string("done\n"),
                    Err(error) => Response::from_string(format!("{error}\n")).with_status_code(500),
                }
            }
            _ => Response::from_string("try /words or /metrics\n").with_status_code(404),
        };
        if let Err(error) = request.respond(response) {
            eprintln!("cannot respond: {error}");
        }
    }
    Ok(())
}

#[counted]
fn answer(request: &mut Request) -> io::Result<String> {
    let text = io::read_to_string(request.as_reader().take(LONGEST_BODY + 1))?;
    if text.len() as u64 > LONGEST_BODY {
        return Err(io::Error::other("the text is longer than 1 MiB"));
    }
    Ok(format!("{} different words\n", different_words(&text)))
}

fn different_words(text: &str) -> usize {
    let mut region = perfscope::scope!("different words");
    let words: Vec<&str> = text.split_whitespace().collect();
    region.items(words.len() as u64);
    BTreeSet::from_iter(words).len()
}
