//! Metrics over counts that the caller supplies.

mod profile;

use std::collections::HashMap;
use std::path::Path;
use std::sync::OnceLock;

use perfscope_events::machine::Machine;
use perfscope_events::metric::{
    Count, Definition, Inputs, MachineFacts, Metric, MetricValue, Mistake,
};
use perfscope_events::reason::Reason;
use perfscope_events::tables::{MetricFile, catalog, select_for_keys, summarize};

use crate::error::Error;

/// Computes metrics from counts that came from anywhere, such as another tool.
///
/// It opens no counter. The built-in metrics are always known, and `#literals` have this machine's
/// values.
///
/// ```
/// let metrics = perfscope::Metrics::from_json(
///     r#"[{"MetricName": "hit_rate", "MetricExpr": "hits / (hits + misses)",
///          "ScaleUnit": "100%", "MetricThreshold": "hit_rate < 0.9"}]"#,
/// )?;
/// let counts = [("hits", 3.0), ("misses", 1.0), ("instructions", 8.0), ("cycles", 4.0)];
/// let readings = metrics.evaluate("hit_rate,IPC,branch_miss", counts)?;
///
/// assert_eq!(readings[0].value(), Some(75.0));
/// assert_eq!(readings[0].past_threshold(), Some(true));
/// assert_eq!(readings[1].value(), Some(2.0));
/// assert_eq!(readings[2].value(), None);
/// # Ok::<(), perfscope::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    definitions: Vec<Definition>,
    problems: Vec<Error>,
    machine: OnceLock<MachineFacts>,
}

impl Metrics {
    /// The built-in metrics alone.
    ///
    /// ```
    /// let metrics = perfscope::Metrics::new();
    /// ```
    pub fn new() -> Metrics {
        Metrics::default()
    }

    /// The built-in metrics, and those of a file in perf's JSON form.
    ///
    /// ```no_run
    /// let metrics = perfscope::Metrics::from_file("metrics.json")?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If no metric can be read from the file. Lesser mistakes are kept in
    /// [`problems`](Self::problems), and spoil only the metrics that they are in.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Metrics, Error> {
        Self::from_parsed(MetricFile::read(path.as_ref(), None))
    }

    /// As [`from_file`](Self::from_file), given the file's text.
    ///
    /// ```
    /// let json = r#"[{"MetricName": "per_row", "MetricExpr": "cycles / rows"}]"#;
    /// let metrics = perfscope::Metrics::from_json(json)?;
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn from_json(json: &str) -> Result<Metrics, Error> {
        Self::from_parsed(MetricFile::parse(json, "metrics", None))
    }

    fn from_parsed(file: MetricFile) -> Result<Metrics, Error> {
        let problems = summarize(file.problems);
        if file.definitions.is_empty() {
            return Err(Error::new(problems.join("; ")));
        }
        Ok(Metrics {
            definitions: file.definitions,
            problems: problems.into_iter().map(Error::new).collect(),
            machine: OnceLock::new(),
        })
    }

    /// The mistakes in the file, each with its line and cause.
    ///
    /// ```
    /// let json = r#"[{"MetricName": "per_row", "MetricExpr": "cycles / rows"}]"#;
    /// assert!(perfscope::Metrics::from_json(json)?.problems().is_empty());
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }

    /// Computes the metrics and groups that `selection` lists, as `PERFSCOPE_METRICS` would.
    ///
    /// Counts are named as the formulas name them, without backslashes. Clocks, `duration_time`,
    /// `user_time` and `system_time` are in nanoseconds. A count that is left out, or is not
    /// finite, leaves every metric that needs it with no value.
    ///
    /// ```
    /// let counts = [("branches", 50.0), ("branch-misses", 5.0)];
    /// let readings = perfscope::Metrics::new().evaluate("branch_miss,IPC", counts)?;
    /// assert_eq!(readings.len(), 2);
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `selection` has an unknown name, or a count is given twice. A metric that is broken or
    /// part of a cycle gives a reading with a [`reason`](MetricReading::reason) instead.
    pub fn evaluate<K: AsRef<str>>(
        &self,
        selection: &str,
        counts: impl IntoIterator<Item = (K, f64)>,
    ) -> Result<Vec<MetricReading>, Error> {
        let counts: Vec<(K, f64)> = counts.into_iter().collect();
        let mut supplied = Supplied(HashMap::new());
        let mut keys = Vec::new();
        for (name, value) in &counts {
            let name = name.as_ref();
            if supplied.0.insert(name, *value).is_some() {
                return Err(Error::new(format!("the count `{name}` is given twice")));
            }
            keys.extend(value.is_finite().then_some(name));
        }

        let facts = (self.machine).get_or_init(|| MachineFacts::of(&Machine::read(), false));
        let catalog = catalog(facts.clone(), self.definitions.clone(), None);
        let (set, mistakes) = select_for_keys(&catalog, &[], &keys, Some(selection));
        if let Some(unknown) = mistakes.iter().find(|m| matches!(m, Mistake::InList(_))) {
            return Err(Error::new(unknown.to_string()));
        }
        let values = set.evaluate(&supplied);
        let readings = set.shown().iter().cloned().zip(values);
        Ok(readings
            .map(|(metric, value)| MetricReading { metric, value })
            .collect())
    }
}

