//! A small HTTP service that serves its regions to Prometheus.
//!
//! ```text
//! cargo run --example service -- 127.0.0.1:9464
//! curl -d 'to be or not to be' 127.0.0.1:9464/words
//! curl 127.0.0.1:9464/metrics
//! ```
//!
//! Without an address it takes a free port on loopback. It prints the address that it listens on.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{self, Read};

use perfscope::counted;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tiny_http::{Header, Request, Response, Server};

const OPEN_METRICS: &str =
    "Content-Type: application/openmetrics-text; version=1.0.0; charset=utf-8";
const LONGEST_BODY: u64 = 1 << 20;

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));

    let server = Server::http(std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:0"))?;
    println!("{}", server.server_addr());

    for mut request in server.incoming_requests() {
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
