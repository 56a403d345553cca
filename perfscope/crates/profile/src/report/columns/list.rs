//! Every column of the terminal's table, CSV, Markdown and the HTML page.
//!
//! A column appears in the formats that its entry gives it a heading for, in the order of this list.

use super::spec::CsvBatch::{First, Second, Third};
use super::spec::Per::{Event, Metric};
use super::spec::Section::{Bars, CallTimes, Items, Tree, Waits};
use super::spec::When::{AnyRow, ProfileHas};
use super::spec::{ColumnSpec, ITS_NAME, PageView, ValueKind as Kind, When, column};
use super::value::{Amount, Basis, CellInputs};
use crate::profile::{Figure, Place, Profile};

const HAS_POLLS: When = AnyRow(|it| it.row.polls.is_some());
const IS_ESTIMATED: When = AnyRow(|it| it.row.is_estimated());
const IS_REPEATED: When = ProfileHas(|profile| profile.runs.len() > 1);
const IS_SIMULATED: When = ProfileHas(Profile::is_simulated);

const ONE_CALL: &str = "time of one call";
const NOT_POLLED: &str = "Known only for futures, and spans that are entered more than once.";

#[rustfmt::skip]
pub(super) static COLUMNS: &[ColumnSpec] = &[
    column("path", Kind::Plain, |it| text(it.row.path.join(" > "))).csv(First),
    column("region", Kind::Plain, |it| text(it.row.name())).csv(First),
    column("scope", Kind::Plain, |it| text(it.row.scope.name())).csv(First),
    column("group", Kind::Plain, |it| text(it.row.place.to_string())).csv(First),
    column("calls", Kind::Calls, |it| whole(it.row.calls))
        .csv(First)
        .terminal(&[Tree, CallTimes], "", "calls")
        .markdown("Calls")
        .page("calls").page_width(64),
    column("open", Kind::Calls, |it| whole(it.row.open)).csv(First),
    column("cancelled_calls", Kind::Calls, |it| whole(it.row.cancelled_futures()?))
        .when(AnyRow(|it| it.row.cancelled_futures() > Some(0)))
        .csv(Third)
        .terminal(&[Tree, CallTimes], "", "cancelled")
        .markdown("Cancelled")
        .page("cancelled").page_width(80)
        .meaning("Calls whose future was dropped before it was ready. Call times include them, up to the drop.")
        .if_missing("Known only for futures, and not for spans."),
    column("items", Kind::Count, |it| whole(it.row.items?))
        .csv(First)
        .terminal(&[Items], "", "items"),
    column("too_short", Kind::Plain, |it| flag(it.profile.is_too_short(it.row))).csv(First),

    column("wall_ns", Kind::Time, |it| whole(it.row.wall()?.total))
        .error(wall_error)
        .sum_of(Basis::Wall)
        .csv(First)
        .terminal(&[Tree], "wall time", "total")
        .markdown("Wall")
        .page(ITS_NAME).drawn_as(PageView::Total),
    column("wall_ns.self", Kind::Time, |it| whole(it.row.wall()?.own))
        .error(self_wall_error)
        .sum_of(Basis::Wall)
        .csv(First)
        .terminal(&[Tree], "wall time", "self")
        .markdown("Self")
        .page(ITS_NAME).drawn_as(PageView::Own),
    column("wall_ns.share", Kind::Share, self_share)
        .error(self_share_error)
        .made_from(Basis::Wall)
        .terminal(&[Tree], "wall time", "self share"),
    column("wall_ns.per_item", Kind::Time, |it| per_item(it, it.row.wall()?.total))
        .error(|it| per_item(it, it.row.estimated.wall_error_ns.total))
        .made_from(Basis::Wall)
        .terminal(&[Items], "wall time", "per item"),

    // In a simulated profile, instructions stand in for wall time.
    column("weight", Kind::Count, |it| whole(it.profile.weight(it.row)?.total))
        .error(|it| whole(it.profile.weight_error(it.row).total))
        .sum_of(Basis::Exact)
        .when(IS_SIMULATED)
        .terminal(&[Tree], "instructions", "total")
        .markdown("Instructions")
        .page(ITS_NAME).drawn_as(PageView::Total),
    column("weight.self", Kind::Count, |it| whole(it.profile.weight(it.row)?.own))
        .error(|it| whole(it.profile.weight_error(it.row).own))
        .sum_of(Basis::Exact)
        .when(IS_SIMULATED)
        .terminal(&[Tree], "instructions", "self")
        .markdown("Self")
        .page(ITS_NAME).drawn_as(PageView::Own),
    column("weight.share", Kind::Share, self_share)
        .error(self_share_error)
        .when(IS_SIMULATED)
        .terminal(&[Tree], "instructions", "self share"),

    // Its value depends on the measure that the page's reader chooses.
    column("spread", Kind::Plain, |_| None)
        .when(IS_REPEATED)
        .page("spread").drawn_as(PageView::Spread).page_width(76)
        .if_missing("Known only for the sum of all groups, and if every run counted it."),
    column("spent", Kind::Parts, |it| it.profile.time_split(it.row).shares().map(Amount::Parts))
        .made_from(Basis::Waits)
        .when(AnyRow(|it| it.profile.time_split(it.row).shares().is_some()))
        .terminal(&[Bars], "", "spent")
        .page("its time").drawn_as(PageView::Split).page_width(180)
        .meaning("Where its total went. Sorts by the share that was not running.")
        .if_missing("Running, ready and blocked time were not all counted here."),

    column("min_ns", Kind::Time, |it| call_time(it, 0.0))
        .made_from(Basis::Durations)
        .csv(First)
        .terminal(&[CallTimes], ONE_CALL, "min"),
    column("p50_ns", Kind::Time, |it| call_time(it, 0.5))
        .made_from(Basis::Durations)
        .csv(First)
        .terminal(&[CallTimes], ONE_CALL, "p50")
        .markdown("p50")
        .page("median call").drawn_as(PageView::Sparkline).page_width(138)
        .if_missing("No call was timed."),
    column("p90_ns", Kind::Time, |it| call_time(it, 0.9))
        .made_from(Basis::Durations)
        .csv(First),
    column("p99_ns", Kind::Time, |it| call_time(it, 0.99))
        .made_from(Basis::Durations)
        .csv(First)
        .terminal(&[CallTimes], ONE_CALL, "p99")
        .markdown("p99"),
    column("p999_ns", Kind::Time, |it| call_time(it, 0.999))
        .made_from(Basis::Durations)
        .csv(Second)
        .terminal(&[CallTimes], ONE_CALL, "p99.9"),
    column("max_ns", Kind::Time, |it| call_time(it, 1.0))
        .made_from(Basis::Durations)
        .csv(First)
        .terminal(&[CallTimes], ONE_CALL, "max"),

    column("stopped", Kind::Plain, |it| flag(it.row.is_stopped))
        .when(AnyRow(|it| it.row.is_stopped))
        .csv(Second),
    column("simulated", Kind::Plain, |_| flag(true)).when(IS_SIMULATED).csv(Second),
    column("runs", Kind::Count, |it| whole(it.profile.runs.len() as u64))
        .when(IS_REPEATED)
        .csv(Second),
    column("calls.stddev", Kind::Count, |it| deviation(it, Figure::Calls))
        .when(IS_REPEATED)
        .csv(Second),
    column("wall_ns.stddev", Kind::Time, |it| deviation(it, Figure::Wall))
        .when(IS_REPEATED)
        .csv(Second),
    column(".stddev", Kind::OfEvent, |it| it.total().and(deviation(it, Figure::Event(it.name))))
        .per(Event)
        .when(IS_REPEATED)
        .csv(Second),

    column("polls", Kind::Calls, |it| whole(it.row.polls?.count))
        .when(HAS_POLLS)
        .csv(Second)
        .terminal(&[Waits], "polls", "count")
        .page("polls").page_width(64)
        .meaning("How often a future was polled, or a span entered again. During a poll its thread can run no other task.")
        .if_missing(NOT_POLLED),
    column("longest_poll_ns", Kind::Time, |it| whole(it.row.polls?.longest_ns?))
        .made_from(Basis::Durations)
        .when(HAS_POLLS)
        .csv(Second)
        .terminal(&[Waits], "polls", "longest")
        .page("longest poll")
        .if_missing(NOT_POLLED),
    column("suspended_ns", Kind::Time, |it| whole(it.row.suspended_ns()?))
        .sum_of(Basis::Durations)
        .when(HAS_POLLS)
        .csv(Second)
        .page("suspended").drawn_as(PageView::Total).page_width(104)
        .if_missing("Known only for futures and spans, and for some only over all groups."),

    column("", Kind::OfEvent, |it| whole(it.total()?))
        .error(count_error)
        .per(Event)
        .sum_of(Basis::EventTotal)
        .csv(First)
        .terminal(&[Tree], ITS_NAME, "total")
        .markdown(ITS_NAME)
        .page(ITS_NAME).drawn_as(PageView::Total),
    column(".self", Kind::OfEvent, |it| whole(it.own()?))
        .error(self_count_error)
        .per(Event)
        .sum_of(Basis::EventSelf)
        .csv(First)
        .terminal(&[Tree], ITS_NAME, "self")
        .page(ITS_NAME).drawn_as(PageView::Own),
    column(".coverage", Kind::Percent, |it| real(it.count()?.total.coverage()))
        .per(Event)
        .when(AnyRow(|it| it.count().is_some_and(|count| count.total.coverage() < 1.0)))
        .csv(First)
        .terminal(&[Tree], ITS_NAME, "ran"),
    column(".per_item", Kind::OfEvent, |it| per_item(it, it.total()?))
        .error(|it| per_item(it, it.count_error()?.total))
        .per(Event)
        .made_from(Basis::EventTotal)
        .when(AnyRow(|it| !it.is_peak() && it.index.is_some_and(|event| it.row.may_have_counted(event))))
        .terminal(&[Items], ITS_NAME, "per item"),

    column("", Kind::OfMetric, |it| real(it.metric()?.value))
        .error(metric_error)
        .per(Metric)
        .made_from(Basis::Metric)
        .csv(First)
        .terminal(&[Tree], ITS_NAME, ITS_NAME)
        .markdown(ITS_NAME)
        .page(ITS_NAME).drawn_as(PageView::Metric),

    column("mostly_overhead", Kind::Plain, |it| flag(it.row.is_mostly_overhead()))
        .when(AnyRow(|it| it.row.is_mostly_overhead()))
        .csv(Third),
    column("estimated", Kind::Plain, |it| flag(it.row.is_estimated())).when(IS_ESTIMATED).csv(Third),
    column("clock_only", Kind::Calls, |it| whole(it.row.estimated.clock_only)).when(IS_ESTIMATED).csv(Third),
    column("clockless", Kind::Calls, |it| whole(it.row.estimated.clockless)).when(IS_ESTIMATED).csv(Third),
    column("wall_ns.error", Kind::Time, wall_error).when(IS_ESTIMATED).csv(Third),
    column("wall_ns.self.error", Kind::Time, self_wall_error).when(IS_ESTIMATED).csv(Third),
    column(".error", Kind::OfEvent, count_error).per(Event).when(IS_ESTIMATED).csv(Third),
    column(".self.error", Kind::OfEvent, self_count_error).per(Event).when(IS_ESTIMATED).csv(Third),
    column(".error", Kind::OfMetric, metric_error).per(Metric).when(IS_ESTIMATED).csv(Third),
    column("part", Kind::Plain, |_| flag(true)).when(ProfileHas(Profile::is_part)).csv(Third),
];

