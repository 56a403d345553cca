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
 * A name that gives up its modules first when it lacks room, since neighbours tend to share them.
 * @param {string} name
 */
export function regionName(name) {
  const modules = /^([a-z0-9_]+::)*(?=.)/.exec(name)?.[0] ?? "";
  const rest = element("span", "", name.slice(modules.length));
  return element("bdi", "name", ...(modules ? [element("span", "modules", modules)] : []), rest);
}
