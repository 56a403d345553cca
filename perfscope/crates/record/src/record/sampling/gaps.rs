//! The ways in which samples can be missing, and what a report says of each.

use perfscope_events::reason::Reason;

/// Timers may miss this share of the CPU time, or this much of it, by chance.
const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_NS: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Gaps {
    /// How many threads could not be sampled, and why the last could not.
    pub(super) unsampled: Option<(u64, Reason)>,
    /// Why the collector's thread could not be started.
    pub(super) no_collector: Option<String>,
    pub(super) lost: u64,
    /// Whether a ring has been full, and the kernel has yet to say what it dropped.
    pub(super) has_untold_loss: bool,
    pub(super) was_throttled: bool,
    /// Whether the event has had to take turns at a hardware counter.
    pub(super) has_taken_turns: bool,
    /// Why sampling ended early, on all threads or some.
    pub(super) stopped: Option<&'static str>,
    /// Samples whose region could not be told.
    pub(super) unplaced: u64,
    pub(super) has_lacked_slots: bool,
    pub(super) left_out: u64,
    /// With timers: the CPU time that was sampled, and that was used.
    pub(super) time_ns: Option<(u64, u64)>,
}

impl Gaps {
    pub(super) fn note_unsampled(&mut self, reason: Reason) {
        let earlier: u64 = self.unsampled.as_ref().map_or(0, |(count, _)| *count);
        self.unsampled = Some((earlier + 1, reason));
    }

    pub(super) fn warnings(&self, event: &str) -> Vec<String> {
        let less_often: String = match event.contains(['/', ':']) {
            true => "sample less often, with a `period=N` term".to_owned(),
            false => format!("sample less often, as with `{event}/period=N/`"),
        };
        let loss: Option<String> = match (self.lost, self.has_untold_loss) {
            (0, false) => None,
            (0, true) => Some("samples may have been lost".to_owned()),
            (lost, false) => Some(format!("{lost} samples were lost")),
            (lost, true) => Some(format!("at least {lost} samples were lost")),
        };
        let missed_share = |(sampled, used): (u64, u64)| {
            let missed: u64 = used.saturating_sub(sampled);
            Some(missed as f64 / used as f64)
                .filter(|&it| it > NOTABLE_SHARE && missed > NOTABLE_NS)
        };
        let warnings = [
            (self.unsampled.as_ref())
                .map(|(count, reason)| format!("{event} was not sampled on {count} thread(s): {reason}")),
            loss.map(|loss| match &self.no_collector {
                Some(error) => format!("{loss}: no thread could be started to collect them: {error}"),
                None => format!("{loss}: they came faster than they were collected; {less_often}"),
            }),
            self.has_taken_turns.then(|| format!(
                "{event} was sampled for only part of the time: it had to share the hardware \
                 counters; count fewer events"
            )),
            self.was_throttled.then(|| format!(
                "samples are missing: the kernel held them to kernel.perf_event_max_sample_rate; \
                 {less_often}"
            )),
            (self.stopped).map(|cause| format!("{event} was sampled for only part of the work: {cause}")),
            (self.unplaced > 0).then(|| format!(
                "{} samples are left out: they were collected too late to tell their regions; {less_often}",
                self.unplaced
            )),
            self.has_lacked_slots.then(|| {
                "some samples of regions are shown as outside them: too many threads were in regions at once"
                    .to_owned()
            }),
            (self.left_out > 0).then(|| format!(
                "{} samples at new addresses are left out: the memory for samples was full",
                self.left_out
            )),
            self.time_ns.and_then(missed_share).map(|share| format!(
                "the timers missed {:.0}% of the CPU time, as they do that of threads which block \
                 SIGURG or are very short; allow perf_event to sample all of it",
                share * 100.0
            )),
        ];
        warnings.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Change = fn(&mut Gaps);

    #[test]
    fn each_way_of_missing_samples_has_its_own_warning_and_no_other() {
        let cases: [(Change, &str); 12] = [
            (
                |it| it.note_unsampled(Reason::unsupported("no")),
                "cycles was not sampled on 1 thread",
            ),
            (
                |it| it.has_untold_loss = true,
                "samples may have been lost: they came faster",
            ),
            (|it| it.lost = 3, "3 samples were lost: they came faster"),
            (
                |it| (it.lost, it.has_untold_loss) = (3, true),
                "at least 3 samples were lost",
            ),
            (
                |it| (it.lost, it.no_collector) = (3, Some("no".into())),
                "3 samples were lost: no thread",
            ),
            (
                |it| it.has_taken_turns = true,
                "cycles was sampled for only part of the time",
            ),
            (
                |it| it.was_throttled = true,
                "samples are missing: the kernel held them",
            ),
            (
                |it| it.stopped = Some("why"),
                "cycles was sampled for only part of the work: why",
            ),
            (
                |it| it.unplaced = 3,
                "3 samples are left out: they were collected too late",
            ),
            (
                |it| it.has_lacked_slots = true,
                "some samples of regions are shown as outside",
            ),
            (
                |it| it.left_out = 3,
                "3 samples at new addresses are left out",
            ),
            (
                |it| it.time_ns = Some((1 << 30, 1 << 32)),
                "the timers missed 75% of",
            ),
        ];
        for (change, words) in cases {
            let mut gaps = Gaps {
                time_ns: Some((19 << 30, 20 << 30)),
                ..Gaps::default()
            };
            assert_eq!(gaps.warnings("cycles"), [""; 0]);
            change(&mut gaps);
            let warnings: Vec<String> = gaps.warnings("cycles");
            assert!(
                matches!(&warnings[..], [only] if only.starts_with(words)),
                "{warnings:?}"
            );
        }
    }
}
