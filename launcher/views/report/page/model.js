// The sweeps' data, with what the plots derive from it.
import { numberText, paramText, progressText } from "./text.js";

export const stateColours = {
  completed: "#2f6fb5",
  stopped: "#8795a6",
  failed: "#c8372d",
  running: "#009e73",
  paused: "#b079c4",
};
export const bestColour = "#e66a00";
export const inkColour = "#1d2530";

// The data has "nan" and "inf" as text, which no plot can place.
export const finite = (value) => (typeof value === "number" ? value : null);

// A curve is a straight line between two reports, if the sweep measures their progress.
function curveAt({ at, curves, sweep }, metric, progress) {
  const curve = curves[metric] ?? [];
  const before = curve.findLastIndex((value, i) => value !== null && at[i] <= progress);
  if (at[before] === progress) return finite(curve[before]);
  const after = curve.findIndex((value, i) => value !== null && at[i] > progress);
  const [from, to] = [finite(curve[before]), finite(curve[after])];
  if (!sweep.measured || from === null || to === null) return null;
  return from + ((to - from) * (progress - at[before])) / (at[after] - at[before]);
}

// The value of a metric that goes with the trial's score, or else its value at that progress.
export const metricOf = (trial, metric, rung = null) =>
  rung === null ? finite(trial.metrics[metric]) : curveAt(trial, metric, rung);

// "epoch 3" or "2,000 tokens".
export const placeText = (sweep, progress) =>
  sweep.measured ? progressText(sweep, progress) : `epoch ${progress}`;

// Trials that cannot win have no rank: the infeasible ones come next, and those without a score last.
function compareTrials(sweep, a, b) {
  const tier = (trial) => ("rank" in trial ? 0 : trial.score === null ? 2 : 1);
  const byScore = sweep.maximize ? b.score - a.score : a.score - b.score;
  return tier(a) - tier(b) || (tier(a) === 0 ? a.rank - b.rank : byScore) || a.id - b.id;
}

function prepared(sweep) {
  for (const trial of sweep.trials) {
    trial.sweep = sweep;
    trial.score = sweep.metric ? finite(trial.metrics[0]) : null;
  }
  sweep.trials.sort((a, b) => compareTrials(sweep, a, b));
  sweep.trials.forEach((trial, place) => {
    trial.place = place;
  });
  sweep.byId = new Map(sweep.trials.map((trial) => [trial.id, trial]));
  sweep.scored = sweep.trials.filter((trial) => trial.score !== null);
  sweep.winner = sweep.best ? sweep.byId.get(sweep.best.trial) : null;
  sweep.curveNames = sweep.metrics.slice(0, sweep.trials[0]?.curves.length ?? 0);
  // With a window, the first metric's curve and its scores are the window's means.
  sweep.titles = sweep.metrics.map((name, i) =>
    i === 0 && sweep.window > 1 ? `${name} (mean of ${sweep.window})` : name,
  );
  sweep.scoreName = sweep.mean ? `mean ${sweep.metric}` : sweep.metric && sweep.titles[0];
  return sweep;
}

export const sweeps = [];
export const loadSweeps = (text) => sweeps.splice(0, Infinity, ...JSON.parse(text).map(prepared));

export const replayCommand = ({ sweep, id }) => sweep.replay.join(id);

// The trials that pass every filter. Each part of the page that shows trials listens to it.
export class Filter {
  constructor(sweep) {
    this.all = sweep.trials;
    this.trials = sweep.trials;
    this.tests = new Map();
    this.listeners = [];
  }

  set(name, test) {
    this.tests.set(name, test);
    const tests = [...this.tests.values()];
    this.trials = this.all.filter((trial) => tests.every((passes) => passes(trial)));
    for (const listener of this.listeners) listener();
  }
}

export function trialText(trial) {
  const { sweep } = trial;
  return [
    `trial ${trial.id}, ${trial.state} at ${placeText(sweep, trial.progress)}`,
    ...sweep.metrics.slice(0, 4).map((name, i) => `${name} = ${numberText(trial.metrics[i])}`),
    ...(trial.infeasible ? ["It does not meet the constraints."] : []),
    ...sweep.params.slice(0, 10).map((it, i) => `${it.name} = ${paramText(it, trial.values[i])}`),
    trial.error ?? "",
  ]
    .join("\n")
    .trim();
}