/// What the columns of the less usual events mean.
#[rustfmt::skip]
pub(super) const EVENT_MEANINGS: &[(&str, &str)] = &[
    ("task-clock", "CPU time: how long the region's threads were running."),
    ("run-queue-time", "The time spent ready: waiting for a CPU."),
    ("blocked-time", "The time spent blocked."),
    ("voluntary-switches", "How often a thread gave up its CPU in order to wait."),
    ("involuntary-switches", "How often a thread that could have run on lost its CPU."),
    ("allocations", "Requests to Rust's global allocator, counted exactly. A realloc is one."),
    ("allocated-bytes", "The bytes that allocations asked for, whether or not they were freed."),
    ("frees", "Blocks given back to the allocator, in the region that gave them back."),
    ("freed-bytes", "The bytes in the blocks that were given back."),
    ("peak-bytes", "The most that one call held at once, above what was held when it began. Rows do not add up."),
    ("live-bytes", "What it allocated that nobody had freed when the profile was taken. From samples."),
    ("bytes-at-peak", "What it allocated that was live when the process held most. From samples."),
];

fn text(text: impl Into<String>) -> Option<Amount> {
    Some(Amount::Text(text.into()))
}

fn flag(is_set: bool) -> Option<Amount> {
    text(is_set.to_string())
}

