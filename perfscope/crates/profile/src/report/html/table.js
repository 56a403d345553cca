// The region table: its columns, and the label of each line.

import { element, explain, regionName } from "./common/dom.js";
import { startGrid } from "./common/grid.js";
import { CHARACTER_WIDTH } from "./common/headings.js";
import { duration, percent, quantity } from "./common/numbers.js";
import { state, watch } from "./common/state.js";
import {
  callersOf,
  FIRST_NAME_ID,
  figure,
  isLowerBound,
  listedRegions,
  report,
  whereabouts,
} from "./data.js";
import { sparkline } from "./distribution.js";
import { EVENT_MEANINGS, explainedTag, SPREAD_MEANING } from "./legend.js";
import {
  marked,
  metricTip,
  metricValue,
  metricValueTip,
  ONLY_CHILDREN,
  regionTip,
} from "./tips.js";
import { splitSummary, splitTable, timeShares } from "./waits.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Region} Region */
/** @typedef {import("./common/headings.js").Column} Column */

const FIGURE_WIDTH = 92;
const NOT_POLLED = "Known only for futures and spans.";

/** @type {Map<string, number>} The largest figure of the chosen event in each scope. */
const largestByScope = new Map();

/** @param {string} reason */
function absentCell(reason) {
  const cell = element("td", "absent", "–");
  explain(cell, () => [reason]);
  return cell;
}

/**
 * @param {string} name
 * @param {(row: Row) => number | null} value
 * @param {(row: Row, region: Region) => HTMLElement} cell
 * @param {Partial<Column>} rest
 * @returns {Column}
 */
function column(name, value, cell, rest) {
  /** @param {Region} region */
  const anyCell = (region) => (region.row ? cell(region.row, region) : absentCell(ONLY_CHILDREN));
  return { name, value, cell: anyCell, width: FIGURE_WIDTH, ...rest };
}

/** @param {string} unit */
function widthWithUnit(unit) {
  return FIGURE_WIDTH + (/^(ns|bytes|%|\/s)$/.test(unit) ? 0 : unit.length * CHARACTER_WIDTH);
}

const measureColumns = report.measures.map(({ name, unit }, measure) => {
  /** @param {Row} row */
  const value = (row) => figure(row, measure, state.basis);
  /** @type {(row: Row, region: Region) => HTMLElement} */
  const cell = (row, { id, scope }) => {
    const shown = value(row);
    if (shown === null && state.basis !== "Self" && row.total[measure] !== null) {
      return absentCell("Nothing to divide by.");
    }
    const text = marked(shown, row, measure, state.basis);
    const made = element("td", shown === null ? "absent" : "", text);
    const largest = largestByScope.get(scope);
    if (measure === state.measure && shown && largest) {
      made.className = "share";
      made.style.setProperty("--share", `${(shown / largest) * 100}%`);
    }
    explain(made, () => regionTip(id, row, measure));
    return made;
  };
  const meaning = EVENT_MEANINGS.get(name);
  const tip = meaning ? () => [meaning] : undefined;
  return column(name, value, cell, { measure, tip, width: widthWithUnit(unit) });
});

const metricColumns = report.metrics.map((metric, index) => {
  /** @param {Row} row */
  const cell = (row) => {
    const made = metricValue("td", row, index);
    explain(made, () => metricValueTip(row, index));
    return made;
  };
  const rest = { tip: () => metricTip(metric), width: widthWithUnit(metric.unit) };
  return column(metric.name, (row) => row.metrics[index], cell, rest);
});

const callsColumn = column(
  "calls",
  (row) => row.calls,
  (row) => element("td", "", quantity(row.calls)),
  { width: 64 },
);

const callTimeColumn = column(
  "median call",
  (row) => row.times?.p50 ?? null,
  ({ times }) =>
    times
      ? element("td", "", sparkline(times), duration(times.p50))
      : absentCell("No call was timed."),
  { width: 138 },
);

