// Lays out and draws a flame graph of any branches, parents on top. The page says what each
// weighs and how it looks.

import { button, byId, element, fillKeepingFocus, moveByArrows, regionName } from "./dom.js";
import { choose, matchesFilter, state } from "./state.js";

/** @typedef {import("./outline.js").AnyBranch} AnyBranch */

/**
 * @typedef {object} Flame
 * @property {AnyBranch[]} branches Parents first.
 * @property {(branch: AnyBranch) => number | null} total Null if it was not counted.
 * @property {(branch: AnyBranch) => number} own What is known to lie outside its children.
 * @property {(branch: AnyBranch, weight: number | null) => string} label
 * @property {(branch: AnyBranch) => number} [selects] What a click selects, if not the branch itself.
 * @property {(branch: AnyBranch, frame: HTMLElement) => void} dress Gives its colour and its tip.
 */

const FRAME_HEIGHT = 24;
/** Narrower frames are left out until zoomed in on, which bounds the number of elements. */
const NARROWEST_FRAME = 1 / 500;
/** A frame that was not counted has no width of its own, and takes this much if there is room. */
const [NARROWEST_UNCOUNTED, WIDEST_UNCOUNTED] = [0.12, 0.2];
/** Even the widest page has no room for a label in this, so the browser need not lay one out. */
const WIDEST_BLANK_FRAME = 1 / 60;
const MOST_SET_ASIDE = 12;

/**
 * A frame is as wide as its total, or as its parts where they ran in parallel or were scaled
 * separately and so come to more. By id.
 * @param {Flame} flame
 */
function weigh({ branches, total, own }) {
  /** @type {number[]} */
  const weights = [];
  for (let index = branches.length - 1; index >= 0; index -= 1) {
    const branch = branches[index];
    const parts = branch.children.reduce((sum, child) => sum + weights[child.id], own(branch));
    weights[branch.id] = Math.max(total(branch) ?? 0, parts);
  }
  return weights;
}

/**
 * @param {Flame} flame
 * @param {AnyBranch} branch
 * @param {string} label
 * @param {number | null} zoom Where a click leads, if anywhere.
 */
function frame(flame, branch, label, zoom) {
  const act = () =>
    choose({ selected: flame.selects?.(branch) ?? branch.id, zoom: zoom ?? state.zoom });
  const made = button("frame", act, regionName(branch.name), element("i", "", label));
  made.ariaLabel = `${branch.name} ${label}`;
  made.dataset.id = String(branch.id);
  made.classList.toggle("faded", !matchesFilter(branch.name));
  flame.dress(branch, made);
  return made;
}

/**
 * @param {Flame} flame
 * @param {AnyBranch[]} roots
 * @param {number[]} weights
 */
