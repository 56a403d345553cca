// What the views say about a figure, beside it and on hover.

import { definitions, element } from "./common/dom.js";
import { exact, NOT_COUNTED, percent, quantity } from "./common/numbers.js";
import { state } from "./common/state.js";
import {
  derived,
  doesNotApply,
  errorOf,
  pathOf,
  report,
  SUSPENDED,
  signsOf,
  whereabouts,
} from "./data.js";

/** @typedef {import("./data.js").Row} Row */

export const ONLY_CHILDREN = "Only its children ran here.";

/** @param {import("./data.js").Metric} metric */
export function metricTip(metric) {
  return [
    element("strong", "", metric.name),
    element("code", "", metric.formula),
    element("p", "", metric.description),
  ];
}

/**
 * The share of the time for which the event had a counter. Null if it had none to share.
 * @param {Row} row
 * @param {number} measure
 * @param {string} basis
 */
function coverageOf({ coverage }, measure, basis) {
  return coverage ? (coverage[measure]?.[Number(basis === "Self")] ?? null) : 1;
}

/**
 * What follows an estimate, such as " ±2 ms". Empty for an exact value and for a bound.
 * @param {import("./data.js").Derived} row
 * @param {import("./data.js").ValueList} list
 * @param {number} index
 * @param {string} unit
 */
export function marginOf(row, list, index, unit) {
  const error = errorOf(row, list, index);
  return error && signsOf(row, list, index) !== "<" ? ` ±${quantity(error, unit)}` : "";
}

/**
 * Why a total or a self figure is missing.
 * @param {Row} row
 * @param {number} measure
 */
export function whyAbsent(row, measure) {
  if (row.marks.includes("stopped")) return "not measured: the budget stopped it";
  if (row.calls === null) return `${NOT_COUNTED}: no region was measuring`;
  if (measure === SUSPENDED) {
    return row.polls ? `known only for every ${report.groupKind} together` : "it is not a future";
  }
  if (doesNotApply(row, measure)) return `timed on the ${report.groupKind} where it began`;
  return coverageOf(row, measure, "Total") === null
    ? `${NOT_COUNTED}: it had no counter here`
    : `${NOT_COUNTED}: it shared a counter, and had it for under 1 ms`;
}

/**
 * @param {number} id
 * @param {Row | null} row
 * @param {number} measure
 */
export function regionTip(id, row, measure) {
  const heading = [element("p", "", whereabouts(id, row)), element("strong", "", pathOf(id).name)];
  if (row === null) return [...heading, element("p", "", ONLY_CHILDREN)];

  const { name, unit } = report.measures[measure];
  /** @type {[string, string][]} */
  const pairs = row.calls === null ? [] : [["calls", exact(row.calls)]];
  if (row.cancelled) pairs.push(["cancelled", exact(row.cancelled)]);
  if (row.group !== null) pairs.unshift([report.groupKind, report.groups[row.group]]);
  for (const basis of row.total[measure] === null ? ["Total"] : ["Total", "Self"]) {
    const value = (basis === "Self" ? row.own : row.total)[measure];
    const share = coverageOf(row, measure, basis) ?? 1;
    const source = share < 1 ? `, from ${percent(share)} of the time` : "";
    const margin = marginOf(row, basis === "Self" ? "own" : "total", measure, unit);
    pairs.push([
      `${name}, ${basis.toLowerCase()}`,
      value === null
        ? whyAbsent(row, measure)
        : marksOf(row, measure, basis) + exact(value, unit) + margin + source,
    ]);
  }
  return [...heading, element("dl", "", ...definitions(pairs))];
}

/**
 * As the terminal's table has them: "≥" for a lower bound, "<" for an upper one, "~" for an estimate.
 * @param {Row} row
 * @param {number} measure
 * @param {string} basis
 */
export function marksOf(row, measure, basis) {
  return signsOf(row, basis === "Self" ? "own" : "total", measure);
}

/**
 * @param {number | null} value A figure of `row`.
 * @param {Row} row
 * @param {number} measure
 * @param {string} basis
 */
export function marked(value, row, measure, basis) {
  if (value === null) return "–";
  return marksOf(row, measure, basis) + quantity(value, report.measures[measure].unit);
}

/**
 * @template {"td" | "dd"} Tag
 * @param {Tag} tag
 * @param {Row} whole
 * @param {number} index
 */
export function metricValue(tag, whole, index) {
  const row = derived(whole);
  const value = row.metrics[index];
  if (value === null) return element(tag, "absent", "–");
  const isFlagged = row.flagged?.includes(index);
  const marks = (isFlagged ? "! " : "") + signsOf(row, "metrics", index);
  const text = marks + quantity(value, report.metrics[index].unit);
  return element(tag, isFlagged ? "flagged" : "", text);
}

/**
 * @param {Row} whole
 * @param {number} index
 */
export function metricValueTip(whole, index) {
  const row = derived(whole);
  const isEstimate = row.metrics[index] !== null && signsOf(row, "metrics", index).includes("~");
  const margin = marginOf(row, "metrics", index, report.metrics[index].unit);
  const remarks = [
    state.basis === "Self" && "Of its self figures.",
    row.metrics[index] === null && "No value: an event was not counted here, or a divisor is 0.",
    isEstimate && "It is made from estimates (~).",
    margin && `Its error is${margin}.`,
    signsOf(row, "metrics", index) === "<" &&
      "It is within its error of 0, so this is a bound (<).",
    row.flagged?.includes(index) && "It is past its threshold (!).",
  ];
  return [...metricTip(report.metrics[index]), remarks.filter(Boolean).join(" ")];
}
