//! A running processor always uses energy, so an energy count of 0 is reported as missing.

use perfscope_events::reason::{Cause, Reason};

use super::{EventInfo, Profile};

pub fn still_energy_counter() -> Reason {
    let explanation = "the energy counter stood still, as it does in most virtual machines";
    Reason::new(Cause::Untrustworthy, explanation)
        .with_remedy("use bare metal, and scopes that are longer than its step of about 1 ms")
}

impl EventInfo {
    pub fn is_energy(&self) -> bool {
        self.unit == "Joules"
    }
}

impl Profile {
    /// Takes the value from each row in which an energy counter stood still. A row's calls must
    /// have been added up already: one short call may see no step, while their sum is right.
    #[doc(hidden)]
    pub fn discard_still_energy(&mut self) {
        for (index, event) in self
            .events
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_energy())
        {
            let counts = self
                .rows
                .iter_mut()
                .filter_map(|row| row.counts.get_mut(index));
            let discarded: usize = counts
                .filter_map(|count| count.take_if(|it| it.total.raw == 0))
                .count();
            if discarded > 0 && !self.is_counted(index) {
                self.unavailable
                    .insert(event.key.clone(), still_energy_counter());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::tests::{MS, recorded, row};
    use crate::profile::{Aggregate, Place};

    #[test]
    fn an_energy_counter_that_stood_still_is_not_counted() {
        let rows = vec![
            row(
                "long",
                Place::Global,
                50 * MS,
                &[Some(0), Some(900), Some(0)],
            ),
            row("short", Place::Global, 1, &[Some(0), Some(0), Some(0)]),
        ];
        let mut profile = recorded(&["still", "moving", "page-faults"], rows);
        (profile.events.iter_mut().take(2)).for_each(|event| event.unit = "Joules".to_owned());
        profile.discard_still_energy();
        let profile = profile.regroup(Aggregate::Global).unwrap();

        let counts = |name| {
            ["still", "moving", "page-faults"].map(|key| profile.row(&[name]).unwrap().count(key))
        };
        assert_eq!(counts("long"), [None, Some(900), Some(0)]);
        assert_eq!(counts("short"), [None, None, Some(0)]);
        assert!(
            profile
                .unavailable("still")
                .unwrap()
                .contains("stood still")
        );
        assert_eq!(profile.unavailable("moving"), None);
    }
}
