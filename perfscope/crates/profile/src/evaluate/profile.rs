//! Other metrics over a profile that has already been recorded.

use perfscope_events::metric::Mistake;
use perfscope_events::tables::{catalog, select_for_keys};

use super::Metrics;
use crate::error::Error;
use crate::profile::Profile;

impl Profile {
    /// The same run, with the metrics and groups that `selection` lists in place of its own.
    ///
    /// The names are looked up in `metrics`, and then among those that the run was recorded with.
    /// `#literals` have the values of the machine that recorded it. A metric whose events were not
    /// counted has no value, and [`Profile::unavailable`] says why.
    ///
    /// ```
    /// use perfscope::{Metrics, Profile};
    ///
    /// let profile = Profile::from_json(
    ///     r#"{"format": 1, "aggregate": "global", "rows": [{
    ///         "path": ["parse"], "calls": 1, "wall_ns": {"total": 90, "self": 90},
    ///         "counts": {"cycles": {"total": 300, "self": 300, "coverage": 1},
    ///                    "instructions": {"total": 600, "self": 600, "coverage": 1}}}]}"#,
    /// )?;
    /// let profile = profile.evaluate(&Metrics::new(), "CPI")?;
    /// assert_eq!(profile.row(&["parse"]).and_then(|row| row.metric("CPI")), Some(0.5));
    /// # Ok::<(), perfscope::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `selection` has an unknown name.
    pub fn evaluate(&self, metrics: &Metrics, selection: &str) -> Result<Profile, Error> {
        let recorded = &self.metrics;
        let definitions = metrics
            .definitions
            .iter()
            .chain(&recorded.definitions)
            .cloned()
            .collect();
        let catalog = catalog(recorded.machine.clone(), definitions, None);
        let keys: Vec<&str> = self.events().collect();
        let (selected, mistakes) =
            select_for_keys(&catalog, &recorded.counters, &keys, Some(selection));
        if let Some(unknown) = mistakes
            .iter()
            .find(|mistake| matches!(mistake, Mistake::InList(_)))
        {
            return Err(Error::new(unknown.to_string()));
        }
        let mut profile = self.clone();
        profile.replace_metrics(selected);
        Ok(profile)
    }
}
