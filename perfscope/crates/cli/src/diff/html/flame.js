// The differential flame graph: one run's widths, coloured by the change between the runs.

import { byId, element, explain } from "../../../../profile/src/report/html/common/dom.js";
import {
  drawFrames,
  outlineFrames,
  startFrames,
} from "../../../../profile/src/report/html/common/frames.js";
import { NOT_COUNTED, quantity } from "../../../../profile/src/report/html/common/numbers.js";
import { state, watch } from "../../../../profile/src/report/html/common/state.js";
import { callTree, changeOf, changeText, comparison, didRun, isWithinError } from "./data.js";
import { figuresTip } from "./table.js";

/** @typedef {import("./data.js").Region} Region */

/** A change of this many percent has the full colour. */
const STRONGEST_CHANGE = 50;

function shownSide() {
  return state.basis === "Old" ? 0 : 1;
}

function widthSeries() {
  return comparison.series[state.measure].widths;
}

/** @param {Region} region */
function totalOf({ row }) {
  return didRun(row, shownSide()) ? (row.figures[widthSeries()].at(shownSide() - 2) ?? null) : 0;
}

/** @param {Region} region */
function totalText(region) {
  const sign = region.row.signs?.[widthSeries()]?.[shownSide()].replace("<", "~") ?? "";
  return sign + quantity(totalOf(region), comparison.series[widthSeries()].unit);
}

/**
 * Its total, any greater sum that sets the width, and then the change that sets the colour.
 * @param {Region} region
 * @param {number | null} weight
 */
function frameLabel(region, weight) {
  const { marks } = region.row;
  if (weight === null) return marks.includes("stopped") ? "stopped" : NOT_COUNTED;
  const total = totalOf(region);
  const { unit, isPeak } = comparison.series[widthSeries()];
  const width = quantity(weight, unit);
  const sum = isPeak || width === quantity(total, unit) ? "" : ` (Σ ${width})`;
  const figure = total === null ? `≥${width}` : totalText(region) + sum;
  const status = marks.find((mark) => mark === "new" || mark === "vanished");
  return `${figure} · ${status ?? changeText(region.row, state.measure)}`;
}

/**
 * @param {Region} region
 * @param {HTMLElement} frame
 */
function dress(region, frame) {
  const { row } = region;
  const change = didRun(row, 0)
    ? didRun(row, 1)
      ? changeOf(row, state.measure)
      : -Infinity
    : Infinity;
  if (change === null) frame.classList.add("uncounted");
  else frame.classList.add(change > 0 ? "grew" : "shrank");
  frame.classList.toggle("over", row.outcomes?.[state.measure] === "over");
  const size = isWithinError(row, state.measure) ? 0 : Math.abs(change ?? 0);
  const strength = Math.min(size / STRONGEST_CHANGE, 1);
  frame.style.setProperty("--heat", String(strength));
  explain(frame, () => [
    ...figuresTip(region, state.measure),
    element(
      "p",
      "",
      `${comparison.series[widthSeries()].name} in all of one ${state.basis.toLowerCase()} run: ${totalText(region)}`,
    ),
  ]);
}

function drawFlame() {
  drawFrames({ branches: callTree, total: totalOf, own: () => 0, label: frameLabel, dress });
  const { name, qualifier } = comparison.series[state.measure];
  const widths = comparison.series[widthSeries()];
  const labels = [...byId("flame").querySelectorAll(".frame i")];
  byId("flame-caption").textContent = [
    `Width is ${widths.isPeak ? "" : "total "}${widths.name} in one ${state.basis.toLowerCase()} run.`,
    `Colour is the change in ${name}${qualifier}: red for more, blue for less.`,
    labels.some((it) => it.textContent?.includes("Σ")) &&
      "Σ is the sum of children that ran in parallel, which then sets the width.",
    byId("flame").querySelector(".uncounted") && "Hatched: a run did not count it.",
    byId("flame").querySelector(".unscaled") && "Dashed: not to scale.",
  ]
    .filter(Boolean)
    .join(" ");
  outlineSelected();
}

function outlineSelected() {
  outlineFrames((id) => id === state.selected);
}

export function startFlame() {
  // The choice of run changes the widths and nothing else.
  byId("unzoom").after(byId("bases"));
  byId("bases").ariaLabel = "The run that sets the widths";
  startFrames();
  watch(["measure", "basis", "filter", "zoom"], drawFlame);
  watch(["selected"], outlineSelected);
}
