// The table. Only the lines in view exist as elements, so its size costs little.

import { byId, element, fill } from "./dom.js";
import { CHARACTER_WIDTH, drawHeadings } from "./headings.js";
import { exact } from "./numbers.js";
import { isFolded, outline, setFolded } from "./outline.js";
import { choose, state, watch } from "./state.js";

/** @typedef {import("./outline.js").AnyBranch} AnyBranch */

/**
 * @typedef {object} Table
 * @property {import("./headings.js").Column[]} columns
 * @property {() => AnyBranch[]} branches For the present state, parents first.
 * @property {(branch: AnyBranch) => import("./dom.js").Content[]} label
 * @property {(branch: AnyBranch) => Partial<typeof state>} zoomOn
 */

/** As `--line` in the style sheet. */
const LINE_HEIGHT = 30;
const SPARE_LINES = 8;
const INDENT = 14;
const LEAST_NAME_ROOM = 210;

/** @type {Table} */
let table;
/** @type {AnyBranch[]} */
let branches = [];
/** @type {AnyBranch[]} */
let lines = [];
/** @type {Table["columns"]} */
let shownColumns = [];
let indent = INDENT;
let drawnAtScroll = 0;
/** The page's own first selection must not pull the table away from its top, where the worst is. */
let hasReaderSelected = location.hash.includes("selected=");

/** @param {number[]} wanted The columns to bring into view. */
function fitColumns(wanted) {
  let [deepest, longest] = [1, 0];
  for (const { depth, name } of branches) {
    [deepest, longest] = [Math.max(deepest, depth), Math.max(longest, name.length)];
  }
  const width = byId("tree").clientWidth;
  const needed = deepest * INDENT + longest * CHARACTER_WIDTH + 100;
  const nameRoom = Math.max(Math.min(needed, width * 0.48), LEAST_NAME_ROOM);
  indent = Math.min(INDENT, (nameRoom * 0.25) / deepest);
  shownColumns = drawHeadings(table.columns, width - nameRoom, wanted);
}

function listLines() {
  const column = table.columns[state.sort];
  lines = outline(branches, ({ name, row }) => (column ? row && column.value(row) : name));

  // A flat view's callers are not further regions.
  const count = (/** @type {AnyBranch[]} */ some) =>
    exact(state.view === "Tree" ? some.length : some.filter(({ parent }) => !parent).length);
  const [shown, all] = [count(lines), count(branches)];
  byId("tree-caption").textContent = shown === all ? all : `${shown} of ${all}`;
  byId("no-match").hidden = lines.length > 0 || !state.filter;
  byId("no-match").textContent = `No region's name contains “${state.filter}”.`;
  drawLines();
}

function selectedBranch() {
  return branches.find(({ id }) => id === state.selected) ?? null;
}

/** The line of the selected branch, or of the fold that hides it. -1 if there is none. */
function selectedLine() {
  let branch = selectedBranch();
  while (branch && !lines.includes(branch)) branch = branch.parent;
  return branch ? lines.indexOf(branch) : -1;
}

/**
 * A selection that this hides moves up to the fold.
 * @param {AnyBranch[]} some
 * @param {boolean} folded
 */
function fold(some, folded) {
  for (const branch of some) setFolded(branch, folded);
  listLines();
  choose({ selected: lines[selectedLine()]?.id ?? state.selected });
}

