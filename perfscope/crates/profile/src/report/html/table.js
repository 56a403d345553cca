// The region table: how each kind of column is drawn, and the label of each line.

import { element, explain, regionName } from "./common/dom.js";
import { startGrid } from "./common/grid.js";
import { CHARACTER_WIDTH } from "./common/headings.js";
import { percent, quantity } from "./common/numbers.js";
import { state, watch } from "./common/state.js";
import {
  callersOf,
  derived,
  FIRST_NAME_ID,
  figure,
  listedRegions,
  ownWork,
  report,
  signsOf,
  whereabouts,
} from "./data.js";
import { sparkline } from "./distribution.js";
import { explainedTag, SPREAD_MEANING } from "./legend.js";
import { pathFor } from "./selection.js";
import {
  marked,
  metricTip,
  metricValue,
  metricValueTip,
  ONLY_CHILDREN,
  regionTip,
} from "./tips.js";
import { isRoughSplit, splitSummary, splitTable, timeShares } from "./waits.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Definition} Definition */
/** @typedef {import("./data.js").Region} Region */
/** @typedef {import("./common/headings.js").Column} Column */

const FIGURE_WIDTH = 92;

/** @type {Map<string, number>} The largest figure of the chosen event in each scope. */
const largestByScope = new Map();

/** @param {string} reason */
function absentCell(reason) {
  const cell = element("td", "absent", "–");
  explain(cell, () => [reason]);
  return cell;
}

/**
 * @param {Definition} definition
 * @param {(row: Row) => number | null} value
 * @param {(row: Row, region: Region) => HTMLElement} cell
 * @param {Partial<Column>} rest
 * @returns {Column}
 */
function column({ name, unit, width }, value, cell, rest) {
  /** @param {Region} region */
  const anyCell = (region) => (region.row ? cell(region.row, region) : absentCell(ONLY_CHILDREN));
  return { name, value, cell: anyCell, width: width ?? widthWithUnit(unit), ...rest };
}

/** @param {string} unit */
function widthWithUnit(unit) {
  return FIGURE_WIDTH + (/^(ns|bytes|%|\/s)$/.test(unit) ? 0 : unit.length * CHARACTER_WIDTH);
}

/** @param {Definition} definition */
function meaningTip({ meaning }) {
  return meaning ? () => [meaning] : undefined;
}

/** @param {Definition} definition */
function measureColumn(definition) {
  const measure = definition.index;
  /** @param {Row} row */
  const value = (row) => figure(row, measure, state.basis);
  /** @type {(row: Row, region: Region) => HTMLElement} */
  const cell = (row, { id, scope }) => {
    const shown = value(row);
    if (shown === null && state.basis !== "Self" && row.total[measure] !== null) {
      const isSplit = state.basis === "Per call" && row.marks.includes("split");
      return absentCell(isSplit ? "Known only for all groups together." : "Nothing to divide by.");
    }
    const text = marked(shown, row, measure, state.basis);
    const made = element("td", shown === null ? "absent" : "", text);
    const largest = largestByScope.get(scope);
    if (measure === state.measure && shown && largest) {
      made.className = "share";
      made.style.setProperty("--share", `${(shown / largest) * 100}%`);
    }
    explain(made, () => regionTip(id, row, measure));
    return made;
  };
  /** @param {Row} row */
  const rank = (row) => (state.basis === "Self" ? ownWork(row, measure) : value(row));
  return column(definition, rank, cell, { measure, tip: meaningTip(definition) });
}

/** @param {Definition} definition */
function metricColumn(definition) {
  const { index } = definition;
  /** @param {Row} row */
  const cell = (row) => {
    const made = metricValue("td", row, index);
    explain(made, () => metricValueTip(row, index));
    return made;
  };
  const tip = () => metricTip(report.metrics[index]);
  return column(definition, (row) => derived(row).metrics[index], cell, { tip });
}

/**
 * Its meaning is in the legend.
 * @param {Definition} definition
 */
function figureColumn(definition) {
  const { view, index, unit, ifMissing } = definition;
  /** @param {Row} row */
  const value = (row) => row.figures[index];
  /** @param {Row} row */
  const cell = (row) => {
    if (value(row) === null) return absentCell(row.calls === null ? "It is no region." : ifMissing);
    const shape = view === "sparkline" && row.times ? sparkline(row.times) : "";
    return element("td", "", shape, signsOf(row, "figures", index) + quantity(value(row), unit));
  };
  return column(definition, value, cell, {});
}

/** @param {Definition} definition */
function spreadColumn(definition) {
  /** @param {Row} row */
  const value = (row) => row.spread?.[state.measure]?.[1] ?? null;
  /** @param {Row} row */
  const cell = (row) => {
    const deviation = value(row);
    if (deviation === null) return absentCell(definition.ifMissing);
    return element("td", "", `±${percent(deviation / 100)}`);
  };
  const tip = () => [`Of ${report.measures[state.measure].name}. ${SPREAD_MEANING}`];
  return column(definition, value, cell, { tip });
}

/** @param {Definition} definition */
function splitColumn(definition) {
  /** @param {Row} row */
  const shareNotRunning = (row) =>
    timeShares(derived(row).split)
      ?.slice(1)
      .reduce((sum, share) => sum + share) ?? null;
  /** @param {Row} row */
  const cell = (row) => {
    const shares = timeShares(derived(row).split);
    if (!shares) return absentCell(definition.ifMissing);
    const made = element("td", "", splitSummary(shares, isRoughSplit(row)));
    explain(made, () => [splitTable(row)]);
    return made;
  };
  return column(definition, shareNotRunning, cell, { tip: meaningTip(definition) });
}

const COLUMN_BY_VIEW = {
  figure: figureColumn,
  sparkline: figureColumn,
  total: measureColumn,
  metric: metricColumn,
  spread: spreadColumn,
  split: splitColumn,
};

export const columns = report.columns.map((it) => COLUMN_BY_VIEW[it.view](it));

/** @param {Region} region */
function label({ id, name, scope, row }) {
  const isCaller = state.view === "Flat" && id < FIRST_NAME_ID;
  const shown = regionName(isCaller ? (callersOf(id).at(-1) ?? "no caller") : name);
  explain(shown, () => [element("p", "", whereabouts(id, row)), element("strong", "", name)]);
  const tags = [...(scope === "thread" ? [] : [scope]), ...(row?.marks ?? [])].filter(
    // Its name says so already.
    (tag) => tag !== "outside",
  );
  return [isCaller ? element("i", "from", "from") : "", shown, ...tags.map(explainedTag)];
}

export function startTable() {
  watch(["measure", "group", "view", "basis"], () => {
    largestByScope.clear();
    for (const { row, scope } of listedRegions()) {
      const value = (row && figure(row, state.measure, state.basis)) ?? 0;
      if (value > (largestByScope.get(scope) ?? 0)) largestByScope.set(scope, value);
    }
  });
  const zoomOn = (/** @type {Region} */ region) => ({ zoom: pathFor(region.id) });
  startGrid({ columns, branches: listedRegions, label, zoomOn });
}