/** @param {Row} row */
const deviationOf = (row) => row.spread?.[state.measure]?.[1] ?? null;
const spreadColumn = column(
  "spread",
  deviationOf,
  (row) => {
    const deviation = deviationOf(row);
    if (deviation !== null) return element("td", "", `±${percent(deviation / 100)}`);
    return absentCell("Known only for the sum of all groups, and if every run counted it.");
  },
  { width: 76, tip: () => [`Of ${report.measures[state.measure].name}. ${SPREAD_MEANING}`] },
);

const splitColumn = column(
  "its time",
  (row) =>
    timeShares(row.split)
      ?.slice(1)
      .reduce((sum, share) => sum + share) ?? null,
  (row) => {
    const shares = timeShares(row.split);
    if (!shares) return absentCell("Running, ready and blocked time were not all counted here.");
    const made = element("td", "", splitSummary(shares, row.isSplitEstimated));
    explain(made, () => [splitTable(row)]);
    return made;
  },
  { width: 180, tip: () => ["Where its total went. Sorts by the share that was not running."] },
);

const pollColumns = [
  column(
    "polls",
    (row) => row.polls?.[0] ?? null,
    ({ polls }) => (polls ? element("td", "", quantity(polls[0])) : absentCell(NOT_POLLED)),
    { width: 64 },
  ),
  column(
    "longest poll",
    (row) => row.polls?.[1] ?? null,
    ({ polls }) => (polls?.[1] ? element("td", "", duration(polls[1])) : absentCell(NOT_POLLED)),
    {},
  ),
  column(
    "suspended",
    (row) => row.split?.[3] ?? null,
    (row) => {
      const ns = row.split?.[3] ?? null;
      if (ns === null) return absentCell("Known only for futures and spans, over all groups.");
      return element("td", "", (isLowerBound(row) ? "≥" : "") + duration(ns));
    },
    {},
  ),
];

export const columns = [
  callsColumn,
  ...measureColumns.slice(0, 1),
  ...(report.runs > 1 ? [spreadColumn] : []),
  ...(report.rows.some(({ split }) => timeShares(split)) ? [splitColumn] : []),
  ...(report.rows.some(({ times }) => times) ? [callTimeColumn] : []),
  ...(report.rows.some(({ polls }) => polls)
    ? pollColumns.slice(0, report.simulated ? 1 : undefined)
    : []),
  ...measureColumns.slice(1),
  ...metricColumns,
];

/** @param {Region} region */
function label({ id, name, scope, row }) {
  const isCaller = state.view === "Flat" && id < FIRST_NAME_ID;
  const shown = regionName(isCaller ? (callersOf(id).at(-1) ?? "no caller") : name);
  explain(shown, () => [element("p", "", whereabouts(id)), element("strong", "", name)]);
  const tags = [...(scope === "thread" ? [] : [scope]), ...(row?.marks ?? [])];
  return [isCaller ? element("i", "from", "from") : "", shown, ...tags.map(explainedTag)];
}

/**
 * The path that a name cost most on. A path stands for itself.
 * @param {Region} region
 */
export function costliestPath(region) {
  if (region.id < FIRST_NAME_ID) return region.id;
  const cost = (/** @type {Region} */ { row }) => row?.total[state.measure] ?? -1;
  const [first, ...others] = region.children;
  if (!first) return region.row?.path ?? null;
  return others.reduce((most, other) => (cost(other) > cost(most) ? other : most), first).id;
}

export function startTable() {
  watch(["measure", "group", "view", "basis"], () => {
    largestByScope.clear();
    for (const { row, scope } of listedRegions()) {
      const value = (row && figure(row, state.measure, state.basis)) ?? 0;
      if (value > (largestByScope.get(scope) ?? 0)) largestByScope.set(scope, value);
    }
  });
  const zoomOn = (/** @type {Region} */ region) => ({ zoom: costliestPath(region) });
  startGrid({ columns, branches: listedRegions, label, zoomOn });
}
