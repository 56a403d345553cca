// The region table. Only the lines in view exist as elements, so its size costs little.

import { absentCell, columns } from "./columns.js";
import { byId, element, explain, fill, regionName } from "./dom.js";
import { zoomTo } from "./flame.js";
import { exact } from "./numbers.js";
import { choose, matchesFilter, state, watch } from "./state.js";
import { explainedTag, metricTip } from "./tips.js";

/** @typedef {import("./data.js").Region} Region */
/** @typedef {import("./columns.js").Column} Column */

/** As `--line` in the style sheet. */
const LINE_HEIGHT = 30;
const SPARE_LINES = 8;

/** A null column is the region's name. */
const sorting = { column: /** @type {Column | null} */ (columns[1]), descending: true };
/** @type {Set<number>} */
const collapsed = new Set();
/** @type {Region[]} */
let lines = [];
let drawnAtScroll = 0;
/** @type {Map<string, number>} The largest figure of the chosen event in each scope. */
const largestByScope = new Map();

/** @type {(a: Region, b: Region) => number} */
function compareRegions(a, b) {
  const { column, descending } = sorting;
  const direction = descending ? -1 : 1;
  if (column === null) return direction * (Number(a.name > b.name) - Number(a.name < b.name));
  const [left, right] = [a.row && column.value(a.row), b.row && column.value(b.row)];
  // What was not counted is neither small nor large, and goes last either way.
  if (left === null || right === null) return Number(left === null) - Number(right === null);
  return direction * (left - right);
}

/** The regions that match the filter, and their callers. */
function filteredRegions() {
  const kept = new Set([...state.regions.values()].filter(({ name }) => matchesFilter(name)));
  for (const { parent } of kept) if (parent) kept.add(parent);
  return kept;
}

function listLines() {
  const kept = filteredRegions();
  /** @param {Region[]} siblings */
  const lastFirst = (siblings) =>
    siblings
      .filter((region) => kept.has(region))
      .sort(compareRegions)
      .reverse();

  lines = [];
  const pending = lastFirst([...kept].filter((region) => region.parent === null));
  for (let region = pending.pop(); region; region = pending.pop()) {
    lines.push(region);
    if (collapsed.has(region.path)) continue;
    for (const child of lastFirst(region.children)) pending.push(child);
  }

  largestByScope.clear();
  const chosen = columns.find((column) => column.measure === state.measure);
  for (const { row, scope } of state.regions.values()) {
    const value = (row && chosen?.value(row)) ?? 0;
    largestByScope.set(scope, Math.max(largestByScope.get(scope) ?? 0, value));
  }

  const [shown, all] = [exact(lines.length), exact(state.regions.size)];
  byId("tree-caption").textContent = shown === all ? all : `${shown} of ${all}`;
  drawLines();
}

/** @param {Region} region */
function toggle(region) {
  if (!collapsed.delete(region.path)) collapsed.add(region.path);
  listLines();
}

/** @param {Region} region */
function nameCell(region) {
  const twisty = element("span", region.children.length > 0 ? "twisty" : "leaf");
  twisty.addEventListener("click", (event) => {
    event.stopPropagation();
    toggle(region);
  });
  const tags = [...(region.scope === "thread" ? [] : [region.scope]), ...(region.row?.marks ?? [])];
  const name = regionName(region.name);
  name.title = region.name;
  const content = element("div", "", twisty, name, ...tags.map(explainedTag));
  content.style.setProperty("--depth", String(region.depth));
  return element("td", "", content);
}

/** @param {Region} region */
function line(region) {
  const { row, path } = region;
  const largest = largestByScope.get(region.scope) ?? 0;
  const cells = columns.map((column) =>
    row ? column.cell(row, largest) : absentCell("only its children ran here"),
  );
  const made = element("tr", "line", nameCell(region), ...cells);
  made.dataset.path = String(path);
  made.ariaLevel = String(region.depth + 1);
  made.ariaSelected = String(path === state.selected);
  if (region.children.length > 0) made.ariaExpanded = String(!collapsed.has(path));
  made.addEventListener("click", (event) => {
    // Selecting redraws the line, so a `dblclick` event would find it gone.
    if (event.detail === 2) zoomTo(path);
    choose({ selected: path });
  });
  return made;
}

