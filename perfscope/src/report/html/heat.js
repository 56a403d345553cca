// The heat map of regions by thread, CPU or other group.

import { figure, isTimedElsewhere, report } from "./data.js";
import { byId, element, explain, fill } from "./dom.js";
import { choose, matchesFilter, state, watch } from "./state.js";
import { explainedTag, marked, regionTip } from "./tips.js";

/** @typedef {import("./data.js").Row} Row */

const MOST_PATHS = 24;
const MOST_GROUPS = 256;
/** With more groups than this, cells are too narrow for their numbers. */
const MOST_LABELLED_GROUPS = 16;

/** @param {Row} row */
function heatValue(row) {
  return figure(row, state.measure, state.basis);
}

/**
 * The `limit` keys with the largest cell, largest first, and how many keys there were.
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
 * @param {boolean} labelled
 */
function heatCell(row, peak, labelled) {
  if (!row || isTimedElsewhere(row, state.measure)) return element("td", "");
  const value = heatValue(row);
  const cell = element("td", value === null ? "uncounted" : "heated");
  if (value !== null) cell.style.setProperty("--heat", String(peak > 0 ? value / peak : 0));
  if (labelled) cell.append(marked(value, row, state.measure));
  cell.addEventListener("click", () => choose({ group: row.group, selected: row.path }));
  explain(cell, () => regionTip(row.path, row, state.measure));
  return cell;
}

function drawHeat() {
  const matching = report.rows.filter(
    (row) => row.group !== null && matchesFilter(report.paths[row.path].name),
  );
  const paths = hottestKeys(matching, (row) => row.path, MOST_PATHS);
  const rows = matching.filter((row) => paths.keys.includes(row.path));
  const groups = hottestKeys(rows, (row) => row.group ?? 0, MOST_GROUPS);
  groups.keys.sort((a, b) => a - b);
  const labelled = groups.keys.length <= MOST_LABELLED_GROUPS;

  const head = groups.keys.map((group) =>
    element("th", "", element("bdi", "", report.groups[group])),
  );
  const body = paths.keys.map((path) => {
    const ofPath = rows.filter((row) => row.path === path);
    const byGroup = new Map(ofPath.map((row) => [row.group, row]));
    const peak = ofPath.reduce((most, row) => Math.max(most, heatValue(row) ?? 0), 0);
    const { name, scope, parent } = report.paths[path];
    const caller = parent === null ? "" : ` in ${report.paths[parent].name}`;
    const label = element("th", "", element("bdi", "", name), element("i", "", caller));
    if (scope !== "thread") label.append(explainedTag(scope));
    const cells = groups.keys.map((group) => heatCell(byGroup.get(group), peak, labelled));
    return element("tr", "", label, ...cells);
  });
  const table = element("table", labelled ? "" : "dense");
  fill(table, [element("tr", "", element("th", ""), ...head), ...body]);
  byId("heat").replaceChildren(table);

  const limits = [
    ...(paths.outOf > MOST_PATHS ? [`${MOST_PATHS} of ${paths.outOf} regions`] : []),
    ...(groups.outOf > MOST_GROUPS ? [`${MOST_GROUPS} of ${groups.outOf} columns`] : []),
  ];
  byId("heat-caption").textContent =
    `${report.measures[state.measure].name}, ${state.basis.toLowerCase()}, shaded within each row.` +
    (limits.length > 0 ? ` The largest ${limits.join(" and ")}; filter to see others.` : "");
}

export function startHeat() {
  byId("heat-section").hidden = report.groups.length === 0;
  byId("heat-title").textContent = `Regions by ${report.groupKind}`;
  watch(["measure", "basis", "filter"], drawHeat);
}
