// Colours trials by one of their parameters.
import { paramDimension, ticksOf } from "./axes.js";
import { finite } from "./model.js";
import { countOf } from "./text.js";
import { menu } from "./widgets.js";

const absentColour = "#c5ccd5";
// Orange is the winner's.
const optionColours = d3.schemeCategory10.filter((it) => it !== "#ff7f0e");
const rampColour = (share) => d3.interpolateViridis(0.92 * share);

export const risingOptions = (options) =>
  options.length > 2 && options.every((it, i) => i === 0 || Number(it) > Number(options[i - 1]));

function colouring(sweep, index) {
  const dimension = paramDimension(sweep.params[index]);
  const { options, scale, title } = dimension;
  const isNominal = options && options.length <= optionColours.length && !risingOptions(options);
  const colourOf = (value) => (isNominal ? optionColours[value] : rampColour(scale(value)));
  const ticks = ticksOf(dimension, 5);
  const keys = ticks.slice(0, 20).map((it) => [it.label, colourOf(it.value)]);
  const lacks = (trial) => finite(trial.values[index]) === null;
  return {
    of: (trial) => (lacks(trial) ? absentColour : colourOf(trial.values[index])),
    keys: [
      [`${title}:`, "", ""],
      ...keys,
      ...(ticks.length > 20 ? [[`and ${countOf(ticks.length - 20, "more value")}`, "", ""]] : []),
      ...(sweep.trials.some(lacks) ? [["none", absentColour]] : []),
    ],
  };
}

// Returns a function that gives the chosen colours as { of(trial), keys }, or null for the usual.
export function colourMenu(tools, sweep, usual = "state") {
  const chosen = menu(tools, "colour", [usual, ...sweep.params.map((it) => it.name)]);
  return () => (chosen() ? colouring(sweep, chosen() - 1) : null);
}