/** @param {number} lineCount */
function spacer(lineCount) {
  const made = element("tr", "");
  made.style.height = `${lineCount * LINE_HEIGHT}px`;
  return made;
}

function drawLines() {
  const count = Math.ceil(innerHeight / LINE_HEIGHT) + 2 * SPARE_LINES;
  const scrolled = Math.floor(byId("tree").scrollTop / LINE_HEIGHT) - SPARE_LINES;
  const first = Math.max(Math.min(scrolled, lines.length - count), 0);
  drawnAtScroll = byId("tree").scrollTop;
  const visible = lines.slice(first, first + count);
  const after = lines.length - first - visible.length;
  fill(byId("tree-body"), [spacer(first), ...visible.map(line), spacer(after)]);
}

function drawHead() {
  const headings = [null, ...columns].map((column) => {
    const button = element("button", column?.metric ? "formula" : "", column?.name ?? "region");
    const metric = column?.metric;
    if (metric) explain(button, () => metricTip(metric));
    return { column, cell: element("th", "", button) };
  });
  const markSorted = () => {
    const order = sorting.descending ? "descending" : "ascending";
    for (const { column, cell } of headings)
      cell.ariaSort = column === sorting.column ? order : null;
  };
  for (const { column, cell } of headings) {
    cell.addEventListener("click", () => {
      sorting.descending = column === sorting.column ? !sorting.descending : column !== null;
      sorting.column = column;
      markSorted();
      listLines();
    });
  }
  markSorted();
  byId("tree-head").replaceChildren(element("tr", "", ...headings.map(({ cell }) => cell)));

  watch(["measure"], () => {
    const chosen = headings.find(({ column }) => column?.measure === state.measure)?.cell;
    const tree = byId("tree");
    if (chosen) tree.scrollLeft = chosen.offsetLeft + chosen.offsetWidth - tree.clientWidth;
  });
}

/** Opens the selected region's callers and scrolls it into view. */
function revealSelected() {
  const region = state.selected === null ? undefined : state.regions.get(state.selected);
  if (!region) return;
  let opened = false;
  for (let above = region.parent; above; above = above.parent) {
    opened = collapsed.delete(above.path) || opened;
  }
  if (opened) listLines();

  const index = lines.indexOf(region);
  if (index >= 0) {
    const tree = byId("tree");
    const room = tree.clientHeight - byId("tree-head").offsetHeight - LINE_HEIGHT;
    const top = index * LINE_HEIGHT;
    tree.scrollTop = Math.min(Math.max(tree.scrollTop, top - room), top);
  }
  drawLines();
}

/** @param {KeyboardEvent} event */
function navigate(event) {
  if (!event.key.startsWith("Arrow") || lines.length === 0) return;
  event.preventDefault();
  const index = lines.findIndex(({ path }) => path === state.selected);
  const region = lines[Math.max(index, 0)];
  const closed = collapsed.has(region.path);
  const open = region.children.length > 0 && !closed;

  if ((event.key === "ArrowLeft" && open) || (event.key === "ArrowRight" && closed)) {
    toggle(region);
    return;
  }
  const step = event.key === "ArrowUp" ? -1 : 1;
  const next = event.key === "ArrowLeft" ? region.parent : lines[index + step];
  if (next) choose({ selected: next.path });
}

export function startTree() {
  byId("tree").addEventListener("scroll", () => {
    const moved = Math.abs(byId("tree").scrollTop - drawnAtScroll) / LINE_HEIGHT;
    if (moved > SPARE_LINES / 2) drawLines();
  });
  byId("tree").addEventListener("keydown", navigate);
  addEventListener("resize", drawLines);
  byId("collapse").addEventListener("click", () => {
    for (const { path, children } of state.regions.values()) {
      if (children.length > 0) collapsed.add(path);
    }
    listLines();
  });
  byId("expand").addEventListener("click", () => {
    collapsed.clear();
    listLines();
  });
  // A match must not stay hidden under a collapsed caller.
  watch(["filter"], () => collapsed.clear());
  watch(["measure", "group", "basis", "filter"], listLines);
  watch(["selected"], revealSelected);
  drawHead();
}
