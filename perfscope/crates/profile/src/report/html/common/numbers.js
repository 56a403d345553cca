// Formats numbers the same way in every locale.

export const NOT_COUNTED = "not counted";

/** @param {number} value */
function threeDigits(value) {
  const size = Math.abs(value);
  if (size >= 999.5) return value.toFixed(0);
  return size > 0 && size < 0.001 ? value.toExponential(1) : value.toPrecision(3);
}

/**
 * @param {number} value
 * @param {string[]} suffixes Each worth 1,000 of the one before.
 */
function abbreviated(value, suffixes) {
  let step = 0;
  while (Math.abs(value) / 1000 ** step >= 999.5 && step < suffixes.length - 1) step += 1;
  const whole = step === 0 && Number.isInteger(value);
  return (whole ? String(value) : threeDigits(value / 1000 ** step)) + suffixes[step];
}

/** @param {number} ns */
export function duration(ns) {
  return abbreviated(ns, [" ns", " µs", " ms", " s"]);
}

/**
 * Short enough for a table cell.
 * @param {number | null} value
 * @param {string} unit
 */
export function quantity(value, unit = "") {
  if (value === null) return NOT_COUNTED;
  if (unit === "ns") return duration(value);
  if (unit === "bytes") return abbreviated(value, [" B", " kB", " MB", " GB", " TB", " PB"]);
  if (unit === "%") return abbreviated(value, ["%"]);
  const number = abbreviated(value, ["", "k", "M", "G", "T", "P", "E"]);
  return /^($|%|\/)/.test(unit) ? number + unit : `${number} ${unit}`;
}

/**
 * Every digit of a count.
 * @param {number | null} value
 * @param {string} unit
 */
export function exact(value, unit = "") {
  if (value === null || !Number.isInteger(value)) return quantity(value, unit);
  return `${String(value).replace(/\B(?=(\d{3})+$)/g, ",")} ${unit}`.trimEnd();
}

/** @param {number} fraction */
export function percent(fraction) {
  return fraction > 0 && fraction < 0.001 ? "<0.1%" : `${(fraction * 100).toFixed(1)}%`;
}
