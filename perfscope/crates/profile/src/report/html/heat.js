// The heat map of regions by thread, CPU or other group.

import { legendEntry } from "./common/controls.js";
import {
  button,
  byId,
  element,
  explain,
  fill,
  fillKeepingFocus,
  moveByArrows,
  regionName,
} from "./common/dom.js";
import { choose, matchesFilter, state, watch } from "./common/state.js";
import { doesNotApply, figure, report, whereabouts } from "./data.js";
import { explainedTag } from "./legend.js";
import { lineFor, standsFor } from "./selection.js";
import { marked, marksOf, regionTip } from "./tips.js";

/** @typedef {import("./data.js").Row} Row */

const MOST_PATHS = 24;
const MOST_GROUPS = 256;
/** A narrower cell has no room for its number. */
const LABELLED_CELL_WIDTH = 84;
/** From here on, an even split would take a third less time than the busiest group does. */
const NOTABLE_IMBALANCE = 1.5;

/** @param {Row} row */
function heatValue(row) {
  return figure(row, state.measure, state.basis);
}

/** @param {Row} row */
function isRough(row) {
  return heatValue(row) !== null && marksOf(row, state.measure, state.basis) !== "";
}

/**
 * The `limit` keys with the largest figure in `rows`, largest first, and how many keys there were.
 * @param {Row[]} rows
 * @param {(row: Row) => number} keyOf
 * @param {number} limit
 */
function hottestKeys(rows, keyOf, limit) {
  /** @type {Map<number, number>} */
  const peaks = new Map();
  for (const row of rows) {
    peaks.set(keyOf(row), Math.max(peaks.get(keyOf(row)) ?? -1, heatValue(row) ?? -1));
  }
  const ranked = [...peaks].sort((a, b) => b[1] - a[1]);
  return { keys: ranked.slice(0, limit).map(([key]) => key), outOf: ranked.length };
}

/**
 * @param {Row | undefined} row
 * @param {number} peak
 * @param {boolean} isLabelled
 */
function heatCell(row, peak, isLabelled) {
  if (!row) return element("td", "");
  const { group, path } = row;
  const value = heatValue(row);
  const text = marked(value, row, state.measure, state.basis);
  const act = () => {
    const isChosen = state.group === group && standsFor(state.selected, path);
    choose({ group: isChosen ? null : group, selected: lineFor(path) });
  };
  const made = button(value === null ? "uncounted" : "heated", act, isLabelled ? text : "");
  made.ariaLabel = `${report.groups[group ?? 0]}: ${text}`;
  made.dataset.group = String(group);
  if (value !== null) made.style.setProperty("--heat", String(peak > 0 ? value / peak : 0));
  explain(made, () => regionTip(path, row, state.measure));
  return element("td", "", made);
}

/**
 * The largest figure over the mean of the groups that ran the region.
 * @param {Row[]} rows
 * @param {number} peak
 */
function imbalanceCell(rows, peak) {
  // The spread of only some groups would pass for that of all.
  if (rows.length < 2 || peak === 0 || rows.some((row) => heatValue(row) === null)) {
    return element("td", "imbalance absent", "–");
  }
  const ratio = (peak * rows.length) / rows.reduce((sum, row) => sum + (heatValue(row) ?? 0), 0);
  const text = (rows.some(isRough) ? "~" : "") + ratio.toFixed(2);
  return element("td", `imbalance${ratio < NOTABLE_IMBALANCE ? "" : " uneven"}`, text);
}

/**
 * @param {number} path
 * @param {number[]} shown All paths in the map. A caller is named only to tell two of them apart.
 */
function heatLabel(path, shown) {
  const { name, scope, parent, first } = report.paths[path];
  const label = element("div", "", regionName(name));
  if (parent !== null && shown.some((it) => it !== path && report.paths[it].first === first)) {
    label.append(element("i", "", "in"), regionName(report.paths[parent].name));
  }
  if (scope !== "thread") label.append(explainedTag(scope));
  explain(label, () => [element("p", "", whereabouts(path)), element("strong", "", name)]);
  return element("th", "", label);
}

