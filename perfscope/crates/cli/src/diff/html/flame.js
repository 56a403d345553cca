// The differential flame graph: one run's widths, coloured by the change between the runs.

import { byId, element, explain } from "../../../../profile/src/report/html/common/dom.js";
import {
  drawFrames,
  outlineFrames,
  startFrames,
} from "../../../../profile/src/report/html/common/frames.js";
import { NOT_COUNTED, quantity } from "../../../../profile/src/report/html/common/numbers.js";
import { state, watch } from "../../../../profile/src/report/html/common/state.js";
import { callTree, changeOf, changeText, comparison, didRun } from "./data.js";
import { figuresTip } from "./table.js";

/** @typedef {import("./data.js").Region} Region */

/** A change of this many percent has the full colour. */
const STRONGEST_CHANGE = 50;

function shownSide() {
  return state.basis === "Old" ? 0 : 1;
}

/** @param {Region} region */
function totalOf({ row }) {
  return didRun(row, shownSide()) ? (row.figures[state.measure].at(shownSide() - 2) ?? null) : 0;
}

/**
 * The figure that sets the width, and then the change that sets the colour.
 * @param {Region} region
 * @param {number | null} weight
 */
function frameLabel(region, weight) {
  const { marks, signs } = region.row;
  if (weight === null) return marks.includes("stopped") ? "stopped" : NOT_COUNTED;
  const total = totalOf(region);
  const { unit } = comparison.series[state.measure];
  const [text, totalText] = [weight, total].map((it) => quantity(it, unit));
  const sign = signs?.[state.measure]?.[shownSide()] ?? "";
  const figure = total === null ? `≥${text}` : (text === totalText ? "" : "Σ ") + sign + text;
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
  const strength = Math.min(Math.abs(change ?? 0) / STRONGEST_CHANGE, 1);
  frame.style.setProperty("--heat", String(strength));
  explain(frame, () => [
    ...figuresTip(region, state.measure),
    element(
      "p",
      "",
      `In all of one ${state.basis.toLowerCase()} run: ${frame.lastChild?.textContent?.split(" · ")[0]}`,
    ),
  ]);
}

function drawFlame() {
  drawFrames({ branches: callTree, total: totalOf, own: () => 0, label: frameLabel, dress });
  const { name, qualifier } = comparison.series[state.measure];
  const labels = [...byId("flame").querySelectorAll(".frame i")];
  byId("flame-caption").textContent = [
    `Width is total ${name} in one ${state.basis.toLowerCase()} run.`,
    `Colour is the change${qualifier}: red for more, blue for less.`,
    labels.some((it) => it.textContent?.startsWith("Σ")) && "Σ adds up children that exceed it.",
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