/** @param {AnyBranch} branch */
function line(branch) {
  const { id, depth, children } = branch;
  const twisty = element("span", children.length > 0 ? "twisty" : "leaf");
  twisty.addEventListener("click", (event) => {
    event.stopPropagation();
    fold([branch], !isFolded(branch));
  });
  // Where the steps are too small to see, a number gives the depth.
  const level = indent < INDENT / 2 ? element("i", "level", String(depth + 1)) : "";
  const label = element("div", "", twisty, level, ...table.label(branch));
  label.style.paddingLeft = `${depth * indent}px`;

  const cells = shownColumns.map((column) => column.cell(branch));
  const made = element("tr", "line", element("td", "", label), ...cells);
  made.id = `line${id}`;
  made.ariaLevel = String(depth + 1);
  made.ariaSelected = String(id === state.selected);
  if (children.length > 0) made.ariaExpanded = String(!isFolded(branch));
  made.addEventListener("click", (event) => {
    // Selecting redraws the line, so a `dblclick` event would find it gone.
    hasReaderSelected = true;
    choose(event.detail === 2 ? table.zoomOn(branch) : { selected: id });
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
  drawnAtScroll = byId("tree").scrollTop;
  const scrolled = Math.floor(drawnAtScroll / LINE_HEIGHT) - SPARE_LINES;
  const first = Math.max(Math.min(scrolled, lines.length - count), 0);
  const visible = lines.slice(first, first + count);
  const after = lines.length - first - visible.length;
  fill(byId("tree-body"), [spacer(first), ...visible.map(line), spacer(after)]);
  byId("tree").setAttribute("aria-activedescendant", `line${state.selected}`);
}

/** Opens the selected branch's parents and scrolls the table to it. */
function revealSelected() {
  const parents = [];
  for (let above = selectedBranch()?.parent; above; above = above.parent) parents.push(above);
  if (parents.some(isFolded)) {
    for (const parent of parents) setFolded(parent, false);
    listLines();
  }
  const top = selectedLine() * LINE_HEIGHT;
  const tree = byId("tree");
  const room = tree.clientHeight - byId("tree-head").offsetHeight - LINE_HEIGHT;
  if (top >= 0) tree.scrollTop = Math.min(Math.max(tree.scrollTop, top - room), top);
  drawLines();
}

/** @param {KeyboardEvent} event */
function navigate(event) {
  if (event.target !== byId("tree") || event.altKey || lines.length === 0) return;
  const index = selectedLine();
  const branch = lines[Math.max(index, 0)];
  const page = Math.floor(byId("tree").clientHeight / LINE_HEIGHT) - 1;
  const go = (/** @type {number} */ to) =>
    choose({ selected: lines[Math.min(Math.max(to, 0), lines.length - 1)].id });
  const isOpen = branch.children.length > 0 && !isFolded(branch);
  const act = {
    ArrowUp: () => go(index - 1),
    ArrowDown: () => go(index + 1),
    ArrowLeft: () => (isOpen ? fold([branch], true) : go(lines.indexOf(branch.parent ?? branch))),
    ArrowRight: () => (isFolded(branch) ? fold([branch], false) : go(index + Number(isOpen))),
    PageUp: () => go(index - page),
    PageDown: () => go(index + page),
    Home: () => go(0),
    End: () => go(lines.length),
    Enter: () => choose(table.zoomOn(branch)),
    Escape: () => choose({ zoom: null }),
  }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
  revealSelected();
  document.getElementById(`line${state.selected}`)?.scrollIntoView({ block: "nearest" });
}

/** @param {Table} given */
export function startGrid(given) {
  table = given;
  const tree = byId("tree");
  tree.addEventListener("scroll", () => {
    if (Math.abs(tree.scrollTop - drawnAtScroll) > (SPARE_LINES / 2) * LINE_HEIGHT) drawLines();
  });
  tree.addEventListener("keydown", navigate);
  byId("collapse").addEventListener("click", () => fold(branches, true));
  byId("expand").addEventListener("click", () => fold(branches, false));

  /** @param {number} pages Negative for earlier columns. */
  const turn = (pages) => {
    const count = shownColumns.length;
    const edge = table.columns.indexOf(shownColumns[pages < 0 ? 0 : count - 1]);
    const furthest = Math.min(Math.max(edge + pages * count, 0), table.columns.length - 1);
    fitColumns([furthest, edge + pages]);
    drawLines();
  };
  byId("earlier").addEventListener("click", () => turn(-1));
  byId("later").addEventListener("click", () => turn(1));
  addEventListener("resize", () => {
    fitColumns([]);
    drawLines();
  });

  watch(["measure", "group", "view", "basis", "filter", "sort", "ascending"], (changed) => {
    branches = table.branches();
    const canFold = branches.some(({ parent }) => parent);
    for (const id of ["collapse", "expand"]) byId(id).hidden = !canFold;
    const showsChoice = changed.length === 0 || changed.includes("measure");
    const chosen = table.columns.findIndex((it) => showsChoice && it.measure === state.measure);
    const showsOrder = changed.length === 0 || changed.includes("sort");
    fitColumns([chosen, showsOrder ? state.sort : -1]);
    if (changed.some((part) => part !== "group" && part !== "basis")) tree.scrollTop = 0;
    listLines();
    // While a filter is being typed, its first matches are what is wanted.
    if (hasReaderSelected && !(changed.includes("filter") && state.filter)) revealSelected();
  });
  watch(["selected", "view"], (changed) => {
    if (changed.includes("view") ? state.view === "Tree" : changed.length > 0) revealSelected();
    hasReaderSelected ||= changed.includes("selected") && !changed.includes("view");
  });
}
