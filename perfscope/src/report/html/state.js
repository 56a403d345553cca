// What the reader has chosen. Views redraw when a part that they watch changes.

import { regionsOf } from "./data.js";

export const state = {
  measure: 0,
  group: /** @type {number | null} */ (null),
  regions: regionsOf(null),
  basis: /** @type {import("./data.js").Basis} */ ("Total"),
  /** In lower case. */
  filter: "",
  /** A path. */
  selected: /** @type {number | null} */ (null),
};

/** @type {{parts: string[], draw: () => void}[]} */
const watchers = [];

/**
 * Draws now, and whenever one of `parts` changes.
 * @param {(keyof typeof state)[]} parts
 * @param {() => void} draw
 */
export function watch(parts, draw) {
  watchers.push({ parts, draw });
  draw();
}

/** @param {Partial<typeof state>} change */
export function choose(change) {
  Object.assign(state, change);
  if ("group" in change) state.regions = regionsOf(state.group);
  for (const { parts, draw } of watchers) {
    if (parts.some((part) => part in change)) draw();
  }
}

/** @param {string} name */
export function matchesFilter(name) {
  return name.toLowerCase().includes(state.filter);
}
