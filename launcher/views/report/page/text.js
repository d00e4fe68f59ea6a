// How values read. Numbers and durations are rounded as hpsweep's console rounds them.

export const missing = "\u2013";

// toExponential() rounds an exact tie up, where the console rounds it to the even digit.
function roundedHalfEven(value, digits) {
  const [mantissa, exponent] = Math.abs(value).toExponential(60).split("e");
  const kept = mantissa.slice(0, digits + 1);
  const staysDown = /^50*$/.test(mantissa.slice(digits + 1)) && Number(kept.at(-1)) % 2 === 0;
  return staysDown ? `${kept}e${exponent}` : Math.abs(value).toExponential(digits - 1);
}

// As printf's %.5g. A number that is not finite is text already.
export function numberText(value, digits = 5) {
  if (value === null || value === undefined) return missing;
  if (typeof value === "string") return value;
  const short = roundedHalfEven(value, digits);
  const [mantissa, exponent] = short.split("e").map(Number);
  const sign = value < 0 ? "-" : "";
  if (exponent >= -4 && exponent < digits) return `${sign}${Number(short)}`;
  return `${sign}${mantissa}e${d3.format("+03d")(exponent).replace("\u2212", "-")}`;
}

export function timeText(seconds) {
  const pair = (large, largeName, small, smallName) => {
    const count = Math.round(seconds / small);
    const rest = count % (large / small);
    return `${Math.floor(count / (large / small))}${largeName}${rest ? `${rest}${smallName}` : ""}`;
  };
  if (seconds < 9.95) return `${Math.round(seconds * 10) / 10}s`;
  if (seconds < 59.5) return `${Math.round(seconds)}s`;
  if (seconds < 3599.5) return pair(60, "m", 1, "s");
  return seconds < 2 * 86400 ? pair(3600, "h", 60, "m") : pair(86400, "d", 3600, "h");
}

// As printf's %.0f.
export const rounded = (value) => (value % 2 === 0.5 ? Math.floor(value) : Math.round(value));
export const percentText = (share) => `${rounded(100 * share)}%`;
export const countText = (count) => count.toLocaleString("en");
export const countOf = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

export const amountText = (amount) =>
  Number.isSafeInteger(amount) ? countText(amount) : numberText(amount);

// "3 epochs", "2,000 tokens" or "1h30m".
export function progressText({ unit }, amount) {
  if (unit === "seconds") return timeText(amount);
  return unit === "epochs" && amount === 1 ? "1 epoch" : `${amountText(amount)} ${unit}`;
}

export const spreadText = (mean, deviation) =>
  deviation === null ? numberText(mean) : `${numberText(mean)} \u00b1 ${numberText(deviation)}`;

export function paramText(param, value) {
  if (value === null) return missing;
  if (param.options) return param.options[value] ?? missing;
  return param.integer ? String(value) : numberText(value);
}

// Keeps both ends, since paths and names often differ only at one of them.
export function shortened(text, length) {
  const letters = [...text];
  if (letters.length <= length) return text;
  const half = Math.floor((length - 1) / 2);
  return `${letters.slice(0, half).join("")}\u2026${letters.slice(-half).join("")}`;
}
