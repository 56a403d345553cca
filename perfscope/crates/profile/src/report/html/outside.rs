//! Figures for the work that has no row, above all for that outside every region.

use super::columns::{Columns, FrameWeight, PageCells};
use super::samples::{measure_of, samples_of};
use crate::profile::samples::{OUTSIDE_REGIONS, SampleAmount};
use crate::profile::{
    CPU_TIME, FunctionTable, Place, Profile, Row, Scope, WHOLE_PROGRAM, error_of_sum,
};
use crate::report::estimates;

/// Rows with no figures, in the order of [`Row::key`].
pub(super) fn made_up_rows(profile: &Profile) -> Vec<Row> {
    // That row stands for the work outside regions already.
    if profile.rows.iter().any(|row| row.name() == WHOLE_PROGRAM) {
        return Vec::new();
    }
    let sampled = profile
        .sample_sets()
        .flat_map(|it| it.missing_rows(profile));
    let mut rows: Vec<Row> = sampled.collect();
    let is_global: bool = profile
        .rows
        .first()
        .is_some_and(|it| it.place == Place::Global);
    if is_global && profile.process_cpu.is_some_and(|it| it.outside_ns > 0) {
        rows.push(Row::empty(
            vec![OUTSIDE_REGIONS.into()],
            Scope::Thread,
            Place::Global,
            0,
        ));
    }
    rows.sort_by(|a, b| a.key().cmp(&b.key()));
    rows.dedup_by(|a, b| a.key() == b.key());
    rows
}

/// What the samples and the process's CPU time tell of one of the [`made_up_rows`].
pub(super) fn cells(profile: &Profile, row: &Row, columns: &Columns) -> PageCells {
    let mut cells: PageCells = columns.empty_cells();
    for samples in profile.sample_sets() {
        let amount: SampleAmount = samples_of(profile, samples, &[row]).amount;
        if let Some(measure) = measure_of(profile, samples, columns).filter(|_| amount.weight > 0) {
            let alone = FunctionTable {
                whole: amount,
                ..FunctionTable::default()
            };
            let (weight, error): (f64, f64) = (
                amount.weight as f64,
                alone.error_of(amount).max(samples.unseen as f64),
            );
            match samples.user_only || samples.is_partial {
                true => cells.set_measure(measure, ("≥~", weight), error),
                false => cells.set_measure(measure, estimates::signed(weight, error), error),
            }
        }
    }
    if let Some(cpu) = profile.process_cpu
        && (row.name(), &row.place) == (OUTSIDE_REGIONS, &Place::Global)
        && let Some(clock) = profile.event_index(CPU_TIME)
        && let Some(measure) = columns.position(FrameWeight::Event(clock))
    {
        // It is what the outermost regions leave of an exact whole, so it has their error.
        let roots =
            (profile.rows.iter()).filter(|it| it.scope == Scope::Thread && it.path.len() == 1);
        let error: f64 = roots
            .map(|it| it.count_error(clock).total)
            .fold(0, error_of_sum) as f64;
        cells.set_measure(
            measure,
            estimates::signed(cpu.outside_ns as f64, error),
            error,
        );
    }
    cells
}
