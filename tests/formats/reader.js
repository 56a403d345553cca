// What a reader can do with a report and see on it. `browser.rs` adds this to the page.

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const texts = (selector) => all(selector).map((found) => found.textContent);

const withText = (selector, text) => all(selector).find((found) => found.textContent === text);
const press = (within, label) => withText(`${within} button`, label).click();
const names = () => texts("#tree .name");
const lineOf = (name) => withText("#tree .name", name).closest("tr");
const cellOf = (name, column) => lineOf(name).cells[texts("#tree th").indexOf(column)];
const frameOf = (name) => withText(".frame bdi", name)?.parentElement;
const frameShare = (name) => Math.round(Number.parseFloat(frameOf(name)?.style.width));
const heatCells = (name) => [...withText("#heat th bdi", name).closest("tr").cells].slice(1);

function hover(target) {
  target.dispatchEvent(new PointerEvent("pointermove", { clientX: 50, clientY: 50 }));
  return one("#tip").hidden ? null : one("#tip").textContent;
}

function set(selector, value, event) {
  one(selector).value = value;
  one(selector).dispatchEvent(new Event(event));
}

function key(name) {
  one("#tree").dispatchEvent(new KeyboardEvent("keydown", { key: name }));
}

function scrollTree(top) {
  one("#tree").scrollTop = top;
  one("#tree").dispatchEvent(new Event("scroll"));
}

/** Replaces the page with the outcome, in an element whose text is dumped without escapes. */
function conclude(steps) {
  let result = null;
  try {
    result = steps();
  } catch (error) {
    errors.push(error.stack);
  }
  const outcome = document.createElement("xmp");
  outcome.textContent = JSON.stringify({ result, errors });
  document.documentElement.replaceChildren(outcome);
}
