// What the reader has chosen. Views redraw when a part that they watch changes.

export const state = {
  measure: 0,
  group: /** @type {number | null} */ (null),
  view: "Tree",
  /** Which of a region's figures are shown. */
  basis: "Total",
  /** In lower case. */
  filter: "",
  /** The index of a column, or -1 for the names. */
  sort: 0,
  ascending: false,
  /** This and `zoom` are ids of branches. */
  selected: /** @type {number | null} */ (null),
  zoom: /** @type {number | null} */ (null),
};

/** @typedef {keyof typeof state} Part */

/**
 * A node of whatever tree the table or the flame graph shows.
 * @template Row
 * @typedef {object} Branch
 * @property {number} id
 * @property {string} name
 * @property {string} scope
 * @property {number} depth
 * @property {Branch<Row> | null} parent
 * @property {Branch<Row>[]} children
 * @property {Row} row
 */

/** @type {{parts: Part[], draw: (changed: Part[]) => void}[]} */
const watchers = [];

/**
 * Draws now, and whenever one of `parts` changes.
 * @param {Part[]} parts
 * @param {(changed: Part[]) => void} draw
 */
export function watch(parts, draw) {
  watchers.push({ parts, draw });
  draw([]);
}

/** @param {Partial<typeof state>} change */
export function choose(change) {
  const given = /** @type {Part[]} */ (Object.keys(change));
  const changed = given.filter((part) => change[part] !== state[part]);
  Object.assign(state, change);
  for (const { parts, draw } of watchers) {
    if (parts.some((part) => changed.includes(part))) draw(changed);
  }
}

/** @param {string} name */
export function matchesFilter(name) {
  return name.toLowerCase().includes(state.filter);
}

/**
 * Makes a branch, as the last child of `parent`.
 * @template Row
 * @param {number} id
 * @param {{name: string, scope: string}} named
 * @param {Branch<Row> | null | undefined} parent
 * @param {Row} row
 * @returns {Branch<Row>}
 */
export function addBranch(id, { name, scope }, parent, row) {
  const depth = parent ? parent.depth + 1 : 0;
  const branch = { id, name, scope, depth, parent: parent ?? null, children: [], row };
  parent?.children.push(branch);
  return branch;
}
