//! A row as it is spelled in the file, and its conversions.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::profile::{Estimated, Histogram, MIN_RUNNING_NS, Scope, Split, Tally};

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a row")]
pub(super) struct SavedRow<'a> {
    #[serde(borrow)]
    pub(super) path: Vec<Text<'a>>,
    #[serde(borrow)]
    pub(super) group: Option<Text<'a>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) scope: Scope,
    pub(super) calls: u64,
    #[serde(default)]
    pub(super) open: u64,
    /// Absent from a future's row only if it is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cancelled_calls: Option<u64>,
    pub(super) items: Option<u64>,
    /// Null only if the row is stopped or simulated. It may not be left out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub(super) wall_ns: Option<Split<u64>>,
    #[serde(borrow)]
    pub(super) counts: Entries<'a, Option<SavedCount>>,
    /// For other programs. A loaded profile computes its metrics anew.
    #[serde(skip_deserializing)]
    pub(super) metrics: Entries<'a, Option<f64>>,
    /// The raw tallies of counts that are null because they ran too briefly. Merged with others,
    /// they may have run long enough for an estimate.
    #[serde(borrow, default, skip_serializing_if = "Entries::is_empty")]
    pub(super) uncounted: Entries<'a, SavedTallies>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) call_ns: Option<SavedCallTime>,
    /// Never absent from a future's row, except in files of the first release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) untimed_calls: Option<u64>,
    #[serde(rename = "async", default, skip_serializing_if = "is_default")]
    pub(super) is_async: bool,
    #[serde(rename = "split", default, skip_serializing_if = "is_default")]
    pub(super) is_split: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) polls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) longest_poll_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) suspended_ns: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lifetime_ns: u64,
    #[serde(borrow, default, skip_serializing_if = "Vec::is_empty")]
    pub(super) slowest: Vec<SavedSlowCall<'a>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub(super) estimated: Option<SavedEstimates<'a>>,
    /// Only in a flat view. For a call tree it is worked out anew.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) nested_edges_ns: u64,
    #[serde(rename = "stopped", default, skip_serializing_if = "is_default")]
    pub(super) is_stopped: bool,
}

/// All that is not exact in a row. Whatever is left out is 0.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a row's estimates")]
pub(super) struct SavedEstimates<'a> {
    #[serde(default, skip_serializing_if = "is_default")]
    clock_only: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    clockless: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    wall_error_ns: Split<u64>,
    #[serde(borrow, default, skip_serializing_if = "Entries::is_empty")]
    pub(super) count_errors: Entries<'a, Split<u64>>,
}

