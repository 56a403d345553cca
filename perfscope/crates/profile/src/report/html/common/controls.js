// The page's heading, its notes, and the controls that set the state.

import { button, byId, definitions, element, fill, hideTip } from "./dom.js";
import { choose, state, watch } from "./state.js";

/** @typedef {{title: string, facts: [string, string][], warnings: string[], notes: string[]}} About */

/** @param {About} about */
export function describe({ title, facts, warnings, notes }) {
  document.title = `${title} · perfscope`;
  byId("title").textContent = title;
  fill(byId("facts"), definitions(facts));
  fill(
    byId("warnings"),
    warnings.map((warning) => element("p", "warning", warning)),
  );
  fill(
    byId("notes"),
    notes.map((note) => element("li", "", note)),
  );
  byId("notes-section").hidden = notes.length === 0;
}

/**
 * A row of buttons that set one part of the state.
 * @template {"measure" | "basis" | "view"} Part
 * @param {string} id
 * @param {Part} part
 * @param {[string, (typeof state)[Part]][]} options Labels and values.
 * @param {(value: (typeof state)[Part]) => Partial<typeof state>} [besides] What else a choice sets.
 */
export function offerChoices(id, part, options, besides) {
  const buttons = options.map(([label, value]) => {
    const made = button("", () => choose({ ...besides?.(value), [part]: value }), label);
    watch([part], () => {
      made.ariaPressed = String(state[part] === value);
    });
    return made;
  });
  fill(byId(id), buttons);
}

/**
 * @param {string} id
 * @param {"basis" | "view"} part
 * @param {string[]} words Each is a label and a value.
 * @param {(word: string) => Partial<typeof state>} [besides]
 */
export function offerWords(id, part, words, besides) {
  offerChoices(
    id,
    part,
    words.map((word) => [word, word]),
    besides,
  );
}

/**
 * A line of the legend, if the page has what it explains.
 * @param {unknown} applies
 * @param {import("./dom.js").Content} term
 */
export function legendEntry(applies, term, meaning = "") {
  return applies ? [element("dt", "", term), element("dd", "", meaning)] : [];
}

export function startFilter() {
  const filter = /** @type {HTMLInputElement} */ (byId("filter"));
  const typed = () => filter.value.trim().toLowerCase();
  filter.addEventListener("input", () => choose({ filter: typed() }));
  watch(["filter"], () => {
    if (typed() !== state.filter) filter.value = state.filter;
  });
  addEventListener("scroll", hideTip, { capture: true, passive: true });
}
