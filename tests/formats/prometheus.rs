//! The collector, scraped by a real Prometheus on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use crate::samples::AWKWARD_NAMES;
use crate::tools;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

struct Server {
    process: Child,
    address: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn eventually<T>(what: &str, attempt: impl Fn() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn post(address: &str, path: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers = format!(
        "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}",
        body.len()
    );
    stream
        .write_all(format!("POST {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes())
        .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response.split_once("\r\n\r\n").unwrap().1.to_owned()
}

/// Cargo builds examples for a whole `cargo test`, but not for one test alone.
fn build_example() -> PathBuf {
    let output = Command::new(env!("CARGO"))
        .args([
            "build",
            "--offline",
            "--example",
            "service",
            "--message-format",
            "json",
        ])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let built = messages
        .flatten()
        .find(|message| message["target"]["name"] == "service");
    built.unwrap()["executable"].as_str().unwrap().into()
}

fn start_example(program: &Path, aggregate: &str) -> Server {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PERFSCOPE_AGGREGATE", aggregate)
        .stdout(Stdio::piped());
    let mut server = Server {
        process: command.spawn().unwrap(),
        address: String::new(),
    };
    let stdout = BufReader::new(server.process.stdout.take().unwrap());
    server.address = stdout.lines().next().unwrap().unwrap();
    server
}

struct Prometheus {
    server: Server,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    /// Returns once every target has been scraped without error.
    fn scraping(program: &Path, targets: &[&str]) -> Prometheus {
        let folder = tempfile::tempdir().unwrap();
        let job = json!({ "job_name": "test", "scrape_interval": "1s", "static_configs": [{ "targets": targets }] });
        std::fs::write(
            folder.path().join("config.yml"),
            json!({ "scrape_configs": [job] }).to_string(),
        )
        .unwrap();
        let log = folder.path().join("log");
        let process = Command::new(program)
            .args(["--config.file=config.yml", "--storage.tsdb.path=data"])
            .args(["--web.listen-address=127.0.0.1:0", "--log.format=json"])
            .current_dir(folder.path())
            .stderr(std::fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let mut server = Server {
            process,
            address: String::new(),
        };
        server.address = eventually("Prometheus to listen", || {
            let log = std::fs::read_to_string(&log).unwrap();
            let mut entries = log.lines().flat_map(serde_json::from_str::<Value>);
            Some(
                entries.find(|entry| entry["msg"] == "Listening on")?["address"]
                    .as_str()?
                    .to_owned(),
            )
        });
        let prometheus = Prometheus {
            server,
            _folder: folder,
        };
        eventually("every target to be up", || {
            (prometheus.number("sum(up)")? == targets.len() as f64).then_some(())
        });
        prometheus
    }

    /// Nothing until Prometheus is ready.
    fn query(&self, expression: &str) -> Option<Vec<Value>> {
        let encoded: String = expression
            .bytes()
            .map(|byte| format!("%{byte:02x}"))
            .collect();
        let answer = post(
            &self.server.address,
            "/api/v1/query",
            &format!("query={encoded}"),
        );
        let answer: Value = serde_json::from_str(&answer).ok()?;
        assert_eq!(answer["status"], "success", "{answer}");
        answer["data"]["result"].as_array().cloned()
    }

    fn number(&self, expression: &str) -> Option<f64> {
        self.query(expression)?.first()?["value"][1]
            .as_str()?
            .parse()
            .ok()
    }
}

#[test]
fn prometheus_sums_two_processes() {
    let Some(program) = tools::find(&["prometheus"]) else {
        return;
    };
    let example = build_example();
    let services = [
        start_example(&example, "global"),
        start_example(&example, "thread"),
    ];
    for (service, requests) in services.iter().zip([3, 4]) {
        for _ in 0..requests {
            assert_eq!(
                post(&service.address, "/words", "to be or not to be"),
                "4 different words\n"
            );
        }
    }

    let prometheus = Prometheus::scraping(&program, &[&services[0].address, &services[1].address]);
    let inner = r#"path="POST /words > different words""#;
    let sum = |series: &str| prometheus.number(&format!("sum(perfscope_{series}{{{inner}}})"));
    assert_eq!(sum("calls_total"), Some(7.0));
    assert_eq!(sum("items_total"), Some(42.0));
    assert_eq!(sum("call_duration_seconds_count"), Some(7.0));
    let median = format!(
        "histogram_quantile(0.5, sum by (le) (perfscope_call_duration_seconds_bucket{{{inner}}}))"
    );
    assert!(prometheus.number(&median).unwrap() > 0.0);

    // Whatever this machine can count, each process has either a count or a reason.
    for event in ["task-clock", "page-faults"] {
        let counted = format!(r#"perfscope_events_total{{{inner},event="{event}"}}"#);
        let excused = format!(r#"perfscope_event_unavailable{{event="{event}"}}"#);
        assert_eq!(
            prometheus.number(&format!(
                "count(count by (instance) ({counted} or {excused}))"
            )),
            Some(2.0),
            "{event}"
        );
    }
    let both = "perfscope_events_total and on (instance, event) perfscope_event_unavailable";
    assert_eq!(prometheus.query(both), Some(Vec::new()));
}

/// Each `promql` block of the manual, after the comment that it begins with.
fn queries_of_the_manual() -> Vec<(&'static str, &'static str)> {
    let blocks = include_str!("../../docs/prometheus.md")
        .split("```promql\n")
        .skip(1);
    (blocks.filter_map(|block| block.split_once("```")?.0.split_once('\n'))).collect()
}

#[test]
fn the_manuals_queries_give_what_the_service_did() {
    let Some(program) = tools::find(&["prometheus"]) else {
        return;
    };
    let service: Server = start_example(&build_example(), "global");
    let get = |path: &str| {
        let mut stream = TcpStream::connect(&service.address).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream
    };
    // Each export takes 100 ms, mostly asleep, and every other one is abandoned.
    let load = || {
        for path in ["/resize/1", "/export/10"] {
            std::io::read_to_string(get(path)).unwrap();
        }
        get("/export/100000").read_exact(&mut [0]).unwrap();
    };
    load();
    let prometheus = Prometheus::scraping(&program, &[&service.address]);
    eventually("the load to be in several scrapes", || {
        load();
        (prometheus.number("min(changes(perfscope_calls_total[5m]))")? >= 3.0).then_some(())
    });

    let queries: Vec<(&str, &str)> = queries_of_the_manual();
    let value = |subject: &str, label: &str| -> f64 {
        let (_, query) = queries.iter().find(|it| it.0.contains(subject)).unwrap();
        let series: Vec<Value> = prometheus.query(query).unwrap();
        let found = series
            .iter()
            .find(|it| it["metric"].to_string().contains(label));
        found.expect(subject)["value"][1]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    let resize = |series: &str, more: &str| {
        let selector = format!(r#"perfscope_{series}{{path="GET /resize/{{id}}"{more}}}"#);
        prometheus.number(&selector).unwrap()
    };
    let mean_cpu: f64 =
        resize("events_total", r#",event="task-clock""#) / resize("calls_total", "");
    assert!(queries[0].0.contains("CPU seconds for each request"));
    assert!((0.5..2.0).contains(&(value("CPU seconds", "resize") / mean_cpu)));
    assert!(value("CPU seconds", "export") < value("CPU seconds", "resize"));
    assert!(value("most CPUs busy", "resize") > 0.0);
    assert!((1e-6..0.9).contains(&value("in no region", "")));
    assert!(value("99th percentile", "export") >= 0.1);
    assert!((0.25..0.75).contains(&value("cancelled", "export")));
    assert_eq!(value("cancelled", "resize"), 0.0);
    assert!(value("suspended", "export") >= 0.03);
    for (subject, query) in queries {
        let has_series: bool = !prometheus.query(query).unwrap().is_empty();
        assert!(has_series || subject.contains("hardware"), "{subject}");
    }
}

#[test]
fn awkward_names_stay_label_values() {
    let Some(program) = tools::find(&["prometheus"]) else {
        return;
    };
    perfscope::Config::new().output("none").install().unwrap();
    for (name, _) in AWKWARD_NAMES {
        drop(perfscope::scope_named(name));
    }
    let mut registry = Registry::default();
    registry.register_collector(Box::new(perfscope::prometheus::Collector::new()));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();

    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let address = server.server_addr().to_string();
    std::thread::spawn(move || {
        let header: tiny_http::Header = "Content-Type: application/openmetrics-text; version=1.0.0"
            .parse()
            .unwrap();
        for request in server.incoming_requests() {
            let _ = request
                .respond(tiny_http::Response::from_string(&text).with_header(header.clone()));
        }
    });

    let series = Prometheus::scraping(&program, &[&address])
        .query("perfscope_calls_total")
        .unwrap();
    let region = |series: &Value| {
        series["metric"]["region"]
            .as_str()
            .unwrap()
            .replace(r"\\", r"\")
    };
    let mut regions: Vec<String> = series.iter().map(region).collect();
    let mut expected = AWKWARD_NAMES.map(|(_, shown)| shown);
    regions.sort_unstable();
    expected.sort_unstable();
    assert_eq!(regions, expected);
}
