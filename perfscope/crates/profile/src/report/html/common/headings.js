// The table's headings. Only whole columns are shown, since part of a number reads as another.

import { button, byId, element, explain, fill } from "./dom.js";
import { choose, state } from "./state.js";

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {number} width The pixels that its cells need.
 * @property {(row: any) => number | null} value What it sorts by.
 * @property {(branch: import("./outline.js").AnyBranch) => HTMLElement} cell
 * @property {number} [measure] Choosing this measure brings the column into view.
 * @property {() => import("./dom.js").Content[]} [tip]
 */

/** Enough for a character of the page's fonts, on average. */
export const CHARACTER_WIDTH = 7;

let firstColumn = 0;

/** @param {Column} column */
function widthOf({ name, width }) {
  return Math.max(width, Math.min(name.length * (CHARACTER_WIDTH - 0.5) + 34, 240));
}

/**
 * @param {Column | null} column Null for the names.
 * @param {number} sort
 */
function heading(column, sort) {
  const isSorted = sort === state.sort;
  const act = () => choose({ sort, ascending: isSorted ? !state.ascending : column === null });
  const made = button(column?.tip ? "explained" : "", act, column?.name ?? "region");
  made.id = `sort${sort}`;
  if (column?.tip) explain(made, column.tip);
  const cell = element("th", "", made);
  if (isSorted) cell.ariaSort = state.ascending ? "ascending" : "descending";
  if (column) cell.style.width = `${widthOf(column)}px`;
  return cell;
}

/**
 * Draws the headings of the columns that fit in `room` pixels, and returns those columns.
 * @param {Column[]} columns
 * @param {number} room
 * @param {number[]} wanted Columns to bring into view, of which the last matters most.
 */
export function drawHeadings(columns, room, wanted) {
  const end = (first = firstColumn) => {
    let [index, left] = [first + 1, room - widthOf(columns[first])];
    for (; index < columns.length && widthOf(columns[index]) <= left; index += 1) {
      left -= widthOf(columns[index]);
    }
    return index;
  };
  for (const index of wanted.filter((it) => columns[it])) {
    firstColumn = Math.min(firstColumn, index);
    while (end() <= index) firstColumn += 1;
  }
  // Room that is left after the last column goes to earlier ones.
  while (firstColumn > 0 && end(firstColumn - 1) === columns.length) firstColumn -= 1;
  const shown = columns.slice(firstColumn, end());

  const focused = document.activeElement?.id ?? "";
  const cells = shown.map((column, index) => heading(column, firstColumn + index));
  fill(byId("tree-head"), [element("tr", "", heading(null, -1), ...cells)]);
  if (focused.startsWith("sort")) document.getElementById(focused)?.focus({ preventScroll: true });

  byId("paging").hidden = shown.length === columns.length;
  byId("page-range").textContent = `columns ${firstColumn + 1}–${end()} of ${columns.length}`;
  byId("earlier").ariaDisabled = String(firstColumn === 0);
  byId("later").ariaDisabled = String(end() === columns.length);
  return shown;
}
