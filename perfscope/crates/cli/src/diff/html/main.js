// Fills in the page of a comparison and connects its controls.

import { byPosition, keepInAddress } from "../../../../profile/src/report/html/common/address.js";
import {
  describe,
  offerChoices,
  offerWords,
  startFilter,
} from "../../../../profile/src/report/html/common/controls.js";
import { button, byId, element } from "../../../../profile/src/report/html/common/dom.js";
import { zoomFollowing } from "../../../../profile/src/report/html/common/frames.js";
import { startListings } from "../../../../profile/src/report/html/common/listings.js";
import { choose } from "../../../../profile/src/report/html/common/state.js";
import { callTree, comparison } from "./data.js";
import { startFlame } from "./flame.js";
import { columns, hasFindings, startTable } from "./table.js";

const VIEWS = ["Tree", "List"];
const RUNS = ["Old", "New"];

function drawVerdict() {
  const sentences = comparison.verdict.map(({ lead, text, tone, subject }) => {
    const content = [element("strong", "", lead), ` ${text}`];
    if (!subject) return element("li", tone, ...content);
    const act = () => {
      choose({
        selected: subject[0],
        measure: subject[1],
        filter: "",
        ...zoomFollowing(subject[0]),
      });
      byId("tree").focus();
    };
    return element("li", tone, button("", act, ...content));
  });
  if (sentences.length > 0) byId("warnings").before(element("ul", "verdict", ...sentences));
}

/**
 * What is over budget stays first, whichever event is chosen.
 * @param {number} measure
 */
function sortingBy(measure) {
  const column = columns.findIndex((it) => it.measure === measure);
  return hasFindings || column < 0 ? {} : { sort: column, ascending: false };
}

/** A metric is no amount, so it cannot give a width. */
const measures = comparison.series.filter(({ isMetric }) => !isMetric).map(({ name }) => name);

choose({
  ...sortingBy(comparison.first),
  measure: comparison.first,
  view: hasFindings ? "List" : "Tree",
  basis: "New",
  selected: comparison.verdict[0]?.subject?.[0] ?? callTree[0]?.id ?? null,
});
const ids = {
  values: [...callTree.keys()],
  word: (/** @type {number} */ id) => `${id}.${callTree[id].name}`,
};
keepInAddress({
  measure: byPosition(measures),
  view: { values: VIEWS, word: String },
  basis: { values: RUNS, word: String },
  sort: { values: [-1, ...columns.keys()], word: (index) => columns[index]?.name ?? "region" },
  selected: ids,
  zoom: ids,
});

describe(comparison);
if (comparison.simulated) byId("title").after(element("em", "tag", "simulated"));
drawVerdict();
offerChoices(
  "measures",
  "measure",
  measures.map((name, index) => [name, index]),
  sortingBy,
);
offerWords("views", "view", VIEWS);
offerWords("bases", "basis", RUNS);
startFilter();
startFlame();
startTable();
startListings(comparison.listings, measures);
