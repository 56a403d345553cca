//! Metrics over supplied counts, through the public interface.

mod files;
mod references;

use perfscope::Metrics;

fn metrics(definitions: &[(&str, &str, &str)]) -> Metrics {
    let object = |(name, formula, groups): &(&str, &str, &str)| serde_json::json!({"MetricName": name, "MetricExpr": formula, "MetricGroup": groups});
    let json = serde_json::Value::from_iter(definitions.iter().map(object));
    Metrics::from_json(&json.to_string()).unwrap()
}

/// Each reading as `name=value`, with its unit, and `!` if it is past its threshold.
#[track_caller]
fn show(metrics: &Metrics, selection: &str, counts: &[(&str, f64)]) -> String {
    let readings = metrics.evaluate(selection, counts.iter().copied()).unwrap();
    let show = |reading: &perfscope::MetricReading| {
        assert_eq!(reading.value().is_none(), reading.reason().is_some());
        let mark = if reading.past_threshold() == Some(true) {
            "!"
        } else {
            ""
        };
        match reading.value() {
            Some(value) => format!("{}={value}{}{mark}", reading.name(), reading.unit()),
            None => format!("{}=none", reading.name()),
        }
    };
    Vec::from_iter(readings.iter().map(show)).join(" ")
}
