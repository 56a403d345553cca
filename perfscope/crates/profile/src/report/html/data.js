// The profile as `html/data.rs` writes it, and the regions of one group.

import { chain } from "./common/dom.js";
import { addBranch, state } from "./common/state.js";

/**
 * Wall time or an event. Time is in "ns".
 * @typedef {{name: string, unit: string, isPeak: boolean}} Measure
 */

/** @typedef {{name: string, formula: string, description: string, unit: string}} Metric */

/**
 * An entry of `columns/list.rs`.
 * @typedef {object} Definition
 * @property {string} name
 * @property {"figure" | "sparkline" | "total" | "metric" | "spread" | "split"} view How to draw it.
 * @property {number} index Among a row's measures, metrics or figures, whichever the view reads.
 * @property {string} unit
 * @property {number | null} width In pixels, if not the usual.
 * @property {string | null} meaning
 * @property {string} ifMissing Why a row may have no value.
 */

/** @typedef {"total" | "own" | "metrics" | "figures"} ValueList */

/**
 * One call path. A parent comes before its children. `first` is the first path of this name, and
 * `firstFromCaller` the first whose caller has the same name too.
 * @typedef {{name: string, parent: number | null, scope: string, first: number, firstFromCaller: number}} Path
 */

/**
 * Call times in nanoseconds. A bin is `[time, calls]`, and they ascend.
 * @typedef {object} CallTimes
 * @property {number} min
 * @property {number} p50
 * @property {number} p90
 * @property {number} p99
 * @property {number} p999
 * @property {number} max
 * @property {[number, number][]} bins
 * @property {boolean} [estimated] They are from a sample of the calls.
 */

/** @typedef {(number | null)[]} Split Nanoseconds running, ready, blocked and suspended. */

/**
 * @typedef {object} SlowCall
 * @property {number} ns
 * @property {number} start Since its process's first region.
 * @property {string} thread
 * @property {string | null} label
 * @property {Split | null} split
 * @property {(number | null)[]} counts By measure.
 */

/**
 * A function's index, the index of its caller among the frames, its samples, and their weight.
 * @typedef {[number, number | null, number, number]} Sampled
 */

/**
 * @typedef {object} Sampling
 * @property {string} subject
 * @property {number | null} measure The one that the samples divide, if their event was also counted.
 * @property {boolean} hasNames
 * @property {boolean} isOfHeap
 * @property {boolean} userOnly
 * @property {string[]} names Of functions and of source lines.
 */

/**
 * @typedef {object} RowSamples
 * @property {number} count
 * @property {number} weight
 * @property {number | null} kernel Its share of the row's own CPU time.
 * @property {{name: number, marks: string, line: number | null, figure: string, weight: number}[]} top
 * @property {Sampled[]} frames
 */

/**
 * What follows from a row's counts: from its totals, or from its self figures.
 * @typedef {Pick<Row, "metrics" | "flagged" | "signs" | "errors" | "split" | "splitSigns" | "splitErrors">} Derived
 */

/**
 * One path or one name, in one group. Null means not counted, and must never be drawn as 0.
 * @typedef {object} Row
 * @property {number} path
 * @property {number | null} group Null for the sum over all groups.
 * @property {number} [paths] How many it adds up, if several.
 * @property {number | null} calls Null for work that was not counted as a region.
 * @property {number} [cancelled]
 * @property {number} [outermost] The calls that were not recursive, if any were. 0 if the row is split.
 * @property {number | null} items
 * @property {string[]} marks Why the row needs care, such as "open".
 * @property {(number | null)[]} total By measure.
 * @property {(number | null)[]} own By measure.
 * @property {([number, number] | null)[]} [coverage] By measure, of total and self, unless all are 1.
 * @property {([number, number] | null)[]} [spread] By measure: one run's mean, and its deviation in %.
 * @property {(number | null)[]} metrics
 * @property {number[]} [flagged] The metrics that are past their threshold.
 * @property {(number | null)[]} figures Of the columns that are neither measures nor metrics.
 * @property {Partial<Record<ValueList, Record<number, string>>>} [signs] See `signsOf`.
 * @property {Partial<Record<ValueList, Record<number, number>>>} [errors] See `errorOf`.
 * @property {number} [overhead] The share of its self time that went on measuring, if that is most.
 * @property {CallTimes | null} times
 * @property {Split} [split]
 * @property {string} [splitSigns]
 * @property {number[]} [splitErrors]
 * @property {[number, number | null]} [polls] How many, and the longest.
 * @property {SlowCall[]} [slowest]
 * @property {(RowSamples | null)[]} [samples] Of its self, for each sampling.
 * @property {Derived} [ofSelf] Unless self and total are the same.
 */

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {[string, string][]} facts
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {string} groupKind
 * @property {string[]} groups
 * @property {number} runs
 * @property {boolean} simulated Then there are no times, and the first measure is instructions.
 * @property {Sampling[]} samplings
 * @property {Definition[]} columns
 * @property {Measure[]} measures
 * @property {Metric[]} metrics
 * @property {Path[]} paths
 * @property {Row[]} rows
 * @property {Row[]} sums One for each name that has several rows in a group, by its first path.
 * @property {Row[]} callerSums The same for a name and the name of its caller.
 * @property {import("./common/listings.js").Listing[]} listings
 */

/**
 * A path or a name in the chosen group. A path has no row if only its descendants ran there.
 * @typedef {import("./common/state.js").Branch<Row | null>} Region
 */

/** @type {Report} */
export const report = JSON.parse(document.getElementById("profile")?.textContent ?? "");

/** A path's id is its index. The ids of names follow those. */
export const FIRST_NAME_ID = report.paths.length;