fn whole(number: u64) -> Option<Amount> {
    Some(Amount::Whole(number))
}

fn real(number: f64) -> Option<Amount> {
    Some(Amount::Real(number))
}

fn call_time(inputs: &CellInputs, quantile: f64) -> Option<Amount> {
    whole(inputs.row.call_time.quantile(quantile)?)
}

fn per_item(inputs: &CellInputs, total: u64) -> Option<Amount> {
    let items: u64 = inputs.row.items.filter(|&items| items > 0)?;
    real(total as f64 / items as f64)
}

fn self_share(inputs: &CellInputs) -> Option<Amount> {
    share_of_tree(inputs, inputs.profile.weight(inputs.row)?.own)
}

fn self_share_error(inputs: &CellInputs) -> Option<Amount> {
    share_of_tree(inputs, inputs.profile.weight_error(inputs.row).own)
}

fn share_of_tree(inputs: &CellInputs, weight: u64) -> Option<Amount> {
    real(weight as f64 / inputs.self_of_tree().filter(|&sum| sum > 0.0)?)
}

fn wall_error(inputs: &CellInputs) -> Option<Amount> {
    inputs
        .row
        .wall()
        .and(whole(inputs.row.estimated.wall_error_ns.total))
}

fn self_wall_error(inputs: &CellInputs) -> Option<Amount> {
    inputs
        .row
        .wall()
        .and(whole(inputs.row.estimated.wall_error_ns.own))
}

fn count_error(inputs: &CellInputs) -> Option<Amount> {
    inputs.total().and(whole(inputs.count_error()?.total))
}

fn self_count_error(inputs: &CellInputs) -> Option<Amount> {
    inputs.own().and(whole(inputs.count_error()?.own))
}

fn metric_error(inputs: &CellInputs) -> Option<Amount> {
    real(inputs.metric_error()?)
}

/// How much one run's total varies. Runs keep no groups, so that is not known for a single one.
fn deviation(inputs: &CellInputs, figure: Figure) -> Option<Amount> {
    let spread = inputs.profile.spread(inputs.row, figure)?;
    real(spread.deviation).filter(|_| inputs.row.place == Place::Global)
}
