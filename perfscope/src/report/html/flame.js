// The flame graph, callers on top.

import { report } from "./data.js";
import { byId, element, explain, fill, regionName } from "./dom.js";
import { choose, matchesFilter, state, watch } from "./state.js";
import { marked, regionTip } from "./tips.js";

/** @typedef {import("./data.js").Region} Region */

const FRAME_HEIGHT = 24;
/** Narrower frames are left out until zoomed in on, which bounds the number of elements. */
const NARROWEST_FRAME = 1 / 500;

/** @type {number | null} */
let zoomedPath = null;

/**
 * A frame is as wide as its self plus its children. That is its total, except that children
 * which ran in parallel or were scaled separately always fit.
 */
function frameWeights() {
  /** @type {Map<Region, number>} */
  const weights = new Map();
  for (const region of [...state.regions.values()].reverse()) {
    const children = region.children.reduce((sum, child) => sum + (weights.get(child) ?? 0), 0);
    weights.set(region, children + (region.row?.own[state.measure] ?? 0));
  }
  return weights;
}

/**
 * @param {Region} region
 * @param {number} left
 * @param {number} width
 * @param {number} hottest The largest self value on show.
 */
function frame(region, left, width, hottest) {
  const own = region.row?.own[state.measure] ?? null;
  const { row, name } = region;
  const label = row ? marked(row.total[state.measure], row, state.measure) : "";
  const made = element("button", "frame", regionName(name), element("i", "", label));
  made.dataset.path = String(region.path);
  made.classList.toggle("uncounted", own === null);
  made.classList.toggle("faded", !matchesFilter(region.name));
  made.style.left = `${left * 100}%`;
  made.style.width = `${width * 100}%`;
  made.style.top = `${region.depth * FRAME_HEIGHT}px`;
  made.style.setProperty("--heat", String(Math.min(Math.sqrt((own ?? 0) / hottest), 1)));
  made.addEventListener("click", () => {
    zoomTo(region.path);
    choose({ selected: region.path });
  });
  explain(made, () => regionTip(region.path, region.row, state.measure));
  return made;
}

/**
 * @param {Region[]} roots
 * @param {(region: Region) => number} weight
 */
function band(roots, weight) {
  const whole = roots.reduce((sum, root) => sum + weight(root), 0);
  if (whole === 0) return element("p", "empty", "Nothing to draw for this event.");

  const placed = [];
  for (let above = roots[0].parent; above; above = above.parent) {
    placed.push({ region: above, left: 0, width: 1 });
  }
  const pending = [{ siblings: roots, start: 0 }];
  for (const { siblings, start } of pending) {
    let left = start;
    for (const region of [...siblings].sort((a, b) => weight(b) - weight(a))) {
      const width = weight(region) / whole;
      if (width < NARROWEST_FRAME) break;
      placed.push({ region, left, width });
      pending.push({ siblings: region.children, start: left });
      left += width;
    }
  }
  if (placed.length === 0) {
    return element(
      "p",
      "empty",
      "Every region is too narrow to draw. Double-click one in the table.",
    );
  }

  const hottest = placed.reduce(
    (most, { region }) => Math.max(most, region.row?.own[state.measure] ?? 0),
    Number.MIN_VALUE,
  );
  const deepest = placed.reduce((most, { region }) => Math.max(most, region.depth), 0);
  const made = element("div", "band");
  made.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  fill(
    made,
    placed.map(({ region, left, width }) => frame(region, left, width, hottest)),
  );
  return made;
}

function drawFlame() {
  const weights = frameWeights();
  const regions = [...state.regions.values()];
  const zoomed = zoomedPath === null ? undefined : state.regions.get(zoomedPath);
  const roots = zoomed ? [zoomed] : regions.filter((region) => region.parent === null);

  // Process and system regions cover the same work as thread regions, so each scope has a band.
  const bands = [...new Set(roots.map((root) => root.scope))].flatMap((scope) => [
    ...(scope === "thread" ? [] : [element("h3", "", `Whole ${scope}`)]),
    band(
      roots.filter((root) => root.scope === scope),
      (region) => weights.get(region) ?? 0,
    ),
  ]);
  fill(byId("flame"), bands.length > 0 ? bands : [element("p", "empty", "No region has run.")]);

  const missing = regions.filter((region) => region.row?.own[state.measure] === null).length;
  byId("flame-caption").textContent =
    `Width is ${report.measures[state.measure].name} with children, and colour is self. Click to zoom.` +
    (missing > 0 ? ` Not counted in ${missing} of ${regions.length} regions.` : "");
  byId("unzoom").hidden = !zoomed;
  outlineSelected();
}

function outlineSelected() {
  const flame = byId("flame");
  flame.querySelector(".selected")?.classList.remove("selected");
  flame.querySelector(`[data-path="${state.selected}"]`)?.classList.add("selected");
}

/** @param {number | null} path */
export function zoomTo(path) {
  zoomedPath = path;
  drawFlame();
}

export function startFlame() {
  byId("unzoom").addEventListener("click", () => zoomTo(null));
  watch(["measure", "group", "filter"], drawFlame);
  watch(["selected"], outlineSelected);
}
