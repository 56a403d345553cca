// The table of old and new figures, and the same for the selected region alone.

import { legendEntry } from "../../../../profile/src/report/html/common/controls.js";
import {
  byId,
  element,
  explain,
  fill,
  regionName,
} from "../../../../profile/src/report/html/common/dom.js";
import { startGrid } from "../../../../profile/src/report/html/common/grid.js";
import { CHARACTER_WIDTH } from "../../../../profile/src/report/html/common/headings.js";
import { state, watch } from "../../../../profile/src/report/html/common/state.js";
import {
  callTree,
  changeElement,
  changeOf,
  comparison,
  figureText,
  fullCounts,
  marginText,
  pathList,
  whereabouts,
} from "./data.js";

/** @typedef {import("./data.js").Region} Region */
/** @typedef {import("./data.js").Line} Line */
/** @typedef {import("../../../../profile/src/report/html/common/headings.js").Column} Column */

/** @type {Record<string, string>} */
const TAG_MEANINGS = {
  new: "Only the new run has it, so no budget judges it. Its work counts in its caller's total.",
  cause: "Most of its caller's growth is here, because it is new or is called more often.",
  renamed: "The old run had it under another name, and is compared with that.",
  moved: "The old run had it under other callers, and is compared with that.",
  vanished: "Only the old run has it.",
  stopped: "PERFSCOPE_BUDGET stopped measuring it in a run. Its work counts in its caller's total.",
  open: "It had not ended in a run, whose figures are then lower bounds (≥).",
  recursive:
    "It called itself. Its calls are outermost + nested, and its figures per call are of outermost calls.",
  process: "Counts every thread of the process, so it overlaps the other regions.",
  system: "Counts every CPU of the machine, so it overlaps the other regions.",
};

/** @type {Record<string, string>} */
const TIME_MEANINGS = {
  "call-time": "From a call's beginning to its end. A future's wall time has only its polls.",
  p50: "The time that half of the calls kept within. Call times are kept to within 6%.",
  p99: "The time that 99 in 100 calls kept within.",
};

/** Above any growth in percent that two figures are likely to have. */
const RANK_OF_NEW = 1e12;
/** In a narrower window, the style sheet leaves the old figure to the selected region. */
const WIDTH_FOR_OLD = 600;

/** From the least to the most urgent. */
const OUTCOMES = /** @type {const} */ ([
  ["floor", "under floor", "It grew by more than its budget's share, but by no more than --floor."],
  [
    "noisy",
    "? too noisy",
    "The runs vary so much, or its estimates are so rough, that it may be on either side of its budget.",
  ],
  ["over", "! over", "It grew by more than its budget allows."],
]);

/** @type {Map<Line, number>} An index into `OUTCOMES`, for the lines that have one. */
const outcomes = new Map();
for (const line of comparison.lines.filter((it) => it.outcomes)) {
  outcomes.set(line, OUTCOMES.map(([name]) => line.outcomes?.includes(name)).lastIndexOf(true));
}

/** @type {Map<Line, number>} From 2 up, for the lines that the verdict is about. */
const urgency = new Map();
/** @type {Map<Line, number>} The greatest in or below each line, so that sorting the tree leads to it. */
const urgencyBelow = new Map();
[...comparison.worst].reverse().forEach((id, rank) => {
  urgency.set(callTree[id].row, rank + 2);
  for (let at = /** @type {Region | null} */ (callTree[id]); at; at = at.parent) {
    urgencyBelow.set(at.row, rank + 2);
  }
});

export const hasFindings = outcomes.size > 0;

/**
 * A new region has grown more than any other, and the more so the larger it is.
 * @param {Line} line
 * @param {number} series
 */
function growthOf(line, series) {
  const now = line.figures[series][1];
  return line.marks.includes("new") && now ? RANK_OF_NEW + now : changeOf(line, series);
}

/** @type {Column} */
const budgetColumn = {
  name: "budget",
  width: 128,
  value: (/** @type {Line} */ line) =>
    (state.view === "Tree" ? urgencyBelow : urgency).get(line) ??
    Math.atan((growthOf(line, state.measure) ?? 0) / 100),
  cell: ({ row }) => {
    const [name, label] = OUTCOMES[outcomes.get(row) ?? -1] ?? ["", ""];
    const events = comparison.series.filter((_, series) => row.outcomes?.[series] === name);
    const named = events.map((series) => series.name).join(", ");
    const text = name === "over" || name === "noisy" ? `${label[0]} ${named}` : label;
    const made = element("td", "", element("span", `change ${name}`, text));
    if (name) explain(made, () => [`${label}: ${named}`]);
    return made;
  },
};

/**
 * @param {Region} region
 * @param {number} series
 */
export function figuresTip({ id, name, row }, series) {
  const { name: title, qualifier } = comparison.series[series];
  const figures = [0, 1]
    .map((side) => figureText(row, series, side) + marginText(row, series, side))
    .join(" → ");
  return [
    element("p", "", whereabouts(id)),
    element("strong", "", name),
    element("div", "", `${title}${qualifier}: ${figures} `, changeElement(row, series)),
  ];
}

