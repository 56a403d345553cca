// Keeps the state in the address, so that it survives a reload and can be sent to someone.

import { choose, state, watch } from "./state.js";

/** @typedef {import("./state.js").Part} Part */

/**
 * The values that a part can take, and the word for each. Words rather than positions, so that an
 * address never shows something else once the file has been written anew.
 * @typedef {{values: any[], word: (value: any) => string}} Spelling
 */

/** @type {Part[]} Back undoes a change to these. */
const UNDOABLE = ["zoom", "measure", "group", "view"];
/** Browsers limit how often the address may change, and a held arrow key selects faster. */
const SELECTION_DELAY_MS = 200;

/**
 * For a part that is a position in `words`.
 * @param {string[]} words
 * @returns {Spelling}
 */
export function byPosition(words) {
  return { values: [...words.keys()], word: (index) => words[index] };
}

/**
 * Takes the state from the address, and keeps the two alike. The state so far is the default.
 * @param {Partial<Record<Part, Spelling>>} spellings For each part but the filter and the order.
 */
export function keepInAddress(spellings) {
  const defaults = { ...state };
  const parts = /** @type {Part[]} */ (Object.keys(state));
  spellings.ascending = { values: [true, false], word: String };
  let isFollowing = false;
  let timer = 0;

  const follow = () => {
    const given = new URLSearchParams(location.hash.slice(1));
    const chosen = parts.map((part) => {
      const [text, spelling] = [given.get(part), spellings[part]];
      if (part === "filter") return [part, text?.toLowerCase() ?? ""];
      const known = text === null ? null : spelling?.values.find((v) => spelling.word(v) === text);
      return [part, known ?? defaults[part]];
    });
    isFollowing = true;
    choose(Object.fromEntries(chosen));
    isFollowing = false;
  };
  /** @param {boolean} isNewEntry */
  const write = (isNewEntry) => {
    const words = parts
      .filter((part) => state[part] !== defaults[part] && state[part] !== null)
      .map((part) => [part, (spellings[part]?.word ?? String)(state[part])]);
    try {
      history[isNewEntry ? "pushState" : "replaceState"](
        null,
        "",
        `#${new URLSearchParams(words)}`,
      );
    } catch {
      // A sandboxed preview forbids it, and the page works without.
    }
  };

  follow();
  addEventListener("popstate", follow);
  watch(parts, (changed) => {
    clearTimeout(timer);
    if (isFollowing || changed.length === 0) return;
    if (changed.join() === "selected") timer = setTimeout(() => write(false), SELECTION_DELAY_MS);
    else write(changed.some((part) => UNDOABLE.includes(part)));
  });
}
