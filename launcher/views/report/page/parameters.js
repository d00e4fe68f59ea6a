// The score against one parameter, and against two.
import { metricDimension, paramDimension } from "./axes.js";
import { colourMenu, risingOptions } from "./colours.js";
import { errorBar, jitter, scatter, scatterKeys, trialMark } from "./marks.js";
import { bestColour, finite, inkColour, metricOf } from "./model.js";
import { dot, nearest, plot, ring } from "./plot.js";
import { smoothed } from "./smoothing.js";
import { numberText } from "./text.js";
import {
  atRung,
  card,
  checkbox,
  legend,
  menu,
  note,
  rungMenu,
  scoreTitle,
  toolbar,
} from "./widgets.js";

// From the worst, at 0, to the best, at 1.
export const qualityColour = (quality) => d3.interpolateYlGnBu(0.08 + 0.87 * quality);

// Trials with the same choice are spread out, so that they can be told apart.
function placeOn(scale, trial, index) {
  const spread = trial.sweep.params[index].options
    ? 0.45 * jitter((trial.configuration ?? trial.id) * (1 + 0.37 * index))
    : 0;
  return scale(trial.values[index] + spread);
}

const hasValue = (trial, index) => finite(trial.values[index]) !== null;

export function drawParameters(sweep, filter) {
  if (!sweep.params.length || !sweep.scored.length) return;
  const section = card("parameters", "Each parameter on its own");
  const tools = toolbar(section);
  const metric = menu(tools, "metric", sweep.metrics);
  const rung = rungMenu(tools, sweep);
  const colours = colourMenu(tools, sweep);
  const log = checkbox(tools, "log scale");
  const withBars = sweep.configurations.length > 0 && sweep.configurations.length <= 100;
  const barKey = withBars ? [["mean and deviation", inkColour, "\u2336"]] : [];
  const writeKeys = () => legend(section, [...scatterKeys(sweep.scored, colours()), ...barKey]);
  writeKeys();
  const heightOf = (trial) => (trial.state === "failed" ? null : metricOf(trial, metric(), rung()));
  const heights = () =>
    metricDimension(atRung(sweep, sweep.titles[metric()], rung()), sweep.trials.map(heightOf), {
      log: log(),
      maximize: metric() === 0 ? sweep.maximize : null,
    });
  const grid = section.append("div").attr("class", "multiples");
  const redraws = sweep.params.map((param, i) =>
    plot(
      grid,
      190,
      () => [paramDimension(param), heights()],
      (context, x, y) => {
        const shown = filter.trials.filter(
          (trial) => heightOf(trial) !== null && hasValue(trial, i),
        );
        const placeOf = (trial) => [placeOn(x, trial, i), y(heightOf(trial))];
        const markAt = scatter(context, shown, placeOf, colours());
        const present = new Set(shown.map((trial) => trial.configuration));
        for (const it of withBars && metric() === 0 && rung() === null
          ? sweep.configurations
          : []) {
          if (present.has(it.id) && finite(it.mean) !== null)
            errorBar(context, placeOn(x, sweep.byId.get(it.trial), i), y, it, inkColour);
        }
        section.attr("data-shown", shown.length);
        return markAt;
      },
    ),
  );
  const redraw = () => {
    for (const one of redraws) one();
  };
  tools.on("change", redraw).on("change.keys", writeKeys);
  filter.listeners.push(redraw);
}

// How many options a choice has, or 0 if the surface is smooth along it: a rising series of numbers,
// a range, or more options than the grid can tell apart.
const unorderedOptions = ({ options = [] }) =>
  risingOptions(options) || options.length > 36 ? 0 : options.length;

