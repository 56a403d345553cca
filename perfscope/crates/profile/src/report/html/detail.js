// Everything about the selected region.

import { button, byId, element, explain, fill, regionName, smallTable } from "./common/dom.js";
import { duration, exact, percent, quantity } from "./common/numbers.js";
import { choose, state, watch } from "./common/state.js";
import { callersOf, FIRST_NAME_ID, figure, listedRegions, report, whereabouts } from "./data.js";
import { callCount, histogram } from "./distribution.js";
import { TAG_MEANINGS } from "./legend.js";
import { shownSampling } from "./samples.js";
import { marginOf, marked, metricValue, metricValueTip, regionTip, whyAbsent } from "./tips.js";
import { slowestTable, splitTable } from "./waits.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Region} Region */

const MOST_CALLERS = 6;

/** @param {Row} row */
function countTable(row) {
  if (row.marks.includes("stopped")) return "";
  const bases = ["Total", "Self", row.items ? "Per item" : "Per call"];
  const body = report.measures.flatMap(({ name, unit }, measure) => {
    const figures = bases.map((it) => marked(figure(row, measure, it), row, measure, it));
    if (row.total[measure] === null) return [[name, whyAbsent(row, measure)]];
    const cause = row.own[measure] === null ? [["", `self ${whyAbsent(row, measure)}`]] : [];
    const margins = [marginOf(row, "total", measure, unit), marginOf(row, "own", measure, unit)];
    const errors = margins.some(Boolean) ? [["error", ...margins.map((it) => it.trim()), ""]] : [];
    return [[name, ...figures], ...errors, ...cause];
  });
  return smallTable(["", ...bases.map((basis) => basis.toLowerCase())], body);
}

/**
 * The totals of one run, if the program was run several times.
 * @param {Row} row
 */
function spreadTable({ spread }) {
  const body = report.measures.flatMap(({ name, unit }, measure) => {
    const figures = spread?.[measure];
    return figures ? [[name, quantity(figures[0], unit), `±${percent(figures[1] / 100)}`]] : [];
  });
  return smallTable([`one of ${report.runs} runs`, "mean", "spread"], body);
}

/** @param {Row} row */
function sampleTable(row) {
  const sampling = Math.max(shownSampling(), 0);
  const samples = row.samples?.[sampling];
  if (!samples) return "";
  const { functions, subject } = report.samplings[sampling];
  const heading = report.samplings.length > 1 ? `${subject} of its self` : "sampled in its self";
  const body = samples.top.map(([index, , count, weight]) => {
    const name = element("div", "function", regionName(functions[index]));
    explain(name, () => [functions[index]]);
    return [name, exact(count), `≈${percent(weight / samples.weight)}`];
  });
  return smallTable([heading, "samples", `of ${exact(samples.count)}`], body);
}

/** @param {Row} row */
function metricList(row) {
  if (row.marks.includes("stopped")) return "";
  const entries = report.metrics.map(({ name }, index) => {
    const entry = element(
      "div",
      "",
      element("dt", "explained", name),
      metricValue("dd", row, index),
    );
    entry.tabIndex = 0;
    explain(entry, () => metricValueTip(row, index));
    return entry;
  });
  return element("dl", "metrics", ...entries);
}

/**
 * Where a name was called from, costliest first. Each leads to its place in the tree.
 * @param {Region} region
 */
function callerTable({ id, children }) {
  if (id < FIRST_NAME_ID) return [];
  const { measure } = state;
  const callers = children.flatMap(({ row }) => row ?? []);
  callers.sort((a, b) => (b.total[measure] ?? -1) - (a.total[measure] ?? -1));
  const body = callers.slice(0, MOST_CALLERS).map((row) => {
    const act = () => {
      choose({ view: "Tree", selected: row.path });
      byId("tree").focus();
    };
    const link = button("link", act, regionName(callersOf(row.path).at(-1) ?? "no caller"));
    explain(link, () => regionTip(row.path, row, measure));
    return [link, quantity(row.calls), marked(row.total[measure], row, measure, "Total")];
  });
  const more = callers.length - body.length;
  return [
    smallTable(["called from", "calls", `${report.measures[measure].name}, total`], body),
    more > 0 ? element("p", "", `Unfold its row for ${exact(more)} more.`) : "",
  ];
}

function drawDetail() {
  const region = listedRegions().find(({ id }) => id === state.selected);
  if (!region?.row) {
    fill(byId("detail"), [element("p", "empty", "Select a region that ran here.")]);
    return;
  }
  const { id, name, row } = region;
  const summary = [
    callCount(row.calls),
    row.outermost && `${exact(row.outermost)} outermost`,
    row.polls && `${exact(row.polls[0])} ${row.polls[0] === 1 ? "poll" : "polls"}`,
    row.polls?.[1] && `longest poll ${row.times?.estimated ? "~" : ""}${duration(row.polls[1])}`,
    row.items !== null && `${exact(row.items)} items`,
  ];
  fill(byId("detail"), [
    element("p", "ancestry", whereabouts(id)),
    element("h2", "", name),
    element("p", "", summary.filter(Boolean).join(" · ")),
    ...row.marks.map((it) => element("p", "remark", element("em", "tag", it), TAG_MEANINGS[it])),
    ...(row.times ? histogram(row.times) : []),
    ...callerTable(region),
    splitTable(row),
    slowestTable(row),
    sampleTable(row),
    countTable(row),
    spreadTable(row),
    metricList(row),
  ]);
}

export function startDetail() {
  watch(["group", "view", "measure", "selected"], drawDetail);
}
