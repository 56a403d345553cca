// What the views say about a figure, beside it and on hover.

import { ancestry, isTimedElsewhere, report } from "./data.js";
import { definitions, element, explain } from "./dom.js";
import { exact, percent, quantity } from "./numbers.js";

/** @type {Record<string, string>} */
const TAG_MEANINGS = {
  open: "It had not ended, so its figures are lower bounds (≥).",
  async: "A future. Wall time covers its polls; call time runs from first poll to completion.",
  short: "Too short to trust: measuring is more than a tenth of its wall time.",
  stopped: "Too short to measure within the budget. Calls are exact; its caller has its work.",
  process: "Counts every thread of the process, so it overlaps the other regions.",
  system: "Counts every CPU of the machine, so it overlaps the other regions.",
};

/** @param {string} tag A row's mark or scope. */
export function explainedTag(tag) {
  const made = element("em", "tag", tag);
  explain(made, () => [element("p", "", TAG_MEANINGS[tag])]);
  return made;
}

/** @param {import("./data.js").Metric} metric */
export function metricTip(metric) {
  return [
    element("strong", "", metric.name),
    element("code", "", metric.formula),
    element("p", "", metric.description),
  ];
}

/**
 * @param {number} path
 * @param {import("./data.js").Row | null} row
 * @param {number} measure
 */
export function regionTip(path, row, measure) {
  const heading = [
    element("p", "", ancestry(path)),
    element("strong", "", report.paths[path].name),
  ];
  if (row === null) return [...heading, element("p", "", "Only its children ran here.")];

  const { name, unit } = report.measures[measure];
  /** @type {[string, string][]} */
  const pairs = [
    ["calls", exact(row.calls)],
    [`${name}, total`, exact(row.total[measure], unit)],
    [`${name}, self`, exact(row.own[measure], unit)],
  ];
  if (row.group !== null) pairs.unshift([report.groupKind, report.groups[row.group]]);
  if (isEstimate(row, measure)) pairs.push(["scaled from", percent(row.coverage[measure])]);
  return [...heading, element("dl", "", ...definitions(pairs))];
}

/**
 * @param {import("./data.js").Row} row
 * @param {number} measure
 */
function isEstimate(row, measure) {
  return row.total[measure] !== null && row.coverage[measure] < 1;
}

/**
 * A figure of `row`, marked as the table marks it: "≥" for a lower bound, "~" for an estimate.
 * @param {number | null} value
 * @param {import("./data.js").Row} row
 * @param {number} measure
 */
export function marked(value, row, measure) {
  if (value === null || isTimedElsewhere(row, measure)) return "–";
  const marks = (row.marks.includes("open") ? "≥" : "") + (isEstimate(row, measure) ? "~" : "");
  return marks + quantity(value, report.measures[measure].unit);
}