struct Supplied<'a>(HashMap<&'a str, f64>);

impl Inputs for Supplied<'_> {
    fn count(&self, key: &str) -> Option<Count> {
        self.0.get(key).copied().map(Count::plain)
    }

    fn duration_ns(&self) -> Option<f64> {
        self.0.get("duration_time").copied()
    }

    fn aggregated(&self) -> u32 {
        1
    }
}

/// One metric, as [`Metrics::evaluate`] computed it.
///
/// ```
/// let counts = [("branches", 50.0), ("branch-misses", 5.0)];
/// let readings = perfscope::Metrics::new().evaluate("branch_miss,IPC", counts)?;
/// for reading in readings {
///     println!("{}: {:?}", reading.name(), reading.value());
/// }
/// # Ok::<(), perfscope::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MetricReading {
    metric: Metric,
    value: Option<MetricValue>,
}

impl MetricReading {
    /// The metric's name.
    ///
    /// ```
    /// # let counts = [("branches", 50.0), ("branch-misses", 5.0)];
    /// # let readings = perfscope::Metrics::new().evaluate("branch_miss,IPC", counts)?;
    /// assert_eq!(readings[0].name(), "branch_miss");
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn name(&self) -> &str {
        &self.metric.name
    }

    /// The value, multiplied by the number in `ScaleUnit`. It is never infinite or NaN.
    ///
    /// ```
    /// # let counts = [("branches", 50.0), ("branch-misses", 5.0)];
    /// # let readings = perfscope::Metrics::new().evaluate("branch_miss,IPC", counts)?;
    /// assert_eq!(readings[0].value(), Some(10.0));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn value(&self) -> Option<f64> {
        Some(self.value?.value)
    }

    /// The unit in `ScaleUnit`, such as `%`; empty if there is none.
    ///
    /// ```
    /// # let counts = [("branches", 50.0), ("branch-misses", 5.0)];
    /// # let readings = perfscope::Metrics::new().evaluate("branch_miss,IPC", counts)?;
    /// assert_eq!(readings[0].unit(), "%");
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn unit(&self) -> &str {
        &self.metric.unit
    }

    /// Whether `MetricThreshold` holds; `None` if there is none, or it has no value.
    ///
    /// ```
    /// # let counts = [("branches", 50.0), ("branch-misses", 5.0)];
    /// # let readings = perfscope::Metrics::new().evaluate("branch_miss,IPC", counts)?;
    /// assert_eq!(readings[0].past_threshold(), Some(true));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn past_threshold(&self) -> Option<bool> {
        self.value?.past_threshold
    }

    /// Why there is no value; `None` if there is one.
    ///
    /// ```
    /// # let counts = [("branches", 50.0), ("branch-misses", 5.0)];
    /// # let readings = perfscope::Metrics::new().evaluate("branch_miss,IPC", counts)?;
    /// assert_eq!(readings[1].reason().is_some(), readings[1].value().is_none());
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    pub fn reason(&self) -> Option<&str> {
        let otherwise = "it divides by zero, overflows, or lacks `duration_time`";
        let reason = self
            .metric
            .unavailable
            .as_ref()
            .map_or(otherwise, Reason::as_str);
        self.value.is_none().then_some(reason)
    }
}
