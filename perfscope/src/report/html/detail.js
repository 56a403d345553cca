// Everything about the selected region.

import { ancestry, figure, report } from "./data.js";
import { histogram } from "./distribution.js";
import { byId, definitions, element, explain } from "./dom.js";
import { exact, NOT_COUNTED, percent, quantity } from "./numbers.js";
import { state, watch } from "./state.js";
import { marked, metricTip } from "./tips.js";

/** @typedef {import("./data.js").Row} Row */

/** @param {Row} row */
function countTable(row) {
  /** @type {import("./data.js").Basis[]} */
  const bases = ["Total", "Self", row.items ? "Per item" : "Per call"];
  const head = ["", ...bases].map((basis) => element("th", "", basis.toLowerCase()));
  const body = report.measures.map(({ name }, measure) => {
    if (row.total[measure] === null) {
      const absent = element("td", "absent", NOT_COUNTED);
      absent.colSpan = bases.length;
      return element("tr", "", element("th", "", name), absent);
    }
    const cells = bases.map((basis) =>
      element("td", "", marked(figure(row, measure, basis), row, measure)),
    );
    return element("tr", "", element("th", "", name), ...cells);
  });
  return element("table", "", element("tr", "", ...head), ...body);
}

/**
 * The totals of one run, if the program was run several times.
 * @param {Row} row
 */
function spreadTable({ spread }) {
  if (!spread) return [];
  const head = ["one run", "mean", "spread"].map((title) => element("th", "", title));
  const body = report.measures.flatMap(({ name, unit }, measure) => {
    const figures = spread[measure];
    if (!figures) return [];
    const texts = [quantity(figures[0], unit), `±${percent(figures[1] / 100)}`];
    const cells = texts.map((text) => element("td", "", text));
    return [element("tr", "", element("th", "", name), ...cells)];
  });
  return [element("table", "", element("tr", "", ...head), ...body)];
}

/** @param {Row} row */
function metricList(row) {
  const entries = definitions(
    report.metrics.map(({ name, unit }, index) => {
      const value = row.metrics[index];
      return [name, value === null ? "no value" : quantity(value, unit)];
    }),
  );
  entries.forEach((entry, index) => {
    entry.classList.toggle("flagged", row.flagged.includes(index));
    explain(entry, () => metricTip(report.metrics[index]));
  });
  return element("dl", "metrics", ...entries);
}

function drawDetail() {
  const row = state.selected === null ? null : state.regions.get(state.selected)?.row;
  if (!row) {
    byId("detail").replaceChildren(element("p", "empty", "Select a region that ran here."));
    return;
  }
  const summary = [
    `${exact(row.calls)} ${row.calls === 1 ? "call" : "calls"}`,
    ...(row.items === null ? [] : [`${exact(row.items)} items`]),
    ...row.marks,
  ];
  byId("detail").replaceChildren(
    element("p", "ancestry", ancestry(row.path)),
    element("h2", "", report.paths[row.path].name),
    element("p", "", summary.join(" · ")),
    ...(row.times ? histogram(row.times) : []),
    countTable(row),
    ...spreadTable(row),
    metricList(row),
  );
}

export function startDetail() {
  watch(["group", "selected"], drawDetail);
}
