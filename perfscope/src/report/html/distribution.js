// Call-time histograms, on a logarithmic time axis.

import { report } from "./data.js";
import { definitions, element, explain } from "./dom.js";
import { duration, exact } from "./numbers.js";

/** @typedef {import("./data.js").CallTimes} CallTimes */

/** Keeps a region whose calls all take the same time from being one fat bar. */
const FEWEST_BINS = 24;

/** @param {number} bin */
function binStart(bin) {
  const octaves = bin / report.binsPerOctave;
  return 2 ** Math.floor(octaves) * (1 + (octaves % 1));
}

/** @param {CallTimes} times */
function bars(times) {
  const occupied = times.bins[times.bins.length - 1][0] - times.bins[0][0] + 1;
  const span = Math.max(occupied, FEWEST_BINS);
  const first = Math.max(times.bins[0][0] - Math.floor((span - occupied) / 2), 0);
  const tallest = Math.max(...times.bins.map(([, calls]) => calls));
  const made = times.bins.map(([bin, calls]) => {
    const bar = element("span", "bar");
    bar.style.left = `${((bin - first) / span) * 100}%`;
    bar.style.width = `${100 / span}%`;
    bar.style.setProperty("--height", `${(calls / tallest) * 100}%`);
    return bar;
  });
  return { made, first, span };
}

/** @param {CallTimes} times */
function isOneCall({ bins }) {
  return bins.length === 1 && bins[0][1] === 1;
}

/**
 * The shape alone, for a table cell.
 * @param {CallTimes} times
 */
export function sparkline(times) {
  return isOneCall(times) ? "" : element("div", "sparkline", ...bars(times).made);
}

/** @param {CallTimes} times */
export function histogram(times) {
  if (isOneCall(times)) {
    return [element("dl", "quantiles", ...definitions([["call time", duration(times.max)]]))];
  }
  const { made, first, span } = bars(times);
  times.bins.forEach(([bin, calls], index) => {
    explain(made[index], () => [
      element("strong", "", `${exact(calls)} ${calls === 1 ? "call" : "calls"}`),
      element("p", "", `${duration(binStart(bin))} to ${duration(binStart(bin + 1))}`),
    ]);
  });
  const ticks = [0, 0.5, 1].map((at) => element("span", "", duration(binStart(first + at * span))));
  const quantiles = /** @type {const} */ (["min", "p50", "p90", "p99", "max"]);
  return [
    element("div", "histogram", ...made),
    element("div", "axis", ...ticks),
    element("dl", "quantiles", ...definitions(quantiles.map((q) => [q, duration(times[q])]))),
  ];
}
