// The comparison as `diff/html.rs` writes it, and how its figures are written.

import { chain, element } from "../../../../profile/src/report/html/common/dom.js";
import { exact, quantity } from "../../../../profile/src/report/html/common/numbers.js";
import { addBranch } from "../../../../profile/src/report/html/common/state.js";

/**
 * Calls, wall time, an event or a metric.
 * @typedef {object} Series
 * @property {string} name
 * @property {string} unit
 * @property {string} qualifier Such as " per call".
 * @property {boolean} isMetric
 * @property {boolean} hasColumn False if nothing in it changed.
 * @property {number} widths The series whose totals are the widths of its flame graph.
 * @property {boolean} isPeak
 */

/**
 * One call path. A parent comes before its children. Each list is by series.
 * @typedef {object} Line
 * @property {string} name
 * @property {number | null} parent
 * @property {string} scope
 * @property {string[]} marks
 * @property {string} [former] Its path in the old run, if that was another.
 * @property {(number | null)[][]} figures The old and the new value, and then the totals of one run
 * if those differ from them. Null is never drawn as 0.
 * @property {([string, string] | null)[]} [signs] What goes before each figure, such as "~".
 * @property {("over" | "noisy" | "floor" | null)[]} [outcomes]
 * @property {([number, number] | null)[]} [errors] Of the old and the new value, if either is an estimate.
 * @property {(number | null)[]} [margins] Of the change, in percent, if the runs were repeated.
 * @property {([string, string] | null)[]} [texts] In place of a recursive row's calls: outermost + nested.
 */

/**
 * @typedef {object} Findings
 * @property {boolean} simulated
 * @property {{lead: string, text: string, tone: string, subject: [number, number] | null}[]} verdict
 * @property {Series[]} series
 * @property {number} first The series to open with.
 * @property {Line[]} lines
 * @property {number[]} worst The lines with findings, worst first, each before those that led to it.
 * @property {import("../../../../profile/src/report/html/common/listings.js").Listing[]} listings
 */

/** @typedef {import("../../../../profile/src/report/html/common/state.js").Branch<Line>} Region */

/** @type {import("../../../../profile/src/report/html/common/controls.js").About & Findings} */
export const comparison = JSON.parse(document.getElementById("profile")?.textContent ?? "");

/** @type {Region[]} By line. */
export const callTree = [];
comparison.lines.forEach((row, id) => {
  callTree.push(addBranch(id, row, row.parent === null ? null : callTree[row.parent], row));
});

/** The same without parents, so that every line can be sorted against every other. */
export const pathList = comparison.lines.map((row, id) => addBranch(id, row, null, row));

/** A smaller change, in percent, is not coloured in the table. */
const NOTABLE_CHANGE = 5;

/** @param {number} id */
export function whereabouts(id) {
  const names = [];
  for (let above = callTree[id].parent; above; above = above.parent) names.push(above.name);
  return chain(names.reverse());
}

/**
 * In percent. Any growth from nothing is infinite.
 * @param {Line} line
 * @param {number} series
 */
export function changeOf({ figures }, series) {
  const [old, now] = figures[series];
  if (old === null || now === null) return null;
  return old === now ? 0 : ((now - old) / Math.abs(old)) * 100;
}

/**
 * @param {Line} line
 * @param {number} series
 */
export function isWithinError({ figures, errors }, series) {
  const [[old, now], both] = [figures[series], errors?.[series]];
  return !!both && old !== null && now !== null && Math.abs(now - old) <= Math.hypot(...both);
}

/**
 * @param {Line} line
 * @param {number} series
 */
export function changeText(line, series) {
  const change = changeOf(line, series);
  if (change === null) return "–";
  const mark = { over: "! ", noisy: "? ", floor: "", none: "" }[line.outcomes?.[series] ?? "none"];
  if (!mark && isWithinError(line, series)) return "≈";
  if (change === 0) return `${mark}=`;
  if (!Number.isFinite(change)) return `${mark}from 0`;
  const margin = line.margins?.[series];
  const noise = margin ? ` ±${quantity(margin, "%")}` : "";
  return `${mark}${change > 0 ? "+" : ""}${quantity(change, "%")}${noise}`;
}

/**
 * @param {Line} line
 * @param {number} series
 */
export function changeElement(line, series) {
  const change = changeOf(line, series) ?? 0;
  // Whether more is worse depends on the metric.
  const direction = comparison.series[series].isMetric ? "" : change > 0 ? "more" : "less";
  const least = Math.max(NOTABLE_CHANGE, line.margins?.[series] ?? 0);
  const isSlight = Math.abs(change) < least || isWithinError(line, series);
  const tone = isSlight ? "absent" : direction;
  return element("span", `change ${line.outcomes?.[series] ?? tone}`, changeText(line, series));
}

/**
 * Both counts in full, if three digits would make two that differ look alike. Otherwise null.
 * @param {Line} line
 * @param {number} series
 */
export function fullCounts({ figures, signs }, series) {
  const [old, now] = figures[series];
  const { unit, isMetric } = comparison.series[series];
  if (old === null || now === null || old === now || signs?.[series]) return null;
  if (isMetric || unit === "ns" || quantity(old) !== quantity(now)) return null;
  const decimals = Math.min(Math.max(Math.ceil(-Math.log10(Math.abs(now - old))), 0), 9);
  return [old, now].map((count) => {
    const [whole, ...fraction] = count.toFixed(decimals).split(".");
    return [exact(Number(whole)), ...fraction].join(".");
  });
}

/**
 * What follows an estimate, such as " ±2 ms".
 * @param {Line} line
 * @param {number} series
 * @param {number} side
 */
export function marginText({ signs, errors }, series, side) {
  const error = signs?.[series]?.[side] === "<" ? 0 : errors?.[series]?.[side];
  return error ? ` ±${quantity(error, comparison.series[series].unit)}` : "";
}

/**
 * @param {Line} line
 * @param {number} series
 * @param {number} side 0 for the old run, and 1 for the new.
 */
export function figureText(line, series, side) {
  const { figures, signs, errors, texts } = line;
  const value = figures[series][side];
  if (value === null) return "–";
  if (texts?.[series]) return texts[series][side];
  const sign = signs?.[series]?.[side] ?? "";
  const shown = sign === "<" ? value + (errors?.[series]?.[side] ?? 0) : value;
  return fullCounts(line, series)?.[side] ?? sign + quantity(shown, comparison.series[series].unit);
}

/**
 * @param {Line} line
 * @param {number} side
 */
export function didRun({ marks }, side) {
  return !marks.includes(side === 0 ? "new" : "vanished");
}
