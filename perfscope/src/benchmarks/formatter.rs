//! Counts with their units and prefixes, for criterion's reports.

use std::cell::Cell;

use perfscope_profile::profile::EventInfo;
use perfscope_profile::report::text::printable;

use super::padding::{JITTER, OFFSET};

/// A value below this is the offset that stands in for a count of 0. Even one event in the longest
/// sample comes to more for each iteration.
const SMALLEST_COUNT: f64 = 1e-18;

/// A benchmark's throughput, and what it is of.
type Amount = (u64, &'static str);

pub(crate) struct Formatter {
    /// What a count is multiplied by to give the first of `units`.
    scale: f64,
    /// Each a thousand times the one before.
    units: Vec<&'static str>,
    /// Anything less is the padding of the current benchmark, and is shown as 0.
    floor: Cell<f64>,
}

impl Formatter {
    pub(super) fn new(event: &EventInfo) -> Formatter {
        let name = printable(if event.unit.is_empty() {
            &event.key
        } else {
            &event.unit
        });
        let units: Vec<&'static str> = match &*name {
            "ns" => vec!["ns", "µs", "ms", "s"],
            "bytes" => vec!["B", "kB", "MB", "GB"],
            // Criterion asks for names that live for ever.
            _ => ["", "k ", "M ", "G ", "T "]
                .map(|prefix| &*format!("{prefix}{name}").leak())
                .to_vec(),
        };
        Formatter {
            scale: event.scale,
            units,
            floor: Cell::new(SMALLEST_COUNT),
        }
    }

    /// Hides the padding of a benchmark with this count for each iteration, if that is known.
    pub(super) fn prepare_for(&self, typical: Option<f64>) {
        self.floor.set(match typical {
            Some(0.0) => f64::INFINITY,
            Some(count) => SMALLEST_COUNT.max(count * JITTER),
            None => SMALLEST_COUNT,
        });
    }

    fn unpadded(&self, value: f64) -> f64 {
        if value < self.floor.get() { 0.0 } else { value }
    }

    /// What to multiply a count like `typical` by, and the unit that results.
    fn unit_for(&self, typical: f64) -> (f64, &'static str) {
        let (mut factor, mut step) = (self.scale, 0);
        while typical * factor >= 999.995 && step + 1 < self.units.len() {
            (factor, step) = (factor / 1000.0, step + 1);
        }
        (factor, self.units[step])
    }

    fn quantity(&self, count: f64) -> String {
        let (factor, unit) = self.unit_for(count);
        format!("{:>6} {unit}", five_digits(count * factor))
    }

    pub(crate) fn value(&self, value: f64) -> String {
        self.quantity(self.unpadded(value))
    }

    pub(crate) fn throughput(&self, amount: Amount, value: f64) -> String {
        match amount {
            (0, item) => format!("no {item}s"),
            (amount, item) => format!(
                "{}/{item}",
                self.quantity(self.unpadded(value) / amount as f64)
            ),
        }
    }

    /// Plots need the padding.
    pub(crate) fn for_plots(&self, typical: f64, values: &mut [f64]) -> &'static str {
        let (factor, unit) = match typical < SMALLEST_COUNT {
            true => (1.0 / OFFSET, "offset only, the count is 0"),
            false => self.unit_for(typical),
        };
        values.iter_mut().for_each(|value| *value *= factor);
        unit
    }

    pub(crate) fn throughputs_for_plots(
        &self,
        (amount, item): Amount,
        values: &mut [f64],
    ) -> &'static str {
        values
            .iter_mut()
            .for_each(|value| *value *= self.scale / amount.max(1) as f64);
        format!("{}/{item}", self.units[0]).leak()
    }

    pub(crate) fn for_machines(&self, values: &mut [f64]) -> &'static str {
        for value in values {
            *value = self.unpadded(*value) * self.scale;
        }
        self.units[0]
    }
}

/// As criterion prints times, except that what did happen never rounds to 0.
fn five_digits(value: f64) -> String {
    match value {
        0.0 => "0.0000".to_owned(),
        ..1e-4 => format!("{value:.4e}"),
        _ => {
            let magnitude: f64 = (value * (1.0 + 5e-6)).log10().floor();
            format!("{value:.*}", (4.0 - magnitude).max(0.0) as usize)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_and_units() {
        let shown = |event: &str, value| Formatter::new(&EventInfo::named(event)).value(value);
        assert_eq!(shown("cycles", 16.0), "16.000 cycles");
        assert_eq!(shown("cycles", 999.999), "1.0000 k cycles");
        assert_eq!(shown("cycles", 2.5e9), "2.5000 G cycles");
        assert_eq!(shown("cycles", 0.0625), "0.062500 cycles");
        assert_eq!(shown("cycles", 3e-7), "3.0000e-7 cycles");
        assert_eq!(shown("cycles", OFFSET), "0.0000 cycles");
        assert_eq!(shown("task-clock", 1500.0), "1.5000 µs");
        assert_eq!(shown("task-clock", 4e12), "4000.0 s");
    }

    #[test]
    fn an_event_with_a_scale_is_shown_in_its_unit() {
        let event = EventInfo {
            unit: "MiB".into(),
            scale: 0.25,
            ..EventInfo::named("reads")
        };
        let formatter = Formatter::new(&event);
        assert_eq!(formatter.value(10.0), "2.5000 MiB");
        assert_eq!(formatter.throughput((2, "bit"), 10.0), "1.2500 MiB/bit");
        assert_eq!(formatter.throughput((0, "byte"), 10.0), "no bytes");
    }

    #[test]
    fn the_spread_of_the_jitter_is_not_shown() {
        let formatter = Formatter::new(&EventInfo::named("cycles"));
        formatter.prepare_for(Some(10.0 / JITTER));
        assert_eq!(formatter.value(3.0), "0.0000 cycles");
        assert_eq!(formatter.value(30.0), "30.000 cycles");
    }
}
