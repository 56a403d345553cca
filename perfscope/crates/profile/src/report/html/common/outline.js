// Which branches the table lists, and in what order.

import { matchesFilter, state } from "./state.js";

/** @typedef {import("./state.js").Branch<any>} AnyBranch */

/** @type {Set<number>} The branches that the reader has folded, or in the flat view opened. */
const flipped = new Set();
/** A match must not hide in an old fold, and the old folds must come back afterwards. */
let whileFiltering = { filter: "", flipped: new Set(flipped) };

function flips() {
  if (whileFiltering.filter !== state.filter) {
    whileFiltering = { filter: state.filter, flipped: new Set() };
  }
  return state.filter ? whileFiltering.flipped : flipped;
}

/** @param {AnyBranch} branch */
export function isFolded({ id, children }) {
  return children.length > 0 && flips().has(id) === (state.view === "Tree");
}

/**
 * @param {AnyBranch} branch
 * @param {boolean} folded
 */
export function setFolded(branch, folded) {
  if (branch.children.length === 0 || isFolded(branch) === folded) return;
  if (!flips().delete(branch.id)) flips().add(branch.id);
}

/**
 * The branches that match the filter, with all that is above and below them, depth first.
 * @param {AnyBranch[]} branches
 * @param {(branch: AnyBranch) => number | string | null} keyOf What orders siblings.
 */
export function outline(branches, keyOf) {
  /** @type {Set<AnyBranch | null> | null} */
  const kept = state.filter ? new Set() : null;
  for (const it of kept ? branches : []) {
    if (kept?.has(it.parent) || matchesFilter(it.name)) kept?.add(it);
  }
  for (const it of kept ?? []) if (it?.parent) kept?.add(it.parent);

  const direction = state.ascending ? 1 : -1;
  /** @param {AnyBranch[]} siblings */
  const lastFirst = (siblings) =>
    siblings
      .filter((branch) => kept?.has(branch) ?? true)
      .map((branch) => ({ branch, key: keyOf(branch) }))
      .sort(({ key: a }, { key: b }) => {
        // What was not counted is neither small nor large, and goes last either way.
        if (a === null || b === null) return Number(a === null) - Number(b === null);
        return a === b ? 0 : a > b ? direction : -direction;
      })
      .reverse();

  const lines = [];
  const pending = lastFirst(branches.filter(({ parent }) => parent === null));
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { branch } = next;
    lines.push(branch);
    if (branch.children.length === 0 || isFolded(branch)) continue;
    for (const child of lastFirst(branch.children)) pending.push(child);
  }
  return lines;
}