function paintSurface(context, x, y, samples, options) {
  const size = 72;
  const { values, weights } = smoothed(samples, options, size);
  const [[left, right], [bottom, top]] = [x.range(), y.range()];
  context.save();
  context.translate(left, bottom);
  context.scale((right - left) / size, (top - bottom) / size);
  Object.assign(context, {
    globalAlpha: 1,
    strokeStyle: "rgba(255, 255, 255, 0.44)",
    lineWidth: 0.15,
  });
  const bands = 12;
  for (const band of d3
    .contours()
    .size([size, size])
    .thresholds(d3.range(bands).map((i) => i / bands))(values)) {
    context.fillStyle = qualityColour(band.value + 0.5 / bands);
    context.beginPath();
    d3.geoPath(null, context)(band);
    context.fill();
    context.stroke();
  }
  // The surface fades to white where no trial is near.
  const veil = new ImageData(size, size);
  weights.forEach((weight, at) => {
    veil.data.set([255, 255, 255, 255 * Math.max(0, 1 - weight / 0.15)], 4 * at);
  });
  const canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
  canvas.getContext("2d").putImageData(veil, 0, 0);
  context.drawImage(canvas, 0, 0);
  context.restore();
}

export function drawContour(sweep) {
  if (sweep.params.length < 2 || sweep.scored.length < 2) return;
  const section = card("contour", "Two parameters together", false);
  const tools = toolbar(section);
  const names = sweep.params.map((param) => param.name);
  const weightiest = d3
    .range(names.length)
    .sort((a, b) => (sweep.params[b].importance ?? 0) - (sweep.params[a].importance ?? 0));
  const axes = [menu(tools, "x", names, weightiest[0]), menu(tools, "y", names, weightiest[1])];
  const rung = rungMenu(tools, sweep);
  note(section, "The colour is an average of nearby trials, and white where there is none.");
  legend(section, []);

  const redraw = plot(
    section,
    270,
    () => axes.map((axis) => paramDimension(sweep.params[axis()])),
    (context, x, y) => {
      const [across, up] = axes.map((axis) => axis());
      const scoreOf = (trial) => metricOf(trial, 0, rung());
      const shown = sweep.scored.filter(
        (it) => scoreOf(it) !== null && hasValue(it, across) && hasValue(it, up),
      );
      if (!shown.length) return legend(section, [["No trial has both parameters.", "", ""]]);
      // Colours go by rank, so that a few trials that diverged do not use up the scale.
      const sign = sweep.maximize ? 1 : -1;
      const gains = Float64Array.from(shown, (it) => sign * scoreOf(it)).sort();
      const qualityOf = (it) =>
        (d3.bisectLeft(gains, sign * scoreOf(it)) + d3.bisectRight(gains, sign * scoreOf(it))) /
        (2 * gains.length);
      const median = sweep.trials.length < sweep.begun ? "median on this page" : "median";
      const keys = ["worst", median, "best"].map((name, i) => [
        `${name} ${numberText(sign * d3.quantile(gains, i / 2))}`,
        qualityColour(i / 2),
        "\u25A0",
      ]);
      legend(section, [[`${scoreTitle(sweep, rung())}:`, "", ""], ...keys]);
      const unit = (scale, value) =>
        (scale(value) - scale.range()[0]) / (scale.range()[1] - scale.range()[0]);
      const samples = shown.map((it) => [
        unit(x, it.values[across]),
        unit(y, it.values[up]),
        qualityOf(it),
      ]);
      const options = [across, up].map((i) => unorderedOptions(sweep.params[i]));
      paintSurface(context, x, y, samples, options);
      // Thousands of dots would hide the surface.
      const dotted = shown.filter(
        (it, i) => it === sweep.winner || i % Math.ceil(shown.length / 300) === 0,
      );
      const points = dotted.map((it) => [placeOn(x, it, across), placeOn(y, it, up), it]).reverse();
      for (const point of points) {
        const wins = point[2] === sweep.winner;
        const radius = wins ? 5 : points.length > 100 ? 2.2 : 3.5;
        dot(context, point, wins ? bestColour : qualityColour(qualityOf(point[2])), 1, radius);
        ring(context, point, qualityOf(point[2]) > 0.6 ? "#fff" : inkColour, 0.8, radius, 0.8);
      }
      return nearest(points, trialMark);
    },
  );
  tools.on("change", redraw);
}
