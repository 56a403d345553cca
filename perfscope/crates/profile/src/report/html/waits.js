// Where a region's time went, and its slowest calls.

import { definitions, element, explain, smallTable } from "./common/dom.js";
import { duration, exact, NOT_COUNTED, percent, quantity } from "./common/numbers.js";
import { state } from "./common/state.js";
import { derived, report, SUSPENDED, signsOf } from "./data.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Split} Split */

/** In the order of a `Split`. */
export const TIME_PARTS = [
  ["running", "On a CPU."],
  ["ready", "Able to run, but waiting for a CPU."],
  ["blocked", "Asleep, or waiting for a lock, for I/O or for another thread."],
  [
    "suspended",
    "A future, between its polls. Its self is what its nested futures leave, and so a lower bound (≥), since they may have waited at the same time.",
  ],
];

const wereWaitsCounted = report.rows.some(({ split }) => typeof split?.[2] === "number");

/**
 * Each part's share of the sum. Null unless the three that every thread has were all counted.
 * @param {Split | null | undefined} split
 */
export function timeShares(split) {
  if (!split || split.slice(0, 3).includes(null)) return null;
  const parts = split.map((ns) => ns ?? 0);
  const whole = parts.reduce((sum, ns) => sum + ns);
  return whole > 0 ? parts.map((ns) => ns / whole) : null;
}

/** @param {number} part */
export function partName(part) {
  const [name] = TIME_PARTS[part];
  return element("span", "", element("span", `swatch ${name}`), name);
}

/**
 * A bar of all the parts, and the largest in words.
 * @param {number[]} shares
 * @param {boolean} [isEstimated]
 */
export function splitSummary(shares, isEstimated) {
  const parts = shares.map((share, part) => {
    const made = element("span", TIME_PARTS[part][0]);
    made.style.width = `${share * 100}%`;
    return made;
  });
  const most = Math.max(...shares);
  const [name] = TIME_PARTS[shares.indexOf(most)];
  const words = `${isEstimated ? "~" : ""}${Math.round(most * 100)}% ${name}`;
  return element("div", "split", element("div", "", ...parts), words);
}

/** @param {Row} row */
function suspendedSigns(row) {
  return signsOf(row, state.basis === "Self" ? "own" : "total", SUSPENDED);
}

/**
 * Whether the shares come from an estimate, or from a bound on the self of suspended time.
 * @param {Row} row
 */
export function isRoughSplit(row) {
  const { split, splitSigns = "" } = derived(row);
  return splitSigns.includes("~") || (split?.[3] !== null && suspendedSigns(row) !== splitSigns);
}

/** @param {Row} row */
export function splitTable(row) {
  const { marks, group } = row;
  const { split, splitSigns = "", splitErrors } = derived(row);
  if (!split) return "";
  const shares = timeShares(split);
  const body = split.flatMap((ns, part) => {
    const name = partName(part);
    const error = splitErrors?.[part] ?? 0;
    if (ns !== null && error > 0 && ns <= error) return [[name, `<${duration(ns + error)}`, "–"]];
    const margin = error > 0 ? ` ±${duration(error)}` : "";
    const signs = part < 3 ? splitSigns : suspendedSigns(row);
    const share = shares ? (isRoughSplit(row) ? "~" : "") + percent(shares[part]) : "–";
    if (ns !== null) return [[name, signs + duration(ns) + margin, share]];
    if (part < 3)
      return [[name, wereWaitsCounted ? NOT_COUNTED : "record with PERFSCOPE_WAITS=on"]];
    const why = group === null ? NOT_COUNTED : `known only for every ${report.groupKind} together`;
    return marks.includes("async") ? [[name, why]] : [];
  });
  return smallTable(["its time", state.basis === "Self" ? "self" : "total", "share"], body);
}

/** @param {import("./data.js").SlowCall} call */
function callTip({ ns, start, thread, label, counts }) {
  /** @type {[string, string][]} */
  const pairs = [
    ["began", `${duration(start)} after the first region`],
    ["ended on", thread],
  ];
  report.measures.forEach(({ name, unit }, measure) => {
    const count = counts[measure];
    pairs.push([name, unit === "ns" && count !== null ? duration(count) : exact(count, unit)]);
  });
  return [element("strong", "", label ?? duration(ns)), element("dl", "", ...definitions(pairs))];
}

/** @param {Row} row */
export function slowestTable({ slowest = [] }) {
  const body = slowest.map((call) => {
    const name = element("div", "slow explained", call.label ?? `at ${duration(call.start)}`);
    name.tabIndex = 0;
    explain(name, () => callTip(call));
    const shares = timeShares(call.split);
    return [name, duration(call.ns), shares ? splitSummary(shares) : ""];
  });
  const made = smallTable(["slowest calls", "time", ""], body);
  for (const [at, line] of (made ? [...made.rows].slice(1) : []).entries()) {
    const counts = report.measures.flatMap(({ name, unit }, measure) => {
      const count = slowest[at].counts[measure];
      return count ? [" · ", element("span", "", `${name} ${quantity(count, unit)}`)] : [];
    });
    const cell = element("td", "counts", slowest[at].thread, ...counts);
    line.after(element("tr", "", Object.assign(cell, { colSpan: 3 })));
  }
  return made;
}
