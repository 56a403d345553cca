// The profile as `html/data.rs` writes it, and the call tree of one group.

/**
 * Wall time or an event. Time is in "ns".
 * @typedef {{name: string, unit: string}} Measure
 */

/** @typedef {{name: string, formula: string, description: string, unit: string}} Metric */

/**
 * One call path. A parent comes before its children.
 * @typedef {{name: string, parent: number | null, scope: string}} Path
 */

/**
 * Call times in nanoseconds. A bin is `[index, calls]`; `binsPerOctave` equal ones fill a doubling.
 * @typedef {object} CallTimes
 * @property {number} min
 * @property {number} p50
 * @property {number} p90
 * @property {number} p99
 * @property {number} max
 * @property {[number, number][]} bins
 */

/**
 * One path in one group. Null means not counted, and must never be drawn as 0.
 * @typedef {object} Row
 * @property {number} path
 * @property {number | null} group Null for the sum over all groups.
 * @property {number} calls
 * @property {number | null} items
 * @property {string[]} marks Why the row needs care, such as "open".
 * @property {(number | null)[]} total By measure.
 * @property {(number | null)[]} own By measure.
 * @property {number[]} coverage By measure.
 * @property {([number, number] | null)[]} [spread] By measure: one run's mean, and its deviation in %.
 * @property {(number | null)[]} metrics
 * @property {number[]} flagged The metrics that are past their threshold.
 * @property {CallTimes | null} times
 */

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {[string, string][]} facts
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {string} groupKind
 * @property {string[]} groups
 * @property {number} binsPerOctave
 * @property {Measure[]} measures
 * @property {Metric[]} metrics
 * @property {Path[]} paths
 * @property {Row[]} rows
 */

/**
 * A path in the chosen group. It has no row if only its descendants ran there.
 * @typedef {object} Region
 * @property {number} path
 * @property {string} name
 * @property {string} scope
 * @property {number} depth
 * @property {Row | null} row
 * @property {Region | null} parent
 * @property {Region[]} children
 */

/** @typedef {"Total" | "Self" | "Per call" | "Per item"} Basis */

/** @type {Report} */
export const report = JSON.parse(document.getElementById("profile")?.textContent ?? "");

/**
 * The regions that ran in `group`, by path. Parents come before their children.
 * @param {number | null} group
 */
export function regionsOf(group) {
  const rows = new Map(
    report.rows.filter((row) => row.group === group).map((row) => [row.path, row]),
  );
  const needed = new Set(rows.keys());
  for (const path of needed) {
    const { parent } = report.paths[path];
    if (parent !== null) needed.add(parent);
  }

  /** @type {Map<number, Region>} */
  const regions = new Map();
  for (const path of [...needed].sort((a, b) => a - b)) {
    const { name, scope, parent: parentPath } = report.paths[path];
    const parent = parentPath === null ? null : (regions.get(parentPath) ?? null);
    const depth = parent ? parent.depth + 1 : 0;
    const region = { path, name, scope, depth, parent, row: rows.get(path) ?? null, children: [] };
    parent?.children.push(region);
    regions.set(path, region);
  }
  return regions;
}

/**
 * @param {Row} row
 * @param {number} measure
 * @param {Basis} basis
 */
export function figure(row, measure, basis) {
  if (basis === "Self") return row.own[measure];
  const total = row.total[measure];
  if (basis === "Total" || total === null) return total;
  const divisor = basis === "Per call" ? row.calls : row.items;
  return divisor ? total / divisor : null;
}

/**
 * Work for another thread's region has counts where it ran, but no wall time of its own there.
 * @param {Row} row
 * @param {number} measure
 */
export function isTimedElsewhere(row, measure) {
  return measure === 0 && row.calls === 0 && row.total[0] === 0;
}

/**
 * The names above `path`, outermost first.
 * @param {number} path
 */
export function ancestry(path) {
  const names = [];
  for (let at = report.paths[path].parent; at !== null; at = report.paths[at].parent) {
    names.push(report.paths[at].name);
  }
  return names.reverse().join(" › ");
}
