// The columns of the region table: what each sorts by and shows.

import { figure, report } from "./data.js";
import { sparkline } from "./distribution.js";
import { element, explain } from "./dom.js";
import { duration, NOT_COUNTED, quantity } from "./numbers.js";
import { state } from "./state.js";
import { marked, metricTip, regionTip } from "./tips.js";

/** @typedef {import("./data.js").Row} Row */

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: Row) => number | null} value
 * @property {(row: Row, largest: number) => HTMLElement} cell `largest` is over the row's scope.
 * @property {number} [measure]
 * @property {import("./data.js").Metric} [metric]
 */

/** @param {string} reason */
export function absentCell(reason) {
  const cell = element("td", "absent", "–");
  cell.title = reason;
  return cell;
}

/**
 * @param {import("./data.js").Measure} described
 * @param {number} measure
 * @returns {Column}
 */
function measureColumn({ name }, measure) {
  /** @param {Row} row */
  const value = (row) => figure(row, measure, state.basis);
  /** @type {Column["cell"]} */
  const cell = (row, largest) => {
    const shown = value(row);
    if (shown === null) {
      return absentCell(row.total[measure] === null ? NOT_COUNTED : "nothing to divide by");
    }
    const made = element("td", "", marked(shown, row, measure));
    if (measure === state.measure && largest > 0) {
      made.className = "share";
      made.style.setProperty("--share", `${(shown / largest) * 100}%`);
    }
    explain(made, () => regionTip(row.path, row, measure));
    return made;
  };
  return { name, measure, value, cell };
}

/**
 * @param {import("./data.js").Metric} metric
 * @param {number} index
 * @returns {Column}
 */
function metricColumn(metric, index) {
  /** @param {Row} row */
  const cell = (row) => {
    const value = row.metrics[index];
    if (value === null) return absentCell("no value");
    const className = row.flagged.includes(index) ? "flagged" : "";
    const made = element("td", className, quantity(value, metric.unit));
    explain(made, () => metricTip(metric));
    return made;
  };
  return { name: metric.name, metric, value: (row) => row.metrics[index], cell };
}

/** @type {Column} */
const callsColumn = {
  name: "calls",
  value: (row) => row.calls,
  cell: (row) => element("td", "", quantity(row.calls)),
};

/** @type {Column} */
const callTimeColumn = {
  name: "median call time",
  value: (row) => row.times?.p50 ?? null,
  cell: ({ times }) =>
    times
      ? element("td", "timed", sparkline(times), duration(times.p50))
      : absentCell("no call has finished"),
};

const [wallColumn, ...eventColumns] = report.measures.map(measureColumn);

export const columns = [
  callsColumn,
  wallColumn,
  callTimeColumn,
  ...eventColumns,
  ...report.metrics.map(metricColumn),
];
