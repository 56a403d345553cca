//! The tower layer, under a real server.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, Response, StatusCode, header};
use axum::routing::{any, get};
use futures_util::{StreamExt, stream};
use perfscope::scope;
use perfscope::tower::Layer;
use tokio::runtime::Runtime;
use tower::{Layer as _, ServiceExt, service_fn};

use crate::support::*;
use crate::{MS, eventually, listening, paths};

/// So many lines of two bytes, each of which takes 20 ms.
fn lines(count: usize) -> Body {
    Body::from_stream(stream::iter(0..count).then(async |_| {
        tokio::time::sleep(Duration::from_millis(20)).await;
        drop(scope!("line"));
        Ok::<&str, Infallible>("x\n")
    }))
}

fn serve() -> (Runtime, SocketAddr) {
    let app: Router = Router::new()
        .route("/users/{id}", any(async || "Ann"))
        .route("/stream", get(async || lines(5)))
        .route(
            "/sized",
            get(async || ([(header::CONTENT_LENGTH, "6")], lines(3))),
        )
        .route("/endless", get(async || lines(usize::MAX)))
        .route(
            "/cached",
            get(async || (StatusCode::NOT_MODIFIED, lines(1))),
        )
        .layer(Layer::new());
    let runtime = Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let address: SocketAddr = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, app).into_future());
    (runtime, address)
}

fn send(address: SocketAddr, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    let text = format!("{request} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n");
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn ask(address: SocketAddr, request: &str) -> String {
    std::io::read_to_string(send(address, request)).unwrap()
}

#[test]
fn each_method_and_route_has_a_row_and_the_unmatched_share_one() {
    child().check(|_| {
        let (_runtime, address) = serve();
        assert!(ask(address, "GET /users/1").contains("content-length: 3\r\n"));
        for request in [
            "GET /users/2?a",
            "PUT /users/2",
            "BREW /users/3",
            "GET /a",
            "POST /b",
        ] {
            ask(address, request);
        }
        let calls = Vec::from_iter(
            totals()
                .rows()
                .map(|row| format!("{} {}", row.calls(), row.name())),
        );
        assert_eq!(
            calls,
            [
                "2 (unmatched)",
                "2 GET /users/{id}",
                "1 OTHER /users/{id}",
                "1 PUT /users/{id}"
            ]
        );
    });
}

#[test]
fn a_call_lasts_until_its_body_has_been_sent() {
    child().check(|_| {
        let (_runtime, address) = serve();
        for request in [
            "GET /stream",
            "GET /sized",
            "HEAD /stream",
            "GET /cached",
            "GET /users/1",
        ] {
            ask(address, request);
        }
        let profile = totals();
        for route in profile.rows().filter(|row| row.path().len() == 1) {
            let figures = (route.calls(), route.open(), route.cancelled_calls());
            assert_eq!(figures, (1, 0, Some(0)), "{}", route.name());
        }
        assert!(row(&profile, &["GET /stream"]).call_time_ns(0.5) >= Some(100 * MS));
        assert_eq!(row(&profile, &["GET /stream", "line"]).calls(), 5);
    });
}

#[test]
fn a_request_is_in_flight_until_its_client_hangs_up() {
    listening().check(|_| {
        let (_runtime, address) = serve();
        let mut client: TcpStream = send(address, "GET /endless?token=secret");
        client.read_exact(&mut [0; 10]).unwrap();
        let profile = perfscope::snapshot();
        let call = &profile.in_flight().unwrap()[0];
        assert_eq!(
            (call.path(), call.label()),
            (vec!["GET /endless"], Some("/endless"))
        );
        drop(client);
        eventually(|| row(&totals(), &["GET /endless"]).cancelled_calls() == Some(1));
        assert_eq!(perfscope::snapshot().in_flight(), Some(&[][..]));
    });
}

#[test]
fn any_service_can_name_its_routes_and_its_work_in_call_is_counted() {
    child().check(|_| {
        let service = service_fn(|_: Request<Body>| {
            drop(scope!("at once"));
            async { Err::<Response<Body>, &str>("failed") }
        });
        let layer = Layer::new().route_by(|uri| uri.path().starts_with("/a").then_some("/a*"));
        for path in ["/a1", "/a2", "/b"] {
            let request = Request::get(path).body(Body::empty()).unwrap();
            assert!(block_on(layer.layer(service).oneshot(request)).is_err());
        }
        assert_eq!(
            paths(),
            [
                "(unmatched)",
                "(unmatched) > at once",
                "GET /a*",
                "GET /a* > at once"
            ]
        );
        let profile = totals();
        let route = row(&profile, &["GET /a*"]);
        assert_eq!(
            (route.calls(), route.open(), route.cancelled_calls()),
            (2, 0, Some(0))
        );
    });
}