/** @param {number} id */
export function pathOf(id) {
  return report.paths[id % FIRST_NAME_ID];
}

/** @param {number} id Of a path or a name. */
export function nameId(id) {
  return FIRST_NAME_ID + pathOf(id).first;
}

/** @param {Row[]} rows */
function ofChosenGroup(rows) {
  /** @type {(Row | null)[]} */
  const byPath = report.paths.map(() => null);
  for (const row of rows) if (row.group === state.group) byPath[row.path] = row;
  return byPath;
}

function buildTree() {
  const rows = ofChosenGroup(report.rows);
  const isNeeded = rows.map(Boolean);
  for (let id = rows.length - 1; id >= 0; id -= 1) {
    const { parent } = report.paths[id];
    if (isNeeded[id] && parent !== null) isNeeded[parent] = true;
  }
  /** @type {(Region | null)[]} */
  const regions = [];
  report.paths.forEach((path, id) => {
    const parent = path.parent === null ? null : regions[path.parent];
    regions.push(isNeeded[id] ? addBranch(id, path, parent, rows[id]) : null);
  });
  return regions.filter((region) => region !== null);
}

/** Each name, with one child for each name that called it. */
function buildFlat() {
  const [sums, callerSums] = [report.sums, report.callerSums].map(ofChosenGroup);
  /** @type {Map<number, Region>} */
  const regions = new Map();
  for (const region of callTree()) {
    const { id, row } = region;
    if (!row || row.marks.includes("samples only")) continue;
    const { first, firstFromCaller: caller } = report.paths[id];
    const name = regions.get(nameId(id)) ?? addBranch(nameId(id), region, null, sums[first] ?? row);
    regions.set(name.id, name);
    if ((region.parent || sums[first]) && !regions.has(caller)) {
      regions.set(caller, addBranch(caller, region, name, callerSums[caller] ?? row));
    }
  }
  return [...regions.values()];
}

/** @param {() => Region[]} build */
function keptForGroup(build) {
  /** @type {{group: number | null, regions: Region[]} | undefined} */
  let kept;
  return () => {
    if (kept?.group !== state.group) kept = { group: state.group, regions: build() };
    return kept.regions;
  };
}

/** The regions of the chosen group, parents first. */
export const callTree = keptForGroup(buildTree);
export const flatList = keptForGroup(buildFlat);

export function listedRegions() {
  return state.view === "Tree" ? callTree() : flatList();
}

/**
 * @param {Row} row
 * @param {number} measure
 * @param {string} basis "Total", "Self", "Per call" or "Per item".
 */
export function figure(row, measure, basis) {
  if (basis === "Self") return row.own[measure];
  const total = row.total[measure];
  if (basis === "Total" || total === null) return total;
  if (report.measures[measure].isPeak) return basis === "Per call" ? total : null;
  const divisor = basis === "Per call" ? (row.outermost ?? row.calls) : row.items;
  return divisor && !row.marks.includes("partly stopped") ? total / divisor : null;
}

/** The index of the measure that is the time between polls, or -1. */
export const SUSPENDED = report.measures.findIndex(({ name }) => name === "suspended");

/**
 * Whether there was nothing to count, as opposed to something that went uncounted. Only a future is
 * suspended, and work for another thread's region has no wall time of its own where it ran.
 * @param {Row} row
 * @param {number} measure
 */
export function doesNotApply({ total, calls, polls }, measure) {
  if (total[measure] !== null) return false;
  if (measure === SUSPENDED) return !polls;
  return calls === null || (calls === 0 && report.measures[measure].name === "wall time");
}

/**
 * The metrics and the split of time that go with the chosen figures.
 * @param {Row} row
 * @returns {Derived}
 */
export function derived(row) {
  return (state.basis === "Self" && row.ofSelf) || row;
}

/**
 * What stands before a value: "≥" for a lower bound, "<" for an upper one, "~" for an estimate.
 * @param {Derived} row
 * @param {ValueList} list
 * @param {number} index
 */
export function signsOf(row, list, index) {
  return row.signs?.[list]?.[index] ?? "";
}

/**
 * The 95% margin of a value that the budget had estimated, or else 0.
 * @param {Derived} row
 * @param {ValueList} list
 * @param {number} index
 */
export function errorOf(row, list, index) {
  return row.errors?.[list]?.[index] ?? 0;
}

/**
 * A value for sums and widths. An upper bound is shown with its error added, which this takes off.
 * @param {Row} row
 * @param {ValueList} list
 * @param {number} index
 */
export function bestGuess(row, list, index) {
  const value = row[list][index];
  if (value === null || signsOf(row, list, index) !== "<") return value;
  return value - errorOf(row, list, index);
}

/**
 * What ranks a row by self. Time that went on measuring its children is not its work.
 * @param {Row} row
 * @param {number} measure
 */
export function ownWork(row, measure) {
  const own = bestGuess(row, "own", measure);
  if (own === null || !row.overhead || row.own[0] === null) return own;
  const isTime = ["wall time", "task-clock"].includes(report.measures[measure].name);
  return isTime ? Math.max(0, own - row.overhead * row.own[0]) : own;
}

/**
 * The names above a path, outermost first.
 * @param {number} id
 */
export function callersOf(id) {
  const names = [];
  for (let at = pathOf(id).parent; at !== null; at = report.paths[at].parent) {
    names.push(report.paths[at].name);
  }
  return names.reverse();
}

/**
 * @param {number} id Of a path or a name.
 * @param {Row | null} [row]
 */
export function whereabouts(id, row) {
  if (id >= FIRST_NAME_ID) return "over all its callers";
  if (row?.paths) return `from ${callersOf(id).at(-1)}, over ${row.paths} call paths`;
  return chain(callersOf(row?.path ?? id));
}
