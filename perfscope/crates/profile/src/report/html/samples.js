// Sampled functions, as branches below the regions in which they ran.

import { addBranch, state } from "./common/state.js";
import { bestGuess, callTree, FIRST_NAME_ID, report } from "./data.js";

/** @typedef {import("./data.js").Region} Region */
/** @typedef {import("./data.js").Row} Row */

/**
 * @typedef {object} SampledFrame
 * @property {string} name
 * @property {Row} row Of its region.
 * @property {number} sampling Its index in the report.
 * @property {number | null} caller An id, unless its region is next above it.
 * @property {number} count
 * @property {number} weight
 */

/** @type {Map<number, SampledFrame>} By id, callers first. The ids follow those of names. */
export const sampledFrames = new Map();
for (const row of report.rows) {
  row.samples?.forEach((samples, sampling) => {
    const firstId = 2 * FIRST_NAME_ID + sampledFrames.size;
    samples?.frames.forEach(([index, caller, count, weight], at) => {
      const name = report.samplings[sampling].names[index];
      const callerId = caller === null ? null : firstId + caller;
      sampledFrames.set(firstId + at, { name, row, sampling, caller: callerId, count, weight });
    });
    const weight = unsampledWeight(row, sampling);
    const kernel = { name: "[kernel, not sampled]", row, sampling, caller: null, count: 0, weight };
    if (weight > 0) sampledFrames.set(2 * FIRST_NAME_ID + sampledFrames.size, kernel);
  });
}

/**
 * The kernel's part of a row's self, if only user space was sampled and that part is known.
 * @param {Row} row
 * @param {number} sampling
 */
function unsampledWeight({ samples, own }, sampling) {
  const { userOnly, measure } = report.samplings[sampling];
  return userOnly ? (samples?.[sampling]?.kernel ?? 0) * (own[measure ?? -1] ?? 0) : 0;
}

/**
 * That of all the frames directly below a row.
 * @param {Row} row
 */
function framesWeight(row) {
  const samples = row.samples?.[shownSampling()];
  return samples ? samples.weight + unsampledWeight(row, shownSampling()) : 0;
}

/** The index of the sampling that divides the chosen measure, or else -1. */
export function shownSampling() {
  return report.samplings.findIndex(({ measure }) => measure === state.measure);
}

export function showsSamples() {
  return shownSampling() >= 0;
}

/**
 * How much of a row's self its samples stand for. Chance can take them past it, but self is exact.
 * @param {Row} row
 */
export function sampledPart(row) {
  return Math.min(framesWeight(row), bestGuess(row, "own", state.measure) ?? 0);
}

/** @param {SampledFrame} frame */
export function sampledWidth({ row, weight }) {
  return (weight / framesWeight(row)) * sampledPart(row);
}

/** The call tree, or a copy with the sampled frames, which the table must not see. */
export function regionsAndSamples() {
  const shown = shownSampling();
  if (shown < 0) return callTree();
  /** @type {Map<number | undefined, Region>} */
  const copies = new Map();
  for (const region of callTree()) {
    copies.set(region.id, addBranch(region.id, region, copies.get(region.parent?.id), region.row));
  }
  for (const [id, { name, row, sampling, caller }] of sampledFrames) {
    if (row.group !== state.group || sampling !== shown) continue;
    copies.set(id, addBranch(id, { name, scope: "thread" }, copies.get(caller ?? row.path), null));
  }
  return [...copies.values()];
}