impl<'a> SavedEstimates<'a> {
    pub(super) fn new(
        estimated: Estimated,
        count_errors: impl Iterator<Item = (&'a str, Split<u64>)>,
    ) -> Self {
        SavedEstimates {
            clock_only: estimated.clock_only,
            clockless: estimated.clockless,
            wall_error_ns: estimated.wall_error_ns,
            count_errors: count_errors
                .filter(|(_, error)| !is_default(error))
                .collect(),
        }
    }

    pub(super) fn estimated(&self) -> Estimated {
        Estimated {
            clock_only: self.clock_only,
            clockless: self.clockless,
            wall_error_ns: self.wall_error_ns,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a slow call")]
pub(super) struct SavedSlowCall<'a> {
    pub(super) call_ns: u64,
    pub(super) wall_ns: Option<u64>,
    #[serde(default)]
    pub(super) start_ns: u64,
    #[serde(default)]
    pub(super) started_us: u64,
    #[serde(borrow)]
    pub(super) thread: Text<'a>,
    #[serde(borrow)]
    pub(super) label: Option<Text<'a>>,
    #[serde(borrow)]
    pub(super) counts: Entries<'a, Option<u64>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a count with total, self and coverage")]
pub(super) struct SavedCount {
    total: u64,
    #[serde(rename = "self")]
    own: Option<u64>,
    coverage: f64,
    /// For total and self. It is all that an exact, uncompensated count needs besides its values.
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled_ns: Option<[u64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    raw: Option<SavedTallies>,
}

impl SavedCount {
    pub(super) fn new(count: &Split<Tally>) -> Option<SavedCount> {
        let Split { total, own } = *count;
        let is_exact = |tally: Tally| {
            Tally {
                error: 0,
                is_peak: false,
                ..tally
            } == exact(tally.raw, tally.enabled)
        };
        let is_plain = is_exact(total) && is_exact(own);
        Some(SavedCount {
            total: total.value()?,
            own: own.value(),
            coverage: total.coverage(),
            enabled_ns: is_plain.then_some([total.enabled, own.enabled]),
            raw: (!is_plain).then(|| SavedTallies::new(count)),
        })
    }

    /// The values that the file shows always win: the detail is used only if it leads to them.
    pub(super) fn tallies(&self, wall_ns: Split<u64>) -> Result<Split<Tally>, String> {
        let coverage = self.coverage;
        if !(coverage > 0.0 && coverage <= 1.0) {
            return Err(format!(
                "a count's coverage is {coverage}, but must be above 0 and at most 1"
            ));
        }
        if let Some(raw) = self.raw.as_ref().map(SavedTallies::tallies)
            && (raw.total.value(), raw.own.value()) == (Some(self.total), self.own)
            && (raw.total.coverage() - coverage).abs() < 1e-9
        {
            return Ok(raw);
        }
        let rebuild = |value: Option<u64>, enabled: u64| match value {
            None => Tally::scale(0, enabled.max(1), 0),
            Some(value) if coverage == 1.0 => exact(value, enabled),
            Some(value) => {
                let running = ((enabled as f64 * coverage) as u64).max(MIN_RUNNING_NS);
                let enabled = (running as f64 / coverage).round() as u64;
                let raw = (value as f64 * coverage) as u64;
                Tally {
                    raw,
                    enabled,
                    running,
                    scaled: value,
                    ..Tally::default()
                }
            }
        };
        let [total_ns, own_ns] = self.enabled_ns.unwrap_or([wall_ns.total, wall_ns.own]);
        Ok(Split {
            total: rebuild(Some(self.total), total_ns),
            own: rebuild(self.own, own_ns),
        })
    }
}

fn exact(value: u64, enabled: u64) -> Tally {
    Tally::scale(value, enabled, enabled)
}

/// Total and self, as arrays because there can be a million of them.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedTallies([[u64; 6]; 2]);

impl SavedTallies {
    pub(super) fn new(count: &Split<Tally>) -> SavedTallies {
        SavedTallies(
            [count.total, count.own]
                .map(|t| [t.raw, t.enabled, t.running, t.scaled, t.unseen, t.overhead]),
        )
    }

    pub(super) fn tallies(&self) -> Split<Tally> {
        let [total, own] = self
            .0
            .map(|[raw, enabled, running, scaled, unseen, overhead]| Tally {
                error: 0,
                is_peak: false,
                raw,
                enabled,
                running,
                scaled,
                unseen,
                overhead,
            });
        Split { total, own }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedCallTime {
    min: u64,
    #[serde(skip_deserializing)]
    p50: u64,
    #[serde(skip_deserializing)]
    p99: u64,
    #[serde(skip_deserializing)]
    p999: u64,
    max: u64,
    /// Each bucket's lowest time, and its calls.
    histogram: Vec<(u64, u64)>,
}

impl SavedCallTime {
    pub(super) fn new(times: &Histogram) -> Option<SavedCallTime> {
        Some(SavedCallTime {
            min: times.min()?,
            p50: times.quantile(0.5)?,
            p99: times.quantile(0.99)?,
            p999: times.quantile(0.999)?,
            max: times.max()?,
            histogram: times
                .buckets()
                .map(|(range, calls)| (*range.start(), calls))
                .collect(),
        })
    }

    pub(super) fn histogram(&self) -> Histogram {
        let mut times = Histogram::with_capacity(self.histogram.len());
        for &(ns, calls) in &self.histogram {
            times.record(ns, calls);
        }
        times.set_range(self.min, self.max);
        times
    }
}

/// A string that is copied out of the file only if it has escapes.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Text(Cow::Borrowed(text))
    }
}

/// A JSON object whose keys keep their order.
pub(super) struct Entries<'a, T>(pub(super) Vec<(Text<'a>, T)>);

impl<T> Entries<'_, T> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for Entries<'_, T> {
    fn default() -> Self {
        Entries(Vec::new())
    }
}

impl<'a, T> FromIterator<(&'a str, T)> for Entries<'a, T> {
    fn from_iter<I: IntoIterator<Item = (&'a str, T)>>(entries: I) -> Self {
        Entries(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
    }
}

impl<T: Serialize> Serialize for Entries<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Entries<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder<'a, T>(PhantomData<Entries<'a, T>>);

        impl<'de: 'a, 'a, T: Deserialize<'de>> Visitor<'de> for InOrder<'a, T> {
            type Value = Entries<'a, T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Entries)
            }
        }

        deserializer.deserialize_map(InOrder(PhantomData))
    }
}
