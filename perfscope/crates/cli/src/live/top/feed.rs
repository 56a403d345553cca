//! Polls the process for its profile. It has its own thread, so that keys still work while the
//! process is stopped and does not answer.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use perfscope_profile::error::Error;
use perfscope_profile::profile::{Aggregate, CPU_TIME, FunctionTable, Profile, Row, Scope};

use crate::live::process::{Process, Totals, Window};

const PERIOD: Duration = Duration::from_secs(1);

/// The pause is this many times as long as the last answer took, so that a large profile does
/// not slow the process down.
const ANSWERING_SHARE: u32 = 20;

/// Rates and latencies cover this many of the latest periods.
const PERIODS_SHOWN: usize = 5;

pub(super) const MOST_IN_FLIGHT: usize = 1000;

pub(super) const SAMPLING: Duration = Duration::from_secs(3);

/// Asks the feed to sample CPU time for a while.
pub(super) struct Sample;

pub(super) enum News {
    /// What the latest periods came to, except that each row has all its open calls.
    Recent(Box<Profile>),
    Failure(Error),
    Sampled(Result<FunctionTable, Error>),
}

/// Returns once the receiver of `news` has been dropped.
pub(super) fn run(process: &Process, orders: &Receiver<Sample>, news: &Sender<News>) {
    let mut history: VecDeque<Totals> = VecDeque::new();
    let mut sampling: Option<(Instant, Window)> = None;
    loop {
        let start = Instant::now();
        let recent = (process.totals(MOST_IN_FLIGHT)).and_then(|now| recent(now, &mut history));
        let recent: News = recent.map_or_else(News::Failure, |it| News::Recent(it.into()));
        if news.send(recent).is_err() {
            return;
        }
        let left = sampling.as_ref().map(|(end, _)| *end - Instant::now());
        let pause: Duration = pause_after(start.elapsed()).min(left.unwrap_or(Duration::MAX));
        if orders.recv_timeout(pause).is_ok() {
            match process.begin_window(SAMPLING, Some(CPU_TIME)) {
                Ok(window) => sampling = Some((Instant::now() + SAMPLING, window)),
                Err(error) => _ = news.send(News::Sampled(Err(error))),
            }
        }
        if let Some((_, window)) = sampling.take_if(|(end, _)| Instant::now() >= *end) {
            _ = news.send(News::Sampled(functions_in(window, process)));
        }
    }
}

fn functions_in(window: Window, process: &Process) -> Result<FunctionTable, Error> {
    let mut profile: Profile = process.end_window(window)?;
    profile.heap.clear();
    process.name_samples(&mut profile, &[]);
    (profile.function_tables().into_iter().next())
        .ok_or_else(|| Error::new("no samples were taken"))
}

/// The pause has a cap, since a slow answer may only mean that the process was stopped.
fn pause_after(answer: Duration) -> Duration {
    (answer * ANSWERING_SHARE).clamp(PERIOD, 10 * PERIOD)
}

fn recent(now: Totals, history: &mut VecDeque<Totals>) -> Result<Profile, Error> {
    let all: Profile = now.sum()?.coarsen(Aggregate::Global)?;
    let mut recent: Profile = match history.front().map(|earliest| now.since(earliest)) {
        Some(Ok(period)) => period.coarsen(Aggregate::Global)?,
        // At first, and after a reset, the totals are all that there is.
        _ => {
            history.clear();
            all.clone()
        }
    };
    history.push_back(now);
    if history.len() > PERIODS_SHOWN {
        history.pop_front();
    }
    // A region whose calls are all stuck has done nothing lately, and is the one to look at.
    recent.rows.iter_mut().for_each(|row| row.open = 0);
    let mut stuck: Vec<Row> = Vec::new();
    for row in all.rows.into_iter().filter(|row| row.open > 0) {
        match recent.rows.binary_search_by(|it| it.key().cmp(&row.key())) {
            Ok(at) => recent.rows[at].open = row.open,
            Err(_) => stuck.push(Row {
                open: row.open,
                ..Row::empty(row.path, row.scope, row.place, recent.events.len())
            }),
        }
    }
    recent.rows.extend(stuck);
    recent.rows.retain(|row| row.scope == Scope::Thread);
    recent.regroup(Aggregate::Global)
}
