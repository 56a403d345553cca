// The sections that list functions, memory and calls in flight, as `html/listing.rs` writes them.

import { button, byId, element, explain, fill, regionName } from "./dom.js";
import { exact } from "./numbers.js";
import { matchesFilter, state, watch } from "./state.js";

/**
 * @typedef {object} ListingLine
 * @property {string} name
 * @property {string} [full]
 * @property {string} [marks]
 * @property {string[]} cells
 * @property {number[]} [keys]
 * @property {ListingLine[]} [callers]
 */

/** @typedef {{name: string, caption: string, headings: string[], figures: number, lines: ListingLine[]}} ListingTable */
/** @typedef {{title: string, tables: ListingTable[]}} Listing */

const [FIRST_LINES, FURTHER_LINES] = [12, 100];

/**
 * @param {ListingTable} table
 * @param {ListingLine} line
 * @param {HTMLElement} lead What stands before the name.
 */
function listingRow({ headings, figures }, { name, full, marks = "", cells }, lead) {
  const label = element("div", "", lead, regionName(name), element("i", "marks", marks));
  explain(label, () => [full ?? name]);
  const rest = headings.slice(1).map((_, at) => {
    return element("td", at < figures ? "" : "words", cells[at] ?? "");
  });
  return element("tr", "", element("th", "", label), ...rest);
}

/**
 * A line, which unfolds its callers below it.
 * @param {ListingTable} table
 * @param {ListingLine} line
 */
function foldedRow(table, line) {
  if (!line.callers) return listingRow(table, line, element("span", "leaf"));
  /** @type {HTMLElement[]} */
  let below = [];
  const twisty = button("twisty", () => {
    for (const caller of below) caller.remove();
    const callers = below.length > 0 ? [] : (line.callers ?? []);
    below = callers.map((it) => listingRow(table, it, element("i", "from", "from")));
    made.after(...below);
    twisty.ariaExpanded = String(below.length > 0);
  });
  Object.assign(twisty, { ariaLabel: `Callers of ${line.name}`, ariaExpanded: "false" });
  const made = listingRow(table, line, twisty);
  return made;
}

/**
 * @param {Listing} listing
 * @param {string[]} measures
 */
function listingSection({ title, tables }, measures) {
  let [table, sort, room] = [tables[0], 0, FIRST_LINES];
  const [caption, area] = [element("p", "caption"), element("div", "lines")];
  /** @param {ListingTable} chosen */
  const show = (chosen) => {
    [table, room] = [chosen, FIRST_LINES];
    draw();
  };
  const choices = tables.map((it) => button("", () => show(it), it.name));
  const more = button("action", () => {
    room += FURTHER_LINES;
    draw();
  });

  /** @type {(text: string, column: number) => HTMLElement} */
  const columnHeading = (text, column) => {
    const sorted = () => {
      sort = column - 1;
      draw();
      area.querySelector("[aria-sort]")?.querySelector("button")?.focus();
    };
    const canSort = table.lines[0].keys?.[column - 1] !== undefined;
    const made = element("th", column > table.figures ? "words" : "");
    if (column > 0 && !table.lines.some(({ cells }) => cells[column - 1])) return made;
    made.append(canSort ? button("", sorted, text) : text);
    if (canSort && sort === column - 1) made.ariaSort = "descending";
    return made;
  };

  function draw() {
    const lines = table.lines
      .filter((it) => [it.full ?? it.name, ...it.cells.slice(table.figures)].some(matchesFilter))
      .sort((a, b) => (b.keys?.[sort] ?? 0) - (a.keys?.[sort] ?? 0));
    const rows = lines.slice(0, room).map((line) => foldedRow(table, line));
    const head = () => element("tr", "", ...table.headings.map(columnHeading));
    const none = table.lines.length > 0 ? element("p", "empty", "None matches the filter.") : "";
    fill(area, [rows.length > 0 ? element("table", "", head(), ...rows) : none]);
    caption.textContent = table.caption;
    more.hidden = lines.length <= room;
    more.textContent = `Show more of the ${exact(lines.length)}`;
    choices.forEach((choice, index) => {
      choice.ariaPressed = String(tables[index] === table);
    });
  }

  watch(["measure"], () => {
    show(tables.find(({ name }) => name.split(" ")[0] === measures[state.measure]) ?? table);
  });
  watch(["filter"], draw);
  const offer = tables.length > 1 ? element("div", "choices", ...choices) : "";
  const top = element("div", "heading", element("h2", "", title), offer);
  const made = element("section", "wide listing", top, caption, area, more);
  made.ariaLabel = title;
  return made;
}

/**
 * @param {Listing[]} listings
 * @param {string[]} measures The names of the page's.
 */
export function startListings(listings, measures) {
  const filled = listings.filter(({ tables }) => tables.length > 0);
  byId("detail").after(...filled.map((listing) => listingSection(listing, measures)));
}