function drawHeat() {
  const matching = report.rows.filter(
    (row) =>
      row.group !== null &&
      !doesNotApply(row, state.measure) &&
      matchesFilter(report.paths[row.path].name),
  );
  // By the figure over all groups, or a large region that is evenly spread would be left out.
  const present = new Set(matching.map(({ path }) => path));
  const sums = report.rows.filter(({ group, path }) => group === null && present.has(path));
  const paths = hottestKeys([...sums, ...matching], (row) => row.path, MOST_PATHS);
  const rows = matching.filter((row) => paths.keys.includes(row.path));
  const groups = hottestKeys(rows, (row) => row.group ?? 0, MOST_GROUPS);
  groups.keys.sort((a, b) => a - b);
  const isLabelled = groups.keys.length * LABELLED_CELL_WIDTH < innerWidth * 0.55;

  const head = groups.keys.map((group) => {
    const made = element("th", "", regionName(report.groups[group]));
    made.dataset.group = String(group);
    explain(made, () => [report.groups[group]]);
    return made;
  });
  const body = paths.keys.map((path) => {
    const ofPath = rows.filter((row) => row.path === path);
    const byGroup = new Map(ofPath.map((row) => [row.group, row]));
    const peak = ofPath.reduce((most, row) => Math.max(most, heatValue(row) ?? 0), 0);
    const cells = groups.keys.map((group) => heatCell(byGroup.get(group), peak, isLabelled));
    return element("tr", "", heatLabel(path, paths.keys), imbalanceCell(ofPath, peak), ...cells);
  });
  const titles = element("tr", "", element("th", ""), element("th", "", "max/mean"), ...head);
  const table = element("table", isLabelled ? "" : "dense", titles, ...body);
  const nothing = element("p", "empty", "No region to show.");
  fillKeepingFocus(byId("heat"), [body.length > 0 ? table : nothing], "button");

  const limits = [
    ...(paths.outOf > MOST_PATHS ? [`${MOST_PATHS} of ${paths.outOf} regions`] : []),
    ...(groups.outOf > MOST_GROUPS ? [`${MOST_GROUPS} of ${groups.outOf} columns`] : []),
  ];
  byId("heat-caption").textContent =
    `${report.measures[state.measure].name}, ${state.basis.toLowerCase()}, shaded within each row.` +
    (limits.length > 0 ? ` The largest ${limits.join(" and ")}; filter to see others.` : "");
  drawHeatKey(rows, paths.keys.length * groups.keys.length);
  markChosenGroup();
}

/**
 * @param {Row[]} rows
 * @param {number} cellCount
 */
function drawHeatKey(rows, cellCount) {
  const kind = report.groupKind;
  fill(byId("heat-key"), [
    ...legendEntry(
      true,
      "max/mean",
      `The largest figure over the mean of those that ran it. 1 is an even split, and from ${NOTABLE_IMBALANCE} it is highlighted. It is – if only one ${kind} ran it, if one has no value, or if all are 0.`,
    ),
    ...legendEntry(
      rows.length < cellCount,
      "blank",
      `It has no figure of its own on that ${kind}, as where it never ran.`,
    ),
    ...legendEntry(
      rows.some((row) => heatValue(row) === null),
      "–, hatched",
      "It ran there, but has no value, which is not 0. Point at it for the cause.",
    ),
    ...legendEntry(
      rows.some(isRough),
      "~, <, ≥",
      "An estimate, an upper bound and a lower bound. Point at a cell for its error. Any of them makes max/mean an estimate.",
    ),
  ]);
}

function markChosenGroup() {
  for (const cell of byId("heat").querySelectorAll(".chosen")) cell.classList.remove("chosen");
  for (const cell of byId("heat").querySelectorAll(`[data-group="${state.group}"]`)) {
    cell.classList.add("chosen");
  }
  byId("ungroup").hidden = state.group === null;
  byId("ungroup").textContent = `Showing only ${report.groups[state.group ?? 0]} ✕`;
}

export function startHeat() {
  byId("heat-section").hidden = report.groups.length === 0;
  if (report.groups.length === 0) return;
  byId("heat-title").textContent = `Regions by ${report.groupKind}`;
  byId("ungroup").addEventListener("click", () => choose({ group: null }));
  moveByArrows(byId("heat"));
  addEventListener("resize", drawHeat);
  watch(["measure", "basis", "filter"], drawHeat);
  watch(["group"], markChosenGroup);
}
