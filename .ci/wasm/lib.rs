//! Uses the whole interface where there is no clock, process id or file. Any panic is a trap.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use perfscope::{Config, Format, Profile, counted, scope};

#[counted]
fn double(value: u32) -> u32 {
    value * 2
}

#[counted]
async fn task(value: u32) -> u32 {
    double(value)
}

#[unsafe(no_mangle)]
pub extern "C" fn run() -> u32 {
    let config = Config::new()
        .events("inst_retired.any")
        .output("run.%p.json");
    let config = config.interval(Duration::from_secs(1)).signals(true);
    config.install().unwrap();

    let mut guard = scope!("guard");
    guard.items(1);
    let parent = perfscope::context();
    let guards = (
        perfscope::scope_named("named"),
        parent.enter(),
        perfscope::process_scope("process"),
        perfscope::system_scope("system"),
    );
    let polled = pin!(parent.wrap(task(10))).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(polled, Poll::Ready(20));
    let (answer, counts) = perfscope::measure(|| double(21));
    assert_eq!((counts.wall_ns(), counts.get("task-clock")), (None, None));
    drop((guards, guard));

    let profile = perfscope::snapshot();
    assert_eq!(profile.rows().len(), 0);
    for format in [Format::Table, Format::Json, Format::Csv, Format::Html] {
        assert!(!profile.render(format).is_empty());
    }
    assert!(profile.save("run.json").is_err() && Profile::load("run.json").is_err());
    perfscope::reset();
    answer
}
