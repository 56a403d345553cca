// Builds elements. Names enter the page only as text nodes, never as markup.

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} content
 */
export function element(tag, className, ...content) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces an element's content with a list that may be too long to spread into arguments.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function fill(parent, content) {
  const fragment = document.createDocumentFragment();
  for (const part of content) fragment.append(part);
  parent.replaceChildren(fragment);
}

/** @param {[string, string][]} pairs */
export function definitions(pairs) {
  return pairs.map(([term, value]) =>
    element("div", "", element("dt", "", term), element("dd", "", value)),
  );
}

/**
 * Shows `describe()` while the pointer or the keyboard focus is on `target`.
 * @param {HTMLElement} target
 * @param {() => Content[]} describe
 */
export function explain(target, describe) {
  /** @type {(x: number, y: number) => void} */
  const showAt = (x, y) => {
    const tip = byId("tip");
    tip.replaceChildren(...describe());
    tip.hidden = false;
    const left = Math.min(x + 12, document.documentElement.clientWidth - tip.offsetWidth - 8);
    const below = y + 18;
    const top = below + tip.offsetHeight < innerHeight ? below : y - tip.offsetHeight - 12;
    tip.style.translate = `${Math.max(left, 0)}px ${Math.max(top, 0)}px`;
  };
  target.addEventListener("pointermove", (event) => showAt(event.clientX, event.clientY));
  target.addEventListener("focus", () => {
    const box = target.getBoundingClientRect();
    if (target.matches(":focus-visible")) showAt(box.left, box.bottom - 12);
  });
  for (const type of ["pointerleave", "blur", "click"]) target.addEventListener(type, hideTip);
}

export function hideTip() {
  byId("tip").hidden = true;
}

/**
 * @param {string} className
 * @param {() => void} act
 * @param {Content[]} content
 */
export function button(className, act, ...content) {
  const made = element("button", className, ...content);
  made.addEventListener("click", act);
  return made;
}

/**
 * A name that gives up its modules when it lacks room, and then its middle, since neighbours tend
 * to differ in how they start or end.
 * @param {string} name
 */
export function regionName(name) {
  const [, modules, rest] = /^((?:[a-z0-9_]+::)*(?=.))?(.*)$/su.exec(name) ?? [];
  const [, start, end] = /^(.{8,})(.{8})$/su.exec(rest) ?? ["", "", rest];
  const parts = Object.entries({ modules, start, end }).filter(([, text]) => text);
  const made = element("bdi", "name", ...parts.map(([part, text]) => element("span", part, text)));
  // The style sheet keeps tags from taking the room of these.
  made.style.setProperty("--letters", String(rest.length + (modules ? 3 : 0)));
  return made;
}

/**
 * The callers of a region, outermost first, without the middle of a long chain.
 * @param {string[]} names
 */
export function chain(names) {
  return (names.length > 4 ? [names[0], "…", ...names.slice(-2)] : names).join(" › ");
}

/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * Lets the arrow keys move among the buttons in `area`, which are too many for Tab.
 * @param {HTMLElement} area
 */
export function moveByArrows(area) {
  area.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key] || event.altKey) return;
    event.preventDefault();
    const [right, down] = ARROWS[event.key];
    const here = /** @type {HTMLElement} */ (event.target);
    const from = here.getBoundingClientRect();
    let [nearest, least] = [here, Infinity];
    for (const other of area.querySelectorAll("button")) {
      const to = other.getBoundingClientRect();
      const gapX = Math.max(to.left - from.right, from.left - to.right, -1);
      const gapY = Math.max(to.top - from.bottom, from.top - to.bottom, -1);
      const isAhead = right
        ? gapY < 0 && (to.left - from.left) * right > 0
        : (to.top - from.top) * down > 0 && gapY > -1;
      const distance = gapX + 1000 * gapY;
      if (isAhead && distance < least) [nearest, least] = [other, distance];
    }
    here.tabIndex = -1;
    nearest.tabIndex = 0;
    nearest.focus();
  });
}

/**
 * Fills an area of `moveByArrows`. Tab stops at one button, which takes over the focus.
 * @param {HTMLElement} area
 * @param {Content[]} content
 * @param {string} preferred A selector for that button.
 */
export function fillKeepingFocus(area, content, preferred) {
  const hadFocus = area.contains(document.activeElement);
  fill(area, content);
  const buttons = [...area.querySelectorAll("button")];
  const stop = buttons.find((it) => it.matches(preferred)) ?? buttons[0];
  for (const it of buttons) it.tabIndex = it === stop ? 0 : -1;
  if (hadFocus) stop?.focus({ preventScroll: true });
}

/**
 * Nothing if there are no lines. A line with one cell spans the table, to say why it has no more.
 * @param {string[]} titles
 * @param {Content[][]} body Each line's heading, and then its cells.
 */
export function smallTable(titles, body) {
  const rows = body.map(([title, ...texts]) => {
    const cells = texts.map((text) => element("td", "", text));
    if (cells.length < titles.length - 1) {
      Object.assign(cells[0], { className: "absent", colSpan: titles.length - 1 });
    }
    return element("tr", "", element("th", "", title), ...cells);
  });
  const head = element("tr", "", ...titles.map((title) => element("th", "", title)));
  return rows.length > 0 ? element("table", "", head, ...rows) : "";
}
