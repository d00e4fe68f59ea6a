// A dimension is a title, a scale without a range, and how its ticks read.
import { numberText, shortened } from "./text.js";

export function numberDimension(title, from, to, wantsLog = false) {
  const pad = to > from ? 0 : Math.abs(from || 0) / 10 || 1;
  const domain = pad ? [(from || 0) - pad, (from || 0) + pad] : [from, to];
  const log = wantsLog && domain[0] > 0;
  return { title, log, scale: (log ? d3.scaleLog() : d3.scaleLinear()).domain(domain) };
}

export const wholeDimension = (title, from, to) => ({
  ...numberDimension(title, from, to),
  integer: true,
});

// From the first epoch, or from 0 if the sweep measures progress.
export function progressDimension({ measured, unit }, last, firstEpoch = 1) {
  if (!measured) return wholeDimension("epoch", firstEpoch, Math.max(last || 0, firstEpoch + 1));
  if (unit === "seconds") return timeDimension(last, "training time");
  return numberDimension(unit, 0, last || 1);
}

export const optionDimension = (title, options) => ({
  ...numberDimension(title, -0.5, options.length - 0.5),
  options,
});

// Its scale takes seconds.
export function timeDimension(end, what = "run time") {
  const [unit, name] =
    end >= 7200 ? [3600, "hours"] : end >= 120 ? [60, "minutes"] : [1, "seconds"];
  return { ...numberDimension(`${what} in ${name}`, 0, end || 1), unit };
}

export function paramDimension(param) {
  if (param.options) return optionDimension(param.name, param.options);
  return {
    ...numberDimension(param.name, param.low, param.high, param.log),
    integer: param.integer,
  };
}

// A few trials that diverged would squeeze the others flat, so they sit at the edge. That never
// happens at the better end, or to the values in `keep`.
export function metricDimension(title, values, { log = false, maximize = null, keep = [] } = {}) {
  const sorted = Float64Array.from(values.filter((it) => it !== null && (!log || it > 0))).sort();
  let [low, high] = [sorted[0], sorted.at(-1)];
  const [lower, upper] = [d3.quantile(sorted, 0.1), d3.quantile(sorted, 0.9)];
  if (!log && upper > lower) {
    if (maximize !== false) low = d3.min([Math.max(low, lower - 2 * (upper - lower)), ...keep]);
    if (maximize !== true) high = d3.max([Math.min(high, upper + 2 * (upper - lower)), ...keep]);
  }
  const dimension = numberDimension(title, low, high, log);
  if (low > sorted[0] || high < sorted.at(-1)) dimension.remark = "outliers at the edge";
  if (dimension.log && values.some((it) => it !== null && it <= 0))
    dimension.remark = "0 and below at the edge";
  dimension.scale.clamp(true);
  return dimension;
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "11px system-ui, sans-serif";
export const textWidth = (text) => Math.ceil(ruler.measureText(text).width);

function logTicks(scale, count) {
  const [low, high] = scale.domain();
  if (high / low < 8) return d3.ticks(low, high, count);
  const leading = (value) => value.toExponential(0)[0];
  const all = scale.ticks();
  const powers = all.filter((value) => leading(value) === "1");
  return powers.length > 2 ? powers : all.filter((value) => "125".includes(leading(value)));
}

// Each tick is { value, label, width }, with the whole text in `full` if the label is shortened.
export function ticksOf(dimension, count) {
  const { options, log, integer, scale, unit = 1 } = dimension;
  const [low, high] = scale.domain();
  let ticks;
  if (options) {
    ticks = options
      .map((full, value) => ({ value, label: shortened(full, 24), full }))
      .filter(({ value }) => low <= value && value <= high);
  } else {
    const values = (log ? logTicks(scale, count) : d3.ticks(low / unit, high / unit, count)).filter(
      (value) => !integer || Number.isInteger(value),
    );
    // Ticks that differ only past the fifth digit need more.
    const tellsApart = (digits) =>
      values.every((it) => Number(numberText(it, digits)) === Number(it.toPrecision(15)));
    const digits = d3.range(5, 15).find(tellsApart) ?? 15;
    ticks = values.map((it) => ({
      value: it * unit,
      label: integer ? String(it) : numberText(it, digits),
    }));
  }
  for (const tick of ticks) tick.width = textWidth(tick.label);
  return ticks;
}

// Every n-th tick, for the least n at which no two labels touch.
export function spaced(ticks, scale, sizeOf) {
  for (let stride = 1; ; ++stride) {
    const kept = ticks.filter((_, i) => i % stride === 0);
    const clears = (tick, i) =>
      i === 0 ||
      Math.abs(scale(tick.value) - scale(kept[i - 1].value)) >=
        (sizeOf(tick) + sizeOf(kept[i - 1])) / 2;
    if (kept.every(clears)) return kept;
  }
}

// Returns the labels.
export function drawAxis(group, axis, ticks) {
  group.call(
    axis
      .tickSizeOuter(0)
      .tickValues(ticks.map((tick) => tick.value))
      .tickFormat((_, i) => ticks[i].label),
  );
  const labels = group.selectAll(".tick text");
  labels.each(function (_, i) {
    if (ticks[i].full && ticks[i].full !== ticks[i].label)
      d3.select(this).append("title").text(ticks[i].full);
  });
  return labels;
}

// Titles are HTML, so that a long one wraps.
export function writeTitle(element, { title, remark }) {
  element.text(title);
  if (remark) element.append("small").text(` (${remark})`);
}
