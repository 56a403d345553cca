// Fills in the page and connects its controls.

import { report } from "./data.js";
import { startDetail } from "./detail.js";
import { byId, definitions, element, fill, hideTip } from "./dom.js";
import { startFlame } from "./flame.js";
import { startHeat } from "./heat.js";
import { choose, state, watch } from "./state.js";
import { startTree } from "./tree.js";

function describeRun() {
  document.title = `${report.title} · perfscope`;
  byId("title").textContent = report.title;
  fill(byId("facts"), definitions(report.facts));
  fill(
    byId("warnings"),
    report.warnings.map((warning) => element("p", "warning", warning)),
  );
  fill(
    byId("notes"),
    report.notes.map((note) => element("li", "", note)),
  );
  byId("notes-section").hidden = report.notes.length === 0;
}

/**
 * A row of buttons that set one part of the state.
 * @template {"measure" | "basis"} Part
 * @param {string} id
 * @param {Part} part
 * @param {[string, (typeof state)[Part]][]} options Labels and values.
 */
function offerChoices(id, part, options) {
  const buttons = options.map(([label, value]) => {
    const button = element("button", "", label);
    button.addEventListener("click", () => choose({ [part]: value }));
    watch([part], () => {
      button.ariaPressed = String(state[part] === value);
    });
    return button;
  });
  fill(byId(id), buttons);
}

function startControls() {
  offerChoices(
    "measures",
    "measure",
    report.measures.map(({ name }, index) => [name, index]),
  );

  /** @type {import("./data.js").Basis[]} */
  const bases = ["Total", "Self", "Per call"];
  if (report.rows.some((row) => row.items !== null)) bases.push("Per item");
  offerChoices(
    "bases",
    "basis",
    bases.map((basis) => [basis, basis]),
  );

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

  const filter = /** @type {HTMLInputElement} */ (byId("filter"));
  filter.addEventListener("input", () => choose({ filter: filter.value.trim().toLowerCase() }));
  addEventListener("scroll", hideTip, { capture: true, passive: true });
}

/** The region with the most self wall time, which is where a reader usually starts. */
function hottestPath() {
  let hottest = null;
  for (const { row } of state.regions.values()) {
    if (row && (hottest === null || (row.own[0] ?? 0) > (hottest.own[0] ?? 0))) hottest = row;
  }
  return hottest?.path ?? null;
}

describeRun();
startControls();
startFlame();
startTree();
startDetail();
startHeat();
choose({ selected: hottestPath() });
byId("tree").scrollTop = 0;
