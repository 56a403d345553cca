// What the marks, the tags and the less usual events mean.

import { legendEntry } from "./common/controls.js";
import { byId, element, explain, fill } from "./common/dom.js";
import { report } from "./data.js";
import { partName, TIME_PARTS } from "./waits.js";

/** @type {Record<string, string>} */
export const TAG_MEANINGS = {
  open: "It had not ended, so its figures are lower bounds (≥).",
  async:
    "A future. Wall time covers its polls; call time runs from first poll to completion or drop.",
  short: "Too short to trust: measuring is more than a tenth of its wall time.",
  estimated:
    "To keep within PERFSCOPE_BUDGET, not every call was measured in full. Its calls are exact. Point at a figure with ~ for its error.",
  overhead:
    "Most of its self time went on measuring the regions nested in it, so it is ranked by the rest.",
  stopped:
    "Too short to measure within PERFSCOPE_BUDGET. Its calls are exact, and its work is in its caller's self.",
  "partly stopped":
    "The budget stopped it under some callers. Its calls are exact, and its other figures leave those out (≥).",
  recursive:
    "It called itself. Every call is counted, but call times and figures per call are of outermost calls.",
  split:
    "Its calls worked in several groups, and each counts where it ended. So only all groups together have figures per call.",
  outside:
    "Work in no region, such as start-up and unmarked threads. Its CPU time is the process's, less that of the regions. Its other figures come from samples, if it has any.",
  "samples only": "Samples fell in it here, but it was not counted here.",
  process: "Counts every thread of the process, so it overlaps the other regions.",
  system: "Counts every CPU of the machine, so it overlaps the other regions.",
};

export const SPREAD_MEANING = `The program ran ${report.runs} times, and figures are sums of all the runs. ± is the standard deviation of one run's total, as a share of the mean.`;

/** @param {string} tag A row's mark or scope. */
export function explainedTag(tag) {
  const made = element("em", "tag", tag);
  explain(made, () => [element("p", "", TAG_MEANINGS[tag])]);
  return made;
}

/** @param {import("./data.js").Definition["view"]} view */
function columnMeanings(view) {
  return report.columns
    .filter((column) => column.view === view)
    .flatMap(({ name, meaning }) => legendEntry(meaning, name, meaning ?? ""));
}

/** Explains what this profile has, and nothing else. */
export function drawLegend() {
  const rows = report.rows.concat(report.sums);
  const tags = new Set(rows.flatMap(({ marks }) => marks));
  for (const { scope } of report.paths) tags.add(scope);

  fill(byId("legend"), [
    ...legendEntry(
      report.simulated,
      "simulated",
      "A simulator counted these events, in user space only. Its caches and branch predictor are models, and there are no times.",
    ),
    ...legendEntry(
      true,
      "total, self",
      "With and without the regions that it called. With Self, the metrics and the split of its time are of self too.",
    ),
    ...legendEntry(
      rows.some(({ coverage }) => coverage?.some((shares) => shares && shares[0] < 1)),
      "~",
      "An estimate. The event shared a counter, and was scaled up from the time that it had one. A metric made from an estimate is one too.",
    ),
    ...legendEntry(
      tags.has("estimated") || rows.some(({ errors }) => errors),
      "~, <",
      "Estimated to keep within the budget, or from samples, with an error that holds 95 times in 100. A figure that is no larger than its error is shown as < their sum. PERFSCOPE_BUDGET=off measures every call.",
    ),
    ...legendEntry(
      true,
      "–",
      "No value, which is not 0. Point at it or select its row for the cause.",
    ),
    ...legendEntry(
      rows.some(({ flagged }) => flagged),
      element("span", "flagged", "! red"),
      "A metric that is past its threshold, and so worth a look.",
    ),
    ...legendEntry(
      report.samplings.length,
      "≈",
      `From samples of ${report.samplings.map(({ subject }) => subject).join(", ")}, so it varies by chance, the more so the fewer they are. Regions are counted, not sampled.` +
        (report.samplings.every(({ hasNames }) => hasNames)
          ? ""
          : " To name the addresses, make this page with `perfscope run` or `perfscope report`."),
    ),
    ...TIME_PARTS.flatMap(([, meaning], part) =>
      legendEntry(
        rows.some(({ split }) => typeof split?.[part] === "number"),
        partName(part),
        meaning,
      ),
    ),
    ...columnMeanings("figure"),
    ...legendEntry(
      rows.some(({ slowest }) => slowest),
      "slowest calls",
      "Listed for the selected region, by label or by when they began. Below each are its thread, and those of its own counts that are known to be above 0.",
    ),
    ...legendEntry(report.runs > 1, "±", SPREAD_MEANING),
    ...Object.entries(TAG_MEANINGS).flatMap(([tag, meaning]) =>
      legendEntry(tags.has(tag), element("em", "tag", tag), meaning),
    ),
    ...columnMeanings("total"),
  ]);
}
