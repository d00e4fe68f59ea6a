// Trials as the marks of a scatter plot.
import { showTrial } from "./details.js";
import { bestColour, inkColour, stateColours, trialText } from "./model.js";
import { dot, nearest, opacityFor, ring, stroke } from "./plot.js";
import { stateKeys } from "./widgets.js";

export const trialMark = (trial) => ({ text: trialText(trial), open: () => showTrial(trial) });

// In both functions, `colours` is what colourMenu() has given.
export function scatterKeys(trials, colours = null) {
  return [
    ...(colours?.keys ?? stateKeys(trials.map((trial) => trial.state))),
    ...(trials.some((trial) => trial.infeasible) ? [["infeasible", inkColour, "\u25CB"]] : []),
    ...(trials.some((trial) => trial === trial.sweep.winner) ? [["best", bestColour]] : []),
  ];
}

// `trials` has the best first, and the best end up on top.
export function scatter(context, trials, placeOf, colours = null) {
  const points = trials.map((trial) => [...placeOf(trial), trial]).reverse();
  const opacity = Math.min(0.85, 2 * opacityFor(points.length));
  for (const point of points) {
    const draw = point[2].infeasible ? ring : dot;
    const colour = colours?.of(point[2]) ?? stateColours[point[2].state];
    draw(context, point, colour, opacity, points.length > 1000 ? 2 : 3.2);
  }
  for (const point of points) {
    if (point[2] !== point[2].sweep.winner) continue;
    dot(context, point, bestColour, 1, colours ? 6 : 5);
    if (colours) dot(context, point, colours.of(point[2]));
  }
  return nearest(points, trialMark);
}

// A configuration's mean, with a bar of one standard deviation to each side.
export function errorBar(context, left, y, { mean, deviation }, colour) {
  if (typeof deviation === "number") {
    const ends = [y(mean - deviation), y(mean + deviation)];
    stroke(
      context,
      ends.map((end) => [left, end]),
      colour,
    );
    for (const end of ends)
      stroke(
        context,
        [
          [left - 3, end],
          [left + 3, end],
        ],
        colour,
      );
  }
  stroke(
    context,
    [
      [left - 6, y(mean)],
      [left + 6, y(mean)],
    ],
    colour,
    1,
    2.5,
  );
}

// Spreads out trials that would otherwise hide each other, by an offset from -0.5 to 0.5.
export const jitter = (number) => ((number * 0.618034) % 1) - 0.5;
