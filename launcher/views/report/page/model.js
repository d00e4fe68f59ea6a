// The sweeps' data, with what the plots derive from it.
import { numberText, paramText } from "./text.js";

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

// The value of a metric that goes with the trial's score, or else its value at that epoch.
export function metricOf(trial, metric, epoch = null) {
  const value =
    epoch === null ? trial.metrics[metric] : trial.curves[metric]?.[trial.at.indexOf(epoch)];
  return finite(value);
}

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
  sweep.scoreName = sweep.mean ? `mean ${sweep.metric}` : sweep.metric;
  return sweep;
}

export const sweeps = JSON.parse(document.getElementById("data").textContent).map(prepared);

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
    `trial ${trial.id}, ${trial.state} at epoch ${trial.epochs}`,
    ...sweep.metrics.slice(0, 4).map((name, i) => `${name} = ${numberText(trial.metrics[i])}`),
    ...(trial.infeasible ? ["It does not meet the constraints."] : []),
    ...sweep.params.slice(0, 10).map((it, i) => `${it.name} = ${paramText(it, trial.values[i])}`),
    trial.error ?? "",
  ]
    .join("\n")
    .trim();
}
