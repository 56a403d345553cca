// Fills in the page and connects its controls.

import { byPosition, keepInAddress } from "./common/address.js";
import { describe, offerChoices, offerWords, startFilter } from "./common/controls.js";
import { byId, element, fill } from "./common/dom.js";
import { startListings } from "./common/listings.js";
import { choose, state, watch } from "./common/state.js";
import { callTree, FIRST_NAME_ID, ownWork, pathOf, report } from "./data.js";
import { startDetail } from "./detail.js";
import { startFlame } from "./flame.js";
import { startHeat } from "./heat.js";
import { drawLegend } from "./legend.js";
import { sampledFrames } from "./samples.js";
import { startSelection, switchingTo } from "./selection.js";
import { columns, startTable } from "./table.js";

const VIEWS = ["Tree", "Flat"];
const BASES = ["Total", "Self", "Per call"];
if (report.rows.some((row) => row.items !== null)) BASES.push("Per item");

/** @param {number} measure */
function sortingBy(measure) {
  return { sort: columns.findIndex((column) => column.measure === measure), ascending: false };
}

function startControls() {
  offerChoices(
    "measures",
    "measure",
    report.measures.map(({ name }, index) => [name, index]),
    sortingBy,
  );
  offerWords("views", "view", VIEWS, switchingTo);
  offerWords("bases", "basis", BASES);

  const group = /** @type {HTMLSelectElement} */ (byId("group"));
  group.hidden = report.groups.length === 0;
  fill(
    group,
    [`Every ${report.groupKind}`, ...report.groups].map((label) => element("option", "", label)),
  );
  group.addEventListener("change", () => {
    choose({ group: group.selectedIndex === 0 ? null : group.selectedIndex - 1 });
  });
  watch(["group"], () => {
    group.selectedIndex = state.group === null ? 0 : state.group + 1;
  });
  startFilter();
}

/** The region with the largest self, which is where a reader usually starts. */
function hottestPath() {
  const work = (/** @type {import("./data.js").Row} */ row) => ownWork(row, state.measure) ?? 0;
  let hottest = null;
  for (const { row } of callTree()) {
    if (row && (hottest === null || work(row) > work(hottest))) hottest = row;
  }
  return hottest?.path ?? null;
}

function startAddress() {
  const ids = {
    values: [...Array(2 * FIRST_NAME_ID).keys()],
    word: (/** @type {number} */ id) => `${id}.${(sampledFrames.get(id) ?? pathOf(id)).name}`,
  };
  keepInAddress({
    measure: byPosition(report.measures.map(({ name }) => name)),
    group: byPosition(report.groups),
    view: { values: VIEWS, word: String },
    basis: { values: BASES, word: String },
    sort: { values: [-1, ...columns.keys()], word: (index) => columns[index]?.name ?? "region" },
    selected: ids,
    zoom: { ...ids, values: [...report.paths.keys(), ...sampledFrames.keys()] },
  });
}

// A program has freed most of its memory by its end, so the peak says more than what is live.
const opening = report.samplings.find((it) => !it.isOfHeap || it.subject === "bytes-at-peak");
const firstMeasure = (opening ?? report.samplings[0])?.measure ?? 0;
choose({ ...sortingBy(firstMeasure), measure: firstMeasure });
choose({ selected: hottestPath() });
startAddress();
describe(report);
if (report.simulated) byId("title").after(element("em", "tag", "simulated"));
drawLegend();
startSelection();
startControls();
startFlame();
startTable();
startDetail();
startListings(
  report.listings,
  report.measures.map(({ name }) => name),
);
startHeat();
