// Keeps the selection between the tree, whose lines are paths, and the flat view, whose lines stand
// for several.

import { state, watch } from "./common/state.js";
import { callTree, FIRST_NAME_ID, nameId, report } from "./data.js";

/** The path that the reader last pointed out. */
let lastPath = -1;
/** Whether it was the flat view, and not the reader, that chose self figures. */
let isSelfForFlat = false;

/**
 * Whether a line of the present view includes a path.
 * @param {number | null} id
 * @param {number} path
 */
export function standsFor(id, path) {
  if (state.view === "Tree") return id === path;
  return id === nameId(path) || id === report.paths[path].firstFromCaller;
}

/**
 * The line to select in the present view for a path.
 * @param {number} path
 */
export function lineFor(path) {
  lastPath = path;
  return state.view === "Tree" ? path : nameId(path);
}

/**
 * The path that a line leads to: the one that it was reached from, or else its costliest.
 * @param {number | null} id
 */
export function pathFor(id) {
  const paths = callTree().filter((region) => standsFor(id, region.id));
  const cost = (/** @type {import("./data.js").Region} */ it) =>
    it.id === lastPath ? Number.MAX_VALUE : (it.row?.total[state.measure] ?? -1);
  return paths.sort((a, b) => cost(b) - cost(a))[0]?.id ?? null;
}

/**
 * What else changes with the view. A flat list is read for its self figures.
 * @param {string} view
 */
export function switchingTo(view) {
  if (view === state.view) return {};
  const path = pathFor(state.selected);
  if (view === "Tree") return { selected: path, basis: isSelfForFlat ? "Total" : state.basis };
  isSelfForFlat = state.basis === "Total";
  return {
    selected: path === null ? null : nameId(path),
    basis: isSelfForFlat ? "Self" : state.basis,
  };
}

export function startSelection() {
  watch(["selected", "view", "basis"], (changed) => {
    const { selected, view } = state;
    if (view === "Tree" && selected !== null && selected < FIRST_NAME_ID) lastPath = selected;
    if (view === "Tree" || (changed.includes("basis") && !changed.includes("view"))) {
      isSelfForFlat = false;
    }
  });
}