/** @type {Column[]} */
export const columns = comparison.series.flatMap(({ name, unit, qualifier, hasColumn }, series) => {
  /** @param {Region} region */
  const cell = (region) => {
    const [old, now] = [0, 1].map((side) => figureText(region.row, series, side));
    const change = changeElement(region.row, series);
    const made = element("td", "", element("i", "", `${old} → `), now, change);
    explain(made, () => figuresTip(region, series));
    return made;
  };
  const value = (/** @type {Line} */ line) => growthOf(line, series);
  const unitWidth = /^(ns|bytes|%|\/s)$/.test(unit) ? 0 : unit.length * CHARACTER_WIDTH;
  const hasSigns = comparison.lines.some(({ signs }) => signs?.[series]);
  if (!hasColumn) return [];
  const digits = (/** @type {Line} */ line) => fullCounts(line, series)?.[1].length ?? 0;
  const longest = comparison.lines.reduce((most, line) => Math.max(most, digits(line)), 6);
  const figureWidth = 62 + unitWidth + (hasSigns ? 14 : 0) + (longest - 6) * CHARACTER_WIDTH;
  const marginWidth = comparison.lines.some(({ margins }) => margins?.[series]) ? 64 : 0;
  return {
    name: name + qualifier,
    get width() {
      return marginWidth + (innerWidth < WIDTH_FOR_OLD ? figureWidth + 88 : 2 * figureWidth + 104);
    },
    measure: series,
    value,
    cell,
  };
});
/**
 * What the page opens with comes first, and then whatever else has a finding. Calls come last.
 * @param {Column} column
 */
function rankOf({ measure = 0 }) {
  if (measure === comparison.first) return 0;
  return comparison.lines.some((line) => line.outcomes?.[measure]) ? 1 : measure > 0 ? 2 : 3;
}
columns.sort((a, b) => rankOf(a) - rankOf(b));
if (hasFindings) columns.unshift(budgetColumn);

/** @param {Line} line */
function tagsOf({ scope, marks }) {
  return [...(scope === "thread" ? [] : [scope]), ...marks];
}

/** @param {Region} region */
function label({ id, name, row }) {
  const shown = regionName(name);
  explain(shown, () => [element("p", "", whereabouts(id)), element("strong", "", name)]);
  const caller = state.view === "List" && callTree[id].parent;
  const tags = tagsOf(row).map((tag) => element("em", "tag", tag));
  return [shown, ...tags, caller ? element("i", "caller", `in ${caller.name}`) : ""];
}

function drawDetail() {
  if (state.selected === null) {
    fill(byId("detail"), [element("p", "empty", "Select a region.")]);
    return;
  }
  const { id, name, row } = callTree[state.selected];
  const per = comparison.series[1]?.qualifier ?? "";
  const head = [per, "old", "new", "change"].map((title) => element("th", "", title));
  const body = comparison.series.map(({ name: title }, series) => {
    const figures = [0, 1].map((side) =>
      element(
        "div",
        "",
        figureText(row, series, side),
        element("i", "margin", marginText(row, series, side)),
      ),
    );
    const cells = [...figures, changeElement(row, series)].map((it) => element("td", "", it));
    return element("tr", "", element("th", "", title), ...cells);
  });
  fill(byId("detail"), [
    element("p", "", whereabouts(id)),
    element("h2", "", name),
    ...tagsOf(row).map((it) => element("p", "remark", element("em", "tag", it), TAG_MEANINGS[it])),
    row.former ? element("p", "remark", `In the old run it was ${row.former}.`) : "",
    ...comparison.verdict
      .filter(({ subject }) => subject?.[0] === id)
      .map(({ lead, text }) => element("p", "remark", element("strong", "", lead), ` ${text}`)),
    element("table", "", element("tr", "", ...head), ...body),
  ]);
}

function drawLegend() {
  const { lines } = comparison;
  const tags = new Set(lines.flatMap(tagsOf));
  fill(byId("legend"), [
    ...legendEntry(
      true,
      "old → new",
      "With the regions that it called. A heading sorts by the change.",
    ),
    ...OUTCOMES.flatMap(([name, text, meaning]) =>
      legendEntry(
        lines.some((line) => line.outcomes?.includes(name)),
        element("span", `change ${name}`, text),
        meaning,
      ),
    ),
    ...legendEntry(
      lines.some(({ signs }) => signs?.join().includes("~")),
      "~",
      "An estimate: from some of the calls, from samples, or from the time that the event had a counter. Select its row for any error, which holds 95 times in 100.",
    ),
    ...legendEntry(
      lines.some(({ errors }) => errors),
      "≈, <",
      "≈ is a change within the error of the two figures. < is a bound on a figure that is no larger than its error.",
    ),
    ...legendEntry(
      lines.some(({ margins }) => margins),
      "±",
      "How far the spread of the repeated runs may have moved a change. One within that is grey.",
    ),
    ...comparison.series.flatMap(({ name, hasColumn }) =>
      legendEntry(hasColumn && Object.hasOwn(TIME_MEANINGS, name), name, TIME_MEANINGS[name]),
    ),
    ...legendEntry(
      lines.some(({ figures }) => figures.some((values) => values.includes(null))),
      "–",
      "No value, which is not 0: that run did not enter the region, or did not count the event there.",
    ),
    ...Object.entries(TAG_MEANINGS).flatMap(([tag, meaning]) =>
      legendEntry(tags.has(tag), element("em", "tag", tag), meaning),
    ),
  ]);
}

export function startTable() {
  const branches = () => (state.view === "Tree" ? callTree : pathList);
  startGrid({ columns, branches, label, zoomOn: ({ id }) => ({ zoom: id }) });
  watch(["selected"], drawDetail);
  drawLegend();
}
