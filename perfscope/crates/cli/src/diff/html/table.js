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
  pathList,
  whereabouts,
} from "./data.js";

/** @typedef {import("./data.js").Region} Region */
/** @typedef {import("./data.js").Line} Line */
/** @typedef {import("../../../../profile/src/report/html/common/headings.js").Column} Column */

/** @type {Record<string, string>} */
const TAG_MEANINGS = {
  new: "Only the new run has it, so no budget judges it. Its work counts in its caller's total.",
  vanished: "Only the old run has it.",
  stopped: "PERFSCOPE_BUDGET stopped measuring it in a run. Its work counts in its caller's total.",
  open: "It had not ended in a run, whose figures are then lower bounds (≥).",
  recursive: "It called itself. Its figures per call are of outermost calls.",
  process: "Counts every thread of the process, so it overlaps the other regions.",
  system: "Counts every CPU of the machine, so it overlaps the other regions.",
};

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
/** @type {Map<Line, number>} The worst in or below each line, so that sorting the tree leads to it. */
const outcomesBelow = new Map();
for (const region of callTree.filter(({ row }) => row.outcomes)) {
  const worst = OUTCOMES.map(([name]) => region.row.outcomes?.includes(name)).lastIndexOf(true);
  outcomes.set(region.row, worst);
  for (let at = /** @type {Region | null} */ (region); at; at = at.parent) {
    outcomesBelow.set(at.row, Math.max(worst, outcomesBelow.get(at.row) ?? 0));
  }
}

export const hasFindings = outcomes.size > 0;

/** @type {Column} */
const budgetColumn = {
  name: "budget",
  width: 128,
  // Among equal outcomes, the greatest growth comes first.
  value: (/** @type {Line} */ line) => {
    const outcome = (state.view === "Tree" ? outcomesBelow : outcomes).get(line) ?? -1;
    return outcome * 4 + Math.atan((changeOf(line, state.measure) ?? 0) / 100);
  },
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
  const figures = `${figureText(row, series, 0)} → ${figureText(row, series, 1)}`;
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
  const value = (/** @type {Line} */ line) => changeOf(line, series);
  const unitWidth = /^(ns|bytes|%|\/s)$/.test(unit) ? 0 : unit.length * CHARACTER_WIDTH;
  const hasSigns = comparison.lines.some(({ signs }) => signs?.[series]);
  const width = (name === "calls" ? 190 : 228) + 2 * unitWidth + (hasSigns ? 28 : 0);
  return hasColumn ? [{ name: name + qualifier, width, measure: series, value, cell }] : [];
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
    const figures = [0, 1].map((side) => figureText(row, series, side));
    const cells = [...figures, changeElement(row, series)].map((it) => element("td", "", it));
    return element("tr", "", element("th", "", title), ...cells);
  });
  fill(byId("detail"), [
    element("p", "", whereabouts(id)),
    element("h2", "", name),
    ...tagsOf(row).map((it) => element("p", "remark", element("em", "tag", it), TAG_MEANINGS[it])),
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
      "An estimate: the event shared a counter, and was scaled up from the time that it had one.",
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