function band(flame, roots, weights) {
  const whole = roots.reduce((sum, root) => sum + weights[root.id], 0);
  const made = element("div", "band");
  let deepest = -1;
  /** @type {(branch: AnyBranch, left: number, width: number, drawn: HTMLElement) => void} */
  const place = ({ depth }, left, width, drawn) => {
    if (width < WIDEST_BLANK_FRAME) drawn.classList.add("blank");
    drawn.style.left = `${left * 100}%`;
    drawn.style.width = `${width * 100}%`;
    drawn.style.top = `${depth * FRAME_HEIGHT}px`;
    deepest = Math.max(deepest, depth);
    made.append(drawn);
  };
  /** @param {AnyBranch} branch */
  const uncountedFrame = (branch) => {
    const drawn = frame(flame, branch, flame.label(branch, null), null);
    drawn.classList.add("unscaled");
    return drawn;
  };

  // These are not to scale, so they show no figure.
  for (let above = roots[0].parent; above; above = above.parent) {
    place(above, 0, 1, frame(flame, above, "", above.id));
  }
  /** @type {AnyBranch[]} */
  let setAside = [];
  const pending = [{ siblings: roots, start: 0, room: 1 }];
  for (const { siblings, start, room } of pending) {
    let left = start;
    for (const branch of [...siblings].sort((a, b) => weights[b.id] - weights[a.id])) {
      const weight = weights[branch.id];
      const width = weight && weight / whole;
      if (width >= NARROWEST_FRAME) {
        place(branch, left, width, frame(flame, branch, flame.label(branch, weight), branch.id));
        pending.push({ siblings: branch.children, start: left, room: width });
      }
      left += width;
    }
    const uncounted = siblings.filter((it) => weights[it.id] === 0 && flame.total(it) === null);
    // To fill all the room would be to claim the parent's self.
    const width = Math.min((start + room - left) / (uncounted.length + 1), WIDEST_UNCOUNTED);
    if (width >= NARROWEST_UNCOUNTED) {
      uncounted.forEach((it, index) => {
        place(it, left + index * width, width, uncountedFrame(it));
      });
    } else setAside = setAside.concat(uncounted);
  }
  made.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;

  const parts = [made];
  if (setAside.length > 0) {
    const more = setAside.length - MOST_SET_ASIDE;
    const frames = setAside.slice(0, MOST_SET_ASIDE).map(uncountedFrame);
    parts.push(
      element("p", "aside", "Not to scale:", ...frames, more > 0 ? `and ${more} more` : ""),
    );
  } else if (whole === 0 && roots[0].id === state.zoom && flame.total(roots[0]) !== null) {
    const above = roots[0].parent ? " Above are its callers, not to scale." : "";
    parts.push(element("p", "empty", `${roots[0].name} has none of this.${above}`));
  } else if (made.childElementCount === 0) {
    const why = whole ? "Too narrow to draw. Double-click a region in the table." : "All are 0.";
    parts.push(element("p", "empty", why));
  }
  return parts;
}

/** @param {Flame} flame */
export function drawFrames(flame) {
  const weights = weigh(flame);
  const zoomed = flame.branches.find(({ id }) => id === state.zoom);
  const roots = zoomed ? [zoomed] : flame.branches.filter(({ parent }) => parent === null);

  // Process and system regions cover the same work as thread regions, so each scope has a band.
  const bands = [...new Set(roots.map(({ scope }) => scope))].flatMap((scope) => [
    scope === "thread" ? "" : element("h3", "", `Whole ${scope}`),
    ...band(
      flame,
      roots.filter((root) => root.scope === scope),
      weights,
    ),
  ]);
  const area = byId("flame");
  const focused = /** @type {HTMLElement | null} */ (area.querySelector(":focus"));
  const preferred = focused?.dataset.id ?? state.selected;
  const content = bands.length > 0 ? bands : [element("p", "empty", "No region has run.")];
  fillKeepingFocus(area, content, `[data-id="${preferred}"]`);
  if (zoomed) area.scrollTop = (zoomed.depth - 2) * FRAME_HEIGHT;
  byId("unzoom").hidden = !zoomed;
}

/** @param {(id: number) => boolean} isSelected */
export function outlineFrames(isSelected) {
  for (const drawn of byId("flame").querySelectorAll("button")) {
    drawn.classList.toggle("selected", isSelected(Number(drawn.dataset.id)));
  }
}

/**
 * What keeps a newly selected branch in a graph that is zoomed in elsewhere.
 * @param {number} id
 */
export function zoomFollowing(id) {
  return { zoom: state.zoom === null ? null : id };
}

export function startFrames() {
  const area = byId("flame");
  moveByArrows(area);
  area.addEventListener("keydown", ({ key }) => key === "Escape" && choose({ zoom: null }));
  byId("unzoom").addEventListener("click", () => {
    choose({ zoom: null });
    area.scrollTop = 0;
    // The button has gone, and the focus must not go with it.
    /** @type {HTMLElement | null} */ (area.querySelector('[tabindex="0"]'))?.focus({
      preventScroll: true,
    });
  });
}
