// Call-time histograms, on a logarithmic axis that fits the calls.

import { definitions, element, explain } from "./common/dom.js";
import { duration, exact } from "./common/numbers.js";

/** @typedef {import("./data.js").CallTimes} CallTimes */

/** In doublings of time. The recorder's buckets are further apart, so each can have its own bar. */
const NARROWEST_BAR = 1 / 16;
/** Keeps a region whose calls all take the same time from being one fat bar. */
const SHORTEST_AXIS = 1 / 2;

/**
 * @param {CallTimes} times
 * @param {number} mostBars
 */
function bars({ min, max, bins }, mostBars) {
  const place = (/** @type {number} */ ns) => Math.log2(Math.max(ns, 1));
  const width = Math.max((place(max) - place(min)) / mostBars, NARROWEST_BAR);
  const span = Math.max(place(max) - place(min) + width, SHORTEST_AXIS);
  const start = (place(min) + place(max) - span) / 2;

  /** @type {{from: number, to: number, calls: number}[]} */
  const groups = [];
  for (const [ns, calls] of bins) {
    const last = groups.at(-1);
    if (last && place(ns) < place(last.from) + width) {
      [last.to, last.calls] = [ns, last.calls + calls];
    } else groups.push({ from: ns, to: ns, calls });
  }
  const tallest = Math.max(...groups.map(({ calls }) => calls));
  const made = groups.map(({ from, calls }) => {
    const bar = element("span", "bar");
    bar.style.left = `${((place(from) - width / 2 - start) / span) * 100}%`;
    bar.style.width = `${(width / span) * 100}%`;
    bar.style.setProperty("--height", `${(calls / tallest) * 100}%`);
    return bar;
  });
  return { made, groups, ticks: [0, 0.5, 1].map((at) => 2 ** (start + at * span)) };
}

/** @param {CallTimes} times */
function isOneCall({ bins }) {
  return bins.length === 1 && bins[0][1] === 1;
}

/** @param {number} calls */
export function callCount(calls) {
  return `${exact(calls)} ${calls === 1 ? "call" : "calls"}`;
}

/**
 * The shape alone, for a table cell.
 * @param {CallTimes} times
 */
export function sparkline(times) {
  return isOneCall(times) ? "" : element("div", "sparkline", ...bars(times, 16).made);
}

/** @param {CallTimes} times */
export function histogram(times) {
  const time = (/** @type {number} */ ns) => (times.estimated ? "~" : "") + duration(ns);
  if (isOneCall(times)) {
    return [element("dl", "quantiles", ...definitions([["call time", time(times.max)]]))];
  }
  const { made, groups, ticks } = bars(times, 48);
  groups.forEach(({ from, to, calls }, index) => {
    const range = [...new Set([from, to].map(duration))].join(" to ");
    explain(made[index], () => [element("strong", "", callCount(calls)), ` near ${range}`]);
  });
  const quantiles = /** @type {const} */ (["min", "p50", "p90", "p99", "p999", "max"]);
  return [
    element("div", "histogram", ...made),
    element("div", "axis", ...ticks.map((ns) => element("span", "", duration(ns)))),
    element(
      "dl",
      "quantiles",
      ...definitions(quantiles.map((q) => [q === "p999" ? "p99.9" : q, time(times[q])])),
    ),
  ];
}
