//! Counts async functions on tokio. Each is charged for its own polls, on whichever thread.
//!
//! ```sh
//! cargo run --release --example tasks
//! ```

use std::time::Duration;

use perfscope::counted;
use serde_json::{Value, json};
use tokio::task::{JoinError, JoinSet};

const REQUESTS: u64 = 200;

/// Mostly waits, so its call time is far above its wall time, which covers only its polls.
#[counted(name = "db::query")]
async fn query(id: u64) -> Vec<Value> {
    tokio::time::sleep(Duration::from_millis(1 + id % 10)).await;
    (0..500)
        .map(|row| json!({ "request": id, "row": row }))
        .collect()
}

#[counted]
fn render(rows: Vec<Value>) -> String {
    Value::Array(rows).to_string()
}

#[counted]
async fn handle(id: u64) -> usize {
    render(query(id).await).len()
}

#[counted]
async fn serve() -> Result<usize, JoinError> {
    let mut requests: JoinSet<usize> = JoinSet::new();
    for id in 0..REQUESTS {
        // Without the context, each spawned task would be a root of its own.
        requests.spawn(perfscope::context().wrap(handle(id)));
    }
    let mut bytes: usize = 0;
    while let Some(length) = requests.join_next().await {
        bytes += length?;
    }
    Ok(bytes)
}

#[tokio::main]
async fn main() -> Result<(), JoinError> {
    println!("{REQUESTS} responses, {} bytes", serve().await?);
    Ok(())
}
