//! One reading of a closure, outside the report.

use perfscope_profile::profile::Tally;

use super::counts::Counts;
use super::thread::with_recorder;
use crate::counters::{Amounts, Sums};
use crate::lifecycle;
use crate::record::{Recorder, Setup, this_thread};
use crate::sys::descriptors;
use crate::sys::totals::peak::PeakWatch;

/// Runs `work`, and returns its value with what it cost on the calling thread.
///
/// The reading gets no row in the report, though regions around and inside it count as usual. With
/// counting turned off or compiled out, `work` still runs and there are no counts.
///
/// ```
/// let (table, counts) = perfscope::measure(|| vec![1_u8; 1 << 20]);
/// match counts.get("page-faults") {
///     Some(faults) => println!("{} bytes took {faults} faults", table.len()),
///     None => println!("not counted: {:?}", counts.unavailable("page-faults")),
/// }
/// ```
#[inline(always)]
pub fn measure<T>(mut work: impl FnOnce() -> T) -> (T, Counts) {
    if lifecycle::is_off() {
        return (work(), Counts::none());
    }
    let mut start: Option<MeasurementStart> = None;
    begin(&mut start);
    // The compiler may otherwise move arithmetic that touches no memory out of the measurement.
    std::hint::black_box(&mut work);
    let value: T = work();
    std::hint::black_box(&value);
    (value, end(&mut start))
}

struct MeasurementStart {
    totals: Amounts,
    peak: Option<PeakWatch>,
    /// A forked child has other counters.
    generation: u32,
}

/// The reading is stored before the measurement begins, so that the closure is all that follows.
#[inline(never)]
fn begin(start: &mut Option<MeasurementStart>) {
    with_recorder(|recorder| {
        let peak_slots: Option<usize> = recorder.recording().setup.plan.peak_slots;
        recorder.start_measuring(|totals| {
            *start = Some(MeasurementStart {
                totals,
                peak: peak_slots.map(|_| PeakWatch::start()),
                generation: descriptors::generation(),
            })
        });
    });
}

#[inline(never)]
fn end(start: &mut Option<MeasurementStart>) -> Counts {
    let counts: Option<Option<Counts>> = this_thread::with(|recorder| {
        let mut amounts: Amounts = recorder.stop_measuring();
        let counts = start
            .take()
            .filter(|start| start.generation == descriptors::generation())
            .map(|start| {
                amounts.subtract(&start.totals);
                amounts.set_peak(&recorder.recording().setup.plan, start.peak);
                counts_of(&amounts, recorder)
            });
        drop(amounts);
        recorder.resume();
        counts
    });
    counts.flatten().unwrap_or_else(Counts::none)
}

/// Scales what the thread's meter gave for some intervals.
pub(super) fn counts_of(amounts: &Amounts, recorder: &Recorder) -> Counts {
    let Setup { plan, clock, .. } = recorder.recording().setup;
    let availability = &recorder.meter().counters().availability;
    let tallies: Vec<Option<Tally>> = Sums::new(amounts, plan, *clock).tallies_of_stretch(
        plan,
        availability,
        recorder.calibration(),
        |cost| cost.measure,
    );
    let wall_ns: u64 = clock.to_ns(
        amounts
            .all_running_ticks(plan)
            .wrapping_add(amounts.switched_ticks),
    );
    Counts::new(plan, tallies, wall_ns)
}
