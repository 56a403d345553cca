// Everything about the selected region.

import { button, byId, element, explain, fill, regionName, smallTable } from "./common/dom.js";
import { zoomFollowing } from "./common/frames.js";
import { duration, exact, percent, quantity } from "./common/numbers.js";
import { choose, state, watch } from "./common/state.js";
import {
  callersOf,
  doesNotApply,
  FIRST_NAME_ID,
  figure,
  listedRegions,
  report,
  whereabouts,
} from "./data.js";
import { callCount, histogram } from "./distribution.js";
import { TAG_MEANINGS } from "./legend.js";
import { shownSampling } from "./samples.js";
import { pathFor } from "./selection.js";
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
    if (doesNotApply(row, measure) && row.calls !== 0) return [];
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

/**
 * @param {import("./data.js").Sampling} sampling
 * @param {number | null} share
 */
function kernelRemark({ userOnly }, share) {
  if (!userOnly) return share ? `The kernel had ${percent(share)} of these samples.` : "";
  const rest = share === null ? "" : ` The kernel took ~${Math.round(share * 100)}% of its self.`;
  return `The shares are of user space alone, since only that was sampled.${rest}`;
}

/** @param {Row} row */
function sampleTable(row) {
  const shown = Math.max(shownSampling(), 0);
  const samples = row.samples?.[shown];
  if (!samples) return [];
  const sampling = report.samplings[shown];
  const { names, subject, isOfHeap } = sampling;
  const body = samples.top.map((it) => {
    const label = [regionName(names[it.name]), element("i", "marks", it.marks)];
    const name = element("div", `function${it.marks === " (inlined)" ? " inlined" : ""}`, ...label);
    explain(name, () => [names[it.name]]);
    const line = it.line === null ? "" : element("i", "source", names[it.line]);
    return [element("div", "", name, line), it.figure, `≈${percent(it.weight / samples.weight)}`];
  });
  const heading = report.samplings.length > 1 ? `${subject} of its self` : "sampled in its self";
  const titles = isOfHeap ? ["bytes", "share"] : ["samples", `of ${exact(samples.count)}`];
  const remark = isOfHeap ? "" : kernelRemark(sampling, samples.kernel);
  return [smallTable([heading, ...titles], body), remark && element("p", "kernel", remark)];
}

/** @param {Row} row */
function metricList(row) {
  if (row.marks.includes("stopped") || row.calls === null) return "";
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
  const title = element("p", "", `metrics of its ${state.basis === "Self" ? "self" : "total"}`);
  return entries.length > 0 ? element("div", "metrics", title, element("dl", "", ...entries)) : "";
}

/**
 * Where a name was called from, costliest first. Each leads to its place in the tree.
 * @param {Region} region
 */
function callerTable({ id, children }) {
  if (id < FIRST_NAME_ID) return [];
  const { measure } = state;
  const cost = (/** @type {Region} */ { row }) => row?.total[measure] ?? -1;
  const callers = [...children].sort((a, b) => cost(b) - cost(a));
  const body = callers.slice(0, MOST_CALLERS).flatMap(({ id: caller, row }) => {
    if (!row) return [];
    const act = () => {
      const path = pathFor(caller) ?? caller;
      choose({ view: "Tree", selected: path, ...zoomFollowing(path) });
      byId("tree").focus();
    };
    const link = button("link", act, regionName(callersOf(caller).at(-1) ?? "no caller"));
    explain(link, () => regionTip(caller, row, measure));
    return [[link, quantity(row.calls), marked(row.total[measure], row, measure, "Total")]];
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
    row.calls !== null && callCount(row.calls),
    row.cancelled && `${exact(row.cancelled)} cancelled`,
    row.outermost && `${exact(row.outermost)} outermost`,
    row.polls && `${exact(row.polls[0])} ${row.polls[0] === 1 ? "poll" : "polls"}`,
    row.polls?.[1] && `longest poll ${row.times?.estimated ? "~" : ""}${duration(row.polls[1])}`,
    row.items !== null && `${exact(row.items)} items`,
  ];
  fill(byId("detail"), [
    element("p", "ancestry", whereabouts(id, row)),
    element("h2", "", name),
    element("p", "", summary.filter(Boolean).join(" · ")),
    ...row.marks.map((it) => element("p", "remark", element("em", "tag", it), TAG_MEANINGS[it])),
    ...(row.times ? histogram(row.times) : []),
    ...callerTable(region),
    ...sampleTable(row),
    splitTable(row),
    slowestTable(row),
    countTable(row),
    spreadTable(row),
    metricList(row),
  ]);
}

export function startDetail() {
  watch(["group", "view", "measure", "basis", "selected"], drawDetail);
}
