//! What a node keeps of the work that was not measured in full, for a snapshot to divide.

use super::pace::{Detail, Pace};
use crate::counters::{Amounts, EdgeCounts, Word};

/// A pool's single figures. Times are in ticks.
#[derive(Clone, Copy)]
pub(in crate::record) enum Field {
    /// Wall time that is known to be this node's.
    Timed,
    /// Wall time of the clockless laps that ended here, which may be any joined node's.
    Untimed,
    /// How often the coarse clock stepped while this node was current, and the untimed wall time
    /// that those steps stand for. The latter is signed.
    Hits,
    HitTime,
    /// The same two times for the laps that led up to this node's drawn calls.
    UntimedBeforeDraws,
    HitTimeBeforeDraws,
    /// Time off the CPU that is taken to be this node's, and that may be any joined node's.
    OwnAway,
    PooledAway,
    /// The length of the windows that [`Column::Guessed`] comes from, and the part of that which
    /// lay before their long last intervals.
    GuessedTime,
    DoubtfulTime,
    /// The edges in [`Column::Pooled`] at which no counter was read.
    FramelessEdges,
    ClocklessEdges,
    ClockOnlyEdges,
    /// Of the intervals that follow the edges of drawn calls: the sum of their weights, of the
    /// weights' squares, and of their weighted wall times and times off the CPU.
    Weights,
    SquaredWeights,
    DrawnTime,
    DrawnAway,
    /// Sums of squares, as the bits of an `f64`, for the errors: of each weighted time off the CPU,
    /// and of each wall time, weighted after squaring.
    DrawnAwaySquares,
    DrawnTimeSquares,
    /// The clockless calls that a drawn one stands for in the percentiles.
    RepresentedCalls,
    /// The entries that have been allowed with each of [`Detail::SAVING`], used or not.
    ClocklessAllowed,
    ClockOnlyAllowed,
    /// For each of the node's paces, the entries that have been allowed since its last draw.
    OuterSinceDraw,
    RecursiveSinceDraw,
}

const FIELDS: usize = Field::RecursiveSinceDraw as usize + 1;
const ALLOWED: [Field; 2] = [Field::ClocklessAllowed, Field::ClockOnlyAllowed];
const SINCE_DRAW: [Field; 2] = [Field::OuterSinceDraw, Field::RecursiveSinceDraw];

/// A pool's figures for each slot.
#[derive(Clone, Copy)]
pub(super) enum Column {
    /// From the windows that ended here.
    Pooled,
    /// The part of a window that is put down to a long interval of this node's.
    Guessed,
    /// The weighted sum over the drawn intervals, and that of their squares as the bits of an `f64`.
    Drawn,
    DrawnSquares,
}

const COLUMNS: usize = Column::DrawnSquares as usize + 1;

/// Only its node's thread writes it. A snapshot reads it with no lock, and so may see one window
/// half added. That is far less than any estimate's error.
#[derive(Debug)]
pub(in crate::record) struct Pool {
    fields: [Word; FIELDS],
    /// For each pace, the mean number of entries between two draws.
    gaps: [Word; 2],
    columns: Box<[Word]>,
}

/// A pool at one instant.
#[derive(Debug)]
pub(in crate::record) struct PoolFigures {
    fields: [u64; FIELDS],
    columns: Vec<u64>,
}

impl Pool {
    pub(in crate::record) fn new(slot_count: usize) -> Box<Pool> {
        let pool = Box::new(Pool {
            fields: Default::default(),
            gaps: Default::default(),
            columns: (0..COLUMNS * slot_count).map(|_| Word::default()).collect(),
        });
        Word::touch(&pool.fields);
        Word::touch(&pool.columns);
        pool
    }

    #[inline(always)]
    pub(in crate::record) fn field(&self, field: Field) -> &Word {
        &self.fields[field as usize]
    }

    pub(super) fn column(&self, column: Column) -> &[Word] {
        let slot_count: usize = self.columns.len() / COLUMNS;
        &self.columns[column as usize * slot_count..][..slot_count]
    }

    pub(super) fn gap(&self, pace: usize) -> &Word {
        &self.gaps[pace]
    }

    /// Lets the `index`th of the node's `paces` make just this many entries before its next draw.
    pub(super) fn allow(&self, paces: &[Pace; 2], index: usize, entries: u32) {
        let pace: &Pace = &paces[index];
        for detail in Detail::SAVING {
            let new: u32 = if pace.detail() == detail { entries } else { 0 };
            let growth: u64 = u64::from(new).wrapping_sub(pace.left(detail).into());
            pace.set_left(detail, new);
            self.field(ALLOWED[detail.index()]).add(growth);
            self.field(SINCE_DRAW[index]).add(growth);
        }
    }

    /// The entries that a draw of this pace now stands for.
    pub(super) fn take_weight(&self, pace: usize) -> u64 {
        let since_draw: &Word = self.field(SINCE_DRAW[pace]);
        // It is below 0 only if a signal handler changed the pace in the middle of an entry.
        let weight: u64 = since_draw.get().cast_signed().max(0).cast_unsigned();
        since_draw.set(0);
        weight
    }

    pub(in crate::record) fn read(&self, paces: &[Pace; 2]) -> PoolFigures {
        let mut fields: [u64; FIELDS] = self.fields.each_ref().map(Word::get);
        for (field, unused) in unused(paces) {
            fields[field as usize] = fields[field as usize].saturating_sub(unused);
        }
        PoolFigures {
            fields,
            columns: self.columns.iter().map(Word::get).collect(),
        }
    }

    pub(in crate::record) fn clear(&self, paces: &[Pace; 2]) {
        (self.fields.iter().chain(&self.columns)).for_each(|word| word.set(0));
        unused(paces).for_each(|(field, unused)| self.field(field).add(unused));
    }
}

/// The entries that have been allowed and not yet made, with each field that includes them.
fn unused(paces: &[Pace; 2]) -> impl Iterator<Item = (Field, u64)> {
    (paces.iter().zip(SINCE_DRAW)).flat_map(|(pace, since_draw)| {
        Detail::SAVING.into_iter().flat_map(move |detail| {
            [ALLOWED[detail.index()], since_draw].map(|field| (field, pace.left(detail).into()))
        })
    })
}

impl PoolFigures {
    pub(in crate::record) fn get(&self, field: Field) -> u64 {
        self.fields[field as usize]
    }

    /// The entries that were made with this one of [`Detail::SAVING`].
    pub(in crate::record) fn entries(&self, detail: Detail) -> u64 {
        self.get(ALLOWED[detail.index()])
    }

    /// The entries since the last draw, which no drawn call stands for yet.
    pub(super) fn undrawn_entries(&self) -> u64 {
        SINCE_DRAW.map(|field| self.get(field)).iter().sum()
    }

    pub(in crate::record) fn is_blank(&self) -> bool {
        self.fields == [0; FIELDS]
    }

    pub(super) fn amounts(&self, column: Column) -> Amounts {
        let slot_count: usize = self.columns.len() / COLUMNS;
        Amounts {
            slots: self.columns[column as usize * slot_count..][..slot_count].to_vec(),
            edges: match column {
                Column::Pooled => EdgeCounts {
                    clockless: self.get(Field::ClocklessEdges),
                    clock_only: self.get(Field::ClockOnlyEdges),
                    frameless: self.get(Field::FramelessEdges),
                    general: 0,
                },
                _ => EdgeCounts::default(),
            },
            ..Amounts::default()
        }
    }
}
