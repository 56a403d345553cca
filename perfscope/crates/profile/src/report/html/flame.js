// The flame graph of the regions, and of the functions that were sampled in them.

import { byId, element, explain } from "./common/dom.js";
import { drawFrames, outlineFrames, startFrames } from "./common/frames.js";
import { exact, NOT_COUNTED, percent, quantity } from "./common/numbers.js";
import { state, watch } from "./common/state.js";
import { bestGuess, callTree, doesNotApply, ownWork, pathOf, report, SUSPENDED } from "./data.js";
import {
  regionsAndSamples,
  sampledFrames,
  sampledPart,
  sampledWidth,
  showsSamples,
} from "./samples.js";
import { lineFor, standsFor } from "./selection.js";
import { marked, marksOf, regionTip } from "./tips.js";

/** @typedef {import("./data.js").Region} Region */

/**
 * A region to which the measure does not apply lacks nothing, and only holds its children.
 * @param {Region} region
 */
function totalOf({ id, row }) {
  const sampled = row ? undefined : sampledFrames.get(id);
  if (sampled) return sampledWidth(sampled);
  return row && !doesNotApply(row, state.measure) ? bestGuess(row, "total", state.measure) : 0;
}

/** @param {Region} region */
function ownOf({ row }) {
  // A peak is no sum of self and children.
  if (report.measures[state.measure].isPeak) return 0;
  return (row && bestGuess(row, "own", state.measure)) ?? 0;
}

/** @param {Region} region */
function heatOf({ row }) {
  return (row && ownWork(row, state.measure)) ?? 0;
}

/**
 * The figure that sets the width, marked where that is not the region's total.
 * @param {Region} region
 * @param {number | null} weight
 */
function frameLabel(region, weight) {
  const { row } = region;
  if (weight === null) return row?.marks.includes("stopped") ? "stopped" : NOT_COUNTED;
  const total = totalOf(region);
  const [text, totalText] = [weight, total].map((it) =>
    quantity(it, report.measures[state.measure].unit),
  );
  if (sampledFrames.has(region.id))
    return `≈${quantity(Math.round(weight), report.measures[state.measure].unit)}`;
  const isBound = row && text === totalText && marksOf(row, state.measure, "Total") === "<";
  if (isBound || (row && total && report.measures[state.measure].isPeak))
    return marked(row.total[state.measure], row, state.measure, "Total");
  const marks = row ? marksOf(row, state.measure, "Total").replace("<", "~") : "";
  if (total === null) return `≥${marks.replace("≥", "")}${text}`;
  return (text === totalText ? "" : "Σ ") + marks + text;
}

/**
 * @param {import("./samples.js").SampledFrame} sampled
 * @param {HTMLElement} frame
 */
function dressSampled(sampled, frame) {
  const { name, row, sampling, count, weight } = sampled;
  const share = percent(weight / (row.samples?.[sampling]?.weight ?? weight));
  const meaning = count
    ? `Sampled, with what it called: ${exact(count)} samples, ${share} of those in ${pathOf(row.path).name}.`
    : "Only user space was sampled. This is the CPU time that the samples do not account for.";
  frame.classList.add("sampled");
  explain(frame, () => [element("strong", "", name), element("p", "", meaning)]);
}

function drawFlame() {
  const regions = callTree();
  const hottest = regions.reduce((most, it) => Math.max(most, heatOf(it)), Number.MIN_VALUE);
  let hasSums = false;
  drawFrames({
    branches: regionsAndSamples(),
    total: totalOf,
    own: (region) => ownOf(region) - (region.row ? sampledPart(region.row) : 0),
    selects: ({ id }) => lineFor(sampledFrames.get(id)?.row.path ?? id),
    label: frameLabel,
    dress: (/** @type {Region} */ region, frame) => {
      const sampled = sampledFrames.get(region.id);
      if (sampled) return dressSampled(sampled, frame);
      const isSum = frame.lastChild?.textContent?.startsWith("Σ") ?? false;
      hasSums ||= isSum;
      const isHatched = totalOf(region) !== 0 && region.row?.own[state.measure] === null;
      frame.classList.toggle("uncounted", isHatched);
      frame.style.setProperty("--heat", String(Math.sqrt(heatOf(region) / hottest)));
      explain(frame, () => [
        ...regionTip(region.id, region.row, state.measure),
        isSum ? element("p", "", "Σ is its self plus its children, which sets its width.") : "",
      ]);
    },
  });

  const missing = regions.filter((region) => totalOf(region) === null).length;
  byId("flame-caption").textContent = [
    `Width is ${report.measures[state.measure].name} with children, and colour is self.`,
    state.measure === SUSPENDED && "A future is suspended between its polls, while it awaits.",
    report.measures[state.measure].isPeak &&
      "Peaks do not add up: a frame is labelled with its own, and widened to hold its children.",
    samplingRemark(),
    hasSums && "Σ is self plus children where that exceeds the total, as in parallel work.",
    missing && `Not counted in ${missing} of ${regions.length} regions.`,
    byId("flame").querySelector(".uncounted") && "Hatched: self was not counted.",
    byId("flame").querySelector(".unscaled") && "Dashed: not to scale.",
    "Click to zoom.",
  ]
    .filter(Boolean)
    .join(" ");
  outlineSelected();
}

function samplingRemark() {
  const sampled = report.samplings.flatMap(({ measure }) => report.measures[measure ?? -1] ?? []);
  if (showsSamples())
    return "Green frames (≈) are sampled functions, which divide a region's self.";
  const names = sampled.map(({ name }) => name).join(" or ");
  return names && `Choose ${names} for the sampled functions.`;
}

function outlineSelected() {
  outlineFrames((id) => !sampledFrames.has(id) && standsFor(state.selected, id));
}

export function startFlame() {
  startFrames();
  watch(["measure", "group", "filter", "zoom"], drawFlame);
  watch(["selected", "view"], outlineSelected);
}
