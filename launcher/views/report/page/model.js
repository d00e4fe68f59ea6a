// The sweep's data, and how its values read. Users' text only ever becomes text nodes.
const sweep = JSON.parse(document.getElementById("data").textContent);
const trials = sweep.rows;
const trialsById = new Map(trials.map(trial => [trial.id, trial]));
const lossOf = trial => trial.score === null ? Infinity : sweep.maximize ? -trial.score : trial.score;
// Whatever its score, a trial that breaks a constraint or lacks some folds is behind the others.
const tierOf = trial => trial.infeasible ? 2 : trial.lacks_folds ? 1 : 0;
const scored = trials.filter(trial => trial.score !== null).sort((a, b) => tierOf(a) - tierOf(b) || lossOf(a) - lossOf(b));
const bestTrial = sweep.best && trialsById.get(sweep.best.trial);
// The best are drawn last, on top.
const worstFirst = [...trials.filter(trial => trial.score === null), ...scored.slice().reverse()];

const stateColours = {
  completed: "#2f6fb5", stopped: "#93a1b1", failed: "#c8372d", running: "#009e73", paused: "#b079c4",
};
const bestColour = "#e66a00";

function numberText(value) {
  if (value === null || value === undefined) return "\u2013";
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return String(value);
  return Math.abs(value) < 1e-3 || Math.abs(value) >= 1e6
    ? d3.format(".3~e")(value) : String(Number(value.toPrecision(5)));
}

function timeText(seconds) {
  const [size, unit] = seconds >= 7200 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

const shortened = (text, length) => text.length > length ? text.slice(0, length - 1) + "\u2026" : text;
const valueText = (param, value) => param.options && value !== null ? param.options[value] : numberText(value);

function trialText(trial) {
  return [
    `trial ${trial.id}, ${trial.state} at epoch ${trial.epochs}`,
    ...(sweep.metric ? [`${sweep.metric} = ${numberText(trial.score)}`] : []),
    ...sweep.other_metrics.map((name, i) => `${name} = ${numberText(trial.other_scores[i])}`),
    ...(trial.infeasible ? ["infeasible"] : []),
    ...sweep.params.slice(0, 12).map((param, i) => `${param.name} = ${valueText(param, trial.values[i])}`),
    trial.error,
  ].join("\n").trim();
}

// A dimension is a title, a scale without a range, and how its ticks read.
function numberDimension(title, low, high, log) {
  if (!(high > low)) {
    const pad = Math.abs(low || 0) / 10 || 1;
    [low, high] = [(low || 0) - pad, (low || 0) + pad];
  }
  return { title, log: log && low > 0, scale: (log && low > 0 ? d3.scaleLog() : d3.scaleLinear()).domain([low, high]) };
}

const epochDimension = (first, last) => ({ ...numberDimension("epoch", first, Math.max(last || 0, first + 1)), integer: true });

function timeDimension() {
  const end = sweep.launches[sweep.launches.length - 1].to;
  const [size, unit] = end >= 7200 ? [3600, "hours"] : end >= 120 ? [60, "minutes"] : [1, "seconds"];
  return { ...numberDimension(unit, 0, end / size || 1), size };
}

function paramDimension(param) {
  if (!param.options) return { ...numberDimension(param.name, param.low, param.high, param.log), integer: param.integer };
  return { ...numberDimension(param.name, -0.4, param.options.length - 0.6), options: param.options };
}

// A few trials that diverged would squeeze the others flat, so they sit at the edge.
function metricDimension(title, values, log) {
  const sorted = Float64Array.from(values.filter(value => value !== null && (!log || value > 0))).sort();
  let [low, high] = [sorted[0], sorted[sorted.length - 1]];
  const [lower, upper] = [d3.quantile(sorted, 0.1), d3.quantile(sorted, 0.9)];
  if (!log && upper > lower) {
    const isObjective = title === sweep.metric;
    if (!isObjective || sweep.maximize) low = Math.max(low, lower - 2 * (upper - lower));
    if (!isObjective || !sweep.maximize) high = Math.min(high, upper + 2 * (upper - lower));
  }
  const cut = low > sorted[0] || high < sorted[sorted.length - 1];
  const dimension = numberDimension(cut ? `${shortened(title, 24)} (clipped)` : title, low, high, log);
  dimension.scale.clamp(true);
  return dimension;
}

const scoreDimension = () => metricDimension(sweep.metric, scored.map(trial => trial.score));
