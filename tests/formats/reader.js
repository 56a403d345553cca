// What a reader can do with a report and see on it. `browser.rs` runs this before the page.

const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
window.alert = () => errors.push("a name ran as script");
const usesLocale = () => errors.push("the page depends on the locale");
Number.prototype.toLocaleString = String.prototype.localeCompare = usesLocale;
Object.defineProperty(window, "Intl", { get: usesLocale });

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const texts = (selector) => all(selector).map((found) => found.textContent);

const withText = (selector, text) => all(selector).find((found) => found.textContent === text);
const press = (within, label) => withText(`${within} button`, label).click();
const names = () => texts("#tree .name");
const lineOf = (name) => withText("#tree .name", name).closest("tr");
const selectedName = () => one('.line[aria-selected="true"] .name')?.textContent;
const pressed = () => texts('[aria-pressed="true"]');
const legend = () => texts("#legend dt");
const detailLine = (title) => [...withText("#detail th", title).parentElement.cells].slice(1).map((cell) => cell.textContent);
const frameOf = (name) => withText(".frame bdi", name)?.parentElement;
const frameShare = (name) => Math.round(Number.parseFloat(frameOf(name)?.style.width));
const frameLabel = (name) => frameOf(name)?.lastChild.textContent;
const heatRow = (name) => [...withText("#heat th bdi", name).closest("tr").cells];
const heatCells = (name) => heatRow(name).slice(2).map((cell) => cell.firstChild ?? cell);
const listing = (title) => one(`section[aria-label="${title}"]`);
const cellTexts = (line) => [...line.cells].map((cell) => cell.textContent);
const listed = (title) => [...listing(title).querySelectorAll("tr")].slice(1).map(cellTexts);
const isCut = (part) => part.scrollWidth > part.clientWidth;

/** Turns the table's columns until this one is in view. */
function headingOf(column) {
  while (one("#earlier").ariaDisabled === "false" && !withText("#tree th", column)) one("#earlier").click();
  while (one("#later").ariaDisabled === "false" && !withText("#tree th", column)) one("#later").click();
  return withText("#tree th", column);
}

function cellOf(name, column) {
  const { cellIndex } = headingOf(column);
  return lineOf(name).cells[cellIndex];
}

/** Whether nothing covers or clips the element's middle. */
function isInSight(target) {
  const { left, top, width, height } = target.getBoundingClientRect();
  return target.contains(document.elementFromPoint(left + width / 2, top + height / 2));
}

function goBack() {
  history.back();
  return new Promise((done) => addEventListener("popstate", () => setTimeout(done), { once: true }));
}

/** Each text on the page whose contrast with its background is under WCAG's 4.5 to 1. */
function faintTexts() {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      pixel.fillStyle = colour;
      pixel.fillRect(0, 0, 1, 1);
    }
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...pixel.getImageData(0, 0, 1, 1).data].map((it) => linear(it / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const hasText = (it) => [...it.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  return all("body *").filter((it) => hasText(it) && it.checkVisibility()).flatMap((it) => {
    const styles = [];
    for (let at = it; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
    const behind = styles.map((style) => style.backgroundColor);
    const opacity = styles.reduce((product, style) => product * style.opacity, 1);
    const ink = `color-mix(in srgb, ${styles.at(-1).color} ${opacity * 100}%, transparent)`;
    const pair = [luminance(behind), luminance([...behind, ink])].map((value) => value + 0.05);
    const contrast = Math.max(...pair) / Math.min(...pair);
    return contrast < 4.5 ? [`${it.textContent}: ${contrast.toFixed(2)}`] : [];
  });
}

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

async function conclude(steps) {
  const result = await steps().catch((error) => errors.push(error.stack));
  return JSON.stringify({ result, errors });
}
